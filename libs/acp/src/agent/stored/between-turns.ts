import type * as Acp from '@agentclientprotocol/sdk';
import { DONE, noop } from '../../protocol/async.js';
import { OutputGauge } from '../session/output-gauge.js';
import { validUpdate } from '../session/updates.js';
import type { StoredSession } from './stored-session.js';

/** History that is sent while no turn holds the lease. It takes the lease for each batch. */
export class BetweenTurns {
  private batch: { updates: Acp.SessionUpdate[]; stored: Promise<void> } | undefined;
  private last: Promise<void> | undefined;
  private readonly gauge: OutputGauge;

  constructor(private readonly session: StoredSession) {
    this.gauge = new OutputGauge(session.host.settings.limits);
  }

  /** Whether an update has to wait behind others. */
  get isWaiting(): boolean {
    return this.batch !== undefined;
  }

  /** Resolves when what was sent so far is in the history, or has failed. */
  get recorded(): Promise<void> {
    return this.last ?? DONE;
  }

  send(given: Acp.SessionUpdate): Promise<void> {
    const update = validUpdate(given, this.session.cwd);
    const batch = (this.batch ??= this.nextBatch());
    this.gauge.add(batch.stored, JSON.stringify(update).length);
    batch.updates.push(update);
    return batch.stored;
  }

  private nextBatch(): NonNullable<BetweenTurns['batch']> {
    const { session } = this;
    const updates: Acp.SessionUpdate[] = [];
    const close = (): void => {
      if (this.batch?.updates === updates) this.batch = undefined;
    };
    const storing = this.recorded.then(() =>
      session.keeper.withLease(() => {
        close();
        for (const update of updates) session.send(update);
      }),
    );
    const stored = session.sessions.holding(session, storing.finally(close));
    this.last = stored.catch(noop);
    return { updates, stored };
  }
}
