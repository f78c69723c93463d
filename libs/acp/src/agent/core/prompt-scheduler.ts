import { DONE, type MaybePromise, noop, untilAborted, within } from '../../protocol/async.js';
import { ErrorCode, messageOf } from '../../protocol/errors.js';
import { nameLimit } from '../../protocol/limits.js';
import { RequestError } from '../../protocol/sdk.js';
import { MOST_DROPPED, type Verdict } from './advance.js';
import type { Attachment } from './attachment.js';
import type { BetweenTurns } from './between-turns.js';
import type { Cancellation } from './cancellation.js';
import type { Environment } from './environment.js';
import { ExposedError, overLimit, Suspended } from './failures.js';
import { InsertedPrompts } from './inserted-prompts.js';
import { CANCELLED, type Outcome, restoredOutcome, storedOutcome } from './outcome.js';
import type { PromptInbox } from './prompt-inbox.js';
import type { Prompt } from './prompt.js';
import { NEVER_RAN } from './queue-writer.js';
import {
  isAttended,
  nextOf,
  outcomeOf,
  phaseOf,
  type Queue,
  statusOf,
  survives,
  type Ticket,
  turnOf,
} from './queue.js';
import type { SessionData } from './session-data.js';
import type { SessionStorage } from './storage.js';

/** Marks the refusal of a prompt that only a running turn was to take. */
export const NO_RUNNING_TURN = { reason: 'noRunningTurn' } as const;

/** How long a cancelled turn in another process is waited for. */
const ELSEWHERE_MS = 2000;
/** How long a prompt that another's turn may run waits out a failing store. An error would invite a resend. */
const OUTAGE_MS = 8000;
const OUTCOME_FORGOTTEN = 'the prompt ran, but too many turns have followed to tell how it ended';

/** Takes this process's prompts through a session's queue, by sending commands and waiting for their phases. */
export class PromptScheduler {
  private inserted: InsertedPrompts | undefined;
  /** `isPending` while a cancel of all prompts has not read the queue yet, so that another would add nothing. */
  private lastCancel = { stored: DONE, isPending: false };

  constructor(
    private readonly environment: Environment,
    private readonly data: SessionData,
    private readonly inbox: PromptInbox,
    private readonly storage: SessionStorage,
    private readonly between: BetweenTurns,
  ) {}

  /** Takes a prompt in, before its guards. */
  receive(prompt: Prompt): void {
    const { prompts } = this.inbox;
    const { whenBusy, id } = prompt.options;
    if (whenBusy === 'reject' && id === undefined && prompts.some(({ isLive }) => isLive))
      throw this.refusal('busy');
    if (prompts.length === 0) this.between.endSilence();
    this.lastCancel.isPending = false;
    this.inbox.add(prompt);
  }

  /**
   * Runs after the guards, and waits until the prompt may call its handler. One that is answered
   * without running, such as a follow-up or a repeat, gives its outcome.
   */
  begin(prompt: Prompt): MaybePromise<Outcome | undefined> {
    // An interceptor may run the handler again.
    if (prompt.hasStarted) return undefined;
    const { isKeyed = false, onAccepted } = prompt.options;
    if (isKeyed || this.inbox.prompts.length > 1 || this.between.recorded)
      return this.beginInOrder(prompt, isKeyed);
    const verdict = this.submit(prompt, false);
    return verdict === 'done' && prompt.hasStarted && !onAccepted
      ? undefined
      : this.follow(prompt, verdict, false);
  }

  /** Starts a prompt that another process has left. It throws if this one does not get it. */
  async takeOver(prompt: Prompt): Promise<void> {
    const { inbox, storage } = this;
    const { id, at, work } = prompt;
    prompt.enter('waiting');
    work.onAbort(() => inbox.notify());
    await inbox.until(() => work.aborted ?? inbox.current?.isLive ?? true);
    const ticket = { id, at, origin: storage.origin };
    await storage.execute(
      { type: 'claim', ticket },
      { work, isNeeded: () => !isAttended(inbox.queue) },
    );
    if (!prompt.hasStarted) throw new Suspended();
  }

