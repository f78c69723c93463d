import type {
  ModelMessage,
  PrepareStepFunction,
  PrepareStepResult,
  StepResult,
  TextStreamPart,
  ToolSet,
} from 'ai';
import type { StopReason } from 'nestjs-acp';
import { STOP_REASONS } from '../content/outcome.js';
import { readStream } from '../content/read-stream.js';
import { reasonOf } from '../content/text.js';
import type { AiSdk } from '../sdk.js';
import { Conversation } from './conversation.js';
import type { StreamTurnOptions } from './options.js';
import type { PartReporter } from './part-reporter.js';
import {
  attachedTypes,
  takesOnlyTextResults,
  withImagesApart,
  withoutTypes,
  withSignatures,
} from './provider-rules.js';

type Step = StepResult<ToolSet>;
type StepStart = Parameters<PrepareStepFunction<ToolSet>>[0];

const MOST_STEPS = 50;
/** Thrown through the AI SDK, to end a run between its approved tools and its first step. */
const STOP = new Error('The stop condition is met.');

export interface ModelTurnParts {
  sdk: AiSdk;
  options: StreamTurnOptions;
  reporter: PartReporter;
  signal: AbortSignal;
  takeFollowUps(this: void): Promise<ModelMessage[]>;
}

/**
 * One turn of the model. The AI SDK runs the steps and the tools. Its run ends at an approval, and
 * before a follow-up to the last step, so a turn may take several runs.
 */
export class ModelTurn {
  private steps: Step[] = [];
  private isStopped = false;
  /** The types of attachment that the provider has refused. */
  private readonly unreadable = new Set<string>();

  constructor(
    private readonly parts: ModelTurnParts,
    private messages: ModelMessage[],
  ) {}

  async run(): Promise<StopReason> {
    const { reporter, takeFollowUps } = this.parts;
    for (;;) {
      try {
        await this.stream();
      } catch (error) {
        if (this.learnsUnreadable(error)) continue;
        if (error !== STOP) throw error;
      }
      const cutShort = STOP_REASONS[reporter.finishReason];
      if (cutShort) return cutShort;
      if (this.isStopped) return (await this.isAtLimit()) ? 'max_turn_requests' : 'end_turn';
      const answers = await reporter.answerApprovals();
      if (answers.length > 0) {
        this.messages.push({ role: 'tool', content: answers });
        continue;
      }
      // Follow-ups that are left run as the next turn. So they do after a call that nobody answered.
      if (this.hasOpenCall() || (await this.meetsStop(this.steps))) return 'end_turn';
      const followUps = await takeFollowUps();
      if (followUps.length === 0) return 'end_turn';
      this.messages.push(...followUps);
    }
  }

  private async stream(): Promise<void> {
    const { sdk, options, reporter, signal } = this.parts;
    const earlier = this.steps;
    const conversation = new Conversation(this.messages);
    const result = sdk.ai.streamText({
      ...options,
      messages: this.messages,
      abortSignal: signal,
      stopWhen: async ({ steps }) =>
        (this.isStopped = await this.meetsStop([...earlier, ...steps])),
      prepareStep: async (start) => {
        this.steps = [...earlier, ...start.steps];
        await reporter.caughtUp(this.steps.length, signal);
        if (start.steps.length === 0 && earlier.length > 0 && (await this.meetsStop(earlier))) {
          this.isStopped = true;
          throw STOP;
        }
        const messages = conversation.atStep(start, await this.parts.takeFollowUps());
        this.messages = conversation.messages;
        return this.prepare({
          ...start,
          messages,
          steps: this.steps,
          stepNumber: this.steps.length,
        });
      },
      // The stream has the error too. The default would print it whole, with the request.
      onError: (event) => (this.isRecoverable(event.error) ? undefined : options.onError?.(event)),
    });
    await readStream(result.fullStream, signal, (part) => {
      this.checkHealthy(part);
      return reporter.report(part);
    });
    this.steps = [...earlier, ...(await result.steps)];
    const { responseMessages } = result as { responseMessages?: PromiseLike<ModelMessage[]> };
    this.messages = conversation.after(
      (await responseMessages) ?? (await result.response).messages,
    );
  }

  private async prepare(start: StepStart): Promise<PrepareStepResult<ToolSet>> {
    const prepared = await this.parts.options.prepareStep?.(start);
    const given = prepared?.messages ?? start.messages;
    const isTextOnly = takesOnlyTextResults(prepared?.model ?? start.model);
    const messages = (isTextOnly ? withImagesApart(given) : given).map((message) =>
      withoutTypes(withSignatures(message), this.unreadable),
    );
    return { ...prepared, messages };
  }

  /** Throws for a part that says that the model has failed. */
  private checkHealthy(part: TextStreamPart<ToolSet>): void {
    const fail = (message: string, cause?: unknown): never => {
      throw new this.parts.sdk.ai.AISDKError({ name: 'AI_StreamError', message, cause });
    };
    if (part.type === 'error' && part.error instanceof Error) throw part.error;
    if (part.type === 'error') fail(`The model failed: ${reasonOf(part.error)}`, part.error);
    if (part.type === 'abort') fail(`The model was stopped: ${part.reason ?? 'no reason'}`);
    if (part.type !== 'finish-step') return;
    if (part.finishReason === 'error' || (part.finishReason === 'other' && !part.rawFinishReason)) {
      fail(`The model's answer broke off (${part.rawFinishReason ?? 'no finish reason'}).`);
    }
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
    return this.steps.at(-1)!.toolCalls.some((call) => !call.providerExecuted);
  }

  /** A provider's package refuses an attachment before it sends anything. */
  private refusedTypes(error: unknown): string[] {
    if (!this.parts.sdk.ai.UnsupportedFunctionalityError.isInstance(error)) return [];
    return attachedTypes(this.messages).filter(
      (type) => !this.unreadable.has(type) && error.functionality.includes(type),
    );
  }

  private isRecoverable(error: unknown): boolean {
    return error === STOP || this.refusedTypes(error).length > 0;
  }

  private learnsUnreadable(error: unknown): boolean {
    const types = this.refusedTypes(error);
    for (const type of types) this.unreadable.add(type);
    return types.length > 0;
  }
}
