import { handled, type MaybePromise } from '../../protocol/async.js';
import { type Log, stackOf } from '../../protocol/log.js';

interface Resource {
  value: Promise<unknown>;
  close: ((value: never) => unknown) | undefined;
}

/** What an agent keeps open for as long as a session is live. */
export class Resources {
  private readonly opened = new Map<unknown, Resource>();

  constructor(private readonly log: Log) {}

  get<T>(key: unknown, open: () => MaybePromise<T>, close?: (value: T) => unknown): Promise<T> {
    const known = this.opened.get(key);
    if (known) return known.value as Promise<T>;
    const value = handled(new Promise<T>((resolve) => resolve(open())));
    const resource = { value, close };
    this.opened.set(key, resource);
    value.catch(() => this.opened.get(key) === resource && this.opened.delete(key));
    return value;
  }

  /** Closes them all, the last opened first. One that is still opening is closed once it has. */
  async close(): Promise<void> {
    const resources = [...this.opened.values()].toReversed();
    this.opened.clear();
    await Promise.all(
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
  }
}
