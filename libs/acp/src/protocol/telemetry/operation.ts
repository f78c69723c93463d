import type * as Otel from '@opentelemetry/api';
import { ErrorCode, isRequestError } from '../errors.js';
import type { Telemetry } from './telemetry.js';
import { clipped } from './vocabulary.js';

const KNOWN_CODES = new Set<number>([...Object.values(ErrorCode), 403, 429]);

export interface OperationStart {
  name: string;
  kind: keyof typeof Otel.SpanKind;
  parent: Otel.Context;
  duration: Otel.Histogram;
  /** For the span and the metric, so each has few values. */
  labels: Otel.Attributes;
  /** For the span alone. */
  details?: Otel.Attributes;
}

/** A span, and the measurement of its duration. */
export class Operation {
  readonly span: Otel.Span;
  readonly context: Otel.Context;
  private readonly since = performance.now();
  private readonly duration: Otel.Histogram;
  private readonly labels: Otel.Attributes;

  constructor(
    private readonly otel: Telemetry,
    { name, kind, parent, duration, labels, details }: OperationStart,
  ) {
    const attributes = { ...labels, ...details };
    this.span = otel.tracer.startSpan(name, { kind: otel.api.SpanKind[kind], attributes }, parent);
    this.context = otel.api.trace.setSpan(parent, this.span);
    this.duration = duration;
    this.labels = labels;
  }

  /** Runs `work` with this span as the active one. */
  run<T>(work: () => T): T {
    return this.otel.api.context.with(this.context, work);
  }

  /** Runs `work` in the span, which ends with it. */
  async cover<T>(work: () => T): Promise<Awaited<T>> {
    try {
      const result = await this.run(work);
      this.end();
      return result;
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  /** An error's message may quote the prompt, so it counts as content. */
  fail(error: unknown, labels?: Otel.Attributes): void {
    const { otel } = this;
    const { name, message } = Object(error) as Partial<Error>;
    let type: string;
    if (isRequestError(error)) {
      const code = String(error.code);
      type = KNOWN_CODES.has(error.code) ? code : otel.errorTypes.admit(code);
      this.span.setAttributes({
        'rpc.response.status_code': code,
        'acp.error.id': clipped((Object(error.data) as { errorId?: unknown }).errorId),
      });
    } else {
      type = otel.errorTypes.admit(name);
    }
    this.end({ ...labels, 'error.type': type }, otel.capturesContent ? message : undefined);
  }

  /** With an `error.type` among the labels, the span has failed. */
  end(labels: Otel.Attributes = {}, message?: string): void {
    const seconds = (performance.now() - this.since) / 1000;
    if (labels['error.type'])
      this.span.setStatus({ code: this.otel.api.SpanStatusCode.ERROR, message });
    this.span.setAttributes(labels).end();
    this.duration.record(seconds, { ...this.labels, ...labels }, this.context);
  }
}
