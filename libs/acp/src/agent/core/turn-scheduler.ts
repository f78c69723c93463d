import { type MaybePromise, noop, untilAborted } from '../../protocol/async.js';
import { ErrorCode } from '../../protocol/errors.js';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import type { Attachment } from './attachment.js';
import type { Cancellation } from './cancellation.js';
import type { Verdict } from './commands.js';
import { ExposedError, overLimit } from './failures.js';
import { InsertedPrompts } from './inserted-prompts.js';
import { NEVER_RAN, type QueueWriter, type SessionParts } from './queue-writer.js';
import type { Ticket } from './ticket.js';
import { type Outcome, storedOutcome } from './turn-queue.js';
import type { Turn } from './turn.js';

/** Marks the refusal of a prompt that only a running turn was to take. */
export const NO_RUNNING_TURN = { reason: 'noRunningTurn' } as const;

export function busy(): RequestError {
  return RequestError.invalidRequest(undefined, 'a turn is already running in this session');
}

/** Takes this process's prompts through a session's queue: one turn at a time, each stored before its answer. */
export class TurnScheduler {
  private inserted: InsertedPrompts | undefined;

  constructor(private readonly session: SessionParts & { writer: QueueWriter }) {}

  /**
   * Runs after the guards, and waits until the turn may call its handler. A prompt that is answered
   * without running, such as a follow-up or a repeat, gives its outcome.
   */
  begin(turn: Turn): MaybePromise<Outcome | undefined> {
    const { inbox, storage } = this.session;
    // An interceptor may run the handler again.
    if (turn.lease) return undefined;
    if (storage.keepsHistory || inbox.turns.length > 1 || turn.options.isKeyed)
      return this.beginInOrder(turn);
    turn.work.throwIfAborted();
    const verdict = this.submit(turn) as Verdict;
    return turn.lease && !turn.options.onAccepted ? undefined : this.follow(turn, verdict);
  }

  /** Runs before the turn's answer. It gives the outcome to answer with. */
  end(turn: Turn, given: Outcome): MaybePromise<Outcome> {
    const { writer, between } = this.session;
    const { lease } = turn;
    turn.close(given);
    if (!lease) return between.recorded?.then(() => given) ?? given;
    const outcome = this.checked(turn, given);
    if (lease.isValid) writer.end(storedOutcome(outcome));
    const released = lease.release();
    return released ? released.then(() => this.delivered(turn, outcome)) : outcome;
  }

  /** Waits for a prompt to end, here or elsewhere, and for `attachment` to have its updates. */
  async outcomeOf(id: string, attachment: Attachment, work: Cancellation): Promise<Outcome> {
    const { inbox, storage, router } = this.session;
    if (attachment.hasReconnected) {
      attachment.claims = id;
      router.changed();
      storage.clientsChanged();
    }
    work.onAbort(() => inbox.change.notify());
    for (;;) {
      work.throwIfAborted();
      const changed = inbox.change.wait(storage.pollMs);
      const outcome = await this.storedOutcomeOf(id);
      if (outcome) return attachment.reached().then(() => outcome);
      const isHere = inbox.turns.some((turn) => turn.id === id && turn.work !== work);
      if (!inbox.queue.knows(id) && !isHere) {
        throw new RequestError(ErrorCode.notFound, 'Resource not found: no such turn', {
          turn: id,
        });
      }
      await changed;
    }
  }

  private async beginInOrder(turn: Turn): Promise<Outcome | undefined> {
    const { inbox, between } = this.session;
    const { work } = turn;
    work.onAbort(() => inbox.change.notify());
    while (inbox.isBlocked(turn) && !work.aborted) await inbox.change.wait();
    if (between.recorded) await between.recorded;
    if (turn.options.isKeyed && (await this.isLongPast(turn)))
      return { result: { stopReason: 'end_turn' } };
    work.throwIfAborted();
    const submitted = this.submit(turn);
    if (!(submitted instanceof Promise)) return this.follow(turn, submitted);
    const verdict = await untilAborted(submitted, work.signal).catch(async (error: unknown) => {
      // Once it has started, its end has to follow its start into the store.
      if (turn.lease) await submitted;
      else if (work.aborted) this.withdraw(turn, error).catch(noop);
      throw error;
    });
    return this.follow(turn, verdict);
  }

  /** Whether the prompt is in the history, though the queue no longer knows it. */
  private async isLongPast(turn: Turn): Promise<boolean> {
    const { id, options } = turn;
    const inserted = (this.inserted ??= new InsertedPrompts(this.session));
    turn.isRepeat = (await inserted.has(id)) && !this.session.inbox.queue.knows(id);
    if (turn.isRepeat) options.onInserted?.();
    return turn.isRepeat;
  }

  private markInserted({ id, options }: Turn): void {
    if (options.isKeyed) this.inserted!.add(id);
    options.onInserted?.();
  }

  private submit(turn: Turn): MaybePromise<Verdict> {
    const { inbox, storage, data } = this.session;
    const { whenBusy, needsTurn, isAcknowledged } = turn.options;
    const ticket: Ticket = { id: turn.id, origin: storage.origin, owner: data.owner, at: turn.at };
    if (whenBusy === 'steer') ticket.steers = true;
    // An interrupting prompt that the next one cancels is still what the user said, unless its
    // caller is told that it was not inserted.
    const isInterrupting = whenBusy === 'interrupt' && !turn.options.onInserted;
    if (isAcknowledged || isInterrupting) ticket.isKept = true;
    else if (turn.options.isKeyed) ticket.isRetryable = true;
    if (ticket.steers || ticket.isKept) ticket.content = turn.request.prompt;
    turn.isSubmitted = true;
    inbox.change.notify();
    const mayRepeat = turn.options.id !== undefined;
    return storage.execute(
      { type: 'submit', ticket, whenBusy, needsTurn, mayRepeat },
      { work: turn.work },
    );
  }

