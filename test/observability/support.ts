import { context, metrics, propagation, trace } from '@opentelemetry/api';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { AcpAgentBuilder, AcpClientFactory, allowAll } from 'nestjs-acp';
import { onTestFinished } from 'vitest';
import { startApp } from '../support/app.js';

export const TRACE_ID = '0af7651916cd43dd8448eb211c80319c';
export const PARENT_ID = 'b7ad6b7169203331';
export const traceparent = `00-${TRACE_ID}-${PARENT_ID}-01`;

/** The real SDK, registered until the test ends. */
export function startSdk({ tracing = true } = {}) {
  const exporter = new InMemorySpanExporter();
  const spanProcessors = [new SimpleSpanProcessor(exporter)];
  if (tracing) new NodeTracerProvider({ spanProcessors }).register();
  const reader = new PeriodicExportingMetricReader({
    exporter: new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE),
  });
  const meters = new MeterProvider({ readers: [reader] });
  metrics.setGlobalMeterProvider(meters);
  onTestFinished(async () => {
    for (const api of [trace, metrics, context, propagation]) api.disable();
    await meters.shutdown();
  });

  const spans = () => exporter.getFinishedSpans();
  const label = ({ name, attributes }) => `${attributes['acp.side'] ?? 'app'}: ${name}`;
  const outline = (span, depth = 0) => [
    '  '.repeat(depth) + label(span),
    ...spans()
      .filter((child) => child.parentSpanContext?.spanId === span.spanContext().spanId)
      .sort((a, b) => label(a).localeCompare(label(b)))
      .flatMap((child) => outline(child, depth + 1)),
  ];
  /** The last span with a label such as `agent: session/new`. */
  const span = (wanted) =>
    spans()
      .filter((each) => label(each) === wanted)
      .at(-1);
  return {
    spans,
    span,
    /** A span and all below it, indented. */
    tree: (root) => outline(span(root)),
    /** A metric's series: their attributes, and the value or a histogram's count. */
    series: async (name): Promise<any[]> => {
      const { scopeMetrics } = (await reader.collect()).resourceMetrics;
      const metric = scopeMetrics
        .flatMap((it) => it.metrics)
        .find((it) => it.descriptor.name === name);
      return (metric?.dataPoints ?? []).map(({ attributes, value }: any) => ({
        ...attributes,
        value: value.count ?? value,
      }));
    },
  };
}

/** Runs `work` in a span of the application's own. */
export const inSpan = (name, work) =>
  trace.getTracer('app').startActiveSpan(name, async (span) => {
    try {
      return await work();
    } finally {
      span.end();
    }
  });

export const agentOf = (name, prompt) => new AcpAgentBuilder({ name }).onPrompt(prompt);

/** An app with the agent `notes`, and a session of this package's own client. */
export async function converse(prompt, { over = 'memory', ...options }: any = {}) {
  const started = await startApp({
    platform: over === 'memory' ? undefined : 'express',
    acp: { agents: { notes: agentOf('notes', prompt).build() } },
  });
  const transport =
    over === 'memory' ? { agent: 'notes' } : { url: `${over}://${started.address}/acp` };
  const client = await started.app
    .get(AcpClientFactory)
    .create({ transports: [transport], onPermission: allowAll, ...options });
  return { ...started, client, session: await client.newSession({ cwd: process.cwd() }) };
}
