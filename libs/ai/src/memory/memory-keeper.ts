import { randomUUID } from 'node:crypto';
import type { ModelMessage } from 'ai';
import type { Acp, PromptContext } from 'nestjs-acp';
import { logOf } from '#internal';
import { stackOf, untilAborted } from '#portable';
import { withoutReasoning } from '../content/messages.js';
import { clipped } from '../content/text.js';
import { hasUnreadable } from '../provider/message-rules.js';
import type { ModelAdapter } from '../provider/model-adapter.js';
import { type ModelError, modelErrorOf } from '../provider/model-error.js';
import type { ModelName } from '../provider/model.js';
import { outgrows, shortened, type Split, split } from './compaction.js';
import { type Conversation, messagesOf, summaryMessages } from './conversation.js';
import type { Lessons, Memory } from './notes.js';
import {
  type Attempt,
  attemptsAfter,
  builtOn,
  FILES_LEFT_OUT,
  withFewerWords,
} from './recovery.js';
import type { Summarize } from './summary.js';

const LONGEST_SUMMARY = 16_000;
const GUESS_GROWTH = 1.15;
const CHARACTERS_PER_TOKEN = 4;
/** After a change of model or tools, one refusal is to be expected. */
const MOST_REASONING_REFUSALS = 2;
const UNCACHED = 'The model refused the mark for its cache, so it is sent none for now.';
const SHORTENED = 'The earlier conversation could not be summarized, so parts of it were left out.';

export interface MemorySettings {
  /** The model whose lessons apply. */
  modelName: string;
  memory: number;
  /** Gives what summarizes for a memory of this size, if anything does. */
  summarizer(limit: number): Summarize | undefined;
  /** Whether the answer is for a program, so that no remark may be part of it. */
  isStructured: boolean;
  signal: AbortSignal;
}

/**
 * Keeps a conversation within what the model takes. Whatever loses content is first only an attempt,
 * and is stored once the model answers it. So an outage or a wrong option costs nothing of the memory.
 */
export class MemoryKeeper {
  private attempt: Attempt | undefined;
  /** What is left to try, while the provider refuses a step. */
  private attempts: AsyncGenerator<Attempt, void> | undefined;
  /** The compaction that clients see as running. */
  private compactionId: string | undefined;
  /** The compaction that the refused request had, on which the attempts build. */
  private base: Attempt | undefined;
  private readonly told = new Set<string>();

  constructor(
    private readonly turn: PromptContext,
    private readonly conversation: Conversation,
    private readonly settings: MemorySettings,
  ) {}

  /** Takes over what an earlier attempt has told the user, and the compaction that it had begun. */
  resume({ told, compactionId }: { told: readonly string[]; compactionId?: string }): void {
    for (const remark of told) this.told.add(remark);
    this.compactionId = compactionId;
  }

  /** While this holds, the conversation must not change. */
  get isTrying(): boolean {
    return this.attempt !== undefined;
  }

  get lessons(): Lessons {
    return { ...this.conversation.lessons?.[this.settings.modelName], ...this.attempt?.lessons };
  }

  /** What the model gets for its next step. */
  get messages(): ModelMessage[] {
    const messages = messagesOf(this.memory);
    const { reasoningRefusals = 0 } = this.lessons;
    return reasoningRefusals > MOST_REASONING_REFUSALS ? withoutReasoning(messages) : messages;
  }

  /** Compacts the conversation if it has outgrown the memory. */
  async fit(): Promise<void> {
    const { memory, limit } = this;
    if (!outgrows(memory, limit)) return;
    const attempt = await this.compact(memory, limit);
    const grown = this.lessons.isGuess && { memory: Math.ceil(limit * GUESS_GROWTH) };
    // The cache starts anew here, so its mark gets another chance.
    this.attempt = { ...attempt, lessons: { ...grown, refusesCacheMark: undefined } };
    if (!attempt.told) await this.accept();
  }

  /** Prepares another form of a refused request. `false` if there is none left. */
  async retry(error: ModelError, adapter: ModelAdapter, optionalTools: string[]): Promise<boolean> {
    const { memory, lessons } = this;
    const compact = this.compact.bind(this);
    const calls = (withInput: boolean): string => this.conversation.calls(withInput);
    if (!this.attempts) this.base = this.attempt;
    this.attempts ??= attemptsAfter({
      error,
      memory,
      lessons,
      adapter,
      optionalTools,
      compact,
      calls,
    });
    const { value } = await this.attempts.next();
    this.attempt = value ? builtOn(this.base, value) : undefined;
    return this.isTrying;
  }

