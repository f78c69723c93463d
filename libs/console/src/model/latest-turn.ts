import type { PlanEntry } from '@agentclientprotocol/sdk';
import type { TranscriptEntry, TranscriptToolCall } from 'nestjs-acp/browser';

type Entries = readonly TranscriptEntry[];

/** Where the latest turn begins. If the agent can steer, a message may also be within a turn. */
export function turnStart(entries: Entries, canSteer: boolean): number {
  const begins = (entry: TranscriptEntry, index: number): boolean =>
    entries[index - 1]?.type === 'turn_end' ||
    (!canSteer && entry.type === 'message' && entry.role === 'user');
  return Math.max(entries.findLastIndex(begins), 0);
}

export function latestPlan(entries: Entries, canSteer: boolean): readonly PlanEntry[] {
  const turn = entries.slice(turnStart(entries, canSteer));
  return turn.findLast((entry) => entry.type === 'plan')?.entries ?? [];
}

/** The call that a permission request is about. A finished one with its id was another call. */
export function openCall(turn: Entries, toolCallId: string): TranscriptToolCall | undefined {
  const call = turn
    .filter((it) => it.type === 'tool_call')
    .findLast((it) => it.toolCallId === toolCallId);
  return call?.status === 'pending' || call?.status === 'in_progress' ? call : undefined;
}

/**
 * Whether the entry is a call that a stop cut short. The protocol has no status for that, so an agent
 * reports it as failed, gives no cause, and says nothing more.
 */
export function wasStopped(entries: Entries, index: number): boolean {
  const call = entries[index];
  if (call?.type !== 'tool_call' || call.status !== 'failed') return false;
  if (call.terminals?.some(({ exitStatus }) => exitStatus?.exitCode)) return false;
  if (call.content?.some(({ type }) => type === 'content')) return false;
  const next = entries
    .slice(index)
    .find((entry) => entry.type !== 'tool_call' || entry.status === 'completed');
  return next?.type === 'turn_end' && next.stopReason === 'cancelled';
}

/** Whether the entry ends a turn in which the agent said and did nothing that shows. */
export function endsEmptyTurn(entries: Entries, index: number): boolean {
  const end = entries[index];
  if (end?.type !== 'turn_end' || (end.stopReason ?? 'end_turn') !== 'end_turn') return false;
  for (let at = index - 1; at >= 0 && entries[at]!.type !== 'turn_end'; at--) {
    const entry = entries[at]!;
    if (entry.type === 'tool_call') return false;
    const blocks = entry.type === 'message' && entry.role === 'agent' ? entry.content : [];
    if (blocks.some((block) => block.type !== 'text' || /\S/.test(block.text))) return false;
  }
  return true;
}

/** Who has yet to answer for this call, if that is not the user. */
export function awaitedApprover({ status, approval }: TranscriptToolCall): string | undefined {
  return status === 'pending' && approval?.approved === undefined ? approval?.approver : undefined;
}

export function approverIn(entries: Entries): string | undefined {
  const last = entries.findLast(
    (it) => it.type === 'turn_end' || (it.type === 'tool_call' && awaitedApprover(it)),
  );
  return last?.type === 'tool_call' ? awaitedApprover(last) : undefined;
}
