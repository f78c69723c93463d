import { isObservable, lastValueFrom, Observable, takeUntil } from 'rxjs';
import type { MaybePromise } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import { ExposedError } from '../core/failures.js';
import { OVERHEAD_BYTES, sizeOf } from '../core/memory-budget.js';
import type { Invoke } from '../definition/definition.js';
import type { Call } from './call.js';
import type { Caller } from './caller.js';

/** The framework's part in one method, around the agent's handler and its enhancers. */
export interface Method<Params = unknown> {
  /** Otherwise it is -32601. */
  isServed(this: void, caller: Caller, method: string): boolean;
  /** Its params don't count against `limits.heldBytes`: it must get through, or another call holds them. */
  isLight?: boolean;
  /** Runs before the guards: checks the params, and finds the session. */
  prepare?(this: void, call: Call<Params>): MaybePromise<void>;
  /** Whether there is nothing for the pipeline to do. */
  skips?(this: void, call: Call<Params>): boolean;
  /** Runs after the guards, inside interceptors and filters. */
  run(this: void, call: Call<Params>, handler: Invoke | undefined): unknown;
  /** Makes the answer from what the pipeline gave. */
  finish(this: void, call: Call<Params>, result: unknown): unknown;
  /** Runs in place of `finish`, or after it has thrown. It throws the error, or gives an answer. */
  fail?(this: void, call: Call<Params>, error: RequestError): unknown;
}

export const always = (): boolean => true;

export function ifHandled({ agent }: Caller, method: string): boolean {
  return agent.handlers.has(method);
}

/** For a method that a backend may answer by itself. */
export function ifServed(caller: Caller, method: string): boolean {
  return caller.host.backend.serves(method) || ifHandled(caller, method);
}

/** Gives the answer to `call`, or throws the error that the caller gets. */
export async function runMethod<Params>(
  method: Method<Params>,
  call: Call<Params>,
): Promise<unknown> {
  const { caller } = call;
  try {
    if (!method.isLight)
      call.afterAnswer(caller.host.memory.take(caller.payer, OVERHEAD_BYTES + sizeOf(call.params)));
    const preparing = method.prepare?.(call);
    if (preparing) await preparing;
    const result = method.skips?.(call)
      ? undefined
      : caller.invoker.invoke(call, (handler) => afterGuards(method, call, handler));
    const answer = method.finish(
      call,
      result instanceof Promise ? await call.race(result) : result,
    );
    return answer instanceof Promise ? await answer : answer;
  } catch (cause) {
    call.mark('failed');
    const error = call.failure(cause);
    if (!method.fail) throw error;
    try {
      return await method.fail(call, error);
    } catch (later) {
      throw later instanceof RequestError ? later : call.failure(later);
    }
  }
}

function afterGuards<Params>(
  method: Method<Params>,
  call: Call<Params>,
  handler: Invoke | undefined,
): unknown {
  const { agent, user } = call.caller;
  if (agent.options.requireAuth && !user && call.method.startsWith('session/')) {
    throw RequestError.authRequired();
  }
  call.mark('passedGuards');
  return method.run(call, handler);
}

/** The handler's result: its value, or its Observable's last. */
export async function resultOf(call: Call, handler: Invoke | undefined): Promise<unknown> {
  const result = await handler?.();
  if (!isObservable(result)) return result;
  const aborted = new Observable<void>((subscriber) => call.onAbort(() => subscriber.next()));
  const last = await lastValueFrom(result.pipe(takeUntil(aborted)), { defaultValue: undefined });
  call.throwIfAborted();
  return last;
}

/** The fields of a result that the protocol has. Anything else belongs in `_meta`. */
export function pick<T extends object>(result: unknown, ...keys: (keyof T)[]): Partial<T> {
  if (result == null) return {};
  if (typeof result !== 'object' || Array.isArray(result)) {
    throw new ExposedError('the handler must return an object, or nothing');
  }
  const picked: Partial<T> = {};
  for (const key of [...keys, '_meta' as keyof T]) {
    if ((result as T)[key] !== undefined) picked[key] = (result as T)[key];
  }
  return picked;
}