  /** Waits for a prompt to end, here or elsewhere, and for `attachment` to have its updates. */
  async outcomeOf(id: string, attachment: Attachment, work: Cancellation): Promise<Outcome> {
    const isHere = (): boolean => this.inbox.prompts.some((it) => it.id === id && it.work !== work);
    work.onAbort(() => this.inbox.notify());
    work.onHandOver(() => this.inbox.notify());
    const hasEnded = (queue: Queue): Outcome | undefined => {
      if (work.isHandingOver && survives(queue, id)) throw new Suspended();
      work.throwIfAborted();
      if (phaseOf(queue, id) !== 'arrived' || isHere()) return this.endedIn(queue, id);
      throw new RequestError(ErrorCode.notFound, 'Resource not found: no such turn', { turn: id });
    };
    const outcome = await this.until(hasEnded, { patience: this.patienceFor(id, 0) });
    await attachment.reached();
    return outcome;
  }

  /** Cancels here at once, and elsewhere through the store. Resolves when that is stored, or has failed. */
  cancel(id?: string, question?: string): Promise<void> {
    if (this.lastCancel.isPending) return this.lastCancel.stored;
    const { inbox, storage } = this;
    const { owner } = this.data.fields;
    const cancel = (this.lastCancel = { stored: DONE, isPending: id === undefined });
    const isNeeded = (): boolean => {
      cancel.isPending = false;
      return statusOf(inbox.queue) !== 'idle';
    };
    const meant = inbox.prompts.filter((it) => (id ?? it.id) === it.id && it.owner === owner);
    const sent = storage.execute({ type: 'cancel', owner, id, question }, { isNeeded });
    if (!question) for (const prompt of meant) prompt.cancel();
    return (cancel.stored = Promise.resolve(sent).then(noop, (error: unknown) => {
      cancel.isPending = false;
      if ((error as RequestError).code === ErrorCode.notFound) return;
      this.environment.log.warn(`A cancel was not stored: ${messageOf(error)}`);
    }));
  }

  /** Resolves when what was cancelled has been answered here, and has ended elsewhere or taken too long. */
  async settled(): Promise<void> {
    const { inbox, storage } = this;
    const cancelled = inbox.prompts.filter(({ isLive }) => !isLive);
    const deadline = performance.now() + ELSEWHERE_MS;
    const isOver = ({ running }: Queue): boolean =>
      !running?.isCancelled || inbox.current !== undefined || performance.now() > deadline;
    const elsewhere = this.lastCancel.stored.then(
      () => isOver(inbox.queue) || this.until(isOver, { pollMs: storage.pollMs / 5 }),
    );
    await Promise.all([
      inbox.until(() => !cancelled.some((prompt) => inbox.prompts.includes(prompt))),
      within(ELSEWHERE_MS, elsewhere),
    ]);
  }

  /**
   * The one way to wait for a phase: `check` sees the queue as it is stored, whoever has changed it.
   * A store that fails for longer than `patience` fails the wait.
   */
  until<T>(
    check: (queue: Queue) => MaybePromise<T | false | undefined>,
    { pollMs = this.storage.pollMs, patience = 0 } = {},
  ): Promise<T> {
    let readAt = performance.now();
    return this.inbox.until(async () => {
      try {
        await this.storage.refresh();
        readAt = performance.now();
      } catch (error) {
        if (!(error instanceof ExposedError) || performance.now() - readAt >= patience) throw error;
      }
      return check(this.inbox.stored);
    }, pollMs);
  }

  private async beginInOrder(prompt: Prompt, readsHistory: boolean): Promise<Outcome | undefined> {
    const { inbox, storage, between } = this;
    prompt.work.onAbort(() => inbox.notify());
    await inbox.until(() => prompt.work.aborted ?? !this.isBlocked(prompt));
    await between.recorded;
    const isInHistory =
      readsHistory && (await (this.inserted ??= new InsertedPrompts(storage)).has(prompt.id));
    return this.follow(prompt, this.submit(prompt, isInHistory), isInHistory);
  }

