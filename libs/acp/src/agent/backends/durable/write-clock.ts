import { after, every } from '../../../protocol/async.js';

/** Output waits this long for more. */
const GATHER_MS = 68;
/** With several sessions writing, it then waits for the next tick. A commit costs far more than a write in it. */
const TICK_MS = 64;
const RENEW_MS = 1000;

export interface TimedWriter {
  /** When its last write began, by `performance.now()`. */
  readonly wroteAt: number;
  flush(): unknown;
}

/** Makes sessions write at shared moments, so that a store can commit their writes together. */
export class WriteClock {
  private readonly writers = new Set<TimedWriter>();
  /** When each writer that has something to write is due, the earliest first. */
  private readonly due = new Map<TimedWriter, number>();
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
    if (this.due.has(writer) || !this.writers.has(writer)) return;
    this.due.set(writer, performance.now() + GATHER_MS);
    this.batchTimer ??= after(GATHER_MS, () => this.tick());
  }

  flushed(writer: TimedWriter): void {
    this.due.delete(writer);
  }

  private tick(): void {
    const now = performance.now();
    this.batchTimer = undefined;
    for (const [writer, time] of this.due) {
      if (time > now + 1) {
        this.batchTimer = after(Math.max(Math.ceil(time - now), TICK_MS), () => this.tick());
        return;
      }
      this.due.delete(writer);
      writer.flush();
    }
  }

  private renew(): void {
    const time = performance.now() - RENEW_MS * 0.75;
    for (const writer of this.writers) if (writer.wroteAt < time) writer.flush();
  }
}
