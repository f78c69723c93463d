import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import { CAPABILITY_OF_BLOCK } from '../../protocol/content.js';
import { describeIssues, invalidParams } from '../../protocol/errors.js';
import { isObject } from '../../protocol/json.js';
import { RequestError } from '../../protocol/sdk.js';
import { promptRequestSchema } from '../../protocol/sdk-internals.js';
import { telemetry } from '../../protocol/telemetry/telemetry.js';
import { TurnTrace } from '../../protocol/telemetry/turn-trace.js';
import { responseOf, sendOutput } from '../contexts/prompt-output.js';
import { AcpPermissionError } from '../api/permission-error.js';
import { TurnContext } from '../contexts/turn-context.js';
import { type Outcome, withUsage } from '../core/turn-queue.js';
import type { Turn } from '../core/turn.js';
import type { Invoke } from '../definition/definition.js';
import type { Call } from './call.js';
import { always, type Method } from './method.js';

type PromptCall = Call<Acp.PromptRequest>;

export const prompt: Method<Acp.PromptRequest> = {
  isServed: always,

  // The turn exists before anything is awaited, so that a cancel right behind the prompt finds it.
  prepare(call) {
    const { caller, params, options } = call;
    const { session, attachment } = caller.use(params.sessionId);
    checkContent(call);
    const declared = caller.agent.handlers.get('session/prompt')!.prompt?.whenBusy ?? 'reject';
    const whenBusy = declared === 'reject' && options.queues ? 'queue' : declared;
    const payer = (): unknown =>
      session.storage.keepsHistory ? caller.sessionOwner : caller.payer;
    const isViewShared = session.views.isUsed;
    const turn = session.receive(params, { whenBusy, ...options }, attachment, call, payer);
    call.use(session);
    call.turn = turn;
    call.context = new TurnContext(call, { turn, session }, caller.agent.options);
    if (!options.isEchoed) attachment.ownPrompts = [...attachment.ownPrompts, turn.id];
    call.afterAnswer(() => {
      session.answered(turn, isViewShared);
      if (!session.inbox.find(turn.id))
        attachment.ownPrompts = attachment.ownPrompts.filter((id) => id !== turn.id);
    });
  },

  skips: (call) => call.aborted !== undefined,

  async run(call, handler) {
    const turn = call.turn!;
    try {
      if (turn.options.whenBusy === 'steer' && mayBeTaken(call)) await handler!.validate?.();
      const beginning = call.session!.turns.begin(turn);
      const outcome = beginning && (await beginning);
      return outcome ? answerOf(outcome) : await tracedWork(call, turn, handler!);
    } catch (error) {
      // Here, so that interceptors and filters don't see these as failures.
      if (turn.isCancelled) return { stopReason: 'cancelled' };
      if (error instanceof AcpPermissionError) return { stopReason: 'end_turn' };
      throw error;
    }
  },

  finish(call, result) {
    call.throwIfAborted();
    const { stopReason, usage, _meta } = responseOf(call.turn!, result) as Acp.PromptResponse & {
      usage?: object;
    };
    return end(call, { result: { stopReason, ...(usage && { usage }), ...(_meta && { _meta }) } });
  },

  fail(call, error) {
    const { turn } = call;
    if (!turn || turn.hasEnded) throw error;
    return end(call, turn.isCancelled ? { result: { stopReason: 'cancelled' } } : { error });
  },
};

/** A prompt that no SDK has validated. One that doesn't fit the protocol is -32602. */
export function parsedPrompt(params: unknown): Acp.PromptRequest {
  const parsed = promptRequestSchema().safeParse(params);
  if (parsed.success) return parsed.data;
  throw invalidParams(describeIssues(parsed.error.issues));
}

function checkContent({ caller, params }: PromptCall): void {
  for (const { type } of params.prompt) {
    const needed = CAPABILITY_OF_BLOCK[type];
    if (needed && !caller.advertised!.capabilities.promptCapabilities?.[needed]) {
      throw invalidParams(`this agent does not take ${type} content`);
    }
  }
}

/** A follow-up reaches another prompt's handler, so its pipes have to run first. Another replica may have that. */
function mayBeTaken({ session, turn }: PromptCall): boolean {
  return !turn!.lease && (session!.storage.keepsHistory || session!.inbox.turns.length > 1);
}

function tracedWork(call: PromptCall, turn: Turn, handler: Invoke): Promise<Acp.PromptResponse> {
  const otel = telemetry();
  if (!otel || turn.hasEnded) return work(turn, handler);
  // An interceptor may run the handler again.
  turn.trace ??= new TurnTrace(otel, 'agent', call.caller.agent.name, call.params);
  return turn.trace.operation.run(() => work(turn, handler));
}

async function work(turn: Turn, handler: Invoke): Promise<Acp.PromptResponse> {
  turn.work.throwIfAborted();
  turn.isWorking = true;
  try {
    const output = handler();
    const sent = sendOutput(turn, typeof output === 'string' ? output : await output);
    const response = sent instanceof Promise ? await sent : sent;
    turn.work.throwIfAborted();
    return response;
  } finally {
    // What its tools come to is recorded, even if the handler has stopped waiting for them.
    if (turn.work.aborted) await turn.tools.current;
    turn.isWorking = false;
    turn.onIdle?.();
  }
}

function end({ session, turn }: PromptCall, plain: Outcome): MaybePromise<Acp.PromptResponse> {
  const given = withUsage(plain, turn!.lease && session!.data.queue.progress.usage);
  const ending = session!.turns.end(turn!, given);
  if (!(ending instanceof Promise)) return answerOf(ending);
  // A store that fails now takes nothing from a cancel, and doesn't hide an earlier error.
  const isKept = turn!.isCancelled || 'error' in given;
  return ending.then(
    (outcome) => answerOf(isKept ? given : outcome),
    (error: unknown) => (isKept ? answerOf(given) : Promise.reject(error)),
  );
}

export function answerOf(outcome: Outcome): Acp.PromptResponse {
  if ('result' in outcome) return outcome.result;
  const { error, usage } = outcome;
  const data = error.data ?? {};
  throw usage && isObject(data)
    ? new RequestError(error.code, error.message, { ...data, usage })
    : error;
}
