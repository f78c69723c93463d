import type { Acp, SessionUpdate, TurnEnd } from 'nestjs-acp';
import { type Question, toolCallOf } from '#internal';
import { APPROVAL } from '#portable';
import type { A2aState } from '../../events.js';
import type { JsonObject } from '../../json.js';

/** A task's state, with what its status message says. */
export interface Report {
  state: A2aState;
  text?: string;
  metadata?: JsonObject;
}

const STATE_OF_STOP: Partial<Record<string, A2aState>> = {
  cancelled: 'cancelled',
  refusal: 'rejected',
};

export function reportOfEnd(end: TurnEnd): Report {
  if ('error' in end) {
    return {
      state: 'failed',
      text: end.error.message,
      metadata: { 'nestjs-acp/error': end.error },
    };
  }
  const { stopReason } = end;
  const state = STATE_OF_STOP[stopReason] ?? 'completed';
  if (state !== 'completed' || stopReason === 'end_turn') return { state };
  const metadata = { 'nestjs-acp/stopReason': stopReason };
  return { state, text: `The agent stopped early: ${stopReason}.`, metadata };
}

/** The caller can't answer an approver's question, so the task is not `input-required`. */
export function reportOfApproval(question: Question): Report {
  const { approver, expiresAt } = question;
  const { toolCallId, title } = toolCallOf(question) ?? {};
  const until = expiresAt === undefined ? undefined : new Date(expiresAt).toISOString();
  return {
    state: 'working',
    text: `${title ?? 'A tool call'} (waiting for approval by ${approver})`,
    metadata: { [APPROVAL]: { approver, toolCallId, expiresAt: until } },
  };
}

/** Puts one turn's tool calls and plans into words. */
export class Progress {
  private readonly calls = new Map<string, Omit<Acp.ToolCallUpdate, 'toolCallId'>>();

  /** Nothing for an update of another kind, or one that only adds to a tool's output. */
  reportOf(update: SessionUpdate): Report | undefined {
    if (update.sessionUpdate === 'plan') {
      const { entries } = update;
      const text = entries
        .map(({ content, status }) => `- ${content} (${words(status)})`)
        .join('\n');
      return {
        state: 'working',
        text: text || undefined,
        metadata: { 'nestjs-acp/plan': entries },
      };
    }
    if (update.sessionUpdate !== 'tool_call' && update.sessionUpdate !== 'tool_call_update') {
      return undefined;
    }
    const { toolCallId } = update;
    const before = this.calls.get(toolCallId);
    const call = {
      title: update.title ?? before?.title ?? 'A tool call',
      kind: update.kind ?? before?.kind ?? 'other',
      status: update.status ?? before?.status ?? 'pending',
    };
    if (call.title === before?.title && call.status === before.status) return undefined;
    this.calls.set(toolCallId, call);
    const metadata = { 'nestjs-acp/toolCall': { toolCallId, ...call } };
    return { state: 'working', text: `${call.title} (${words(call.status)})`, metadata };
  }
}

function words(status: string): string {
  return status.replaceAll('_', ' ');
}
