// Every change to a session's queue, as one pure function.
import type { WhenBusy } from '../api/options.js';
import { CANCELLED, type StoredOutcome } from './outcome.js';
import {
  type Ending,
  expiryOf,
  hasPrompt,
  isAttended,
  nextOf,
  phaseOf,
  type Question,
  type Queue,
  type Resumption,
  type RewindRequest,
  type Ticket,
} from './queue.js';
import { afterRewind, itemsOfRewind, mayRewind } from './rewind.js';

/** A client that was away for more turns than this can't learn how its own ended. */
const KEPT_OUTCOMES = 16;
const KEPT_ANSWERS = 64;
/** How many cancelled prompts may wait for the running turn's end to enter the history. */
export const MOST_DROPPED = 256;
/** A prompt that could have started this long ago has lost its process. */
const ABANDONED_MS = 8000;

/** How an attempt was left. */
export interface Suspension {
  /** The questions that it waited for, with nothing else to do. If all are still open, the turn is parked. */
  readonly waitsFor?: readonly string[];
  readonly isCrash?: boolean;
}

export type QueueCommand =
  /** `isInHistory` is for an id that the queue may have forgotten. `isNew` frees one that was rewound. */
  | { type: 'submit'; ticket: Ticket; whenBusy: WhenBusy; isInHistory?: boolean; isNew?: boolean }
  | { type: 'rewind'; rewind: RewindRequest }
  /** Starts a waiting prompt, if its time has come. */
  | { type: 'start'; id: string }
  /** Starts a turn's next attempt, or a waiting prompt that has no process, in the process of `ticket`. */
  | { type: 'claim'; ticket: Ticket }
  /** Leaves a waiting prompt to any process. */
  | { type: 'release'; id: string; at: number }
  /** Ends an attempt, and not its turn. */
  | ({ type: 'suspend' } & Suspension)
  /** The attempt has got somewhere, so earlier crashes no longer count. */
  | { type: 'progress' }
  /** Makes a waiting prompt a part of the running turn. */
  | { type: 'join'; id: string }
  /** Takes back a prompt whose caller has given up. `at` tells it from a later one with its id. */
  | { type: 'withdraw'; id: string; at: number; outcome: StoredOutcome }
  /** Cancels one prompt, or all of an owner's. With `question`, only while that is open. */
  | { type: 'cancel'; owner?: string; id?: string; question?: string }
  | { type: 'ask'; question: Question }
  /** Closes a question, which was answered or is no longer asked. */
  | { type: 'settle'; id: string }
  /** Ends the running turn. */
  | { type: 'end'; outcome: StoredOutcome }
  /** Ends the waiting prompts that have lost their process. */
  | { type: 'sweep'; outcome: StoredOutcome }
  /** The first dropped prompt has entered the history. */
  | { type: 'recorded' };

/** What came of a command. */
export type Verdict =
  | 'done'
  /** The prompt's id has come before, or the question has been settled. */
  | 'known'
  /** There is no running turn, no such prompt or no such question. */
  | 'missing'
  /** A turn stands in the way. */
  | 'busy'
  /** The question is not this caller's to answer. */
  | 'forbidden'
  | 'queueFull'
  | 'droppedFull'
  | 'historyFull'
  /** The process that was to apply it has logged an error. */
  | 'failed';

/** What the process that applies a command has to act on. */
export type QueueEvent =
  | { type: 'started' | 'resumed' | 'waits'; ticket: Ticket }
  | { type: 'cancelled' }
  | { type: 'rewound'; rewind: RewindRequest };

/** What the process that applies a command knows, beyond the queue. */
export interface Situation {
  readonly now: number;
  /** Its name on tickets. */
  readonly origin: string;
  /** Where the history ends. */
  readonly position: number;
  /** How many prompts may wait. */
  readonly limit: number;
  /** What it can do with one of its own prompts: run it now, later, or never. */
  readiness(ticket: Ticket): 'ready' | 'later' | 'gone';
}

