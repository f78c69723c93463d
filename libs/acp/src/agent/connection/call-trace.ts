import { PING } from '../../protocol/extensions.js';
import type { RequestError } from '../../protocol/sdk.js';
import type { Operation } from '../../protocol/telemetry/operation.js';
import { requestReceived } from '../../protocol/telemetry/requests.js';
import { type Telemetry, telemetry } from '../../protocol/telemetry/telemetry.js';
import { HANDLER_NAMES, handlerKey } from '../definition/handlers.js';
import type { Call } from './call.js';
import type { Connection } from './connection.js';

interface Received {
  method: string;
  params?: unknown;
  id?: unknown;
}

/** Runs a call, with its guards and its handler, inside a span. */
export function traced(call: Call, run: (call: Call) => Promise<unknown>): Promise<unknown> {
  const otel = telemetry();
  return otel ? begin(otel, call.connection, call).cover(() => run(call)) : run(call);
}

/** Records a request that was refused before anything ran. */
export function traceRefusal(connection: Connection, request: Received, error: RequestError): void {
  const otel = telemetry();
  if (otel && request.method !== PING) begin(otel, connection, request).fail(error);
}

function begin(
  otel: Telemetry,
  { agent, host }: Connection,
  { method, params, id }: Received,
): Operation {
  const isKnown =
    Object.hasOwn(HANDLER_NAMES, method) ||
    agent.handlers.has(handlerKey(method, id === undefined)) ||
    Boolean(host.stored?.methods.has(method));
  return requestReceived(otel, { side: 'agent', method, params, agent: agent.name }, isKnown);
}
