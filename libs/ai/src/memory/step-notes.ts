import type { FinishReason, ProviderMetadata } from 'ai';
import type { SaidPart } from '../content/messages.js';
import { attachmentIn, outputPartOf } from '../content/tool-output.js';
import type { Conversation } from './conversation.js';
import type { ProgressNote, StepNote, StepResult } from './notes.js';

interface TextDelta {
  id: string;
  text?: string;
  providerMetadata?: ProviderMetadata;
}

/**
 * Writes down what the model produces, with the metadata that its provider wants back. A call is
 * noted before its tool runs, so that it outlasts a crash.
 */
export class StepNotes {
  private parts: SaidPart[] = [];
  private readonly places = new Map<string, number>();
  private readonly changed = new Set<number>();
  private written = 0;
  /** What the step's first note has, until that is written. */
  private opening: Pick<StepNote, 'isFirst' | 'context' | 'after'> | undefined;

  constructor(
    private readonly run: string,
    private readonly conversation: Conversation,
    private readonly major: number,
  ) {}

  /** `context` stands for the request, if the model binds its reasoning to that. `after` is the text that it goes on from. */
  startStep(context: string | undefined, after: string | undefined): void {
    this.opening = { isFirst: true, context, after };
    this.parts = [];
    this.places.clear();
    this.written = 0;
    this.progress({ begins: true });
  }

  endStep(finish: FinishReason): void {
    // The text of a cut answer is noted with its rest, which may be empty.
    if (this.opening?.after && this.changed.size === 0) this.add({ type: 'text', text: '' });
    this.write();
    this.progress({ finish });
  }

  progress(facts: Omit<ProgressNote, 'run'>): void {
    this.conversation.note({ run: this.run, ...facts });
  }

  /** Notes that a call which the provider ran will get no result. */
  lose(ids: string[]): void {
    this.conversation.note({ model: 'step', run: this.run, lost: ids });
  }

  addText(type: 'text' | 'reasoning', { id, text = '', providerMetadata }: TextDelta): void {
    const key = `${type} ${id}`;
    const place = this.places.get(key) ?? this.parts.push({ type, text: '' }) - 1;
    this.places.set(key, place);
    if (!text && !providerMetadata) return;
    const part = this.parts[place] as Extract<SaidPart, { text: string }>;
    part.text += text;
    if (providerMetadata) part.providerOptions = providerMetadata;
    this.changed.add(place);
  }

  add(part: SaidPart): void {
    this.changed.add(this.parts.push(part) - 1);
  }

  /** Writes what has changed, and a tool's result or the facts of a new call if there are any. */
  write(result?: StepResult, call?: StepNote['call']): void {
    const said = [...this.changed].map((place) => [place, { ...this.parts[place] }] as const);
    if (said.length === 0 && !result) return;
    this.conversation.note({
      model: 'step',
      run: this.run,
      ...(said.length > 0 && {
        ...this.opening,
        said: Object.fromEntries(said) as StepNote['said'],
      }),
      ...(result && { result: this.storable(result) }),
      call,
    });
    if (said.length > 0) this.opening = undefined;
    this.changed.clear();
    this.written = this.parts.length;
  }

  /** Of a step that broke off only the text is kept: providers refuse references to unfinished items. */
  cut(): void {
    for (const place of this.changed) {
      const part = this.parts[place];
      if (place < this.written) continue;
      if (part?.type === 'text') delete part.providerOptions;
      else this.changed.delete(place);
    }
    this.write();
  }

  /** JSON has no bytes. */
  private storable(result: StepResult): StepResult {
    if (result.type !== 'tool-result' || result.output.type !== 'content') return result;
    const value = result.output.value.map((part) => {
      const file = 'data' in part && typeof part.data !== 'string' && attachmentIn(part);
      return file ? { ...part, ...outputPartOf(file, this.major) } : part;
    });
    return { ...result, output: { ...result.output, value } };
  }
}
