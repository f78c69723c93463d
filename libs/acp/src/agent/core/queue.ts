// A session's prompts as plain data, which all its processes share. It is part of the storage format.
import type * as Acp from '@agentclientprotocol/sdk';
import type { Rewind } from '../../protocol/extensions.js';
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
 *
 * A resumable turn stays `running` between its attempts.
 */
export type Phase = 'arrived' | 'waiting' | 'running' | 'joined' | 'ended';

/** Where in the history a waiting prompt's content is, and its size. */
export interface StoredContent {
  readonly position: number;
  readonly bytes: number;
}

/** The user message that a rewind takes back, with all after it. */
export interface RewindRequest extends Rewind {
  /** The position before the message. */
  readonly from: number;
  /** The turn that took the message. */
  readonly turn?: string;
  /** It is the same for a request that is sent twice. */
  readonly key?: string;
}

/** The history past `from`, up to and with the rewind's mark. */
export type RewoundPart = readonly [from: number, mark: number];

/** A prompt's place in the queue. */
export interface Ticket {
  readonly id: string;
  /** The process that has the prompt's caller, and so will run it. Without one, any process may claim it. */
  readonly origin?: string;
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
  /** It outlives its process. */
  readonly isResumable?: true;
  /** It rewinds the session as it starts, so one that is refused has taken nothing back. */
  readonly rewind?: RewindRequest;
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
  /** When its turn is cancelled, unless it has been answered. */
  readonly expiresAt?: number;
  /** Who has to answer it. No client is asked, and only the application can pass the answer on. */
  readonly approver?: string;
  /** Its tool call stands for nothing but the question, and ends with it. */
  readonly hasOwnCall?: true;
  /** In a resumable turn: it is the same when a later attempt asks the same. */
  readonly key?: string;
}

/** How a resumable turn stands. */
export interface Resumption {
  /** Where the history ended before its prompt. */
  readonly start: number;
  /** How often its handler has been called. */
  readonly attempt: number;
  /** How many attempts in a row have lost their process, with no progress between. */
  readonly crashes: number;
  /** While no process runs it: since when. */
  readonly leftAt?: number;
  /** It only waits for answers, so no process needs to run it. */
  readonly isParked?: true;
}

export interface RunningTurn extends Pick<Ticket, 'id' | 'owner' | 'origin'> {
  readonly resume?: Resumption;
  readonly isCancelled?: true;
  /** The ids of the prompts that it took. They end as it does. */
  readonly followUps?: readonly string[];
  readonly questions?: readonly Question[];
}

/** How the prompt `id` ended, and `also` those that ended with it. With `neverRan`, none was in a turn. */
export type Ending = StoredOutcome & {
  id: string;
  also?: readonly string[];
  neverRan?: true;
  /** A rewind has come since, which may have freed its ids. */
  isBeforeRewind?: true;
};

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
  /** The parts of the history that readers skip, in order. */
  readonly rewound?: readonly RewoundPart[];
  /** The `key` of the last rewind, until a later prompt starts. */
  readonly rewindKey?: string;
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

/** Whether a process runs a turn, or has died while it did. */
export function isAttended({ running }: Queue): boolean {
  return running !== null && running.resume?.leftAt === undefined;
}

/** Whether a prompt goes on when the process that it came to stops. */
export function survives(queue: Queue, id: string): boolean {
  if (queue.running?.resume && turnOf(queue, id) === queue.running.id) return true;
  return queue.waiting.some((ticket) => ticket.id === id && ticket.isResumable);
}

/** The turn, or else the waiting prompt, that needs a process now. A client wakes a parked turn that has a question for it. */
export function unclaimedOf(queue: Queue, hasClients: boolean): RunningTurn | Ticket | undefined {
  const { running } = queue;
  if (isAttended(queue)) return undefined;
  if (!running) {
    const next = nextOf(queue);
    return next?.origin === undefined ? next : undefined;
  }
  const isWanted = hasClients && questionsForClients(queue).length > 0;
  return !running.resume?.isParked || isWanted ? running : undefined;
}

/** The open questions that are not an approver's. */
export function questionsForClients({ running }: Queue): Question[] {
  return running?.questions?.filter(({ approver }) => approver === undefined) ?? [];
}

/** When the first open question expires. */
export function expiryOf({ running }: Queue): number {
  const times = running?.questions?.flatMap(({ expiresAt }) => expiresAt ?? []) ?? [];
  return Math.min(Number.MAX_SAFE_INTEGER, ...times);
}

/** The tool call that a question is about, if any. */
export function toolCallOf({ params }: Question): Acp.ToolCallUpdate | undefined {
  return (params as Partial<Acp.RequestPermissionRequest>).toolCall;
}

export function hasPrompt(ending: Ending, id: string): boolean {
  return ending.id === id || ending.also?.includes(id) === true;
}

function endingOf({ outcomes }: Queue, id: string): Ending | undefined {
  return outcomes.find((ending) => hasPrompt(ending, id));
}
