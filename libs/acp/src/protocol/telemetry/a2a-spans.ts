// The A2A library's spans. They are made here so that its typings name no optional peer.
import { inputMessages, outputMessages } from './content.js';
import { Operation } from './operation.js';
import { callerContext, inject } from './propagation.js';
import { type Telemetry, telemetry } from './telemetry.js';
import { clipped, OTHER } from './vocabulary.js';

/** The HTTP headers or gRPC metadata that carry a trace on. */
export type TraceHeaders = Record<string, string> | undefined;

type CallOutcome =
  | { result: { state: string; text: string; taskId?: string; contextId?: string } }
  | { error: unknown };

/** The span of a client's `sendMessage` or `resubscribe`, with all of its requests. */
export interface A2aCallSpan {
  readonly headers: TraceHeaders;
  end(outcome: CallOutcome, agent: string | undefined): void;
}

/** The span of a request that is served. */
export interface A2aRequestSpan {
  readonly headers: TraceHeaders;
  end(errorCode: number | undefined): void;
}

/** Runs a client's request in a span. */
export function traceA2aRequest<T>(
  method: string,
  send: (trace: TraceHeaders) => Promise<T>,
): Promise<T> {
  const otel = telemetry();
  if (!otel) return send(undefined);
  const operation = new Operation(otel, {
    name: method,
    kind: 'CLIENT',
    parent: otel.api.context.active(),
    duration: otel.durations.sent,
    labels: { 'rpc.system.name': 'a2a', 'rpc.method': method, 'acp.side': 'client' },
  });
  return operation.cover(() => send(headersOf(otel, operation)));
}

/** @param input What is sent, which the span has only if content is captured. */
export function a2aCallSpan(input: (() => string) | undefined): A2aCallSpan | undefined {
  const otel = telemetry();
  if (!otel) return undefined;
  const operation = new Operation(otel, {
    name: 'invoke_agent',
    kind: 'CLIENT',
    parent: otel.api.context.active(),
    duration: otel.durations.clientTurn,
    labels: {
      'acp.side': 'client',
      'gen_ai.operation.name': 'invoke_agent',
      'gen_ai.provider.name': 'a2a',
    },
  });
  const { span } = operation;
  if (input && otel.capturesContent) {
    span.setAttribute('gen_ai.input.messages', inputMessages([{ type: 'text', text: input() }]));
  }
  return {
    headers: headersOf(otel, operation),
    end(outcome, agent) {
      const name = agent && otel.agentNames.admit(agent);
      const labels = name ? { 'gen_ai.agent.name': name } : {};
      if (name) span.updateName(`invoke_agent ${name}`);
      if ('error' in outcome) return operation.fail(outcome.error, labels);
      const { state, text, taskId, contextId } = outcome.result;
      span.setAttributes({
        'a2a.task.id': clipped(taskId),
        'gen_ai.conversation.id': clipped(contextId),
        'gen_ai.output.messages': otel.capturesContent ? outputMessages(text, state) : undefined,
      });
      const failure = state === 'failed' && { 'error.type': state };
      operation.end({ ...labels, 'a2a.task.state': state, ...failure });
    },
  };
}

/** Begins under the trace in the request's headers. A method that A2A lacks is `undefined`. */
export function a2aRequestSpan(
  method: string | undefined,
  agent: string,
  headers: object,
): A2aRequestSpan | undefined {
  const otel = telemetry();
  if (!otel) return undefined;
  const operation = new Operation(otel, {
    name: method ?? 'a2a',
    kind: 'SERVER',
    parent: callerContext(otel, headers),
    duration: otel.durations.served,
    labels: {
      'rpc.system.name': 'a2a',
      'rpc.method': method ?? OTHER,
      'acp.side': 'agent',
      'gen_ai.agent.name': agent,
    },
  });
  return {
    headers: headersOf(otel, operation),
    end: (code) => operation.end(code ? { 'error.type': String(code) } : {}),
  };
}

function headersOf(otel: Telemetry, { context }: Operation): TraceHeaders {
  return (inject(otel, context, {}) as { _meta?: TraceHeaders })._meta;
}
