import { after, deferred, type Deferred, DONE } from '../protocol/async.js';
import type { AcpLimits } from '../protocol/limits.js';
import type { Link } from './link.js';

/** How many times `limits.bufferedBytes` the senders that don't wait may fill. */
export const MOST_BUFFERS = 4;
const BATCH_BYTES = 64 * 1024;
/** How long senders may hold the event loop before they have to give way. */
const SLICE_MS = 5;

interface Batch {
  messages: string[];
  bytes: number;
  /** Holds the messages while the batch waits. */
  lines?: string;
  /** For those who wait until this batch has left. */
  written?: Deferred;
}

/** One flat string costs the garbage collector far less than hundreds that are joined from pieces. */
function pack(batch: Batch): void {
  if (batch.messages.length > 1) batch.lines = batch.messages.splice(0).join('\n');
}

/**
 * Unsent output. Messages leave in batches, once per event-loop turn or at 64 KiB, and one batch at
 * a time, so that a slow reader's progress shows. Sizes are string lengths, which is what they hold.
 */
export class Outbox {
  private readonly batches: Batch[] = [];
  private unsent = 0;
  private writing: Batch | undefined;
  /** How many batches somebody waits for. */
  private awaited = 0;
  private discarded = false;
  private sliceStart: number | undefined;
  private sliceBytes = 0;
  private nextSlice: Deferred | undefined;
  private room: Deferred | undefined;
  private emptied: Deferred | undefined;
  private stallTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly link: Link,
    private readonly limits: Pick<AcpLimits, 'bufferedBytes' | 'stall'>,
    private readonly onStall: () => void,
  ) {}

  /** While the buffer is full, the promise of room in it: the same one until it resolves. */
  get backlog(): Promise<void> | undefined {
    return this.room?.promise;
  }

  get size(): number {
    return this.unsent;
  }

  /** The reader has taken something, so it is not stuck. */
  progressed(): void {
    this.stallTimer?.refresh();
  }

  push(message: string): void {
    this.sliceBytes += message.length;
    if (this.sliceStart === undefined) {
      this.sliceStart = performance.now();
      setImmediate(() => this.endSlice());
    }
    if (this.discarded) return;

    let batch = this.batches.at(-1);
    if (!batch || batch.bytes >= BATCH_BYTES)
      this.batches.push((batch = { messages: [], bytes: 0 }));
    batch.messages.push(message);
    batch.bytes += message.length;
    this.unsent += message.length;
    if (this.unsent >= this.limits.bufferedBytes) {
      this.room ??= deferred();
      this.stallTimer ??= after(this.limits.stall, this.onStall);
    }
    if (batch.bytes < BATCH_BYTES) return;
    if (this.writing) pack(batch);
    else this.write();
  }

  /** Takes `message` back if it is the last one, and its batch is still open. */
  retract(message: string): boolean {
    const batch = this.batches.at(-1);
    if (!batch || batch.bytes >= BATCH_BYTES || batch.messages.at(-1) !== message) return false;
    batch.messages.pop();
    batch.bytes -= message.length;
    this.unsent -= message.length;
    this.sliceBytes -= message.length;
    return true;
  }

  /** Resolves when a sender may go on: there is room, and other connections have had their turn. */
  ready(): Promise<void> {
    if (this.room) return this.room.promise;
    if (this.sliceStart === undefined) return DONE;
    if (this.sliceBytes < BATCH_BYTES && performance.now() - this.sliceStart < SLICE_MS)
      return DONE;
    return (this.nextSlice ??= deferred()).promise;
  }

  /** Resolves when everything has been written, or discarded. */
  flushed(): Promise<void> {
    if (this.unsent === 0) return DONE;
    this.stallTimer ??= after(this.limits.stall, this.onStall);
    return (this.emptied ??= deferred()).promise;
  }

  /**
   * Resolves when what was pushed so far has been written, or discarded. Gives nothing while less
   * than one batch is unsent. A reader that takes nothing for `limits.stall` meanwhile is dropped.
   */
  delivered(): Promise<void> | undefined {
    const last = this.batches.at(-1) ?? this.writing;
    if (!last || this.unsent < BATCH_BYTES) return undefined;
    if (!last.written) this.awaited++;
    this.stallTimer ??= after(this.limits.stall, this.onStall);
    return (last.written ??= deferred()).promise;
  }

  discard(): void {
    this.discarded = true;
    for (const batch of [this.writing, ...this.batches.splice(0)]) batch?.written?.resolve();
    this.unsent = this.awaited = 0;
    this.release();
  }

  private endSlice(): void {
    this.sliceStart = undefined;
    this.sliceBytes = 0;
    this.write();
    this.nextSlice?.resolve();
    this.nextSlice = undefined;
  }

  private write(): void {
    const batch = this.writing ? undefined : this.batches.shift();
    if (!batch) return;
    this.writing = batch;
    if (this.link.isBuffered) this.stallTimer ??= after(this.limits.stall, this.onStall);
    this.link.write(batch.lines?.split('\n') ?? batch.messages, () => {
      if (this.discarded) return;
      this.writing = undefined;
      if (batch.written) this.awaited--;
      batch.written?.resolve();
      this.unsent -= batch.bytes;
      this.progressed();
      this.release();
      this.write();
    });
  }

  private release(): void {
    if (this.unsent < this.limits.bufferedBytes) {
      this.room?.resolve();
      this.room = undefined;
    }
    if (this.unsent === 0) {
      this.emptied?.resolve();
      this.emptied = undefined;
    }
    if (!this.room && !this.emptied && this.awaited === 0) {
      clearTimeout(this.stallTimer);
      this.stallTimer = undefined;
    }
  }
}
