import type { Rewind } from '../extensions.js';
import type { TranscriptEntry, TranscriptMessage } from './entries.js';

/** A transcript's entries, and where its turns begin and end. */
export class EntryList {
  /** The index of the user's latest message. */
  lastPrompt = -1;
  /** The index of the latest turn end. */
  lastEnd = -1;
  /** The time of the entries that are added. */
  now: string | undefined;
  private readonly entries: TranscriptEntry[] = [];
  /** The arrays that were made since the last read, and so may still be changed in place. */
  private unread = new WeakSet<unknown[]>();
  private hasUnread = false;

  get length(): number {
    return this.entries.length;
  }

  read(): readonly TranscriptEntry[] {
    if (this.hasUnread) this.unread = new WeakSet();
    this.hasUnread = false;
    return this.entries;
  }

  at<T extends TranscriptEntry>(index: number): T {
    return this.entries[index] as T;
  }

  set<T extends TranscriptEntry>(index: number, entry: T): T {
    if (index === this.length) {
      if (entry.type === 'turn_end') this.lastEnd = index;
      if (isPrompt(entry)) this.lastPrompt = index;
    }
    const at = index === this.length ? this.now : this.at(index).at;
    if (at) entry.at = at;
    this.entries[index] = entry;
    return entry;
  }

  /** Removes a user message and all after it. */
  rewind({ messageId, count }: Rewind): void {
    const { entries } = this;
    let index = entries.findLastIndex((it) => isPrompt(it) && it.messageId === messageId);
    if (index < 0) index = entries.findLastIndex((it) => isPrompt(it) && --count === 0);
    // A transcript that began after the message has only what is taken back.
    entries.length = Math.max(index, 0);
    this.lastPrompt = entries.findLastIndex(isPrompt);
    this.lastEnd = entries.findLastIndex(({ type }) => type === 'turn_end');
  }

  /** Takes the entries that a rewind has removed out of an index. */
  prune(indexes: Map<unknown, number>): void {
    for (const [key, index] of indexes) if (index >= this.length) indexes.delete(key);
  }

  /** Whether a prompt or a turn end has come since the entry. */
  isPast(index: number): boolean {
    return index < this.lastPrompt || index < this.lastEnd;
  }

  /** `items`, or a copy if a reader may hold them. Copying at each chunk would take quadratic time. */
  writable<T>(items: T[]): T[] {
    if (this.unread.has(items)) return items;
    const copy = [...items];
    this.unread.add(copy);
    this.hasUnread = true;
    return copy;
  }
}

function isPrompt(entry: TranscriptEntry): entry is TranscriptMessage {
  return entry.type === 'message' && entry.role === 'user';
}
