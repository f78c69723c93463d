import { requestReceived } from '../../../protocol/telemetry/requests.js';
import { telemetry } from '../../../protocol/telemetry/telemetry.js';
import { CLIENT_METHODS } from '../../api/methods.js';
import type { ConnectionHost } from '../../core/connection.js';

/** Answers one of the agent's requests inside a span. */
export function traced<T>(
  host: ConnectionHost,
  method: string,
  params: unknown,
  answer: () => Promise<T>,
): Promise<T> {
  const otel = telemetry();
  if (!otel) return answer();
  const isKnown =
    CLIENT_METHODS.has(method) || Object.hasOwn(host.settings.extRequests ?? {}, method);
  // The requests of an agent that passes on no trace context still belong to their turn.
  const { sessionId } = Object(params) as { sessionId?: unknown };
  const turn = host.traceOf(sessionId) as Parameters<typeof requestReceived>[3];
  return requestReceived(otel, { side: 'client', method, params }, isKnown, turn).cover(answer);
}