  /** The model has taken the request. */
  async accept(): Promise<void> {
    const { attempt, lessons } = this;
    if (!attempt) return;
    this.attempt = this.attempts = undefined;
    const { memory, told, isCompaction } = attempt;
    const { modelName } = this.settings;
    this.conversation.rewrite({ ...memory, lessons: { ...memory.lessons, [modelName]: lessons } });
    const summary = memory.summary ? [{ type: 'text' as const, text: memory.summary }] : undefined;
    await (isCompaction ? this.report({ status: 'completed', summary }) : this.close());
    if (attempt.lessons?.refusesCacheMark) logOf(this.turn).warn(UNCACHED);
    if (told) await this.tell(told);
  }

  /** Tells the user if the running turn has a file that this model is not sent. */
  async tellUnreadable(model: ModelName): Promise<void> {
    if (hasUnreadable(model, this.memory.running)) await this.tell(FILES_LEFT_OUT);
  }

  /**
   * The model has declined the turn. If it declines a greeting after the earlier turns too, it would
   * decline every prompt, so only as much of them stays as it takes.
   */
  async decline(adapter: ModelAdapter): Promise<void> {
    const { conversation } = this;
    const past = { ...conversation.opening, running: [] };
    conversation.decline(past);
    if (messagesOf(past).length === 0) return;
    for (const { memory, told } of [{ memory: past, told: '' }, ...withFewerWords(past)]) {
      const reason = await adapter.finishAfter(messagesOf(memory), this.settings.signal);
      if (reason === 'content-filter') continue;
      if (!reason || !told) return;
      conversation.decline(memory);
      return this.tell(`${told} Send your prompt again.`);
    }
  }

  /** Tells clients how full the memory is, in tokens. */
  reportFill(used: number): Promise<void> {
    const room = Math.ceil(this.limit / CHARACTERS_PER_TOKEN);
    if (room === Infinity) return Promise.resolve();
    return this.turn.sendUpdate({
      sessionUpdate: 'usage_update',
      used,
      size: Math.max(room, used),
    });
  }

  /** Ends a compaction that came to nothing. */
  async close(): Promise<void> {
    if (!this.compactionId) return;
    await this.report({ status: this.turn.isCancelled ? 'cancelled' : 'failed' });
  }

  private get memory(): Memory {
    return this.attempt?.memory ?? this.conversation.memory;
  }

  private get limit(): number {
    return Math.min(this.settings.memory, this.lessons.memory ?? Infinity);
  }

  private async tell(told: string): Promise<void> {
    const { turn } = this;
    if (this.told.has(told)) return;
    this.told.add(told);
    logOf(turn).warn(told);
    await turn.sendUpdate({ sessionUpdate: 'notice', severity: 'warning', title: told });
    if (turn.capabilities.notices) return;
    await (this.settings.isStructured ? turn.sendThought(told) : turn.sendMessage(`[${told}]\n\n`));
  }

  private async compact(memory: Memory, limit: number): Promise<Attempt> {
    const parts = split(memory, limit);
    const summarize = parts.older.length > 0 ? this.settings.summarizer(limit) : undefined;
    const made = summarize && (await this.summary(parts, summarize));
    const summary = made || shortened(parts, this.conversation.calls(true)) || undefined;
    const told = summarize && !made ? SHORTENED : undefined;
    return { memory: { ...parts.kept, summary }, told, isCompaction: true };
  }

  private async summary(
    { kept, older, summaryRoom }: Split,
    summarize: Summarize,
  ): Promise<string | undefined> {
    const { signal } = this.settings;
    const maxLength = Math.min(summaryRoom, LONGEST_SUMMARY);
    await this.report({ status: 'in_progress' });
    try {
      const messages = [...summaryMessages(kept.summary), ...older];
      const text = await untilAborted(
        Promise.resolve(summarize(messages, { maxLength, signal })),
        signal,
      );
      return clipped(text.trim(), summaryRoom);
    } catch (error) {
      signal.throwIfAborted();
      logOf(this.turn).warn(
        `A conversation could not be summarized. ${modelErrorOf(error)?.message ?? stackOf(error)}`,
      );
      return undefined;
    }
  }

  private report(fields: Omit<Acp.CompactionUpdate, 'compactionId'>): Promise<void> {
    const compactionId = this.compactionId ?? randomUUID();
    this.compactionId = fields.status === 'in_progress' ? compactionId : undefined;
    return this.turn.sendUpdate({ sessionUpdate: 'compaction_update', compactionId, ...fields });
  }
}
