import { setImmediate } from 'node:timers/promises';
import { within } from '#portable';

/** Bounds on one commit, so that it keeps no other waiting for long. */
const BATCH_CHANGES = 128;
const BATCH_BYTES = 1024 * 1024;

interface Waiting<Change, Result> {
  change: Change;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Gives changes a shared commit, which is most of a change's cost. */
export class Batcher<Change, Result> {
  private batch = new Map<unknown, Waiting<Change, Result>>();
  private bytes = 0;
  private isScheduled = false;
  private committing: Promise<void> | undefined;

  constructor(
    /** Gives each change's result, or `undefined` for one that has to be tried alone. */
    private readonly apply: (changes: Change[]) => Promise<(Result | undefined)[]>,
    /** How long a batch waits for the commit before it, and grows meanwhile. */
    private readonly patienceMs: number,
  ) {}

  /** Changes with the same `key` never share a commit. */
  add(change: Change, bytes: number, key: unknown = change): Promise<Result> {
    const isFull = this.batch.size === BATCH_CHANGES || this.bytes + bytes > BATCH_BYTES;
    if (isFull || this.batch.has(key)) this.flush();
    this.bytes += bytes;
    if (!this.isScheduled) void this.flushSoon();
    return new Promise((resolve, reject) => {
      this.batch.set(key, { change, resolve, reject });
    });
  }

  private async flushSoon(): Promise<void> {
    this.isScheduled = true;
    if (this.committing) await within(this.patienceMs, this.committing);
    await setImmediate();
    this.isScheduled = false;
    this.flush();
  }

  private flush(): void {
    if (this.batch.size === 0) return;
    const committing = (this.committing = this.commit([...this.batch.values()]).then(() => {
      if (this.committing === committing) this.committing = undefined;
    }));
    // Not `clear()`, which links V8's old table to the next. Every batch would then live until a full GC.
    this.batch = new Map();
    this.bytes = 0;
  }

  private async commit(batch: Waiting<Change, Result>[]): Promise<void> {
    try {
      const results = await this.apply(batch.map(({ change }) => change));
      for (const [index, waiting] of batch.entries()) {
        const result = results[index];
        if (result === undefined) void this.commit([waiting]);
        else waiting.resolve(result);
      }
    } catch (error) {
      for (const waiting of batch) waiting.reject(error);
    }
  }
}
