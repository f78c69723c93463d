import { AcpAgentBuilder } from 'nestjs-acp';
import { converse, startApp } from '../support/app.js';

export const chunk = (text, sessionUpdate = 'agent_message_chunk'): any => ({
  sessionUpdate,
  content: { type: 'text', text },
});

export const select = (id, values, extra = {}): any => ({
  id,
  name: id,
  type: 'select',
  currentValue: values[0],
  options: values.map((value) => ({ value, name: value })),
  ...extra,
});

export const modesOf = (...ids) => ({
  currentModeId: ids[0],
  availableModes: ids.map((id) => ({ id, name: id })),
});

/** A built agent from `{ onPrompt, onNewSession, … }`. */
export function agentOf({ options = {}, promptOptions, ...handlers }: any) {
  const builder: any = new AcpAgentBuilder(options);
  for (const [name, handler] of Object.entries<any>({ onPrompt: () => 'Hi', ...handlers })) {
    if (name.startsWith('_')) builder.onExtRequest(name, handler);
    else builder[name](handler, promptOptions);
  }
  return builder.build();
}

/** That agent in an app, with a client and no session yet. */
export async function serve(handlers, { client, ...acp }: any = {}) {
  const started = await startApp({ acp: { agents: { test: agentOf(handlers) }, ...acp } });
  return { ...started, peer: await started.connect(client) };
}

/** An agent with this prompt handler, a client and a session. */
export function withPrompt(onPrompt, { client, handlers, ...acp }: any = {}) {
  return converse([], {
    client,
    acp: { agents: { test: agentOf({ onPrompt, ...handlers }) }, ...acp },
  });
}
