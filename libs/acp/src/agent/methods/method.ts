import { isObservable, lastValueFrom, Observable, takeUntil } from 'rxjs';
import type { MaybePromise } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Call } from '../connection/call.js';
import type { Connection } from '../connection/connection.js';
import type { Invoke } from '../definition/definition.js';
import { Fault } from '../failures.js';

/** The framework's part in one method, around the agent's handler and its enhancers. */
export interface Method<Params = unknown> {
  /** Otherwise it is -32601. */
  isServed(connection: Connection, method: string): boolean;
  /** Runs before the guards: checks the params, and finds the session. */
  prepare?(call: Call<Params>): MaybePromise<void>;
  /** Whether there is nothing for the pipeline to do. */
  skips?(call: Call<Params>): boolean;
  /** Runs after the guards, inside interceptors and filters. */
  run(call: Call<Params>, handler: Invoke | undefined): unknown;
  /** Makes the answer from what the pipeline gave. */
  finish(call: Call<Params>, result: unknown): unknown;
  /** Runs in place of `finish`, or after it has thrown. It throws the error, or gives an answer. */
  fail?(call: Call<Params>, error: RequestError): unknown;
}

export const always = (): boolean => true;

export function ifHandled({ agent }: Connection, method: string): boolean {
  return agent.handlers.has(method);
}

/** Gives the answer to `call`, or throws the error that the client gets. */
export async function runMethod(call: Call): Promise<unknown> {
  const { host, invoker } = call.connection;
  const method = host.methodFor(call.method)!;
  try {
    const preparing = method.prepare?.(call);
    if (preparing) await preparing;
    const result = method.skips?.(call) ? undefined : invoker.invoke(call, core);
    const answer = method.finish(
      call,
      result instanceof Promise ? await call.race(result) : result,
    );
    return answer instanceof Promise ? await answer : answer;
  } catch (cause) {
    call.failed = true;
    const error = call.failure(cause);
    if (!method.fail) throw error;
    try {
      return await method.fail(call, error);
    } catch (later) {
      throw later === error ? error : call.failure(later);
    }
  }
}

function core(call: Call, handler: Invoke | undefined): unknown {
  const { agent, host, user } = call.connection;
  if (agent.options.requireAuth && !user && call.method.startsWith('session/')) {
    throw RequestError.authRequired();
  }
  call.passedGuards = true;
  return host.methodFor(call.method)!.run(call, handler);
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
    throw new Fault('the handler must return an object, or nothing');
  }
  const picked: Partial<T> = {};
  for (const key of [...keys, '_meta' as keyof T]) {
    if ((result as T)[key] !== undefined) picked[key] = (result as T)[key];
  }
  return picked;
}
