import type { TranscriptEntry } from './entries.js';

/** A transcript's entries, and where its turns begin and end. */
export class EntryList {
  /** The index of the user's latest message. */
  lastPrompt = -1;
  /** The index of the latest turn end. */
  lastEnd = -1;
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
      if (entry.type === 'message' && entry.role === 'user') this.lastPrompt = index;
    }
    this.entries[index] = entry;
    return entry;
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
