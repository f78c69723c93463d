import { setImmediate } from 'node:timers/promises';
import { within } from '#portable';

/** Bounds on one commit, so that SQLite's doesn't hold the event loop for long. */
const BATCH_CHANGES = 128;
const BATCH_BYTES = 1024 * 1024;
/** How long a batch waits for the commit before it, and grows meanwhile. */
const PATIENCE_MS = 10;

interface Waiting<Change, Result> {
  change: Change;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Gives changes to different sessions a shared commit, which is most of a change's cost. */
export class Batcher<Change extends { key_hash: string }, Result> {
  private readonly batch = new Map<string, Waiting<Change, Result>>();
  private bytes = 0;
  private isScheduled = false;
  private committing: Promise<void> | undefined;

  constructor(
    /** Gives each change's result, or `undefined` for one that has to be tried alone. */
    private readonly apply: (changes: Change[]) => Promise<(Result | undefined)[]>,
  ) {}

  add(change: Change, bytes = 0): Promise<Result> {
    const isFull = this.batch.size === BATCH_CHANGES || this.bytes + bytes > BATCH_BYTES;
    if (isFull || this.batch.has(change.key_hash)) this.flush();
    this.bytes += bytes;
    if (!this.isScheduled) void this.flushSoon();
    return new Promise((resolve, reject) => {
      this.batch.set(change.key_hash, { change, resolve, reject });
    });
  }

  private async flushSoon(): Promise<void> {
    this.isScheduled = true;
    if (this.committing) await within(PATIENCE_MS, this.committing);
    await setImmediate();
    this.isScheduled = false;
    this.flush();
  }

  private flush(): void {
    if (this.batch.size === 0) return;
    const committing = (this.committing = this.commit([...this.batch.values()]).then(() => {
      if (this.committing === committing) this.committing = undefined;
    }));
    this.batch.clear();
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
