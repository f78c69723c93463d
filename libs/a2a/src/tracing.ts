import { clipped, inject, inputMessages, Operation, outputMessages, telemetry } from '#internal';
import type { Connection } from './connection/connection.js';
import type { A2aResult } from './events.js';

type Headers = Record<string, string> | undefined;

/** Runs a request in a span. `send` gets the headers that carry the trace on. */
export function traceRequest<T>(method: string, send: (trace: Headers) => Promise<T>): Promise<T> {
  const otel = telemetry();
  if (!otel) return send(undefined);
  const operation = new Operation(otel, {
    name: method,
    kind: 'CLIENT',
    parent: otel.api.context.active(),
    duration: otel.durations.sent,
    labels: { 'rpc.system.name': 'a2a', 'rpc.method': method, 'acp.side': 'client' },
  });
  return operation.cover(() => send(headersOf(operation)));
}

/** The span of a `sendMessage` or `resubscribe`, with all of its requests. */
export class CallTrace {
  readonly headers: Headers;

  private constructor(private readonly operation: Operation) {
    this.headers = headersOf(operation);
  }

  /** @param text What is sent, which the span has only if content is captured. */
  static start(text: (() => string) | undefined): CallTrace | undefined {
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
    if (text && otel.capturesContent) {
      const input = inputMessages([{ type: 'text', text: text() }]);
      operation.span.setAttribute('gen_ai.input.messages', input);
    }
    return new CallTrace(operation);
  }

  /** Ends the span as the call's handle settles. */
  end(outcome: { result: A2aResult } | { error: unknown }, connection?: Connection): void {
    const { operation } = this;
    const otel = telemetry();
    const name = connection && otel?.agentNames.admit(connection.card.name);
    const labels = name ? { 'gen_ai.agent.name': name } : {};
    if (name) operation.span.updateName(`invoke_agent ${name}`);
    if ('error' in outcome) return operation.fail(outcome.error, labels);
    const { state, text, taskId, contextId } = outcome.result;
    operation.span.setAttributes({
      'a2a.task.id': clipped(taskId),
      'gen_ai.conversation.id': clipped(contextId),
      'gen_ai.output.messages': otel?.capturesContent ? outputMessages(text, state) : undefined,
    });
    const failure = state === 'failed' && { 'error.type': state };
    operation.end({ ...labels, 'a2a.task.state': state, ...failure });
  }
}

function headersOf({ context }: Operation): Headers {
  const otel = telemetry();
  return otel && (inject(otel, context, {}) as { _meta?: Headers })._meta;
}
