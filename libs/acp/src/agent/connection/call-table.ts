import type { JsonRpcId } from '@agentclientprotocol/sdk';
import { deferred, type Deferred } from '../../protocol/async.js';
import type { Call } from './call.js';

/** One connection's running calls. A request is filed under its id, a notification under itself. */
export class CallTable {
  private readonly calls = new Map<JsonRpcId | Call, Call>();
  private change: Deferred | undefined;
  requests = 0;

  get notifications(): number {
    return this.calls.size - this.requests;
  }

  get(id: JsonRpcId): Call | undefined {
    return this.calls.get(id);
  }

  all(): Call[] {
    return [...this.calls.values()];
  }

  add(call: Call): void {
    this.calls.set(call.id === undefined ? call : call.id, call);
    if (call.id !== undefined) this.requests++;
  }

  remove(call: Call): void {
    this.calls.delete(call.id === undefined ? call : call.id);
    if (call.id !== undefined) this.requests--;
    call.end();
    this.change?.resolve();
    this.change = undefined;
  }

  /** Resolves when the next call ends. */
  changed(): Promise<void> {
    return (this.change ??= deferred()).promise;
  }

  /** Resolves when no call is left, apart from those that `ignore` picks. */
  async idle(ignore?: (call: Call) => boolean): Promise<void> {
    while (ignore ? !this.all().every(ignore) : this.calls.size > 0) await this.changed();
  }
}
