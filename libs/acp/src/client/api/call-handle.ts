import { Observable, Subject } from 'rxjs';
import { deferred, type Deferred, handled } from '../../protocol/async.js';

/**
 * A call that is under way. Await it for the result, or watch its updates by iterating it. A watcher
 * that starts late first gets the updates that it missed. Watching never slows or cancels the call.
 */
export interface CallHandle<Update, Result> extends Promise<Result>, AsyncIterable<Update> {
  /** The updates. It completes or fails as the call does; unsubscribing doesn't cancel. */
  readonly updates$: Observable<Update>;
  /** Asks the agent to stop. Does nothing once the call has ended. */
  cancel(): void;
}

/** A place in the list of updates. Whoever holds one keeps the updates behind it alive. */
interface Cursor<Update> {
  next: (Cursor<Update> & { update: Update; bytes: number }) | undefined;
}

/** How many of the latest updates are kept, and how large they may be together. */
export interface Replay<Update> {
  readonly count: number;
  readonly bytes: number;
  sizeOf(update: Update): number;
}

/** The producer's side of a {@link CallHandle}. */
export class CallSource<Update, Result> {
  readonly handle: CallHandle<Update, Result>;
  private readonly outcome = deferred<Result>();
  private first: Cursor<Update> | undefined;
  private readonly limits: Replay<Update> | undefined;
  private readonly kept = { count: 0, bytes: 0 };
  private last: Cursor<Update> = { next: undefined };
  private live: Subject<Update> | undefined;
  private changed: Deferred | undefined;
  private end: { failed: boolean; error?: unknown } | undefined;
  private cancelled = false;

  /**
   * @param onCancel Runs at most once, and only before the end. It is for the producer to settle.
   * @param replay Which updates are kept for watchers that start late: all, none or the latest.
   */
  constructor(onCancel: () => void, replay: boolean | Replay<Update> = true) {
    this.limits = typeof replay === 'object' ? replay : undefined;
    this.first = replay ? this.last : undefined;
    this.handle = Object.assign(this.outcome.promise, {
      updates$: new Observable<Update>((subscriber) => {
        let cursor = this.watch().next;
        for (; cursor && !subscriber.closed; cursor = cursor.next) subscriber.next(cursor.update);
        if (!this.end) return (this.live ??= new Subject()).subscribe(subscriber);
        return this.end.failed ? subscriber.error(this.end.error) : subscriber.complete();
      }),
      cancel: (): void => {
        if (this.end || this.cancelled) return;
        this.cancelled = true;
        onCancel();
      },
      [Symbol.asyncIterator]: () => this.iterate(this.watch()),
    });
  }

  get isSettled(): boolean {
    return this.end !== undefined;
  }

  emit(update: Update): void {
    if (this.end) return;
    const { kept } = this;
    const limits = this.first && this.limits;
    const bytes = limits?.sizeOf(update) ?? 0;
    this.last.next = { update, bytes, next: undefined };
    this.last = this.last.next;
    kept.count++;
    kept.bytes += bytes;
    while (limits && kept.count > 1 && (kept.count > limits.count || kept.bytes > limits.bytes)) {
      const oldest = this.first!.next!;
      kept.count--;
      kept.bytes -= oldest.bytes;
      this.first = oldest;
    }
    this.live?.next(update);
    this.wake();
  }

  /** From here on, a watcher gets only the updates that come after it. */
  stopKeeping(): void {
    this.first = undefined;
  }

  resolve(result: Result): void {
    if (this.end) return;
    this.end = { failed: false };
    this.outcome.resolve(result);
    this.live?.complete();
    this.wake();
  }

  /** A failure that was `reported` elsewhere, or that has a watcher, is no unhandled rejection. */
  reject(error: unknown, reported = false): void {
    if (this.end) return;
    this.end = { failed: true, error };
    if (reported) void handled(this.outcome.promise);
    this.outcome.reject(error);
    this.live?.error(error);
    this.wake();
  }

  private watch(): Cursor<Update> {
    void handled(this.outcome.promise);
    return this.first ?? this.last;
  }

  private wake(): void {
    this.changed?.resolve();
    this.changed = undefined;
  }

  private async *iterate(cursor: Cursor<Update>): AsyncGenerator<Update, void> {
    while (cursor.next || !this.end) {
      if (cursor.next) yield (cursor = cursor.next).update;
      else await (this.changed ??= deferred()).promise;
    }
    if (this.end.failed) throw this.end.error;
  }
}
