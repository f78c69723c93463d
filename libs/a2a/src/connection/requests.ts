import { after, handled, untilAborted, within } from '#portable';

const DEFAULT_TIMEOUT = 60_000;
const CLOSE_GRACE = 10_000;

export function closedError(): Error {
  return new Error('The A2A client is closed.');
}

/** A client's requests in flight. Each ends the same way on every transport when it is given up. */
export class Requests {
  private readonly running = new Map<AbortController, Promise<unknown>>();

  constructor(readonly timeout = DEFAULT_TIMEOUT) {
    if (!(timeout > 0)) {
      throw new RangeError(`requestTimeout must be above 0 milliseconds, not ${timeout}.`);
    }
  }

  async run<T>(
    work: (signal: AbortSignal) => Promise<T>,
    signal?: AbortSignal,
    timeout = this.timeout,
  ): Promise<T> {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const forward = (): void => controller.abort(signal?.reason);
    signal?.addEventListener('abort', forward);
    const timer = after(timeout, () => {
      const message = `The agent did not answer within requestTimeout (${timeout} ms).`;
      controller.abort(new DOMException(message, 'TimeoutError'));
    });
    try {
      const result = untilAborted(work(controller.signal), controller.signal);
      this.running.set(controller, handled(result));
      return await result;
    } finally {
      this.running.delete(controller);
      clearTimeout(timer);
      signal?.removeEventListener('abort', forward);
    }
  }

  /** Lets the requests and the `rest` finish for a while, then gives them up. */
  async close(rest: readonly Promise<unknown>[]): Promise<void> {
    await within(CLOSE_GRACE, Promise.allSettled([...this.running.values(), ...rest]));
    for (const controller of this.running.keys()) controller.abort(closedError());
  }
}
