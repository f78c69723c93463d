import type { Cancellation } from '../core/cancellation.js';
import { ChangeSignal } from '../core/change-signal.js';

/** What the table needs of a call. */
export interface RunningCall extends Cancellation {
  readonly isNotification: boolean;
  /** Whether it goes on when its caller has gone, as a turn of a stored session does. */
  readonly outlivesCaller: boolean;
  /** If it runs an attempt of a resumable turn, leaves that within `timeout`. */
  leaveAttempt(timeout: number): Promise<void>;
}

/** One caller's running calls. */
export class CallTable {
  private readonly calls = new Set<RunningCall>();
  private readonly change = new ChangeSignal();
  private requestCount = 0;

  get requests(): number {
    return this.requestCount;
  }

  get notifications(): number {
    return this.calls.size - this.requestCount;
  }

  all(): RunningCall[] {
    return [...this.calls];
  }

  add(call: RunningCall): void {
    this.calls.add(call);
    if (!call.isNotification) this.requestCount++;
  }

  remove(call: RunningCall): void {
    this.calls.delete(call);
    if (!call.isNotification) this.requestCount--;
    call.end();
    this.change.notify();
  }

  /** Resolves when the next call ends. */
  changed(): Promise<void> {
    return this.change.wait();
  }

  /** Resolves when no call is left, apart from those that `ignore` picks. */
  async idle(ignore?: (call: RunningCall) => boolean): Promise<void> {
    await this.change.until(() => (ignore ? this.all().every(ignore) : this.calls.size === 0));
  }
}
