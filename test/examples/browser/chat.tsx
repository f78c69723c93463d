import { type BrowserSession, connect } from 'nestjs-acp/browser';
import { useSyncExternalStore } from 'react';
import { createRoot } from 'react-dom/client';

function Chat({ session }: { session: BrowserSession }) {
  const state = useSyncExternalStore(session.subscribe, session.getSnapshot);
  return (
    <form action={(form) => void session.prompt(form.get('text') as string)}>
      {state.entries.map((entry, index) => (
        <p key={index}>
          {entry.type === 'message' && entry.content.map((it) => it.type === 'text' && it.text)}
          {entry.type === 'tool_call' && `${entry.title} (${entry.status})`}
          {entry.type === 'turn_end' && entry.error?.message}
        </p>
      ))}
      {state.questions.map(({ id, type, request }) => (
        <p key={id}>
          {type === 'permission' ? request.toolCall.title : request.message}
          <input type="button" value="Yes" onClick={() => session.answer(id, true)} />
          <input type="button" value="No" onClick={() => session.answer(id, false)} />
        </p>
      ))}
      {state.unsent.map(({ id, status, error }) => (
        <p key={id}>{error?.message ?? `A message is ${status}.`}</p>
      ))}
      <input name="text" aria-label="Message" required />
      <button>Send</button>
      {state.status === 'running' && <input type="button" value="Stop" onClick={session.cancel} />}
      <output>{state.error?.message ?? (state.isConnected ? state.status : 'reconnecting')}</output>
    </form>
  );
}

const agent = await connect({ url: '/acp', token: () => localStorage.getItem('token') });
const [latest] = await agent.listSessions({ limit: 1 });
const session = latest ? await agent.loadSession(latest.id) : await agent.newSession();
createRoot(document.getElementById('chat')!).render(<Chat session={session} />);
