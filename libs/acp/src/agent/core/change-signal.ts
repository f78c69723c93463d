import { deferred, type Deferred, noop, within } from '../../protocol/async.js';

/** Wakes whoever waits for something to change. They then look for themselves. */
export class ChangeSignal {
  private next: Deferred | undefined;

  /** Resolves at the next change, or after `ms`. */
  wait(ms = Infinity): Promise<void> {
    const { promise } = (this.next ??= deferred());
    if (ms === Infinity) return promise;
    // The signal is also renewed by the timeout, so that a long wait leaves no callbacks on it.
    return within(ms, promise).then((hasChanged) => (hasChanged ? noop() : this.notify()));
  }

  notify(): void {
    this.next?.resolve();
    this.next = undefined;
  }
}
