import { PING, STEERING } from '../../protocol/extensions.js';
import type { RequestError } from '../../protocol/sdk.js';
import type { Operation } from '../../protocol/telemetry/operation.js';
import { requestReceived } from '../../protocol/telemetry/requests.js';
import { type Telemetry, telemetry } from '../../protocol/telemetry/telemetry.js';
import { FRAMEWORK_METHODS, handlerKey } from '../definition/handlers.js';
import type { Call } from './call.js';
import type { Caller } from './caller.js';

const OTHER_WIRE_METHODS = new Set(['auth/login', 'auth/logout', STEERING]);

interface Received {
  method: string;
  params?: unknown;
  id?: unknown;
}

/** Runs a call, with its guards and its handler, inside a span. */
export function traced(call: Call, run: () => Promise<unknown>): Promise<unknown> {
  const otel = telemetry();
  return otel ? begin(otel, call.caller, call).cover(run) : run();
}

/** Records a request that was refused before anything ran. */
export function traceRefusal(caller: Caller, request: Received, error: RequestError): void {
  const otel = telemetry();
  if (otel && request.method !== PING) begin(otel, caller, request).fail(error);
}

function begin(otel: Telemetry, { agent }: Caller, { method, params, id }: Received): Operation {
  const isKnown =
    FRAMEWORK_METHODS.includes(method) ||
    OTHER_WIRE_METHODS.has(method) ||
    agent.handlers.has(handlerKey(method, id === undefined));
  return requestReceived(otel, { side: 'agent', method, params, agent: agent.name }, isKnown);
}
