import { handled, type MaybePromise, within } from '../../protocol/async.js';
import { type Log, stackOf } from '../../protocol/log.js';

/** How long a close is waited for, by the session's next resources and by a shutdown. */
const CLOSE_MS = 5000;

interface Resource {
  value: Promise<unknown>;
  close: ((value: never) => unknown) | undefined;
}

/** What an agent keeps open for as long as a session is live. */
export class Resources {
  private readonly opened = new Map<unknown, Resource>();

  /** Nothing opens before `earlier`, which is the close of the session's last resources. */
  constructor(
    private readonly log: Log,
    private readonly earlier: Promise<void> | undefined,
  ) {}

  get<T>(key: unknown, open: () => MaybePromise<T>, close?: (value: T) => unknown): Promise<T> {
    const known = this.opened.get(key);
    if (known) return known.value as Promise<T>;
    const value = handled(this.earlier?.then(open) ?? new Promise<T>((resolve) => resolve(open())));
    const resource = { value, close };
    this.opened.set(key, resource);
    value.catch(() => this.opened.get(key) === resource && this.opened.delete(key));
    return value;
  }

  /** Closes them all, the last opened first. One that is still opening is closed once it has. */
  async close(): Promise<void> {
    const resources = [...this.opened.values()].toReversed();
    this.opened.clear();
    const closing = Promise.all(
      resources.map(({ value, close }) =>
        value
          .then(
            (opened) => close?.(opened as never),
            () => undefined,
          )
          .catch((error: unknown) =>
            this.log.error("A session's resource could not be closed", stackOf(error)),
          ),
      ),
    );
    if (!(await within(CLOSE_MS, closing)))
      this.log.warn(`A session's resource has not closed after ${CLOSE_MS} ms, and is left open`);
  }
}
