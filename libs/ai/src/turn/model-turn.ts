import type {
  ModelMessage,
  PrepareStepFunction,
  PrepareStepResult,
  streamText,
  TextStreamPart,
  ToolApprovalResponse,
  ToolSet,
} from 'ai';
import type { PromptContext, StopReason } from 'nestjs-acp';
import { noop } from '#portable';
import { STOP_REASONS } from '../content/outcome.js';
import { readStream } from '../content/read-stream.js';
import type { Conversation } from '../memory/conversation.js';
import type { MemoryKeeper } from '../memory/memory-keeper.js';
import type { StepNotes } from '../memory/step-notes.js';
import { messagesFor } from '../provider/message-rules.js';
import type { ModelAdapter } from '../provider/model-adapter.js';
import { isAboutContent, ModelError, modelErrorOf } from '../provider/model-error.js';
import type { ModelName } from '../provider/model.js';
import { CutAnswer } from '../resume/cut-answer.js';
import type { EarlierCall, EarlierWork } from '../resume/earlier-work.js';
import { replayOf } from '../resume/replay.js';
import { takeUp } from '../resume/resumption.js';
import { completedStep, type Step, storedStep } from '../resume/stored-step.js';
import type { AiSdk } from '../sdk.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { PartReporter } from './part-reporter.js';
import { tap } from './tap.js';

type StepStart = Parameters<PrepareStepFunction<ToolSet>>[0];
type Part = TextStreamPart<ToolSet>;

/** A step of an earlier attempt, with the calls that it has left open. */
interface Replay {
  step: Step;
  calls: EarlierCall[];
  hasEnded: boolean;
}

const MOST_STEPS = 50;
/** Thrown through the AI SDK, to end a run between its approved tools and its first step. */
const STOP = new Error('The stop condition is met.');

export interface ModelTurnParts {
  turn: PromptContext;
  sdk: AiSdk;
  /** What is left for `streamText`. */
  options: Omit<Parameters<typeof streamText<ToolSet>>[0], 'prompt' | 'messages'>;
  examples: ModelMessage[];
  conversation: Conversation;
  keeper: MemoryKeeper;
  notes: StepNotes;
  reporter: PartReporter;
  tools: Toolbox;
  adapter: ModelAdapter;
  signal: AbortSignal;
}

/**
 * One turn of the model. The AI SDK runs the steps and the tools, and each step's messages come from
 * the conversation. A run ends at an approval, at a refused request and before a follow-up to the last
 * step, so a turn may take several runs.
 */
export class ModelTurn {
  private steps: Step[] = [];
  private isStopped = false;
  private model: ModelName | undefined;
  /** The messages of the latest step, before the app's `prepareStep`. */
  private messages: ModelMessage[] = [];
  /** Only a request that has got no answer at all can be made again. */
  private request: 'none' | 'sent' | 'begun' | 'answered' = 'none';
  /** What an earlier attempt has left for the first step of this one. */
  private replay: Replay | undefined;
  private cut: CutAnswer | undefined;
  /** An earlier attempt has made the conversation ready for the next step. */
  private isReady = false;

  constructor(private readonly parts: ModelTurnParts) {}

  get lastStep(): Step | undefined {
    return this.steps.at(-1);
  }

  /** The number of the step that is under way, from 0. */
  get stepNumber(): number {
    return this.steps.length;
  }

  async run(earlier: EarlierWork | undefined): Promise<StopReason> {
    let isDue = !earlier || (await this.resume(earlier));
    for (let answers: ToolApprovalResponse[] = []; ; isDue = true) {
      try {
        if (isDue) await this.stream(answers.splice(0));
      } catch (thrown) {
        const error = (thrown instanceof Error && modelErrorOf(thrown)) || thrown;
        if (await this.recovers(error)) continue;
        if (error !== STOP) throw error;
      }
      const cutShort = STOP_REASONS[this.lastStep?.finishReason ?? 'other'];
      if (cutShort) return cutShort;
      if (this.isStopped) return (await this.isAtLimit()) ? 'max_turn_requests' : 'end_turn';
      answers = await this.parts.reporter.answerApprovals();
      if (answers.length > 0) continue;
      // Follow-ups that are left run as the next turn. So they do after a call that nobody answered.
      if (this.hasOpenCall() || (await this.meetsStop(this.steps))) return 'end_turn';
      if (!(await this.takeFollowUps())) return 'end_turn';
    }
  }

