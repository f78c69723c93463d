import { noop } from '../../../protocol/async.js';
import { RequestError } from '../../../protocol/sdk.js';
import { stopped } from '../../core/failures.js';
import type { Session } from '../../core/session.js';
import { Call } from '../../methods/call.js';
import type { Caller } from '../../methods/caller.js';
import { always, type Method } from '../../methods/method.js';
import { runCall } from '../../methods/run-call.js';

const ONLY_GUARDS: Method = { isServed: always, run: noop, finish: noop };

/** Throws what the guards of `method` would, for an operation that stands for such a call. */
export async function checkGuards(
  caller: Caller,
  method: string,
  params: object,
  session?: Session,
): Promise<void> {
  if (caller.ending) throw stopped(caller.ending.message);
  const call = new Call(caller, method, undefined, method === 'session/cancel');
  call.params = params;
  call.session = session;
  call.skipsInterceptors = true;
  await runCall(ONLY_GUARDS, call, { isTraced: false });
  // A filter may have turned the refusal into an answer.
  if (!call.passedGuards) throw new RequestError(403, 'Forbidden resource');
}
