import type * as Acp from '@agentclientprotocol/sdk';
import { deferred, handled } from '../../protocol/async.js';
import { stopped } from '../core/failures.js';
import type { Insertion } from '../core/prompt.js';
import { turnOf } from '../core/queue.js';
import { Call, type CallOptions } from './call.js';
import type { Caller } from './caller.js';
import { prompt } from './prompt.js';
import { runCall } from './run-call.js';

/** A prompt on its way. Each step rejects if the prompt ends before it. */
export interface Submission {
  /** It has passed the guards, and has its place in the queue unless `false`: an interceptor or a filter has answered. */
  readonly accepted: Promise<boolean>;
  /** It is in the history. */
  readonly inserted: Promise<Insertion>;
  readonly ended: Promise<Acp.PromptResponse>;
  readonly call: Call<Acp.PromptRequest>;
}

/** Submits a prompt whose turn no request on the wire waits for. */
export function submitPrompt(
  caller: Caller,
  params: Acp.PromptRequest,
  options: CallOptions,
  { isTraced = true } = {},
): Submission {
  const [accepted, inserted] = [deferred<boolean>(), deferred<Insertion>()];
  const call = new Call(caller, 'session/prompt', params, undefined, false).configure({
    queues: true,
    ...options,
    onAccepted: () => accepted.resolve(true),
    onInserted: inserted.resolve,
  });
  const ended = runCall<Acp.PromptResponse, Acp.PromptRequest>(prompt, call, { isTraced });
  const endEarly = (error: unknown): void => {
    accepted.reject(error);
    inserted.reject(error);
  };
  ended.then(({ stopReason }) => {
    if (stopReason === 'cancelled') return endEarly(stopped('the prompt was cancelled'));
    accepted.resolve(false);
    inserted.resolve({ isJoined: false, isRepeat: false });
  }, endEarly);
  return { accepted: handled(accepted.promise), inserted: handled(inserted.promise), ended, call };
}

/** Submits a prompt for `request`. Cancelling the request takes back one that is not inserted yet. */
export function startPrompt(
  request: Call,
  params: Acp.PromptRequest,
  options: CallOptions,
): Submission {
  const submission = submitPrompt(request.caller, params, options, { isTraced: false });
  const { call } = submission;
  request.onAbort(() => {
    if (!isInserted(call) && request.aborted) call.abort(request.aborted);
  });
  return submission;
}

/** Whether a turn has or had the call's prompt, or an earlier one with its id. */
export function isInserted(call: Call): boolean {
  return call.hasTurn && turnOf(call.session.snapshot().queue, call.turn.id) !== undefined;
}