  /** Takes up the work of earlier attempts, and tells whether a run of the AI SDK is due. */
  private async resume(earlier: EarlierWork): Promise<boolean> {
    const { turn, tools, notes, keeper, options, adapter } = this.parts;
    keeper.resume(earlier);
    await tools.refresh();
    const { hasEnded, next, calls, ...found } = await takeUp(earlier, { turn, tools, notes });
    const model = adapter.adapt(options.model, {});
    const steps = found.steps.map((record, index) => storedStep(record, index, model));
    const step = steps.at(-1);
    this.steps = next === 'calls' ? steps.slice(0, -1) : steps;
    this.isReady = next === 'calls' || next === 'answer' || earlier.sequel === 'compaction';
    if (step && next === 'calls') this.replay = { step, calls, hasEnded };
    else if (step && !hasEnded) {
      notes.endStep(step.finishReason);
      // As the AI SDK does, whose callbacks can't fail a run.
      await this.tellStep(step).catch(noop);
    }
    if (next === 'answer') this.cut = new CutAnswer(earlier.shown, options.output !== undefined);
    if (next === 'stopCheck') this.isStopped = await this.meetsStop(steps);
    return next !== 'end' && !this.isStopped;
  }

  private async stream(answers: ToolApprovalResponse[]): Promise<void> {
    const { sdk, options, reporter, tools, signal } = this.parts;
    const { steps: earlier, replay, cut } = this;
    const isApproving = answers.length > 0;
    if (!isApproving) await this.getReady();
    const whole = (step: Step, index: number): Step =>
      replay && index === 0 ? completedStep(replay.step, step) : step;
    const allSteps = (steps: Step[]): Step[] => [...earlier, ...steps.map(whole)];
    // `result.steps` would read the whole stream a second time. `onStepEnd` is the AI SDK 7's name.
    const finished: Step[] = [];
    const onStepFinish = async (step: Step): Promise<void> => {
      const index = finished.push(step) - 1;
      if (index > 0 || !replay?.hasEnded) await this.tellStep(whole(step, index));
    };
    const settings = { ...options, onStepFinish, onStepEnd: onStepFinish };
    const result = sdk.ai.streamText({
      ...settings,
      tools: tools.offered,
      messages: isApproving ? this.withAnswers(answers) : this.messages,
      abortSignal: signal,
      experimental_transform: [
        options.experimental_transform ?? [],
        cut ? () => cut.mend() : [],
        () => this.tap(),
      ].flat(),
      stopWhen: async ({ steps }) => (this.isStopped = await this.meetsStop(allSteps(steps))),
      prepareStep: async (start) => {
        this.steps = allSteps(start.steps);
        await reporter.caughtUp(signal);
        const isFirst = start.steps.length === 0;
        if (isFirst && isApproving && (this.isStopped = await this.meetsStop(earlier))) throw STOP;
        if (!isFirst || isApproving) await this.getReady();
        return this.prepare(start);
      },
      // The stream has the error too, and only one that ends the turn is reported.
      onError() {},
    });
    await readStream(result.fullStream, signal, (part) => {
      const failure = failureIn(part);
      if (failure) throw failure;
    });
    this.steps = allSteps(finished);
  }

  private async tellStep(step: Step): Promise<void> {
    const { options } = this.parts;
    const { onStepEnd = options.onStepFinish } = options as { onStepEnd?: (step: Step) => unknown };
    await onStepEnd?.(step);
  }

  /** Brings the tools and the conversation up to date, for the next step. */
  private async getReady(): Promise<void> {
    const { tools, keeper, examples } = this.parts;
    this.request = 'none';
    if (!keeper.isTrying && !this.isReady) {
      await tools.refresh();
      await this.takeFollowUps();
      await keeper.fit();
    }
    this.isReady = false;
    const { messages } = keeper;
    // Tools get the messages that led to their call.
    if (this.replay) messages.splice(messages.findLastIndex(({ role }) => role === 'assistant'));
    this.messages = [...examples, ...(this.cut?.messagesAfter(messages) ?? messages)];
  }

  private async takeFollowUps(): Promise<boolean> {
    const followUps = await this.parts.turn.takeFollowUps();
    for (const { content } of followUps) this.parts.conversation.addFollowUp(content);
    return followUps.length > 0;
  }

