import { setTimeout as sleep } from 'node:timers/promises';
import { isTransient, retryAfterOf } from '../transport/failures.js';

const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 5000;
const LONGEST_RETRY_AFTER = 600_000;

/**
 * Repeats a request that changes nothing until the agent is back.
 * @param patience The milliseconds of failures after which the last one is thrown.
 */
export async function rideOut<T>(
  request: () => Promise<T>,
  patience: number,
  signal: AbortSignal,
): Promise<T> {
  let deadline: number | undefined;
  for (let pause = FIRST_PAUSE; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    try {
      return await request();
    } catch (error) {
      const asked = retryAfterOf(error);
      deadline ??= performance.now() + patience;
      const isOver = performance.now() > deadline || asked > LONGEST_RETRY_AFTER;
      if (isOver || signal.aborted || !isTransient(error)) throw error;
      await sleep(Math.max(asked, pause), undefined, { signal });
    }
  }
}
