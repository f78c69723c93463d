import { noop } from '../../protocol/async.js';

/** Work that a shutdown has to wait for. */
export class PendingWork {
  private readonly pending = new Set<Promise<unknown>>();

  add(work: Promise<unknown>): void {
    const over: Promise<unknown> = work.then(noop, noop).then(() => this.pending.delete(over));
    this.pending.add(over);
  }

  /** What is pending now, if anything is. */
  get current(): Promise<unknown> | undefined {
    return this.pending.size > 0 ? Promise.all(this.pending) : undefined;
  }

  /** Resolves when none is left, also of what is added meanwhile. */
  async done(): Promise<void> {
    while (this.pending.size > 0) await Promise.all(this.pending);
  }
}