/** The queue after a command, and what came of that. */
export interface Transition {
  readonly queue: Queue;
  readonly verdict: Verdict;
  readonly events: readonly QueueEvent[];
}

export function advance(queue: Queue, command: QueueCommand, here: Situation): Transition {
  const { running, waiting } = queue;
  switch (command.type) {
    case 'submit':
      return submit(queue, command, here);
    case 'start':
      return (
        (nextOf(queue)?.id === command.id && start(queue, here)) || transition(queue, 'missing')
      );
    case 'rewind': {
      const { rewind } = command;
      if (!mayRewind(queue, rewind)) return transition(queue, 'busy');
      return transition(afterRewind(queue, rewind, here.position), 'done', [
        { type: 'rewound', rewind },
      ]);
    }
    case 'claim':
      return claim(queue, command.ticket, here) ?? transition(queue, 'missing');
    case 'release':
      return transition(release(queue, ({ id, at }) => id === command.id && at === command.at));
    case 'suspend':
      return suspend(queue, command, here);
    case 'progress':
      return transition(running?.resume?.crashes ? withResumption(queue, { crashes: 0 }) : queue);
    case 'join': {
      const tickets = waiting.filter(({ id }) => id === command.id);
      if (!running || tickets.length === 0) return transition(queue, 'missing');
      const followUps = [...(running.followUps ?? []), command.id];
      return transition({ ...without(queue, tickets, here), running: { ...running, followUps } });
    }
    case 'withdraw': {
      const ticket = waiting.find(({ id, at }) => id === command.id && at === command.at);
      return ticket
        ? transition(giveUp(queue, [ticket], command.outcome, here))
        : transition(queue, 'missing');
    }
    case 'cancel':
      return cancel(queue, command, here);
    case 'ask': {
      if (!running) return transition(queue, 'missing');
      const questions = [...(running.questions ?? []), command.question];
      return transition({ ...queue, running: { ...running, questions } });
    }
    case 'settle':
      return settle(queue, command.id);
    case 'end':
      return end(queue, command.outcome, here);
    case 'sweep': {
      const lost = lostOf(queue, here);
      const ending = lost.filter(({ isResumable }) => !isResumable);
      const left = giveUp(queue, ending, command.outcome, here);
      return transition(release(left, (ticket) => lost.includes(ticket)));
    }
    case 'recorded':
      return transition({ ...queue, dropped: queue.dropped.slice(1) });
  }
}

/**
 * The waiting prompts whose process has died, as seen by one that has just got the right to write:
 * those of a turn that still runs, or of a first prompt that should have started long ago.
 */
export function lostOf({ running, waiting, idleSince }: Queue, here: Situation): Ticket[] {
  const suspect = running ?? waiting[0];
  if (suspect?.origin === undefined) return [];
  const theirs = waiting.filter(({ origin }) => origin === suspect.origin);
  if (suspect.origin === here.origin)
    return theirs.filter((ticket) => here.readiness(ticket) === 'gone');
  return running || here.now - idleSince >= ABANDONED_MS ? theirs : [];
}

/**
 * From when on a process has to look at the session, should it then have no lease. `null` if none
 * ever has to. `isWatched` says that the end of any turn is awaited, and not only of a resumable one.
 */
export function dueAtOf(queue: Queue, isWatched: boolean): number | null {
  const { running, waiting, idleSince } = queue;
  if (running?.resume) return running.resume.isParked ? expiryOf(queue) : 0;
  if (!isWatched && !waiting.some(({ isResumable }) => isResumable)) return null;
  if (running || !waiting[0]) return running && 0;
  return waiting[0].origin === undefined ? 0 : idleSince + ABANDONED_MS;
}

