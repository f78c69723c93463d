import { isDeepStrictEqual } from 'node:util';
import type { ModelMessage } from 'ai';
import type { ContentBlock, PromptContext } from 'nestjs-acp';
import { callLines } from './call-lines.js';
import { Exchange } from './exchange.js';
import type { Memory, ModelNote, ProgressNote, StepNote } from './notes.js';
import { recall } from './recall.js';

/** For the turns that have called a model: whether the history has their prompts. */
const HAS_PROMPTS = new WeakMap<PromptContext, boolean>();

/**
 * The conversation that a model is given. It changes only by notes, which the next turn reads back
 * with the same code. So each request begins with the one before, in any process.
 */
export class Conversation {
  private before: Omit<Memory, 'running'>;

  private constructor(
    private readonly turn: PromptContext,
    private past: Omit<Memory, 'running'>,
    private exchange: Exchange,
    /** The turn's steps, which no rewrite drops. */
    private readonly steps: Exchange,
  ) {
    this.before = past;
  }

  /** With the notes of an `earlier` attempt at this `run`, it goes on where they end. */
  static async open(
    turn: PromptContext,
    memory: number,
    run: string,
    earlier: readonly StepNote[] | undefined,
  ): Promise<Conversation> {
    const { running, unused, ...past } = await recall(turn, memory, HAS_PROMPTS.has(turn));
    if (!HAS_PROMPTS.has(turn)) HAS_PROMPTS.set(turn, running !== undefined);
    const steps = new Exchange(earlier ? [] : running?.running());
    for (const note of earlier ?? []) steps.addNote(note);
    const conversation = new Conversation(turn, past, running ?? new Exchange(), steps);
    if (earlier) return conversation;
    conversation.note(
      running ? { model: 'start', run } : { model: 'prompt', content: turn.content },
    );
    // A checkpoint spares later turns that reading.
    if (unused > memory / 4) conversation.rewrite(conversation.memory);
    return conversation;
  }

  get memory(): Memory {
    return { ...this.past, running: this.exchange.running() };
  }

  /** What came before the turn, with none of the turn's own words summarized into it. */
  get opening(): Omit<Memory, 'running'> {
    return this.before;
  }

  get lessons(): Memory['lessons'] {
    return this.past.lessons;
  }

  note(note: ModelNote | ProgressNote): void {
    void this.turn.remember(note);
    if (!('model' in note)) return;
    if (note.model !== 'step') return this.exchange.addNote(note);
    // A copy, as the history has it: a tool may change its input or its result later.
    const copy = JSON.parse(JSON.stringify(note)) as ModelNote;
    for (const exchange of [this.exchange, this.steps]) exchange.addNote(copy);
  }

  /** A line for each call of the running turn. */
  calls(withInput: boolean): string {
    return callLines(this.steps.running(), withInput);
  }

  /** Takes the declined turn out of the conversation, and out of any summary. `past` goes on. */
  decline(past: Omit<Memory, 'running'>): void {
    const { summary, earlier } = past;
    if (summary !== this.past.summary || earlier !== this.past.earlier) {
      this.rewrite({ ...this.memory, summary, earlier });
    }
    this.note({ model: 'refusal', calls: this.calls(false) });
  }

  addFollowUp(content: readonly ContentBlock[]): void {
    if (HAS_PROMPTS.get(this.turn)) this.exchange.addUser(content);
    else this.note({ model: 'follow-up', content });
  }

  /** Replaces the whole memory. Only between two steps. */
  rewrite(memory: Memory): void {
    const { running, ...past } = memory;
    const isKnown = running.length === 1 && isDeepStrictEqual(running, this.exchange.running());
    this.note({ model: 'checkpoint', ...(isKnown ? past : memory) });
    this.past = past;
    if (this.steps.running().every(({ role }) => role === 'user')) this.before = past;
    this.exchange = new Exchange(running);
  }
}

export function messagesOf({ summary, earlier, running }: Memory): ModelMessage[] {
  return [...summaryMessages(summary), ...earlier.flat(), ...running];
}

export function summaryMessages(summary: string | undefined): ModelMessage[] {
  if (!summary) return [];
  const heading = '[A summary of what came before. It may cover work on the next request too.]';
  return [
    { role: 'user', content: `${heading}\n${summary}` },
    { role: 'assistant', content: 'Noted.' },
  ];
}

/** The memory with the messages of each turn changed. */
export function withTurns(
  memory: Memory,
  change: (messages: readonly ModelMessage[]) => ModelMessage[],
): Memory {
  return {
    ...memory,
    earlier: memory.earlier.map((it) => change(it)),
    running: change(memory.running),
  };
}
