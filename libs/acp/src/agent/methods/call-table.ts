import type { JsonRpcId } from '@agentclientprotocol/sdk';
import type { Cancellation } from '../core/cancellation.js';
import { ChangeSignal } from '../core/change-signal.js';

/** What the table needs of a call. */
export interface RunningCall extends Cancellation {
  /** The id of the request that it answers, if any. */
  readonly id: JsonRpcId | undefined;
  readonly isNotification: boolean;
  /** Whether it goes on when its caller has gone, as a turn of a stored session does. */
  readonly outlivesCaller: boolean;
}

/** One caller's running calls. Each is filed under its id, or else under itself. */
export class CallTable {
  private readonly calls = new Map<JsonRpcId | RunningCall, RunningCall>();
  private readonly change = new ChangeSignal();
  requests = 0;

  get notifications(): number {
    return this.calls.size - this.requests;
  }

  get(id: JsonRpcId): RunningCall | undefined {
    return this.calls.get(id);
  }

  all(): RunningCall[] {
    return [...this.calls.values()];
  }

  add(call: RunningCall): void {
    this.calls.set(call.id === undefined ? call : call.id, call);
    if (!call.isNotification) this.requests++;
  }

  remove(call: RunningCall): void {
    this.calls.delete(call.id === undefined ? call : call.id);
    if (!call.isNotification) this.requests--;
    call.end();
    this.change.notify();
  }

  /** Resolves when the next call ends. */
  changed(): Promise<void> {
    return this.change.wait();
  }

  /** Resolves when no call is left, apart from those that `ignore` picks. */
  async idle(ignore?: (call: RunningCall) => boolean): Promise<void> {
    while (ignore ? !this.all().every(ignore) : this.calls.size > 0) await this.changed();
  }
}
