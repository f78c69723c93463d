import type { MaybePromise } from '../../protocol/async.js';
import { AcpOutcomeUnknownError } from '../api/errors.js';
import type { StepCall, StepOptions } from '../api/prompt-context.js';
import { failureOf, jsonCopy, replayed } from '../core/step-ending.js';
import type { Turn } from '../core/turn.js';

export async function runStep<T>(
  turn: Turn,
  name: string,
  work: (step: StepCall) => MaybePromise<T>,
  options: StepOptions,
): Promise<T> {
  if (typeof name !== 'string' || typeof work !== 'function')
    throw new TypeError('turn.step() takes a name, and then a function.');
  turn.checkRunning();
  const step = turn.openStep('step', name, options);
  const { key, past } = step;
  if (past === 'unknown') throw new AcpOutcomeUnknownError(name, key);
  if (past) return replayed(past);
  await (step.start() ?? turn.flush());
  turn.checkRunning();
  const running = (async (): Promise<T> => {
    let result: T;
    try {
      result = jsonCopy(await step.run(() => work({ key })), name);
    } catch (error) {
      await step.end(failureOf(error));
      throw error;
    }
    await step.end({ result });
    return result;
  })();
  turn.waitFor(running);
  return running;
}
