import type { Lease } from '../../core/lease.js';
import type { Outcome } from '../../core/outcome.js';
import type { HistoryWriter } from './history-writer.js';
import type { ReplicaBus } from './replica-bus.js';
import type { SessionSync } from './session-sync.js';

/** A running turn's use of the lease that this process holds. */
export class TurnLease implements Lease {
  private readonly writer: HistoryWriter;
  private readonly checkKept: () => void;

  constructor(
    private readonly sync: SessionSync,
    private readonly bus: ReplicaBus,
  ) {
    this.writer = sync.lease.share();
    this.checkKept = sync.core.watchChanges();
    bus.expect(this.writer, true);
  }

  get isBroken(): boolean {
    return this.writer.hasFailed;
  }

  check(outcome: Outcome): void {
    this.sync.checkState();
    this.checkKept();
    JSON.stringify('error' in outcome ? outcome.error.data : outcome.result);
  }

  flush(): Promise<void> {
    return this.writer.flush();
  }

  detachState(): void {
    this.sync.record.detachState();
  }

  release(): Promise<void> {
    const { sync, writer } = this;
    this.bus.expect(writer, false);
    return sync.holding(sync.lease.giveBack(writer).finally(() => sync.remote.clear()));
  }
}
