import { setImmediate } from 'node:timers/promises';
import { DONE, handled } from '../../../protocol/async.js';
import type { HistoryEntry, SessionChange } from '../../../sessions/session-store.js';
import { ExposedError } from '../../core/failures.js';
import type { HistoryItem } from '../../api/prompt-context.js';
import { isSameMessage, itemOf, type TextRun } from '../../core/history.js';
import type { HistoryAppender } from '../../core/storage.js';
import type { StoredContent } from '../../core/queue.js';
import { MERGED_LENGTH, type WaitingEntry } from './entries.js';
import type { TimedWriter, WriteClock } from './write-clock.js';

/** Another process takes a session this long after its holder's last write. */
export const LEASE_MS = 8000;
/** Unwritten history past which senders wait. */
const BATCH_BYTES = 1024 * 1024;

/** What to write beside the history, and what to do once that is stored. */
export interface RecordChange {
  fields: Omit<SessionChange, 'leaseMs'>;
  stored(this: void): void;
}

export interface WriterOwner {
  /** Makes one write under the lease. `false` if the lease is no longer the latest. */
  write(change: SessionChange): Promise<boolean>;
  /** A write begins, and may still be added to. The function that this gives runs when it has succeeded. */
  beforeWrite(): (() => void) | undefined;
  changes(hasEntries: boolean): RecordChange | undefined;
  /** Runs after each write that had something in it. */
  wrote(hasNewData: boolean, historyBytes: number): void;
  /** A write failed. The writer is of no more use, and what it had not stored is lost. */
  broke(error: unknown): void;
}

/** Writes one session in batches, for as long as this process holds its lease. */
export class HistoryWriter implements HistoryAppender, TimedWriter {
  private end: number;
  private closedBytes: number;
  /** Where what is stored ends, and its size. */
  private written: { readonly position: number; readonly bytes: number };
  private lastWrite = performance.now();
  private entries: HistoryEntry[] = [];
  private unwritten = 0;
  private run: (TextRun & { at: number }) | undefined;
  private writing = DONE;
  private nextWrite: Promise<void> | undefined;
  private room: Promise<void> | undefined;
  private leaseMs = LEASE_MS;
  private isReleased = false;
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly clock: WriteClock,
    start: { position: number; bytes: number },
    private readonly owner: WriterOwner,
  ) {
    this.end = start.position;
    this.closedBytes = start.bytes;
    this.written = start;
    clock.add(this);
  }

  /** Where the history ends. */
  get position(): number {
    return this.end;
  }

  /** Where what is stored ends. */
  get stored(): number {
    return this.written.position;
  }

  get unstoredBytes(): number {
    return this.bytes - this.written.bytes;
  }

  get wroteAt(): number {
    return this.lastWrite;
  }

  get hasFailed(): boolean {
    return this.failure !== undefined;
  }

  /** The history's size. */
  get bytes(): number {
    return this.closedBytes + (this.run?.text.length ?? 0);
  }

  get backlog(): Promise<void> | undefined {
    if (this.unwritten < BATCH_BYTES) return this.room;
    // A store may answer on microtasks alone, which would let one turn hold the process.
    return (this.room ??= Promise.allSettled([this.flush(), setImmediate()]).then(
      () => (this.room = undefined),
    ));
  }

  appendText(next: TextRun): number {
    if (next.text === '') return this.position;
    const { run } = this;
    if (run && run.text.length < MERGED_LENGTH && isSameMessage(run, next)) run.text += next.text;
    else {
      this.closeRun();
      this.run = { ...next, at: Date.now() };
      this.flushSoon();
    }
    return (this.end += next.text.length);
  }

  append(item: HistoryItem | WaitingEntry): number {
    this.closeRun();
    this.end++;
    // Only what can begin an entry of a transcript needs its time.
    const isTimed =
      'update' in item && !item.at && item.update.sessionUpdate !== 'tool_call_update';
    this.push(isTimed ? { ...item, at: Date.now() } : item);
    this.flushSoon();
    return this.position;
  }

  appendWaiting(entry: WaitingEntry): StoredContent {
    const before = this.bytes;
    return { position: this.append(entry), bytes: this.bytes - before };
  }

  flushSoon(): void {
    this.clock.flushSoon(this);
  }

  /** Resolves when everything so far is stored. After one failure it always rejects. */
  flush(): Promise<void> {
    this.nextWrite ??= this.writing = handled(this.writing.then(() => this.write()));
    return this.nextWrite;
  }

  /** Stores the rest, and gives the lease up. */
  release(): Promise<void> {
    this.leaseMs = 0;
    return this.flush();
  }

  /** Writes nothing more, as if a write had failed. */
  break(error: unknown): void {
    if (this.failure) return;
    this.failure = { error };
    this.clock.remove(this);
    this.owner.broke(error);
  }

  private closeRun(): void {
    if (this.run) this.push({ ...itemOf(this.run), at: this.run.at });
    this.run = undefined;
  }

  private push(item: HistoryItem | WaitingEntry): void {
    const data = JSON.stringify(item);
    this.entries.push({ position: this.position, data });
    this.closedBytes += Buffer.byteLength(data);
    this.unwritten += data.length;
  }

  private async write(): Promise<void> {
    this.nextWrite = undefined;
    if (this.failure) throw this.failure.error;
    if (this.isReleased) return;
    const afterWrite = this.owner.beforeWrite();
    this.closeRun();
    this.clock.flushed(this);
    const { entries, position, bytes, leaseMs, owner } = this;
    this.entries = [];
    this.unwritten = 0;
    this.lastWrite = performance.now();
    this.isReleased = leaseMs === 0;
    if (this.isReleased) this.clock.remove(this);
    try {
      const hasEntries = entries.length > 0;
      const changes = owner.changes(hasEntries);
      const change = hasEntries ? { entries, position, bytes, leaseMs } : { position, leaseMs };
      if (!(await owner.write(Object.assign(change, changes?.fields)))) throw leaseLost();
      const added = bytes - this.written.bytes;
      this.written = { position, bytes };
      changes?.stored();
      afterWrite?.();
      if (changes || hasEntries) owner.wrote(changes !== undefined, added);
    } catch (error) {
      this.break(error);
      throw error;
    }
  }
}

export function leaseLost(): ExposedError {
  return new ExposedError('the session was deleted, or another process has taken it over');
}