function submit(
  before: Queue,
  { ticket, whenBusy, isInHistory, isNew }: Extract<QueueCommand, { type: 'submit' }>,
  here: Situation,
): Transition {
  const { id, rewind } = ticket;
  if (rewind && !mayRewind(before, rewind)) {
    const key = before.waiting[0]?.rewind?.key ?? before.rewindKey;
    return transition(before, key !== undefined && key === rewind.key ? 'known' : 'busy');
  }
  const isFreed = (it: Ending): unknown => (rewind ?? it.isBeforeRewind) && hasPrompt(it, id);
  const freed = isNew
    ? { ...before, outcomes: before.outcomes.filter((it) => !isFreed(it)) }
    : before;
  if (isInHistory || phaseOf(freed, id) !== 'arrived') return transition(before, 'known');
  const { running } = before;
  const isTurnLive = running !== null && !running.isCancelled;
  if (ticket.needsTurn && !isTurnLive) return transition(before, 'missing');
  // With no turn running, the prompts that wait may be a dead process's, so this one waits to see.
  if (whenBusy === 'reject' && (isTurnLive || (running && before.waiting.length > 0)))
    return transition(before, 'busy');

  const { queue, events } =
    whenBusy === 'interrupt' ? cancel(freed, { owner: ticket.owner }, here) : transition(freed);
  const idleSince = queue.waiting.length === 0 ? here.now : queue.idleSince;
  const queued = { ...queue, waiting: [...queue.waiting, ticket], idleSince };
  const started = nextOf(queued) === ticket && start(queued, here);
  if (started) return started;
  if (queue.waiting.length >= here.limit) return transition(before, 'queueFull');
  if (queue.dropped.length >= MOST_DROPPED) return transition(before, 'droppedFull');
  return transition(queued, 'done', [...events, { type: 'waits', ticket }]);
}

/** Starts the first waiting prompt, if this process can. */
function start(queue: Queue, here: Situation): Transition | undefined {
  const [ticket, ...behind] = queue.waiting;
  if (ticket?.origin !== here.origin || here.readiness(ticket) !== 'ready') return undefined;
  const { rewind } = ticket;
  const position = here.position + (rewind ? itemsOfRewind(rewind, here.now).length : 0);
  const resume = ticket.isResumable && { start: position, attempt: 1, crashes: 0 };
  const running = { id: ticket.id, origin: ticket.origin, owner: ticket.owner, resume };
  const waiting = behind.filter(({ refusesToWait }) => !refusesToWait);
  const started = { ...queue, running, waiting, rewindKey: undefined };
  const next = rewind ? afterRewind(started, rewind, here.position) : started;
  return transition(next, 'done', [{ type: 'started', ticket }]);
}

function claim(queue: Queue, ticket: Ticket, here: Situation): Transition | undefined {
  const { running, waiting } = queue;
  const { id, origin } = ticket;
  if (!running) {
    const next = nextOf(queue);
    if (next?.id !== id || next.origin !== undefined) return undefined;
    return start({ ...queue, waiting: waiting.with(0, { ...next, origin }) }, here);
  }
  if (running.id !== id || !running.resume || isAttended(queue)) return undefined;
  if (origin !== here.origin || here.readiness(ticket) !== 'ready') return undefined;
  const { start: position, attempt, crashes } = running.resume;
  const resume = { start: position, attempt: attempt + 1, crashes };
  const claimed = { ...queue, running: { ...running, origin, resume } };
  return transition(claimed, 'done', [{ type: 'resumed', ticket }]);
}

/** Nobody waits for such a prompt's answer, so the history has to say what became of it. */
function release(queue: Queue, isMeant: (ticket: Ticket) => boolean): Queue {
  if (!queue.waiting.some(isMeant)) return queue;
  const released = (ticket: Ticket): Ticket => ({ ...ticket, origin: undefined, isKept: true });
  return { ...queue, waiting: queue.waiting.map((it) => (isMeant(it) ? released(it) : it)) };
}

function suspend(queue: Queue, { waitsFor, isCrash }: Suspension, { now }: Situation): Transition {
  const { running } = queue;
  if (!running?.resume || !isAttended(queue)) return transition(queue, 'missing');
  const isOpen = (id: string): unknown => running.questions?.some((it) => it.id === id);
  const isParked = waitsFor?.every(isOpen) || undefined;
  const crashes = running.resume.crashes + (isCrash ? 1 : 0);
  const left = { ...queue, running: { ...running, origin: undefined } };
  return transition(withResumption(left, { crashes, leftAt: now, isParked }));
}

