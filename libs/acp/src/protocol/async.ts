export type MaybePromise<T> = T | Promise<T>;

type Timer = ReturnType<typeof setTimeout>;

const LONGEST_TIMER = 2 ** 31 - 1;

export const DONE: Promise<void> = Promise.resolve();

export function noop(): void {}

export interface Deferred<T = void> {
  readonly promise: Promise<T>;
  resolve(this: void, value: T): void;
  reject(this: void, reason: unknown): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve!: (value: T) => void;
  let reject!: (reason: unknown) => void;
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  return { promise, resolve, reject };
}

/** Marks a promise that callers may ignore, so that its rejection can't end the process. */
export function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(noop);
  return promise;
}

/** Runs steps one after another. A step that fails doesn't stop the next. */
export class StepQueue {
  /** Resolves when the steps that were added so far have ended. */
  idle: Promise<unknown> = DONE;

  run<T>(step: () => MaybePromise<T>): Promise<T> {
    const result = this.idle.then(step);
    this.idle = result.then(noop, noop);
    return result;
  }
}

/** `setTimeout` for a duration that may be `Infinity`, which Node would run at once. */
export function after(ms: number, action: () => void): Timer | undefined {
  return ms === Infinity ? undefined : setTimeout(action, Math.min(ms, LONGEST_TIMER));
}

/** `setInterval` for a duration that may be `Infinity`. It doesn't keep the process alive. */
export function every(ms: number, action: () => void): Timer | undefined {
  const timer = ms === Infinity ? undefined : setInterval(action, Math.min(ms, LONGEST_TIMER));
  (Object(timer) as { unref?(): void }).unref?.();
  return timer;
}

/** Waits for `work` to settle, but at most `ms`. Tells whether it settled. */
export function within(ms: number, work: PromiseLike<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = after(ms, () => resolve(false));
    const settled = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    work.then(settled, settled);
  });
}

/** Settles as `work` does, or rejects with the signal's reason once it aborts. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
