import type * as Otel from '@opentelemetry/api';
import type { Telemetry } from './telemetry.js';

/** The keys of `_meta` that the protocol keeps for W3C trace context. */
const KEYS = ['traceparent', 'tracestate', 'baggage'];
/** The W3C limit for baggage, the longest of the three. */
const LONGEST_VALUE = 8192;

/** The trace context among the keys of a `_meta`, if there is any. */
export function traceKeysOf(meta: unknown): Record<string, string> | undefined {
  if (!meta) return undefined;
  let found: Record<string, string> | undefined;
  for (const key of KEYS) {
    const value = (meta as Record<string, unknown>)[key];
    if (typeof value === 'string' && value.length <= LONGEST_VALUE) (found ??= {})[key] = value;
  }
  return found;
}

/** `base`, under the trace context in `meta`. */
export function extract({ api }: Telemetry, base: Otel.Context, meta: unknown): Otel.Context {
  const carrier = traceKeysOf(meta);
  return carrier ? api.propagation.extract(base, carrier) : base;
}

/** The parent of a call that this side makes: the active span, or else the one that `meta` names. */
export function callerContext(otel: Telemetry, meta: unknown): Otel.Context {
  const active = otel.api.context.active();
  return otel.api.trace.getSpan(active) ? active : extract(otel, active, meta);
}

/** A copy of `params` with `context` in its `_meta`. */
export function inject({ api }: Telemetry, context: Otel.Context, params: object): object {
  const carrier = {};
  api.propagation.inject(context, carrier);
  const keys = traceKeysOf(carrier);
  if (!keys) return params;
  const _meta = { ...(params as { _meta?: Record<string, unknown> })._meta };
  // It would be the state of another parent.
  if (keys.traceparent) delete _meta.tracestate;
  return { ...params, _meta: { ..._meta, ...keys } };
}
