import { Chat, useChat, type UIMessage } from '@ai-sdk/react';
import { lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { createRoot } from 'react-dom/client';

const id = 'support';
const retry = () => void setTimeout(catchUp, 1000);
const chat: Chat<UIMessage> = new Chat({
  id,
  messages: await load(),
  sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  // A deploy or the network has cut the answer off.
  onError: () => chat.lastMessage?.role === 'assistant' && retry(),
});
void catchUp();

async function load(): Promise<UIMessage[]> {
  const response = await fetch(`/api/chat/${id}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// The turn may have ended meanwhile, and then only the history has its end.
async function catchUp() {
  const { messages, status } = chat;
  if (status === 'submitted' || status === 'streaming') return;
  await chat.resumeStream();
  const stored =
    chat.status === 'ready' && chat.messages === messages && (await load().catch(retry));
  if (stored && chat.messages === messages) chat.messages = stored;
}

const stop = () => void fetch(`/api/chat/${id}/stop`, { method: 'POST' }).then(catchUp);

function Part({ part }: { part: UIMessage['parts'][number] }) {
  if (part.type === 'text') return <p>{part.text}</p>;
  if (part.type === 'file') return <p>{part.filename}</p>;
  if (part.type !== 'dynamic-tool') return null;
  if (part.state !== 'approval-requested') return <p>{`${part.title}: ${part.state}`}</p>;
  const answer = (approved: boolean) => () =>
    void chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <p>
      {part.title}
      <input type="button" value="Allow" onClick={answer(true)} />
      <input type="button" value="Refuse" onClick={answer(false)} />
    </p>
  );
}

function Page() {
  const { messages, status, error, sendMessage, regenerate } = useChat({ chat });
  const send = (form: HTMLFormElement, messageId?: string) => {
    const [text, file] = form.querySelectorAll<HTMLInputElement>(':scope > input');
    void sendMessage({ text: text!.value, files: file!.files ?? undefined, messageId });
    form.reset();
  };
  return (
    <form onSubmit={(event) => (event.preventDefault(), send(event.currentTarget))}>
      {messages.map(({ id, role, parts }) => (
        <article key={id}>
          {parts.map((part, index) => (
            <Part key={index} part={part} />
          ))}
          {role === 'user' ? (
            <input type="button" value="Replace" onClick={(e) => send(e.currentTarget.form!, id)} />
          ) : (
            <input
              type="button"
              value="Regenerate"
              onClick={() => void regenerate({ messageId: id })}
            />
          )}
        </article>
      ))}
      <input aria-label="Message" />
      <input aria-label="Files" type="file" multiple />
      <button>Send</button>
      <input type="button" value="Stop" onClick={stop} />
      <output>{error?.message ?? status}</output>
    </form>
  );
}

createRoot(document.getElementById('chat')!).render(<Page />);
Object.assign(globalThis, { chat });
