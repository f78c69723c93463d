import type * as Acp from '@agentclientprotocol/sdk';
import type * as Otel from '@opentelemetry/api';
import { toolValue } from './content.js';
import { Operation } from './operation.js';
import type { Telemetry } from './telemetry.js';
import { clipped } from './vocabulary.js';

/** A peer need never end its tool calls. */
const MOST_OPEN = 1000;

export type ToolUpdate = Acp.ToolCallUpdate & { sessionUpdate: string };

/** The spans of one turn's tool calls, as its updates tell of them. */
export class ToolTraces {
  private readonly open = new Map<string, Operation>();

  constructor(
    private readonly otel: Telemetry,
    private readonly labels: Otel.Attributes,
    private readonly details: Otel.Attributes,
  ) {}

  get(toolCallId: string): Operation | undefined {
    return this.open.get(toolCallId);
  }

  update(update: ToolUpdate, parent: Otel.Context): void {
    const { toolCallId, status } = update;
    const tool = this.open.get(toolCallId) ?? this.begin(update, parent);
    if (!tool) return;
    if (this.otel.capturesContent) {
      tool.span.setAttributes({
        'acp.tool.title': clipped(update.title),
        'gen_ai.tool.call.arguments': toolValue(update.rawInput),
        'gen_ai.tool.call.result': toolValue(update.rawOutput),
      });
    }
    if (status === 'completed' || status === 'failed') this.end(toolCallId, status);
  }

  end(
    toolCallId: string,
    status: 'completed' | 'failed' | 'denied' | 'cancelled' | 'unfinished',
  ): void {
    this.open.get(toolCallId)?.end({
      'acp.tool.status': status,
      ...(status === 'failed' && { 'error.type': 'tool_error' }),
    });
    this.open.delete(toolCallId);
  }

  endAll(status: 'cancelled' | 'unfinished'): void {
    for (const toolCallId of this.open.keys()) this.end(toolCallId, status);
  }

  private begin(update: ToolUpdate, parent: Otel.Context): Operation | undefined {
    if (update.sessionUpdate !== 'tool_call' || this.open.size >= MOST_OPEN) return undefined;
    // A title holds paths and commands, so it is no name.
    const name = this.otel.toolNames.admit(update.name ?? update.kind ?? 'other');
    const tool = new Operation(this.otel, {
      name: `execute_tool ${name}`,
      kind: 'INTERNAL',
      parent,
      duration: this.otel.durations.tool,
      labels: { ...this.labels, 'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': name },
      details: { ...this.details, 'gen_ai.tool.call.id': clipped(update.toolCallId) },
    });
    this.open.set(update.toolCallId, tool);
    return tool;
  }
}
