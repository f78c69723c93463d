import { setMaxListeners } from 'node:events';
import { after } from '../../protocol/async.js';
import { type Log, stackOf } from '../../protocol/log.js';
import type { RequestError } from '../../protocol/sdk.js';
import { toRequestError } from './failures.js';

/** Work that can be told to stop, and that is given up if it doesn't. */
export abstract class Cancellation {
  private reason: RequestError | undefined;
  private controller: AbortController | undefined;
  private listeners: (() => unknown)[] | undefined;
  private giveUp: ((reason: unknown) => void) | undefined;
  private graceTimer: NodeJS.Timeout | undefined;
  private graceEnd = Infinity;
  private isOver = false;
  private handOverListener: ((isForced: boolean) => void) | undefined;
  private isWantedGone = false;

  constructor(
    private readonly log: Log,
    private readonly grace: number,
  ) {}

  /** Names the work in the log. */
  protected abstract get label(): string;

  /** Why it was aborted. */
  get aborted(): RequestError | undefined {
    return this.reason;
  }

  /** Whether it has been asked to go on in another process, if it can. */
  get isHandingOver(): boolean {
    return this.isWantedGone;
  }

  /** Made on first use, since it costs as much as a quarter of a prompt. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      setMaxListeners(0, this.controller.signal);
      if (this.aborted) this.controller.abort(this.aborted);
    }
    return this.controller.signal;
  }

  /** Tells the work to stop, and gives it up if it hasn't after `grace`. */
  abort(reason: RequestError, grace = this.grace): void {
    if (!this.isOver && performance.now() + grace < this.graceEnd) {
      clearTimeout(this.graceTimer);
      this.graceEnd = performance.now() + grace;
      this.graceTimer = after(grace, () => {
        this.isOver = true;
        this.giveUp?.(this.aborted);
      });
    }
    if (this.aborted) return;
    this.reason = reason;
    this.controller?.abort(reason);
    for (const listener of this.listeners?.splice(0) ?? []) void this.tell(listener);
  }

  onAbort(listener: () => unknown): void {
    if (this.aborted) void this.tell(listener);
    else (this.listeners ??= []).push(listener);
  }

  /** Asks work that can go on in another process to leave this one: soon, or with `isForced` now. */
  handOver(isForced = false): void {
    this.isWantedGone = true;
    this.handOverListener?.(isForced);
  }

  /** It replaces an earlier listener. */
  onHandOver(listener: (isForced: boolean) => void): void {
    this.handOverListener = listener;
    if (this.isWantedGone) listener(false);
  }

  /** Settles as `work` does, unless the grace after an abort runs out first. */
  race<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.giveUp = reject;
      work.then(resolve, reject);
      if (this.isOver) reject(this.aborted);
    });
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.aborted;
  }

  /** What the caller gets for `error`. After an abort, an error is only how the work stopped. */
  failure(error: unknown): RequestError {
    return this.aborted ?? toRequestError(error, this.label, this.log);
  }

  end(): void {
    this.isOver = true;
    clearTimeout(this.graceTimer);
  }

  private async tell(listener: () => unknown): Promise<void> {
    try {
      await listener();
    } catch (error) {
      this.log.error('A cancellation listener failed', stackOf(error));
    }
  }
}
