import { after } from '../../../protocol/async.js';
import { STORE_METHODS } from '../../../sessions/check-store.js';
import type { SessionStore } from '../../../sessions/session-store.js';
import { ExposedError } from '../../core/failures.js';

/** A store that takes this long has failed, and must not hold a session forever. */
const TIMEOUT_MS = 30_000;

export type Store = Pick<SessionStore, (typeof STORE_METHODS)[number]>;

/** The store, with failures that a client may see. A driver's own words can name hosts and users. */
export function guarded(store: SessionStore): Store {
  const wrap =
    (name: (typeof STORE_METHODS)[number]) =>
    (...args: unknown[]): Promise<unknown> =>
      new Promise((resolve, reject) => {
        const timer = after(TIMEOUT_MS, () =>
          reject(failure(`it gave no answer in ${TIMEOUT_MS} ms`)),
        );
        const succeed = (result: unknown): void => {
          clearTimeout(timer);
          resolve(result);
        };
        const fail = (cause: unknown): void => {
          clearTimeout(timer);
          reject(failure(describe(cause), cause));
        };
        try {
          const result = (store[name] as (...it: unknown[]) => unknown)(...args);
          Promise.resolve(result).then(succeed, fail);
        } catch (cause) {
          fail(cause);
        }
      });
  return Object.fromEntries(STORE_METHODS.map((name) => [name, wrap(name)])) as Store;
}

function failure(what: string | undefined, cause?: unknown): ExposedError {
  return new ExposedError(`the session store failed${what ? `: ${what}` : ''}`, { cause });
}

function describe(error: unknown): string | undefined {
  const { message, code, cause } = Object(error) as NodeJS.ErrnoException;
  if (code === 'ENOSPC' || /disk is full/.test(message)) return 'the disk is full';
  return typeof code === 'string' && /^\w{1,40}$/.test(code)
    ? code
    : cause
      ? describe(cause)
      : undefined;
}