function withResumption(queue: Queue, changes: Partial<Resumption>): Queue {
  const { running } = queue;
  if (!running?.resume) return queue;
  return { ...queue, running: { ...running, resume: { ...running.resume, ...changes } } };
}

function cancel(
  before: Queue,
  { owner, id, question }: { owner?: string; id?: string; question?: string },
  here: Situation,
): Transition {
  if (question && !before.running?.questions?.some((it) => it.id === question))
    return transition(before);
  const meant = before.waiting.filter((it) => it.owner === owner && (id ?? it.id) === it.id);
  const queue = drop(before, meant, CANCELLED, here);
  const { running } = queue;
  if (!running || (running.owner ?? owner) !== owner) return transition(queue);
  if (id !== undefined && id !== running.id && !running.followUps?.includes(id))
    return transition(queue);
  return transition({ ...queue, running: { ...running, isCancelled: true } }, 'done', [
    { type: 'cancelled' },
  ]);
}

function settle(queue: Queue, id: string): Transition {
  const { running, answered } = queue;
  if (!running?.questions?.some((question) => question.id === id))
    return transition(queue, answered.includes(id) ? 'known' : 'missing');
  const questions = running.questions.filter((question) => question.id !== id);
  const settled = [...answered, id].slice(-KEPT_ANSWERS);
  const next = { ...queue, running: { ...running, questions }, answered: settled };
  return transition(withResumption(next, { isParked: undefined }));
}

function end(queue: Queue, outcome: StoredOutcome, here: Situation): Transition {
  if (!queue.running) return transition(queue, 'missing');
  const { id, followUps: also, questions } = queue.running;
  const asked = questions?.map((question) => question.id);
  return transition({
    ...queue,
    running: null,
    waiting: queue.waiting.filter(({ needsTurn }) => !needsTurn),
    outcomes: withEnding(queue, { id, also, ...outcome }),
    idleSince: here.now,
    answered: asked ? [...queue.answered, ...asked].slice(-KEPT_ANSWERS) : queue.answered,
  });
}

/** Ends prompts that failed while they waited. One that leaves no trace in the history may come again. */
function giveUp(queue: Queue, tickets: Ticket[], outcome: StoredOutcome, here: Situation): Queue {
  return without(drop(queue, tickets.filter(leavesTrace), outcome, here), tickets, here);
}

/** Ends waiting prompts without running them. */
function drop(queue: Queue, tickets: Ticket[], outcome: StoredOutcome, here: Situation): Queue {
  const [id, ...also] = tickets.map((ticket) => ticket.id);
  if (id === undefined) return queue;
  const kept = tickets.filter(leavesTrace).map((ticket) => ({ ticket, outcome }));
  return {
    ...without(queue, tickets, here),
    outcomes: withEnding(queue, { id, also, ...outcome, neverRan: true }),
    dropped: [...queue.dropped, ...kept],
  };
}

function without(queue: Queue, tickets: Ticket[], { now }: Situation): Queue {
  if (tickets.length === 0) return queue;
  const waiting = queue.waiting.filter((ticket) => !tickets.includes(ticket));
  return { ...queue, waiting, idleSince: waiting[0] === queue.waiting[0] ? queue.idleSince : now };
}

function leavesTrace({ isKept, stored, rewind }: Ticket): boolean {
  return isKept === true && stored !== undefined && !rewind;
}

function withEnding({ outcomes }: Queue, ending: Ending): Ending[] {
  return [...outcomes.slice(1 - KEPT_OUTCOMES), ending];
}

function transition(
  queue: Queue,
  verdict: Verdict = 'done',
  events: QueueEvent[] = [],
): Transition {
  return { queue, verdict, events };
}
