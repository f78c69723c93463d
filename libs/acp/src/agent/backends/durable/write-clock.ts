import { after, every } from '../../../protocol/async.js';

const BATCH_MS = 75;
const RENEW_MS = 1000;

export interface TimedWriter {
  /** When its last write began, by `performance.now()`. */
  readonly wroteAt: number;
  flush(): unknown;
}

/** Makes all sessions write at the same moments, so that a store can commit their writes together. */
export class WriteClock {
  private readonly writers = new Set<TimedWriter>();
  private readonly due = new Set<TimedWriter>();
  private batchTimer: NodeJS.Timeout | undefined;
  private renewal: NodeJS.Timeout | undefined;

  /** From now on, a writer that has nothing to write still renews its lease about every second. */
  add(writer: TimedWriter): void {
    this.writers.add(writer);
    this.renewal ??= every(RENEW_MS / 2, () => this.renew());
  }

  remove(writer: TimedWriter): void {
    this.writers.delete(writer);
    this.due.delete(writer);
    if (this.writers.size > 0) return;
    clearInterval(this.renewal);
    clearTimeout(this.batchTimer);
    this.renewal = this.batchTimer = undefined;
  }

  flushSoon(writer: TimedWriter): void {
    if (!this.writers.has(writer)) return;
    this.due.add(writer);
    this.batchTimer ??= after(BATCH_MS, () => {
      this.batchTimer = undefined;
      for (const due of this.due) due.flush();
      this.due.clear();
    });
  }

  flushed(writer: TimedWriter): void {
    this.due.delete(writer);
  }

  private renew(): void {
    const time = performance.now() - RENEW_MS * 0.75;
    for (const writer of this.writers) if (writer.wroteAt < time) writer.flush();
  }
}
