import { streamTurn } from 'nestjs-acp/ai';
import { expect } from 'vitest';
import { startModel } from '../apps/model-server.js';
import { conversation } from '../resumable/support.js';
import { never } from '../support/peer.js';
import { modelAt } from './support.js';

export const USAGE = { prompt_tokens: 10, completion_tokens: 2 };
export const UNANSWERED = { handlers: { 'session/request_permission': never } };

/** A step that calls these tools, each given as `[name, input]`. */
export const callsAll =
  (...calls) =>
  (answer) => {
    for (const [index, [name, input]] of calls.entries()) answer.call(name, input, index);
    answer.end('tool_calls', USAGE);
  };

/**
 * A resumable agent on `streamTurn`, a model that plays `script`, and a session. `options` gets the
 * turn, and `cut()`, which kills the first attempt where it is called.
 */
export async function resumable(script, options: any = () => ({}), { handler, ...rest }: any = {}) {
  const endpoint = await startModel(...script);
  const onPrompt = (turn) => {
    const cut = () => (turn.attempt > 1 ? undefined : app.restart({ crash: true }).then(never));
    const answer = (more?) =>
      streamTurn(turn, { model: modelAt(endpoint), maxRetries: 0, ...options(turn, cut), ...more });
    return handler ? handler(answer, cut, turn) : answer();
  };
  const app = await conversation(onPrompt, rest);
  return {
    ...app,
    onPrompt,
    requests: endpoint.requests,
    go: (text = 'Go') => app.peer.prompt(app.id, text),
    /** Kills the attempt once the user has seen this. */
    async killAt(text) {
      await expect.poll(() => JSON.stringify(app.peer.wire)).toContain(text);
      await app.restart({ crash: true });
    },
  };
}
