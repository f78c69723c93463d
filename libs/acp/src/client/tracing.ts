import type * as Acp from '@agentclientprotocol/sdk';
import { requestReceived } from '../protocol/telemetry/requests.js';
import { telemetry } from '../protocol/telemetry/telemetry.js';
import { TurnTrace } from '../protocol/telemetry/turn-trace.js';
import type { ClientCore } from './core.js';

type Handler = (request: { method: string; params: unknown }) => unknown;

/** Begins the span of a turn, under the name that the agent gave itself. */
export function traceTurn(core: ClientCore, request: Acp.PromptRequest): TurnTrace | undefined {
  const otel = telemetry();
  if (!otel) return undefined;
  const name = core.supervisor.latest?.agent.agentInfo?.name;
  return new TurnTrace(otel, 'client', name && otel.agentNames.admit(name), request);
}

/** Makes each request handler that `app` is given run inside a span. */
export function tracingRequests(core: ClientCore, app: Acp.ClientApp): Acp.ClientApp {
  const register = app.onRequest.bind(app) as (method: string, handler: Handler) => Acp.ClientApp;
  const onRequest: typeof register = (pattern, handler) =>
    register(pattern, (request) => {
      const otel = telemetry();
      if (!otel) return handler(request);
      const { method, params } = request;
      const isKnown = pattern !== '*' || Object.hasOwn(core.settings.extRequests ?? {}, method);
      // The requests of an agent that passes on no trace context still belong to their turn.
      const { sessionId } = Object(params) as { sessionId?: unknown };
      const turn = core.sessions.get(sessionId)?.turn?.record.trace?.operation.context;
      const operation = requestReceived(otel, { side: 'client', method, params }, isKnown, turn);
      return operation.cover(() => handler(request));
    });
  return Object.assign(app, { onRequest });
}
