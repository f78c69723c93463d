import type * as Acp from '@agentclientprotocol/sdk';
import { deferred, handled } from '../../protocol/async.js';
import { stopped } from '../core/failures.js';
import { Call, type CallOptions } from './call.js';
import type { Caller } from './caller.js';
import { prompt } from './prompt.js';
import { runCall } from './run-call.js';

/** A prompt on its way. Each step rejects if the prompt ends before it. */
export interface Submission {
  /** It has passed the guards and has its place. `true` if another turn runs first. */
  readonly accepted: Promise<boolean>;
  /** It is in the history. */
  readonly inserted: Promise<void>;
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
  const [accepted, inserted] = [deferred<boolean>(), deferred()];
  const call = new Call<Acp.PromptRequest>(caller, 'session/prompt', undefined, false);
  call.params = params;
  call.options = {
    queues: true,
    ...options,
    onAccepted: accepted.resolve,
    onInserted: inserted.resolve,
  };
  const ended = runCall<Acp.PromptResponse, Acp.PromptRequest>(prompt, call, { isTraced });
  const endEarly = (error: unknown): void => {
    accepted.reject(error);
    inserted.reject(error);
  };
  ended.then(({ stopReason }) => {
    if (stopReason === 'cancelled') return endEarly(stopped('the prompt was cancelled'));
    // An interceptor or a filter has answered in the handler's place.
    accepted.resolve(false);
    inserted.resolve();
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
    const isInserted = call.turn && call.session!.inbox.queue.isInserted(call.turn.id);
    if (!isInserted) call.abort(request.aborted!);
  });
  return submission;
}
