import { setImmediate } from 'node:timers/promises';
import type { Engine, Write } from './engine.js';

/** Bounds on one commit, so that SQLite's doesn't hold the event loop for long. */
const BATCH_WRITES = 128;
const BATCH_BYTES = 1024 * 1024;

interface Waiting {
  write: Write;
  resolve(isWritten: boolean): void;
  reject(error: unknown): void;
}

/** Gives the writes of one turn of the event loop a shared commit, which is most of a write's cost. */
export class WriteBatcher {
  private readonly batch = new Map<string, Waiting>();
  private bytes = 0;
  private isScheduled = false;

  constructor(private readonly engine: Engine) {}

  write(write: Write): Promise<boolean> {
    let size = (write.data?.length ?? 0) + (write.state?.length ?? 0);
    for (const entry of write.entries) size += entry.size;
    const isFull = this.batch.size === BATCH_WRITES || this.bytes + size > BATCH_BYTES;
    if (isFull || this.batch.has(write.key_hash)) this.flush();
    this.bytes += size;
    if (!this.isScheduled) {
      this.isScheduled = true;
      void setImmediate().then(() => {
        this.isScheduled = false;
        this.flush();
      });
    }
    return new Promise((resolve, reject) => {
      this.batch.set(write.key_hash, { write, resolve, reject });
    });
  }

  private flush(): void {
    if (this.batch.size > 0) void this.commit([...this.batch.values()]);
    this.batch.clear();
    this.bytes = 0;
  }

  private async commit(batch: Waiting[]): Promise<void> {
    try {
      const results = await this.engine.write(batch.map(({ write }) => write));
      for (const [index, waiting] of batch.entries()) {
        const isWritten = results[index];
        if (isWritten === undefined) void this.commit([waiting]);
        else waiting.resolve(isWritten);
      }
    } catch (error) {
      for (const waiting of batch) waiting.reject(error);
    }
  }
}
