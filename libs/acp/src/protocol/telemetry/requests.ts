import type * as Otel from '@opentelemetry/api';
import { PING } from '../extensions.js';
import { Operation } from './operation.js';
import { callerContext, extract, inject } from './propagation.js';
import type { Side, Telemetry } from './telemetry.js';
import { clipped, OTHER } from './vocabulary.js';

export interface TracedRequest {
  side: Side;
  method: string;
  params: unknown;
  /** The name of one of this process's agents. */
  agent?: string;
}

type Params = { sessionId?: unknown; _meta?: unknown };

/**
 * Begins the span of a peer's request. A name that this side doesn't know is the peer's own word.
 * The active context is that of whoever opened the connection, so it is never the parent.
 */
export function requestReceived(
  otel: Telemetry,
  request: TracedRequest,
  isKnown: boolean,
  base: Otel.Context = otel.api.ROOT_CONTEXT,
): Operation {
  return new Operation(otel, {
    ...describe(request, isKnown ? request.method : OTHER),
    kind: 'SERVER',
    parent: extract(otel, base, (Object(request.params) as Params)._meta),
    duration: otel.durations.served,
  });
}

/** Sends a request in a span, which `send` passes on in the params that it is given. */
export function traceSending<T>(
  otel: Telemetry,
  request: TracedRequest,
  send: (params: unknown) => Promise<T>,
): Promise<T> {
  const { method, params } = request;
  // Its refusal is its success.
  if (method === PING) return send(params);
  const { _meta } = Object(params) as Params;
  const isCustom = method.startsWith('_');
  const operation = new Operation(otel, {
    // An agent that forwards custom methods sends whatever its own client named.
    ...describe(request, isCustom ? otel.methods.admit(method) : method),
    kind: 'CLIENT',
    parent: callerContext(otel, _meta),
    duration: otel.durations.sent,
  });
  // A custom method's schema may refuse a field that its caller didn't send.
  const carries = _meta == null ? !isCustom : typeof _meta === 'object';
  return operation.cover(() =>
    send(carries ? inject(otel, operation.context, params as object) : params),
  );
}

function describe(
  { side, method, params, agent }: TracedRequest,
  label: string,
): { name: string; labels: Otel.Attributes; details: Otel.Attributes } {
  return {
    name: label === OTHER ? 'jsonrpc' : label,
    labels: {
      'rpc.system.name': 'jsonrpc',
      'rpc.method': label,
      'acp.side': side,
      ...(agent && { 'gen_ai.agent.name': agent }),
    },
    details: {
      'jsonrpc.protocol.version': '2.0',
      'rpc.method_original': label === method ? undefined : clipped(method),
      'gen_ai.conversation.id': clipped((Object(params) as Params).sessionId),
    },
  };
}
