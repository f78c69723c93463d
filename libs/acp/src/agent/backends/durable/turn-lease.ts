import type { Lease } from '../../core/storage.js';
import type { HistoryWriter } from './history-writer.js';
import type { ReplicaBus } from './replica-bus.js';
import type { SessionSync } from './session-sync.js';

/** A running turn's use of the lease that this process holds. */
export class TurnLease implements Lease {
  private readonly writer: HistoryWriter;

  constructor(
    private readonly sync: SessionSync,
    private readonly bus: ReplicaBus,
  ) {
    this.writer = sync.lease.writer!;
    this.writer.users++;
    bus.expect(this.writer, true);
  }

  get isValid(): boolean {
    return this.sync.lease.writer === this.writer;
  }

  flush(): Promise<void> {
    return this.writer.flush();
  }

  release(): Promise<void> {
    const { sync, writer } = this;
    this.bus.expect(writer, false);
    return sync.holding(sync.lease.giveBack(writer).finally(() => sync.remote.clear()));
  }
}
