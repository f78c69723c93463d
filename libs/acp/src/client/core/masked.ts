import type { MaybePromise } from '../../protocol/async.js';
import { isRequestError } from '../../protocol/errors.js';
import { RequestError } from '../../protocol/sdk.js';

/** Runs a user's handler. The agent gets a `RequestError` as it is, and no other error's text. */
export async function masked<T>(
  { report }: { report(this: void, error: unknown): void },
  signal: AbortSignal,
  handle: () => MaybePromise<T>,
): Promise<T> {
  try {
    return await handle();
  } catch (error) {
    if (isRequestError(error)) throw error;
    if (signal.aborted) throw RequestError.requestCancelled();
    report(error);
    throw RequestError.internalError();
  }
}
