// A session's prompts as plain data, which all its processes share. docs/storage.md describes it.
import type * as Acp from '@agentclientprotocol/sdk';
import type { SessionStatus } from '../../sessions/session-store.js';
import type { StoredOutcome } from './outcome.js';

/**
 * Where a prompt is in its life. The queue knows nothing of one that has only `arrived`.
 *
 * ```
 * arrived ─► waiting ─► running ─► ended
 *               ├─────► joined ──► ended
 *               └────────────────► ended
 * ```
 */
export type Phase = 'arrived' | 'waiting' | 'running' | 'joined' | 'ended';

/** Where in the history a waiting prompt's content is, and its size. */
export interface StoredContent {
  readonly position: number;
  readonly bytes: number;
}

/** A prompt's place in the queue. */
export interface Ticket {
  readonly id: string;
  /** The process that has the prompt's caller, and so will run it. */
  readonly origin: string;
  /** Whose it is. Without a store, several owners can open one id. */
  readonly owner?: string;
  /** When it came. */
  readonly at: number;
  /** A running turn may take it as a follow-up. */
  readonly steers?: true;
  /** Only the running turn may take it. It leaves the queue when that turn ends. */
  readonly needsTurn?: true;
  /** It leaves the queue as soon as another prompt starts. */
  readonly refusesToWait?: true;
  /** It enters the history even if it never runs. */
  readonly isKept?: true;
  /** There if another process may need its content. */
  readonly stored?: StoredContent;
}

/** A permission request or an elicitation that has no answer yet. */
export interface Question {
  readonly id: string;
  readonly method: string;
  readonly params: object;
  /** When it was asked. */
  readonly at?: number;
}

export interface RunningTurn extends Pick<Ticket, 'id' | 'owner'> {
  readonly origin?: string;
  readonly isCancelled?: true;
  /** The ids of the prompts that it took. They end as it does. */
  readonly followUps?: readonly string[];
  readonly questions?: readonly Question[];
}

/** How the prompt `id` ended, and `also` those that ended with it. With `neverRan`, none was in a turn. */
export type Ending = StoredOutcome & { id: string; also?: readonly string[]; neverRan?: true };

export interface Queue {
  readonly running: RunningTurn | null;
  readonly waiting: readonly Ticket[];
  /** Kept prompts that will never run. They enter the history once no turn is writing to it. */
  readonly dropped: readonly { ticket: Ticket; outcome: StoredOutcome }[];
  /** The last few endings. */
  readonly outcomes: readonly Ending[];
  /** Since when the first waiting prompt could have started. */
  readonly idleSince: number;
  /** The ids of the last questions that were settled. */
  readonly answered: readonly string[];
}

export const EMPTY_QUEUE: Queue = {
  running: null,
  waiting: [],
  dropped: [],
  outcomes: [],
  idleSince: 0,
  answered: [],
};

export function phaseOf(queue: Queue, id: string): Phase {
  if (queue.running?.id === id) return 'running';
  if (queue.running?.followUps?.includes(id)) return 'joined';
  if (queue.waiting.some((ticket) => ticket.id === id)) return 'waiting';
  const isDropped = queue.dropped.some(({ ticket }) => ticket.id === id);
  return isDropped || endingOf(queue, id) ? 'ended' : 'arrived';
}

/** The turn that has or had the prompt: its own, or the one that took it as a follow-up. */
export function turnOf(queue: Queue, id: string): string | undefined {
  const { running } = queue;
  if (running?.id === id || running?.followUps?.includes(id)) return running.id;
  const ending = endingOf(queue, id);
  return ending?.neverRan ? undefined : ending?.id;
}

export function outcomeOf(queue: Queue, id: string): StoredOutcome | undefined {
  return endingOf(queue, id) ?? queue.dropped.find(({ ticket }) => ticket.id === id)?.outcome;
}

/** The waiting prompt that may start now, if there is one. */
export function nextOf({ running, dropped, waiting }: Queue): Ticket | undefined {
  return running || dropped.length > 0 ? undefined : waiting[0];
}

export function statusOf({ running, waiting }: Queue): SessionStatus {
  if (running?.questions?.length) return 'waiting';
  return running || waiting.length > 0 ? 'running' : 'idle';
}

/** The tool call that a question is about, if any. */
export function toolCallOf({ params }: Question): string | undefined {
  return (params as Partial<Acp.RequestPermissionRequest>).toolCall?.toolCallId;
}

function endingOf({ outcomes }: Queue, id: string): Ending | undefined {
  return outcomes.find((ending) => ending.id === id || ending.also?.includes(id));
}
