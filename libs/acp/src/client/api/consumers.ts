import { messageOf } from '../../protocol/errors.js';
import { type Log, stackOf } from '../../protocol/log.js';

/** Takes one event. If it returns a promise, whatever comes next waits for that. */
export type Consumer<Event, Peer> = (event: Event, peer: Peer) => unknown;

/** Gets failures of the stream and of consumers. */
export type StreamingErrorHandler = (error: Error) => unknown;

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** Runs consumers in order. One that fails is reported, and stops neither the others nor the stream. */
export class ConsumerRunner<Event, Peer> {
  constructor(
    private readonly consumers: readonly Consumer<Event, Peer>[],
    private readonly errorHandler: StreamingErrorHandler | undefined,
    private readonly log: Log,
  ) {}

  /** Gives a promise only if a consumer did. It never rejects; await it before the next event. */
  run(event: Event, peer: Peer, from = 0): Promise<void> | undefined {
    for (let i = from; i < this.consumers.length; i++) {
      const busy = this.call(this.consumers[i]!, event, peer);
      if (busy) return busy.then(() => this.run(event, peer, i + 1));
    }
    return undefined;
  }

  /** Runs one more callback on a consumer's terms. */
  call<A, B>(callback: Consumer<A, B>, event: A, peer: B): Promise<void> | undefined {
    try {
      const result = callback(event, peer);
      if (isThenable(result)) return this.settle(result);
    } catch (error) {
      this.report(error);
    }
    return undefined;
  }

  /** Gives a failure to the error handler, or without one to the log. */
  report(cause: unknown): void {
    const error = cause instanceof Error ? cause : new Error(messageOf(cause), { cause });
    const { errorHandler } = this;
    if (!errorHandler) return this.log.error(error.message, error.stack);
    new Promise((resolve) => resolve(errorHandler(error))).catch((failure) =>
      this.log.error(`streamingErrorHandler failed on "${error.message}"`, stackOf(failure)),
    );
  }

  private async settle(result: PromiseLike<unknown>): Promise<void> {
    try {
      await result;
    } catch (error) {
      this.report(error);
    }
  }
}
