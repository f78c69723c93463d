import type * as Acp from '@agentclientprotocol/sdk';
import type * as Otel from '@opentelemetry/api';
import { inputMessages, outputMessages } from './content.js';
import { Operation } from './operation.js';
import { callerContext } from './propagation.js';
import type { Side, Telemetry } from './telemetry.js';
import { ToolTraces, type ToolUpdate } from './tool-traces.js';
import { clipped, OTHER } from './vocabulary.js';

const STOP_REASON = /^(?:end_turn|max_tokens|max_turn_requests|refusal|cancelled|suspended)$/;

type Response = { stopReason: string; usage?: unknown };

/** The span of one turn on one side, with those of its tool calls. */
export class TurnTrace {
  readonly operation: Operation;
  readonly tools: ToolTraces;
  private readonly labels: Otel.Attributes;
  private hasEnded = false;

  constructor(
    private readonly otel: Telemetry,
    side: Side,
    agent: string | undefined,
    { sessionId, prompt, _meta }: Acp.PromptRequest,
  ) {
    const details = { 'gen_ai.conversation.id': clipped(sessionId) };
    this.labels = { 'acp.side': side, ...(agent && { 'gen_ai.agent.name': agent }) };
    this.operation = new Operation(otel, {
      name: agent ? `invoke_agent ${agent}` : 'invoke_agent',
      kind: side === 'agent' ? 'INTERNAL' : 'CLIENT',
      parent: callerContext(otel, _meta),
      duration: side === 'agent' ? otel.durations.agentTurn : otel.durations.clientTurn,
      labels: {
        ...this.labels,
        'gen_ai.operation.name': 'invoke_agent',
        'gen_ai.provider.name': 'acp',
      },
      details,
    });
    this.tools = new ToolTraces(otel, this.labels, details);
    otel.turns.add(1, this.labels);
    if (otel.capturesContent) {
      this.operation.span.setAttribute('gen_ai.input.messages', inputMessages(prompt));
    }
  }

  /** `isNested` says that the active span is the caller's, such as that of an outer tool call. */
  toolUpdate(update: ToolUpdate, isNested = false): void {
    if (this.hasEnded) return;
    const { context, trace } = this.otel.api;
    const inTurn =
      trace.getSpanContext(context.active())?.traceId === this.operation.span.spanContext().traceId;
    this.tools.update(update, isNested && inTurn ? context.active() : this.operation.context);
  }

  end({ stopReason, usage }: Response, text?: string): void {
    if (!this.close(stopReason === 'cancelled' ? 'cancelled' : 'unfinished')) return;
    const reason = STOP_REASON.test(stopReason) ? stopReason : OTHER;
    const { inputTokens, outputTokens } = Object(usage) as Record<string, unknown>;
    const hasText = text !== undefined && this.otel.capturesContent;
    this.operation.span.setAttributes({
      'gen_ai.response.finish_reasons': [reason],
      'gen_ai.usage.input_tokens': typeof inputTokens === 'number' ? inputTokens : undefined,
      'gen_ai.usage.output_tokens': typeof outputTokens === 'number' ? outputTokens : undefined,
      'gen_ai.output.messages': hasText ? outputMessages(text, reason) : undefined,
    });
    this.operation.end({ 'acp.stop_reason': reason });
  }

  fail(error: unknown): void {
    if (this.close('unfinished')) this.operation.fail(error);
  }

  private close(openTools: 'cancelled' | 'unfinished'): boolean {
    if (this.hasEnded) return false;
    this.hasEnded = true;
    this.tools.endAll(openTools);
    this.otel.turns.add(-1, this.labels);
    return true;
  }
}