  /** Whether an earlier prompt is still with its guards, or is ending and would make this one be refused. */
  private isBlocked(prompt: Prompt): boolean {
    const { prompts } = this.inbox;
    return prompts
      .slice(0, Math.max(prompts.indexOf(prompt), 0))
      .some((it) => (it.isLive ? it.phase === 'arrived' : prompt.options.whenBusy === 'reject'));
  }

  private submit(prompt: Prompt, isInHistory: boolean): MaybePromise<Verdict> {
    const { id, at, owner, work, options, request } = prompt;
    const { whenBusy } = options;
    work.throwIfAborted();
    // The history keeps an interrupting prompt that the next one cancels, since the user did say it.
    // A caller that waits for `onInserted` is told instead that it was not inserted.
    const isKept = options.isAcknowledged || (whenBusy === 'interrupt' && !options.onInserted);
    const ticket: Ticket = {
      id,
      origin: this.storage.origin,
      owner,
      at,
      steers: whenBusy === 'steer' || undefined,
      needsTurn: options.needsTurn || undefined,
      refusesToWait: whenBusy === 'reject' || undefined,
      isKept: isKept || undefined,
      isResumable: options.isResumable || undefined,
      rewind: options.rewind,
    };
    const isStored = ticket.steers || isKept || ticket.isResumable;
    const stored = isStored ? { content: request.prompt, setup: prompt.setup } : undefined;
    prompt.enter('waiting');
    this.inbox.notify();
    return this.storage.execute(
      { type: 'submit', ticket, whenBusy, isInHistory, isNew: options.isNew, prompt: stored },
      { work },
    );
  }

  private async follow(
    prompt: Prompt,
    submitted: MaybePromise<Verdict>,
    isInHistory: boolean,
  ): Promise<Outcome | undefined> {
    const { id, options, work } = prompt;
    let verdict: Verdict | undefined;
    try {
      verdict = await untilAborted(Promise.resolve(submitted), work.signal);
      if (verdict !== 'done' && verdict !== 'known') throw this.refusal(verdict);
      options.onAccepted?.();
      if (verdict === 'known') prompt.prompter.claim(id);
      if (!prompt.hasStarted) await this.waitInLine(prompt, verdict === 'known');
    } catch (error) {
      // Once it has started, its end has to follow its start into the store.
      if (prompt.hasStarted) await submitted;
      else if (verdict === 'done') await this.withdraw(prompt, error);
      // With no verdict it may have got its place all the same.
      else if (!verdict) void this.withdraw(prompt, error);
      throw error;
    }
    return this.afterLine(prompt, verdict === 'known', isInHistory);
  }

  /** Resolves when the prompt no longer waits. It starts the prompt when its time has come. */
  private waitInLine(prompt: Prompt, isRepeat: boolean): Promise<unknown> {
    const { inbox, storage } = this;
    const { id, work } = prompt;
    work.onAbort(() => inbox.notify());
    work.onHandOver(() => inbox.notify());
    const hasLeft = async (queue: Queue): Promise<boolean> => {
      if (phaseOf(queue, id) !== 'waiting') return true;
      this.checkWanted(prompt);
      if (isRepeat || nextOf(queue)?.id !== id || inbox.current) return false;
      await storage.execute({ type: 'start', id }, { work });
      return prompt.hasStarted;
    };
    const patience = this.patienceFor(id, prompt.options.whenBusy === 'steer' ? OUTAGE_MS : 0);
    return this.until(hasLeft, { patience });
  }

