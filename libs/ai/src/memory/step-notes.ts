import type { ProviderMetadata } from 'ai';
import type { SaidPart } from '../content/messages.js';
import { attachmentIn, outputPartOf } from '../content/tool-output.js';
import type { StepNote, StepResult } from './notes.js';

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
  private isFirst = true;
  private context: string | undefined;

  constructor(
    private readonly remember: (note: StepNote) => unknown,
    private readonly major: number,
  ) {}

  /** `context` stands for the request, if the model binds its reasoning to that. */
  startStep(context: string | undefined): void {
    this.context = context;
    this.parts = [];
    this.places.clear();
    this.written = 0;
    this.isFirst = true;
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

  /** Writes what has changed, and a tool's result if there is one. */
  write(result?: StepResult): void {
    if (this.changed.size === 0 && !result) return;
    const said = [...this.changed].map((place) => [place, { ...this.parts[place] }] as const);
    this.remember({
      model: 'step',
      ...(this.isFirst && said.length > 0 && { isFirst: true, context: this.context }),
      ...(said.length > 0 && { said: Object.fromEntries(said) as StepNote['said'] }),
      ...(result && { result: this.storable(result) }),
    });
    this.isFirst &&= said.length === 0;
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
