// A prompt is the most frequent request, and the SDK's dispatch is a third of its cost: it makes an
// AbortSignal that is not used here, and posts a task. So a prompt of plain text goes around it.
import { setImmediate } from 'node:timers/promises';
import type * as Acp from '@agentclientprotocol/sdk';
import { microtasksDone } from '../../../protocol/async.js';
import { isPlainText } from '../../../protocol/content.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { Call } from '../../methods/call.js';
import type { Connection } from '../connection.js';
import { runRequest } from '../dispatch.js';

/** After this many prompts of one connection, the event loop serves the others. */
const SLICE_PROMPTS = 64;

/** Whether the SDK's validation would give these params back as they are. */
export function isPlainPrompt(params: unknown): params is Acp.PromptRequest {
  const { sessionId, prompt } = Object(params) as Partial<Acp.PromptRequest>;
  return (
    typeof sessionId === 'string' &&
    Array.isArray(prompt) &&
    Object.keys(params as object).length === 2 &&
    prompt.every(isPlainText)
  );
}

/** As with the SDK, the next message waits until this one has got as far as it can without I/O. */
export function runPrompt(connection: Connection, call: Call, count: number): void {
  const { stream, calls } = connection;
  const id = call.id!;
  const fail = (cause: unknown): void => {
    const error = cause instanceof RequestError ? cause : RequestError.internalError();
    stream.answer({ jsonrpc: '2.0', id, error: error.toErrorResponse() });
  };
  connection.runSoon(() =>
    runRequest(connection, call).then(
      (result) => stream.answer({ jsonrpc: '2.0', id, result }),
      fail,
    ),
  );
  const yields = (): boolean => calls.get(id) === call || count % SLICE_PROMPTS === 0;
  stream.hold(microtasksDone().then(() => (yields() ? setImmediate() : undefined)));
}