  /** What becomes of a prompt that no longer waits. A repeat gets what its original gets. */
  private async afterLine(
    prompt: Prompt,
    isRepeat: boolean,
    isInHistory: boolean,
  ): Promise<Outcome | undefined> {
    const { id, options, work, prompter } = prompt;
    const turn = prompt.hasStarted ? id : turnOf(this.inbox.stored, id);
    if (turn !== undefined || isInHistory) {
      this.inserted?.add(id);
      options.onInserted?.({ isJoined: (turn ?? id) !== id, isRepeat });
    }
    if (prompt.hasStarted) return undefined;
    if (phaseOf(this.inbox.stored, id) === 'arrived') {
      if (isInHistory) return { result: { stopReason: 'end_turn' } };
      // The original has given up, or is so long past that only the history can tell.
      if (isRepeat) return this.beginInOrder(prompt, true);
      if (options.needsTurn) throw this.refusal('missing');
      throw options.whenBusy === 'reject' ? this.refusal('busy') : new ExposedError(NEVER_RAN);
    }
    if (turn !== undefined) prompt.enter('joined');
    const hasEnded = (queue: Queue): Outcome | undefined => {
      if (phaseOf(queue, id) === 'arrived') throw new ExposedError(OUTCOME_FORGOTTEN);
      return this.endedIn(queue, id) ?? this.checkWanted(prompt);
    };
    const outcome = await this.until(hasEnded, { patience: this.patienceFor(id, OUTAGE_MS) });
    await untilAborted(prompter.reached(), prompt.isCancelled ? undefined : work.signal);
    return outcome;
  }

  /** The prompt's outcome, once the turn that had it has been answered. */
  private endedIn(queue: Queue, id: string): Outcome | undefined {
    const outcome = this.inbox.current?.phase === 'ended' ? undefined : outcomeOf(queue, id);
    return outcome && restoredOutcome(outcome, turnOf(queue, id) === id);
  }

  /** A failing store is no reason to tell a caller that a prompt has failed, if that will still run. */
  private patienceFor(id: string, otherwise: number): number {
    return survives(this.inbox.stored, id) ? Infinity : otherwise;
  }

  /**
   * Throws if its caller has given up, or if it is better left to the store. A cancelled follow-up
   * goes on, to be answered behind its turn.
   */
  private checkWanted(prompt: Prompt): undefined {
    const { id, isCancelled, work, prompter, options } = prompt;
    const { queue } = this.inbox;
    const isIdle = queue.running?.resume?.isParked && (prompter.isGone || options.isUnattended);
    if ((work.isHandingOver || isIdle) && !prompt.hasStarted && survives(queue, id))
      work.abort(new Suspended());
    if (!isCancelled || turnOf(queue, id) === undefined) work.throwIfAborted();
  }

  private async withdraw(prompt: Prompt, error: unknown): Promise<void> {
    const { id, at, isCancelled, hasLeft, work } = prompt;
    const outcome = isCancelled ? CANCELLED : storedOutcome({ error: work.failure(error) });
    const isNeeded = (): boolean => phaseOf(this.inbox.queue, id) === 'waiting';
    const command = { type: hasLeft ? 'release' : 'withdraw', id, at, outcome } as const;
    await Promise.resolve(this.storage.execute(command, { isNeeded })).catch(noop);
  }

  private refusal(verdict: Exclude<Verdict, 'done' | 'known'>): Error {
    const { limits } = this.environment.settings;
    switch (verdict) {
      case 'busy':
        return RequestError.invalidRequest(undefined, 'a turn is already running in this session');
      case 'missing':
        return RequestError.invalidRequest(NO_RUNNING_TURN, 'no turn is running');
      case 'queueFull':
        return overLimit(`Too many waiting prompts: the limit is ${nameLimit(limits, 'queue')}`);
      case 'droppedFull':
        return overLimit(
          `Too many prompts were cancelled during one turn: the limit is ${MOST_DROPPED}`,
        );
      case 'historyFull':
        return overLimit('The session has no room for a waiting prompt: see sessions.maxBytes');
      case 'forbidden':
      case 'failed':
        return new ExposedError(
          "the process that runs this session's turn could not take the prompt",
        );
    }
  }
}
