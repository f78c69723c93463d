// No provider lets a model go on inside a message of its own, or take up half a thought. So the model
// is shown its words and asked for the rest, and what it says again is kept from the user.
import type { ModelMessage, TextStreamPart, ToolSet } from 'ai';
import { goOnAfter } from '../memory/exchange.js';
import { joined } from '../content/messages.js';

type Part = TextStreamPart<ToolSet>;
type Delta = Extract<Part, { type: 'text-delta' | 'reasoning-delta' }>;

/** A piece of text of which the user may have seen some: `unseen` is then what to send. */
export type MendedDelta = Delta & { unseen?: string };

/** The id of the part that gives the AI SDK the start of the answer, for the app's callbacks. */
export const EARLIER_TEXT = 'nestjs-acp/earlier';
/** A shorter overlap may be chance. */
const SHORTEST_REPEAT = 20;

/** An answer that an earlier attempt has left unfinished. */
export class CutAnswer {
  /** The text that the model is asked to go on from. Nothing if it is asked for the whole answer. */
  after: string | undefined;

  constructor(
    private readonly shown: { text: string; thought: string },
    /** A model that is bound to a schema can only start again. */
    private readonly isStructured: boolean,
  ) {}

  /** The request for the rest. */
  messagesAfter(messages: ModelMessage[]): ModelMessage[] {
    const text = this.isStructured || !this.shown.text.trim() ? '' : this.shown.text;
    this.after = text || messages.at(-1)?.role === 'assistant' ? text : undefined;
    if (this.after === undefined) return messages;
    return joined([...messages, ...goOnAfter(text)], ['assistant']);
  }

  /** Mends the first step of a stream. */
  mend(): TransformStream<Part, Part> {
    const { shown } = this;
    const repeats = {
      text: new Repeat(shown.text, this.isStructured ? '\n\n' : ''),
      reasoning: new Repeat(shown.thought, '\n\n'),
    };
    let phase: 'before' | 'within' | 'past' = 'before';
    const mended = (part: Delta, unseen: string): MendedDelta => {
      // A thought about how to go on would stand in the middle of the answer.
      if (part.type === 'reasoning-delta') return { ...part, unseen: shown.text ? '' : unseen };
      return { ...part, unseen, ...(this.after && { text: unseen }) };
    };
    return new TransformStream({
      transform: (part, output) => {
        if (phase === 'before' && !/^(start|start-step|raw|ping|error|abort)$/.test(part.type)) {
          phase = 'within';
          for (const earlier of textParts(this.after)) output.enqueue(earlier);
        }
        if (phase !== 'within') return output.enqueue(part);
        if (part.type === 'text-delta' || part.type === 'reasoning-delta') {
          const repeat = repeats[part.type === 'text-delta' ? 'text' : 'reasoning'];
          return output.enqueue(mended(part, repeat.add(part.text)));
        }
        if (part.type === 'text-end') {
          const rest = repeats.text.end();
          if (rest) output.enqueue(mended({ type: 'text-delta', id: part.id, text: '' }, rest));
        } else if (part.type === 'finish-step') phase = 'past';
        output.enqueue(part);
      },
    });
  }
}

function textParts(text: string | undefined, id = EARLIER_TEXT): Part[] {
  if (!text) return [];
  return [
    { type: 'text-start', id },
    { type: 'text-delta', id, text },
    { type: 'text-end', id },
  ];
}

/** Takes away from the start of a text what repeats the end of one that was shown, or all of that. */
export class Repeat {
  /** The text so far, while it may all be a repeat. */
  private held: string | undefined = '';
  private foundAt = 0;

  /** `gap` goes before a text that repeats nothing. */
  constructor(
    private readonly shown: string,
    private readonly gap = '',
  ) {}

  /** Gives what is now known to be new. */
  add(text: string): string {
    if (this.held === undefined) return text;
    this.held += text;
    this.foundAt = this.shown.indexOf(this.held, this.foundAt);
    return this.foundAt === -1 ? this.end() : '';
  }

  /** Gives what is new of the text that was held back. */
  end(): string {
    const { shown, held } = this;
    if (!held) return '';
    this.held = undefined;
    for (let start = 0; start === 0 || start <= shown.length - SHORTEST_REPEAT; start++) {
      if (held.startsWith(shown.slice(start))) return held.slice(shown.length - start);
    }
    return this.gap + held;
  }
}