  private async follow(turn: Turn, verdict: Verdict): Promise<Outcome | undefined> {
    const { options, prompter, work } = turn;
    this.throwRefusal(verdict);
    options.onAccepted?.(verdict === 'queued' || verdict === 'known');
    if (verdict === 'known') return this.repeat(turn);
    try {
      const outcome = turn.lease ? undefined : await this.wait(turn);
      if (!outcome) this.markInserted(turn);
      else await untilAborted(prompter.reached(), turn.isCancelled ? undefined : work.signal);
      return outcome;
    } catch (error) {
      if (!turn.lease) await this.withdraw(turn, error).catch(noop);
      throw error;
    }
  }

  /** A prompt whose id has come before gets what that one gets, or its place if that one gives up. */
  private async repeat(turn: Turn): Promise<Outcome | undefined> {
    const { inbox, storage } = this.session;
    turn.isRepeat = true;
    turn.stopClock();
    while (turn.options.onInserted && inbox.queue.ticket(turn.id) && !turn.work.aborted) {
      await inbox.change.wait(storage.pollMs);
      await storage.refresh();
    }
    turn.work.throwIfAborted();
    const { isKeyed, isAcknowledged } = turn.options;
    if (
      isKeyed &&
      !isAcknowledged &&
      !inbox.queue.hasOriginal({ id: turn.id, isRetryable: true })
    ) {
      turn.isRepeat = false;
      return this.beginInOrder(turn);
    }
    if (inbox.queue.isInserted(turn.id)) turn.options.onInserted?.();
    return this.outcomeOf(turn.id, turn.prompter, turn.work);
  }

  private async wait(turn: Turn): Promise<Outcome | undefined> {
    const { inbox, storage } = this.session;
    const { queue } = inbox;
    const { id, work } = turn;
    let isInserted = false;
    turn.stopClock();
    for (;;) {
      const changed = inbox.change.wait(storage.pollMs);
      const outcome = await this.storedOutcomeOf(id);
      const isJoined = queue.isRunning(id);
      if (!isInserted && queue.isInserted(id)) {
        await inbox.current?.lease?.flush();
        isInserted = true;
        this.markInserted(turn);
      }
      if (outcome) return outcome;
      // A cancelled follow-up is answered as its turn is, behind that turn's last updates.
      if (!(isJoined && turn.isCancelled)) work.throwIfAborted();
      if (!queue.knows(id)) throw new ExposedError(NEVER_RAN);
      if (queue.waiting[0]?.id === id && !queue.running && !inbox.current) {
        await storage.execute({ type: 'start', id }, { work });
        if (turn.lease) return undefined;
      }
      await changed;
    }
  }

  /** An outcome counts only once it is stored, which a refresh waits for. */
  private async storedOutcomeOf(id: string): Promise<Outcome | undefined> {
    const { inbox, storage } = this.session;
    await storage.refresh();
    if (!inbox.queue.outcomeOf(id)) return undefined;
    // The turn's own answer goes first.
    if (inbox.current?.hasEnded) await inbox.current.answered;
    await storage.refresh();
    return inbox.queue.outcomeOf(id);
  }

  private async withdraw(turn: Turn, error: unknown): Promise<void> {
    const { inbox, storage } = this.session;
    const { id, isCancelled, work } = turn;
    const outcome = storedOutcome(
      isCancelled ? { result: { stopReason: 'cancelled' } } : { error: work.failure(error) },
    );
    const isNeeded = (): boolean => inbox.queue.ticket(id)?.at === turn.at;
    await storage.execute({ type: 'withdraw', id, outcome }, { isNeeded });
  }

  private throwRefusal(verdict: Verdict): void {
    const { limits } = this.session.environment.settings;
    if (verdict === 'busy') throw busy();
    if (verdict === 'missing')
      throw RequestError.invalidRequest(NO_RUNNING_TURN, 'no turn is running');
    if (verdict === 'historyFull') throw overLimit('The session has no room for a waiting prompt');
    if (verdict === 'queueFull') {
      throw overLimit(`Too many waiting prompts: the limit is ${nameLimit(limits, 'queue')}`);
    }
  }

  private async delivered(turn: Turn, outcome: Outcome): Promise<Outcome> {
    const { prompter } = turn;
    if (prompter.isLive) return outcome;
    // The answer has to follow the updates, but a slow prompter must not hold up the next turn.
    this.session.inbox.remove(turn);
    turn.markAnswered();
    await prompter.reached();
    return outcome;
  }

  /** The outcome, unless it or the state can't be stored. */
  private checked({ work, lease }: Turn, outcome: Outcome): Outcome {
    const { storage } = this.session;
    if (!storage.keepsHistory || !lease!.isValid) return outcome;
    try {
      storage.checkState();
      JSON.stringify('error' in outcome ? outcome.error.data : outcome.result);
      return outcome;
    } catch (error) {
      return { error: work.failure(error) };
    }
  }
}
