import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { TranscriptMessage, TranscriptThought } from './entries.js';
import type { EntryList } from './entry-list.js';
import { GrowingText } from './growing-text.js';

export type Voice = 'user' | 'agent' | 'thought';
type Message = TranscriptMessage | TranscriptThought;

/** Longer text goes on in a new block, well before a string reaches the engine's limit. */
const LONGEST_BLOCK = 2 ** 27;

/** Folds chunks and whole messages into a transcript's messages and thoughts. */
export class Messages {
  private readonly indexes = new Map<string, number>();
  /** The block that was last added to. */
  private tail: { block: ContentBlock; text: GrowingText } | undefined;
  /** The message that was last replaced. Its chunks may follow, whichever turn it is of. */
  private replaced = -1;

  constructor(private readonly list: EntryList) {}

  append(voice: Voice, messageId: string | undefined, block: ContentBlock): Message {
    const index = this.continued(voice, messageId) ?? this.begin(voice, messageId);
    const message = this.list.at<Message>(index);
    const content = this.list.writable(message.content);
    const joined = voice === 'user' ? undefined : this.joined(content.at(-1), block);
    if (joined) content[content.length - 1] = joined;
    else content.push(block);
    return this.list.set(index, { ...message, content });
  }

  /** Content that is left out stays, and `null` clears it. */
  replace(voice: Voice, messageId: string, content: ContentBlock[] | null | undefined): Message {
    const index = this.indexes.get(`${voice} ${messageId}`) ?? this.begin(voice, messageId);
    const message = this.list.at<Message>(index);
    this.replaced = index;
    if (content === undefined) return message;
    return this.list.set(index, { ...message, content: content ?? [] });
  }

  rewound(): void {
    this.list.prune(this.indexes);
    this.replaced = -1;
  }

  private continued(voice: Voice, messageId: string | undefined): number | undefined {
    const { list } = this;
    const last = list.length - 1;
    const entry = list.at(last);
    if (entry?.type === 'message' || entry?.type === 'thought') {
      const itsVoice = entry.type === 'message' ? entry.role : 'thought';
      if (itsVoice === voice && entry.messageId === messageId) return last;
    }
    const index = messageId === undefined ? undefined : this.indexes.get(`${voice} ${messageId}`);
    if (index === undefined || index === this.replaced) return index;
    // Some agents number their messages anew in each turn.
    return voice === 'user' || list.isPast(index) ? undefined : index;
  }

  private begin(voice: Voice, messageId: string | undefined): number {
    const index = this.list.length;
    const rest = { ...(messageId !== undefined && { messageId }), content: [] };
    this.list.set(
      index,
      voice === 'thought' ? { type: voice, ...rest } : { type: 'message', role: voice, ...rest },
    );
    if (messageId !== undefined) this.indexes.set(`${voice} ${messageId}`, index);
    if (voice === 'user') this.replaced = -1;
    return index;
  }

  private joined(end: ContentBlock | undefined, next: ContentBlock): ContentBlock | undefined {
    if (end?.type !== 'text' || next.type !== 'text') return undefined;
    if (end.text.length + next.text.length > LONGEST_BLOCK) return undefined;
    // Annotations say whom a block is for, so they must not spread to other text.
    if (JSON.stringify(end.annotations ?? null) !== JSON.stringify(next.annotations ?? null)) {
      return undefined;
    }
    const text = this.tail?.block === end ? this.tail.text : new GrowingText(end.text);
    this.tail = { text, block: { ...end, text: text.append(next.text) } };
    return this.tail.block;
  }
}
