import type * as Acp from '@agentclientprotocol/sdk';
import { type MaybePromise, noop } from '../../protocol/async.js';
import { CAPABILITY_OF_BLOCK } from '../../protocol/content.js';
import { describeIssues, invalidParams } from '../../protocol/errors.js';
import { promptRequestSchema } from '../../protocol/sdk-internals.js';
import type { RequestError } from '../../protocol/sdk.js';
import type { TokenUsage } from '../../protocol/token-usage.js';
import { responseOf, sendOutput } from '../contexts/prompt-output.js';
import { AcpPermissionError } from '../api/errors.js';
import { ExposedError } from '../core/failures.js';
import { answerOf, CANCELLED, type Outcome } from '../core/outcome.js';
import type { Turn } from '../core/turn.js';
import type { Invoke } from '../definition/definition.js';
import { isResumable, resumableProblems } from '../definition/wiring.js';
import type { Call } from './call.js';
import type { Caller } from './caller.js';
import { always, type Method } from './method.js';

export const prompt = {
  isServed: always,

  // The turn exists before anything is awaited, so that a cancel right behind the prompt finds it.
  prepare(call): void {
    call.caller.use(call.params.sessionId);
    checkContent(call.caller, call.params.prompt);
    submit(call, mayResume(call));
  },

  skips: (call) => call.aborted !== undefined,

  async run(call, handler: Invoke = noop) {
    const { turn, caller } = call;
    try {
      if (turn.phase === 'arrived' && 'pipePrompt' in handler) await pipe(call, handler);
      if (turn.options.takeOver) handler.skipPromptPipes?.(turn.setup?.isReshaped === true);
      const beginning = turn.begin();
      const outcome = beginning && (await beginning);
      if (outcome) return answerOf(outcome);
      return await turn.run(caller.agent.name, async () => {
        const output = handler();
        return sendOutput(turn, typeof output === 'string' ? output : await output);
      });
    } catch (error) {
      // Here, so that interceptors and filters don't see these as failures.
      if (turn.hasLeft) return leavePipeline(call, error as RequestError);
      if (turn.isCancelled) return { stopReason: 'cancelled' };
      if (error instanceof AcpPermissionError) return { stopReason: 'end_turn' };
      throw error;
    }
  },

  finish({ turn }, result) {
    turn.work.throwIfAborted();
    const { stopReason, usage, _meta }: Acp.PromptResponse & { usage?: TokenUsage } = responseOf(
      turn,
      result,
    );
    return end(turn, { result: { stopReason, ...(usage && { usage }), ...(_meta && { _meta }) } });
  },

  fail(call, error) {
    if (!call.hasTurn || call.turn.phase === 'ended') throw error;
    return end(call.turn, call.turn.isCancelled ? CANCELLED : { error });
  },
} satisfies Method<Acp.PromptRequest>;

/** A prompt that another process has left. It is this process's before any interceptor runs. */
export const takenOverPrompt: Method<Acp.PromptRequest> = {
  ...prompt,

  async prepare(call) {
    submit(call, true);
    await call.turn.begin();
    call.options.onAccepted?.();
  },
};

/** A prompt that no SDK has validated. One that doesn't fit the protocol is -32602. */
export function parsedPrompt(params: unknown): Acp.PromptRequest {
  const parsed = promptRequestSchema().safeParse(params);
  if (parsed.success) return parsed.data;
  throw invalidParams(describeIssues(parsed.error.issues));
}

function submit(call: Call<Acp.PromptRequest>, resumes: boolean): void {
  const { caller, params, options } = call;
  const { session, attachment: prompter } = caller.use(params.sessionId);
  const declared = caller.agent.handlers.get('session/prompt')?.prompt?.whenBusy ?? 'reject';
  const whenBusy = declared === 'reject' && options.queues ? 'queue' : declared;
  const sender = { prompter, work: call, payer: caller.payer };
  call.carry(
    call.use(session).submit(params, { whenBusy, isResumable: resumes, ...options }, sender),
  );
}

/** A turn that came over stdio ends with its editor. The start can't check a factory's agent, or a guard's user. */
function mayResume({ caller: { agent, host, owner, isStdio } }: Call<Acp.PromptRequest>): boolean {
  if (isStdio || !isResumable(agent)) return false;
  const [problem] = resumableProblems(agent, host.settings.sessions, owner !== undefined);
  if (problem) throw new ExposedError(problem);
  return true;
}

/** Ends the call at once, with nothing for the pipeline to see. */
function leavePipeline(call: Call<Acp.PromptRequest>, reason: RequestError): Promise<never> {
  call.abort(reason, 0);
  return new Promise(noop);
}

export function checkContent(caller: Caller, blocks: readonly Acp.ContentBlock[]): void {
  for (const { type } of blocks) {
    const needed = CAPABILITY_OF_BLOCK[type];
    if (needed && !caller.advertised?.capabilities.promptCapabilities?.[needed]) {
      throw invalidParams(`this agent does not take ${type} content`);
    }
  }
}

/** What the pipes give is the prompt, so they run before it is stored or another turn can take it. */
async function pipe(call: Call<Acp.PromptRequest>, handler: Invoke): Promise<void> {
  const { turn } = call;
  const onPiped = (given: unknown, isRequest: boolean): void => {
    const blocks: unknown = isRequest ? Reflect.get(Object(given), 'prompt') : given;
    if (!Array.isArray(blocks)) return isRequest ? undefined : turn.markReshaped?.();
    if (blocks === turn.request.prompt) return;
    const prompt = blocks.filter((block) => block != null);
    const parsed = promptRequestSchema().safeParse({ sessionId: '', prompt });
    // A pipe of the blocks alone may make something else of them, for its own parameter.
    if (!parsed.success && !isRequest) return turn.markReshaped?.();
    if (!parsed.success) throw new ExposedError('a pipe gave a prompt that is not content blocks');
    turn.rewrite(parsed.data.prompt);
    call.becomes(turn.request);
  };
  await handler.pipePrompt?.(onPiped, turn.options.whenBusy === 'steer');
}

function end(turn: Turn, outcome: Outcome): MaybePromise<Acp.PromptResponse> {
  const ending = turn.end(outcome);
  return ending instanceof Promise ? ending.then(answerOf) : answerOf(ending);
}
