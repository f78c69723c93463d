import { deferred, type Deferred, type MaybePromise, within } from '../../protocol/async.js';

/** Wakes whoever waits for something to change. They then look for themselves. */
export class ChangeSignal {
  private next: Deferred | undefined;

  /** Resolves at the next change. */
  wait(): Promise<void> {
    return (this.next ??= deferred()).promise;
  }

  /** Runs `check` now, after each change and at least every `pollMs`, until it gives something or throws. */
  async until<T>(check: () => MaybePromise<T | false | undefined>, pollMs = Infinity): Promise<T> {
    for (;;) {
      const changed = this.wait();
      const found = await check();
      if (found) return found;
      // A timeout renews the signal too, so that a long wait leaves no callbacks on it.
      if (!(await within(pollMs, changed))) this.notify();
    }
  }

  notify(): void {
    this.next?.resolve();
    this.next = undefined;
  }
}
