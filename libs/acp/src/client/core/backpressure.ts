import { after, deferred, type Deferred } from '../../protocol/async.js';
import { nameLimit } from '../../protocol/limits.js';
import { MOST_BUFFERS } from '../../transport/outbox.js';
import type { ClientLimits } from '../api/options.js';

/** How long a stuck consumer may keep the client's other calls from their answers. */
const STUCK_MS = 5000;

/** One session's undelivered updates. */
export interface Backlog {
  readonly sessionId: string;
  readonly bytes: number;
  /** Counts the updates that its consumers have taken. */
  readonly taken: number;
  /** Drops its updates, because its consumers have stopped taking them. */
  overflow(error: Error): void;
}

/**
 * Passes the pace of slow consumers on to the agent, by not reading. All sessions and answers share
 * the connection, so while one of them waits, reading goes on until the backlogs reach their limit.
 */
export class Backpressure {
  /** The size of all backlogs. */
  bytes = 0;
  private readonly full = new Set<Backlog>();
  private plainCalls = 0;
  /** For each session, how many calls wait for an answer that comes behind its updates. */
  private readonly streamingCalls = new Map<string, number>();
  private gate: Deferred | undefined;
  private stuckTimer: NodeJS.Timeout | undefined;
  private isAtLimit = false;

  constructor(private readonly limits: ClientLimits) {}

  /** Whether the client has stopped reading. */
  get isHolding(): boolean {
    return this.gate !== undefined;
  }

  /** Notes a call until it settles. One that is answered behind a session's updates names it. */
  async track<T>(call: Promise<T>, sessionId?: string): Promise<T> {
    this.count(sessionId, 1);
    if (this.isAtLimit) this.watchStuck();
    else this.release();
    try {
      return await call;
    } finally {
      this.count(sessionId, -1);
    }
  }

  /** Call after each update. It stops reading if that is due. */
  apply(backlog: Backlog, source: { hold(gate: Promise<void>): void }): void {
    if (this.bytes >= this.limit && backlog.bytes > 0) {
      this.full.add(backlog);
      this.isAtLimit = true;
      this.watchStuck();
    } else if (!this.full.has(backlog) || this.othersWait()) return;
    source.hold((this.gate ??= deferred()).promise);
  }

  filled(backlog: Backlog): void {
    this.full.add(backlog);
  }

  /** A backlog has shrunk, and `hasRoom` if it is well below full. */
  drained(backlog: Backlog, hasRoom: boolean): void {
    const wasFull = hasRoom && this.full.delete(backlog);
    if (this.isAtLimit ? this.bytes < this.limit : wasFull) this.release();
  }

  /** Reads on, until the next update finds its backlog full. */
  release(): void {
    clearTimeout(this.stuckTimer);
    this.gate?.resolve();
    this.gate = this.stuckTimer = undefined;
    this.isAtLimit = false;
  }

  private get limit(): number {
    return MOST_BUFFERS * this.limits.bufferedBytes;
  }

  private count(sessionId: string | undefined, change: number): void {
    if (sessionId === undefined) return void (this.plainCalls += change);
    const calls = (this.streamingCalls.get(sessionId) ?? 0) + change;
    if (calls > 0) this.streamingCalls.set(sessionId, calls);
    else this.streamingCalls.delete(sessionId);
  }

  /** Whether a call waits that has no full backlog of its own to wait for. */
  private othersWait(): boolean {
    if (this.plainCalls > 0) return true;
    let slowed = 0;
    for (const { sessionId } of this.full) if (this.streamingCalls.has(sessionId)) slowed++;
    return this.streamingCalls.size > slowed;
  }

  private watchStuck(): void {
    if (this.stuckTimer) return;
    const ms = Math.min(STUCK_MS, this.limits.stall);
    const before = Array.from(this.full, (backlog) => ({ backlog, taken: backlog.taken }));
    this.stuckTimer = after(ms, () => {
      this.stuckTimer = undefined;
      const stuck = before.filter(({ backlog, taken }) => backlog.taken === taken);
      const [largest] = stuck.map(({ backlog }) => backlog).sort((a, b) => b.bytes - a.bytes);
      const keepsOthersWaiting =
        this.plainCalls > 0 ||
        [...this.streamingCalls.keys()].some((id) => id !== largest?.sessionId);
      if (largest && keepsOthersWaiting) largest.overflow(this.overflowError(largest, ms));
      if (this.isAtLimit && (keepsOthersWaiting || !largest)) this.watchStuck();
    });
  }

  private overflowError({ sessionId }: Backlog, ms: number): Error {
    return new Error(
      `A consumer of the session ${sessionId} took no update for ${ms} ms while other calls waited ` +
        `behind ${MOST_BUFFERS} times ${nameLimit(this.limits, 'bufferedBytes')} of updates. ` +
        'Its updates were dropped.',
    );
  }
}
