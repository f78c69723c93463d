import type { Link } from './link.js';

const PAUSE_BYTES = 1024 * 1024;
/** What an entry holds beyond its bytes, so that a flood of empty ones counts too. */
const ENTRY_BYTES = 256;

/** Input that has not been dispatched yet. It pauses the link while it holds too much. */
export class Inbox<T> {
  private entries: (T | undefined)[] = [];
  private head = 0;
  private bytes = 0;
  private paused = false;

  constructor(private readonly link: Link) {}

  push(entry: T, bytes: number): void {
    this.entries.push(entry);
    this.bytes += bytes + ENTRY_BYTES;
    if (this.paused || this.bytes < PAUSE_BYTES) return;
    this.paused = true;
    this.link.pause();
  }

  shift(): T | undefined {
    const entry = this.entries[this.head];
    if (entry === undefined) return undefined;
    this.entries[this.head++] = undefined;
    if (this.head === this.entries.length) this.clear();
    return entry;
  }

  clear(): void {
    this.entries = [];
    this.head = this.bytes = 0;
    if (!this.paused) return;
    this.paused = false;
    this.link.resume();
  }
}
