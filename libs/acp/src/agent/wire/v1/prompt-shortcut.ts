// A prompt is the most frequent request, and the SDK's dispatch is much of its cost: it makes an
// AbortSignal that is not used here, and posts a task. So a valid prompt goes around it.
import { setImmediate } from 'node:timers/promises';
import type * as Acp from '@agentclientprotocol/sdk';
import { microtasksDone } from '../../../transport/message-stream.js';
import { isPlainText } from '../../../protocol/content.js';
import { isObject } from '../../../protocol/json.js';
import { promptRequestSchema } from '../../../protocol/sdk-internals.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { Call } from '../../methods/call.js';
import type { Connection } from '../connection.js';
import { runRequest } from '../dispatch.js';

/** After this many prompts of one connection, the event loop serves the others. */
const SLICE_PROMPTS = 64;

/** The params as the SDK's validator gives them. Invalid ones are left to the SDK, which says why. */
export function validPrompt(params: unknown): Acp.PromptRequest | undefined {
  if (isPlainPrompt(params)) return params;
  const parsed = promptRequestSchema().safeParse(params);
  return parsed.success ? parsed.data : undefined;
}

/** Whether the validator would give these params back as they are. */
function isPlainPrompt(params: unknown): params is Acp.PromptRequest {
  const { sessionId, prompt, _meta } = Object(params) as Partial<Acp.PromptRequest>;
  return (
    typeof sessionId === 'string' &&
    Array.isArray(prompt) &&
    Object.keys(params as object).length === (isPlainMeta(_meta) ? 3 : 2) &&
    prompt.every(isPlainText)
  );
}

/** The validator drops a `_meta` that is no object, and the key `__proto__`. */
function isPlainMeta(meta: unknown): boolean {
  return isObject(meta) && !Object.hasOwn(meta, '__proto__');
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
