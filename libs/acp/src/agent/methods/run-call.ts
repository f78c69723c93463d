import type { RequestError } from '../../protocol/sdk.js';
import { traced } from './call-trace.js';
import type { Call } from './call.js';
import { type Method, runMethod } from './method.js';

/** Runs a call that answers no request on the wire, from its start to its end. */
export async function runCall<Result, Params = unknown>(
  method: Method<Params>,
  call: Call<Params>,
  { isTraced = true } = {},
): Promise<Result> {
  const { calls } = call.caller;
  const run = (): Promise<unknown> => runMethod(method, call);
  calls.add(call);
  try {
    return (await (isTraced ? traced(call, run) : run())) as Result;
  } finally {
    calls.remove(call);
  }
}

/** Runs a call whose failure nobody can be told of. */
export async function runUnanswered<Params>(
  method: Method<Params>,
  call: Call<Params>,
  options?: { isTraced?: boolean },
): Promise<void> {
  try {
    await runCall(method, call, options);
  } catch (error) {
    // An unexpected error has been logged. The message of another may quote the client.
    const { code, data } = error as RequestError;
    if (call.aborted || Object.hasOwn(Object(data) as object, 'errorId')) return;
    const { log } = call.caller.host;
    log.warn(`The handler for ${call.method} was refused or failed, with the code ${code}.`);
  }
}
