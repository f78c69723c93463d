import { textOf } from '../../protocol/content.js';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import type { BetweenTurns } from './between-turns.js';
import type { ClientRouter } from './client-router.js';
import type { Command, Verdict } from './commands.js';
import type { Environment } from './environment.js';
import { overLimit, Overrun } from './failures.js';
import type { TurnEnd } from './history.js';
import { sizeOf } from './memory-budget.js';
import type { OpenQuestions } from './open-questions.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { SessionData } from './session-data.js';
import type { SessionOutput } from './session-output.js';
import type { SessionStorage } from './storage.js';
import type { Ticket } from './ticket.js';
import { type StoredOutcome, storedOutcome, withUsage } from './turn-queue.js';
import type { Turn } from './turn.js';

/** A prompt that could have started this long ago has lost its process. */
export const ABANDONED_MS = 8000;

const CANCELLED: StoredOutcome = { result: { stopReason: 'cancelled' } };

/** The parts of a session that its turns use. */
export interface SessionParts {
  readonly environment: Environment;
  readonly data: SessionData;
  readonly storage: SessionStorage;
  readonly output: SessionOutput;
  readonly between: BetweenTurns;
  readonly router: ClientRouter;
  readonly questions: OpenQuestions;
  readonly inbox: PromptInbox;
}

export function lostOutcome(cause: string): StoredOutcome {
  return storedOutcome({ error: RequestError.internalError(undefined, cause) });
}

export const NEVER_RAN =
  'the prompt did not run, because the process that had it or its store stopped';

/**
 * Makes every change to a session's queue. Its methods are synchronous, and run only while this
 * process may write the session, so each is atomic across all processes.
 */
export class QueueWriter {
  constructor(private readonly session: SessionParts) {}

  apply(command: Command): Verdict {
    const verdict = this.perform(command);
    this.changed();
    return verdict;
  }

  /** Makes a waiting prompt a part of the running turn. */
  join(ticket: Ticket): void {
    const { inbox, output, storage } = this.session;
    const content = inbox.contentOf(ticket)!;
    storage.checkRoom(sizeOf(content));
    inbox.queue.join(ticket);
    output.insertPrompt(ticket.id, inbox.queue.running!.id, ticket.at, content);
    this.changed();
  }

  /** Ends the running turn. */
  end(outcome: StoredOutcome, isCut = false): void {
    const { inbox, output, questions } = this.session;
    const { id } = inbox.queue.running!;
    questions.settleAll();
    inbox.queue.end(outcome);
    output.endTurn(id, { ...endOf(outcome), ...(isCut && { isCut }) });
    this.changed();
  }

  /** Whether the queue has what a process left behind as it died. */
  get needsRepair(): boolean {
    const { queue } = this.session.inbox;
    return queue.running ? true : this.abandoned().length > 0;
  }

  /** Runs as this process gets the right to write: a turn that still runs has lost its process. */
  repair(): void {
    const { inbox, output, storage } = this.session;
    const { queue } = inbox;
    const { running } = queue;
    if (!this.needsRepair) return;
    if (!running) {
      queue.drop(this.abandoned(), lostOutcome(NEVER_RAN));
      return this.changed();
    }
    output.endTools(queue.progress.endings());
    const isLost = ({ origin }: Ticket): boolean =>
      origin === running.origin && origin !== storage.origin;
    queue.drop(queue.waiting.filter(isLost), lostOutcome(NEVER_RAN));
    const cause = 'the turn was cut off, because the process that ran it or its store stopped';
    this.end(withUsage(lostOutcome(cause), queue.progress.usage), true);
  }

  private perform(command: Command): Verdict {
    const { queue } = this.session.inbox;
    if (command.type === 'submit') return this.submit(command);
    if (command.type === 'answer') return this.answer(command);
    if (command.type === 'send') return this.send(command);
    if (command.type === 'cancel') return this.cancel(command.owner, command.id);
    const ticket = queue.ticket(command.id);
    if (!ticket) return 'missing';
    if (command.type === 'start') {
      if (ticket === queue.waiting[0]) this.tryStart(ticket);
    } else if (ticket.isKept) queue.drop([ticket], command.outcome);
    else queue.remove([ticket]);
    return 'done';
  }

  private submit({
    ticket,
    whenBusy,
    needsTurn,
    mayRepeat,
  }: Extract<Command, { type: 'submit' }>): Verdict {
    const { inbox, environment } = this.session;
    const { queue } = inbox;
    if (mayRepeat && queue.hasOriginal(ticket)) return 'known';
    if (mayRepeat) queue.forget(ticket.id);
    const isBehindTurn = queue.running !== null && !queue.running.isCancelled;
    if (needsTurn && !isBehindTurn) return 'missing';
    if (whenBusy === 'reject' && queue.isBusy) return 'busy';
    if (whenBusy === 'interrupt') this.cancel(ticket.owner);
    if (queue.waiting.length === 0 && this.tryStart(ticket)) return 'done';
    if (queue.waiting.length >= environment.settings.limits.queue) return 'queueFull';
    if (ticket.content && !this.hasRoom(sizeOf(ticket.content))) return 'historyFull';
    queue.add(ticket);
    return isBehindTurn ? 'queued' : 'done';
  }

