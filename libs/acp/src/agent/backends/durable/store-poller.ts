import { every, noop } from '../../../protocol/async.js';
import type { PendingWork } from '../../core/pending-work.js';

const POLL_MS = 1000;

/** Asks the store for work every second, and whenever there may be some, but never twice at once. */
export class StorePoller {
  private timer: NodeJS.Timeout | undefined;
  private isAsking = false;
  private isWanted = false;

  constructor(
    private readonly work: PendingWork,
    private readonly ask: () => Promise<void>,
  ) {}

  start(): void {
    if (this.timer) return;
    this.timer = every(POLL_MS, () => this.look());
    this.look();
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** Asks now, or again once the asking that is under way has ended. */
  look(): void {
    this.isWanted = true;
    if (!this.isAsking) this.work.add(this.askWhileWanted());
  }

  private async askWhileWanted(): Promise<void> {
    this.isAsking = true;
    while (this.isWanted) {
      this.isWanted = false;
      // A store that is down is reported by the calls that need it.
      await this.ask().catch(noop);
    }
    this.isAsking = false;
  }
}
