import type * as Acp from '@agentclientprotocol/sdk';
import type { TurnTrace } from '../protocol/telemetry/turn-trace.js';
import type { AcpUpdate } from './handlers.js';

/** A tool call with all its updates applied. */
export interface AcpToolCall extends Omit<Acp.ToolCall, 'status'> {
  /** `cancelled` stands for a call that a cancelled turn left unfinished. */
  status: Acp.ToolCallStatus | 'cancelled';
}

/** The agent's answer to a prompt, with what the turn's updates add up to. */
export interface AcpTurnResult extends Acp.PromptResponse {
  /** The text of the agent's message chunks, joined. Thoughts are not part of it. */
  text: string;
  /** The turn's tool calls in their final state, in the order that they began. */
  toolCalls: AcpToolCall[];
  /** The last plan; empty if there was none. */
  plan: Acp.PlanEntry[];
}

/** Chunks are joined in batches: appended one by one, each would keep a string and a node alive. */
const BATCH = 1024;

/** Adds up a turn's updates. */
export class TurnRecord {
  /** @internal Its type is of an optional peer. */
  trace: TurnTrace | undefined;
  private text = '';
  private chunks: string[] = [];
  private readonly toolCalls = new Map<string, Acp.ToolCall>();
  private plan: { planId?: string; entries: Acp.PlanEntry[] } = { entries: [] };

  add(update: AcpUpdate): void {
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        if (update.content.type !== 'text') break;
        if (this.chunks.push(update.content.text) === BATCH) this.joinChunks();
        break;
      case 'tool_call':
      case 'tool_call_update':
        this.addToolCall(update);
        this.trace?.toolUpdate(update);
        break;
      case 'plan':
        this.plan = update;
        break;
      case 'plan_update':
        if (update.plan.type === 'items') this.plan = update.plan;
        break;
      case 'plan_removed':
        if (update.planId === this.plan.planId) this.plan = { entries: [] };
        break;
    }
  }

  /** Fields that are left out or null keep their value. Gives the call as it now is. */
  addToolCall(update: Acp.ToolCallUpdate): Acp.ToolCall {
    const changes = Object.entries(update).filter(
      ([key, value]) => value != null && key !== 'sessionUpdate',
    );
    const { toolCallId } = update;
    const known = this.toolCalls.get(toolCallId) ?? { toolCallId, title: '' };
    const call = { ...known, ...Object.fromEntries(changes) };
    this.toolCalls.set(toolCallId, call);
    return call;
  }

  toResult(response: Acp.PromptResponse): AcpTurnResult {
    this.joinChunks();
    const toolCalls = Array.from(this.toolCalls.values(), (call): AcpToolCall => {
      const { status = 'pending' } = call;
      const isOpen = status === 'pending' || status === 'in_progress';
      return {
        ...call,
        status: isOpen && response.stopReason === 'cancelled' ? 'cancelled' : status,
      };
    });
    return { ...response, text: this.text, toolCalls, plan: this.plan.entries };
  }

  private joinChunks(): void {
    this.text += this.chunks.join('');
    this.chunks = [];
  }
}
