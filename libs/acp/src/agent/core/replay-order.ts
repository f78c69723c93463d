import { setImmediate } from 'node:timers/promises';
import type { MaybePromise } from '../../protocol/async.js';

/**
 * Gives a handler the results of earlier attempts one at a time, in the order in which they first came.
 * Parallel branches then reach their next steps in the same order too, and so each finds its own.
 */
export class ReplayOrder {
  /** The earliest is first. */
  private readonly waiting: { position: number; give(): Promise<void> }[] = [];
  private isGiving = false;

  get isBusy(): boolean {
    return this.isGiving;
  }

  /** Gives what `read` does, after all that waits with an earlier `position` in the history. */
  at<T>(position: number, read: () => MaybePromise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const give = (): Promise<void> => Promise.resolve().then(read).then(resolve, reject);
      const before = this.waiting.findLastIndex((it) => it.position <= position);
      this.waiting.splice(before + 1, 0, { position, give });
      if (!this.isGiving) void this.giveAll();
    });
  }

  /** What a new result has to wait for, if anything. */
  last(): Promise<void> | undefined {
    return this.isGiving ? this.at(Infinity, () => undefined) : undefined;
  }

  private async giveAll(): Promise<void> {
    this.isGiving = true;
    // Each pause lets the branches run on to their next steps.
    for (await setImmediate(); this.waiting.length > 0; await setImmediate())
      await this.waiting.shift()?.give();
    this.isGiving = false;
  }
}
