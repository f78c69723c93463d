import type * as Otel from '@opentelemetry/api';
import { loadOtelApi } from '#otel-api';
import { messageOf } from '../errors.js';
import { stderrLog } from '../log.js';
import { Vocabulary } from './vocabulary.js';

/** Where every copy of the API files the providers that an SDK registers. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');
const SCOPE = 'nestjs-acp';

type Providers = { trace?: object; metrics?: object };

/** Which end of a connection this process is. */
export type Side = 'agent' | 'client';

const doubling = (first: number, count: number): number[] =>
  Array.from({ length: count }, (_, index) => first * 2 ** index);

/** In seconds, as the conventions advise for each metric. */
const BUCKETS = {
  rpc: [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10],
  operation: doubling(0.01, 14),
  agent: doubling(0.1, 13),
  connection: [1, 10, 60, 300, 1800, 3600, 21_600, 86_400],
};

/** The tracer and the instruments of the registered SDK. */
export class Telemetry {
  readonly tracer: Otel.Tracer;
  readonly durations: Record<
    'served' | 'sent' | 'agentTurn' | 'clientTurn' | 'tool' | 'connection',
    Otel.Histogram
  >;
  readonly turns: Otel.UpDownCounter;
  readonly connections: Otel.UpDownCounter;
  readonly connectFailures: Otel.Counter;
  readonly methods = new Vocabulary();
  readonly agentNames = new Vocabulary();
  readonly toolNames = new Vocabulary();
  readonly errorTypes = new Vocabulary();

  constructor(readonly api: typeof Otel) {
    const meter = api.metrics.getMeter(SCOPE);
    const seconds = (name: string, description: string, bounds: number[]): Otel.Histogram =>
      meter.createHistogram(name, {
        description,
        unit: 's',
        advice: { explicitBucketBoundaries: bounds },
      });
    this.tracer = api.trace.getTracer(SCOPE);
    this.durations = {
      served: seconds('rpc.server.call.duration', 'Requests from a peer', BUCKETS.rpc),
      sent: seconds('rpc.client.call.duration', 'Requests to a peer', BUCKETS.rpc),
      agentTurn: seconds('gen_ai.invoke_agent.duration', "An agent's turns", BUCKETS.agent),
      clientTurn: seconds(
        'gen_ai.client.operation.duration',
        "A client's turns",
        BUCKETS.operation,
      ),
      tool: seconds('gen_ai.execute_tool.duration', 'Tool calls', BUCKETS.operation),
      connection: seconds('acp.connection.duration', 'Closed connections', BUCKETS.connection),
    };
    this.turns = meter.createUpDownCounter('acp.turn.active', {
      description: 'Running turns',
      unit: '{turn}',
    });
    this.connections = meter.createUpDownCounter('acp.connection.active', {
      description: 'Open connections',
      unit: '{connection}',
    });
    this.connectFailures = meter.createCounter('acp.connection.failures', {
      description: "A client's failed attempts to connect",
      unit: '{attempt}',
    });
  }

  /** Whether spans may hold what people and agents wrote. */
  get capturesContent(): boolean {
    const setting = process.env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '';
    return /^(?:true|span_only|span_and_event)$/i.test(setting.trim());
  }
}

let seen: Providers = {};
let current: Telemetry | undefined;

/** Nothing until an SDK has registered itself, at any time. Until then the API isn't even loaded. */
export function telemetry(): Telemetry | undefined {
  const providers = (globalThis as { [REGISTRY]?: Providers })[REGISTRY];
  if (!providers) return undefined;
  const { trace, metrics } = providers;
  if (trace !== seen.trace || metrics !== seen.metrics) {
    seen = { trace, metrics };
    current = (trace ?? metrics) ? load() : undefined;
  }
  return current;
}

function load(): Telemetry | undefined {
  const api = loadOtelApi((error) => {
    // An SDK that was injected into the process brings its own copy, out of our reach.
    const cause = messageOf(error).split('\n')[0];
    stderrLog.warn(`No telemetry is recorded (${cause}). Run: npm install @opentelemetry/api`);
  });
  return api && new Telemetry(api);
}
