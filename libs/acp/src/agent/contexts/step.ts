import type { MaybePromise } from '../../protocol/async.js';
import { AcpOutcomeUnknownError } from '../api/errors.js';
import type { StepCall, StepOptions } from '../api/prompt-context.js';
import { isRepeatable } from '../core/attempt.js';
import { failureOf, jsonCopy } from '../core/step-ending.js';
import type { Step } from '../core/step.js';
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
  const { key } = step;
  const replay = step.replay<T>();
  if (replay) return replay;
  if (step.hasBegun && !isRepeatable(options))
    return failStep(step, new AcpOutcomeUnknownError(name, key));
  await (step.start() ?? turn.flush());
  turn.checkRunning();
  const running = (async (): Promise<T> => {
    let result: T;
    try {
      result = jsonCopy(await step.run(() => work({ key })), name);
    } catch (error) {
      return failStep(step, error);
    }
    await step.end({ result });
    return result;
  })();
  turn.waitFor(running);
  return running;
}

/** Throws `error` once it is stored as the step's end, and `sent` has gone out. */
export async function failStep(step: Step, error: unknown, sent?: Promise<void>): Promise<never> {
  await Promise.all([sent, step.end(failureOf(error))]);
  throw error;
}