  private cancel(owner: string | undefined, id?: string): Verdict {
    const { queue, current } = this.session.inbox;
    const { running } = queue;
    const isMeant = (ticket: Ticket): boolean =>
      ticket.owner === owner && (id ?? ticket.id) === ticket.id;
    queue.drop(queue.waiting.filter(isMeant), CANCELLED);
    if (!running || (running.owner ?? owner) !== owner) return 'done';
    if (id !== undefined && !queue.isRunning(id)) return 'done';
    running.isCancelled = true;
    current?.cancel();
    return 'done';
  }

  private answer({ id, answer, note }: Extract<Command, { type: 'answer' }>): Verdict {
    const { inbox, output, questions } = this.session;
    if (note && inbox.queue.running?.questions?.some((question) => question.id === id)) {
      if (!this.hasRoom(sizeOf(note))) return 'historyFull';
      output.remember(note);
    }
    return questions.answer(id, answer);
  }

  private send({ updates }: Extract<Command, { type: 'send' }>): Verdict {
    if (!this.hasRoom(sizeOf(updates))) return 'historyFull';
    for (const update of updates) this.session.output.send(update);
    return 'done';
  }

  /** Starts a prompt of this process, unless a turn runs or the last one has no answer yet. */
  private tryStart(ticket: Ticket): boolean {
    const { inbox, storage, data, output, router, between } = this.session;
    const turn = ticket.origin === storage.origin ? inbox.find(ticket.id) : undefined;
    if (!turn?.isLive || inbox.queue.running || inbox.current) return false;
    const { prompt } = turn.request;
    if (storage.keepsHistory) storage.checkRoom(Buffer.byteLength(JSON.stringify(prompt)));
    this.count(turn);
    this.recordDropped();

    inbox.current = turn;
    between.isQuiet = undefined;
    turn.lease = storage.keepLease();
    turn.startClock();
    if (turn.prompter.workspace) data.moveTo(turn.prompter.workspace);
    if (storage.keepsHistory && data.title === null) data.titleAfter(textOf(prompt));
    inbox.queue.start(ticket);
    if (storage.keepsHistory) router.follow(turn);
    output.insertPrompt(turn.id, turn.id, turn.at, prompt);
    return true;
  }

  private count(turn: Turn): void {
    const { turns, settings } = this.session.environment;
    const payer = turn.payer();
    if (turns.count(payer) >= settings.limits.turns) {
      throw overLimit(
        `Too many running turns: the limit is ${nameLimit(settings.limits, 'turns')}`,
      );
    }
    turns.add(payer);
    turn.beforeAnswer(() => turns.delete(payer));
  }

  private hasRoom(bytes: number): boolean {
    try {
      this.session.storage.checkRoom(bytes);
      return true;
    } catch (error) {
      if (error instanceof Overrun) return false;
      throw error;
    }
  }

  /** The prompts of a process whose first one should have started long ago, or has lost its caller here. */
  private abandoned(): Ticket[] {
    const { inbox, storage } = this.session;
    const { waiting, idleSince } = inbox.queue;
    const [first] = waiting;
    if (!first) return [];
    if (first.origin !== storage.origin && Date.now() - idleSince < ABANDONED_MS) return [];
    const isLost = ({ id, origin }: Ticket): boolean =>
      origin === first.origin && !(origin === storage.origin && inbox.find(id));
    return isLost(first) ? waiting.filter(isLost) : [];
  }

  private recordDropped(): void {
    const { inbox, output, data } = this.session;
    if (inbox.queue.running || inbox.queue.dropped.length === 0) return;
    for (const { ticket, outcome } of inbox.queue.dropped.splice(0)) {
      // With no store, another owner may have opened the same id.
      if (ticket.owner !== data.owner) continue;
      output.insertPrompt(
        ticket.id,
        ticket.id,
        ticket.at,
        inbox.contentOf(ticket) ?? ticket.content!,
      );
      output.endTurn(ticket.id, endOf(outcome));
    }
  }

  private changed(): void {
    const { inbox, storage, output } = this.session;
    this.recordDropped();
    storage.markChanged();
    output.statusChanged();
    inbox.change.notify();
  }
}

export function endOf(outcome: StoredOutcome): TurnEnd {
  return 'error' in outcome ? outcome : outcome.result;
}