  /** The AI SDK finds the calls to run in its own messages of the last step. */
  private withAnswers(answers: ToolApprovalResponse[]): ModelMessage[] {
    const responses = this.lastStep?.response.messages ?? [];
    const last = responses.slice(responses.findLastIndex(({ role }) => role === 'assistant'));
    return [...this.messages, ...last, { role: 'tool', content: answers }];
  }

  private async prepare(start: StepStart): Promise<PrepareStepResult<ToolSet>> {
    const { options, adapter, keeper, reporter } = this.parts;
    const { steps, messages, replay } = this;
    this.replay = undefined;
    reporter.expect(replay?.calls);
    const prepared = await options.prepareStep?.({
      ...start,
      messages: [...messages],
      steps,
      stepNumber: steps.length,
    });
    const model = adapter.adapt(prepared?.model ?? start.model, keeper.lessons);
    this.model = model;
    this.request = replay ? 'answered' : 'sent';
    const step = {
      ...prepared,
      model,
      messages: messagesFor(model, prepared?.messages ?? messages),
    };
    if (!replay) return step;
    return { ...step, model: adapter.adapt(replayOf(model, replay.calls), {}), toolChoice: 'auto' };
  }

  private tap(): TransformStream<Part, Part> {
    const { signal, options } = this.parts;
    let hasFailed = false;
    const take = (part: Part): Promise<void> | void => {
      hasFailed ||= signal.aborted || failureIn(part) !== undefined;
      return hasFailed ? undefined : this.take(part);
    };
    return tap(take, !options.onChunk);
  }

  private take(part: Part): Promise<void> | void {
    if (part.type === 'start-step' && this.request === 'sent') this.request = 'begun';
    else if (this.request === 'begun' && part.type !== 'raw') return this.takeFirst(part);
    return part.type === 'finish-step' ? this.takeLast(part) : this.parts.reporter.report(part);
  }

  private async takeFirst(part: Part): Promise<void> {
    const { keeper, notes, adapter } = this.parts;
    this.request = 'answered';
    await keeper.accept();
    if (this.model) await keeper.tellUnreadable(this.model);
    notes.startStep(adapter.context, this.cut?.after);
    this.cut = undefined;
    await this.take(part);
  }

  private async takeLast(part: Extract<Part, { type: 'finish-step' }>): Promise<void> {
    const { tokens } = this.parts.adapter;
    await this.parts.reporter.report(part);
    if (tokens !== undefined) await this.parts.keeper.reportFill(tokens);
  }

  private async recovers(error: unknown): Promise<boolean> {
    const { keeper, adapter, tools } = this.parts;
    const isUnanswered = this.request === 'sent' || this.request === 'begun';
    if (!isUnanswered || !(error instanceof ModelError) || !isAboutContent(error)) return false;
    return keeper.retry(error, adapter, tools.mcpNames);
  }

  private async meetsStop(steps: Step[]): Promise<boolean> {
    const { stopWhen } = this.parts.options;
    if (!stopWhen) return steps.length >= MOST_STEPS;
    const verdicts = [stopWhen].flat().map(async (condition) => condition({ steps }));
    return (await Promise.all(verdicts)).some(Boolean);
  }

  /** A condition that holds whatever the model said is a limit. One such as `hasToolCall` is a goal. */
  private isAtLimit(): Promise<boolean> {
    const blank = this.steps.map((step) => Object.create(step, { content: { value: [] } }) as Step);
    return this.meetsStop(blank).catch(() => false);
  }

  private hasOpenCall(): boolean {
    return this.lastStep?.toolCalls.some((call) => !call.providerExecuted) === true;
  }
}

/** The error, if a part says that the model has failed. */
function failureIn(part: Part): unknown {
  if (part.type === 'error') return modelErrorOf(part.error) ?? part.error;
  if (part.type === 'abort') return new ModelError('timeout', new Error(part.reason));
  if (part.type !== 'finish-step') return undefined;
  const { finishReason, rawFinishReason = '' } = part;
  if (finishReason !== 'error' && (finishReason !== 'other' || rawFinishReason)) return undefined;
  return new ModelError('brokeOff', new Error(`Its finish reason is "${rawFinishReason}".`));
}
