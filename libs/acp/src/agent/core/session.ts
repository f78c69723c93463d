import type * as Acp from '@agentclientprotocol/sdk';
import { handled, type MaybePromise } from '../../protocol/async.js';
import { Attachment } from './attachment.js';
import { BetweenTurns } from './between-turns.js';
import type { Cancellation } from './cancellation.js';
import { ClientRouter } from './client-router.js';
import { dropped } from './dropped.js';
import type { Environment } from './environment.js';
import { ExposedError } from './failures.js';
import { conversationOf } from './history.js';
import { OpenQuestions } from './open-questions.js';
import type { Participant } from './participant.js';
import type { PromptInbox } from './prompt-inbox.js';
import { QueueWriter } from './queue-writer.js';
import { Resources } from './resources.js';
import { SessionData } from './session-data.js';
import { SessionOutput } from './session-output.js';
import { SessionViews } from './session-views.js';
import type { SessionStorage } from './storage.js';
import { TurnCanceller } from './turn-canceller.js';
import { busy, TurnScheduler } from './turn-scheduler.js';
import { type SubmitOptions, Turn } from './turn.js';

/** What a session tells its backend. */
export interface SessionEvents {
  /** Something holds it, where nothing did. */
  becameLive(): void;
  /** Nothing holds it any more. `closing` resolves when its resources are closed. */
  becameIdle(closing: Promise<void> | undefined): void;
  /** A participant has left. */
  detached(): void;
}

/** A conversation: its data, its prompts, who is attached, and what it keeps open. */
export class Session {
  readonly data: SessionData;
  readonly output: SessionOutput;
  readonly between: BetweenTurns;
  readonly router: ClientRouter;
  readonly questions: OpenQuestions;
  readonly writer = new QueueWriter(this);
  readonly turns = new TurnScheduler(this);
  readonly canceller = new TurnCanceller(this);
  readonly views = new SessionViews(this);
  /** The "always" answers to permission requests. */
  decisions: Map<string, boolean> | undefined;
  /** Whether it was deleted, or never came to exist. */
  isGone = false;
  /** Goes up whenever changes to its data were undone, because they could not be stored. */
  rollbacks = 0;
  /** How many calls may be changing its data. */
  editors = 0;
  private holds = 0;
  private resources: Resources | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly environment: Environment,
    id: string,
    public inbox: PromptInbox,
    readonly storage: SessionStorage & SessionEvents,
  ) {
    const { limits, sessions } = environment.settings;
    this.data = new SessionData(id, inbox.queue);
    this.output = new SessionOutput(this.data, storage, limits);
    this.between = new BetweenTurns(this.data, storage, this.output, environment);
    this.router = new ClientRouter(sessions?.detachedTimeout ?? Infinity);
    this.questions = new OpenQuestions(this.data, this.router, () => {
      storage.markChanged();
      this.output.statusChanged();
    });
  }

  get id(): string {
    return this.data.id;
  }

  get isLive(): boolean {
    return this.holds > 0;
  }

  /** Keeps the session live until `release()`. */
  hold(): void {
    if (this.holds++ === 0) this.storage.becameLive();
  }

  release(): void {
    if (--this.holds > 0) return;
    const closing = this.resources?.close().then(() => {
      if (this.closing === closing) this.closing = undefined;
    });
    this.closing = closing ?? this.closing;
    // The object may be opened again, and then has only what was stored.
    this.resources = this.decisions = this.between.isQuiet = this.data.namedBy = undefined;
    this.data.mcpServers = [];
    this.storage.becameIdle(closing);
  }

  /** Gives a participant its place, which it may have already. It gets nothing until it is started. */
  attach(participant: Participant): Attachment {
    const { attachments } = this.output;
    let attachment = attachments.of(participant);
    if (!attachment) {
      const listener = participant.listen(this.data);
      attachment = new Attachment(participant, listener, this.storage, () => attachments.wake());
      attachments.add(attachment);
      this.hold();
    }
    attachment.attachedAt = Date.now();
    return attachment;
  }

  /** Tells an attachment how things stand, and lets it be asked things. */
  welcome(attachment: Attachment): void {
    if (attachment.isGone) return;
    attachment.isWelcomed = true;
    for (const update of Object.values(this.data.latest)) attachment.send({ update });
    attachment.statusChanged();
    this.router.add(attachment);
    this.storage.clientsChanged();
  }

  detach(attachment: Attachment): void {
    if (attachment.isGone) return;
    this.output.attachments.remove(attachment);
    this.router.remove(attachment);
    this.storage.detached();
    this.release();
  }

  /** Takes a prompt in. `turns.begin` and `turns.end` run it, and `answered` is its last step. */
  receive(
    request: Acp.PromptRequest,
    options: SubmitOptions,
    prompter: Attachment,
    work: Cancellation,
    payer: () => unknown,
  ): Turn {
    const { turns } = this.inbox;
    const isRepeat = turns.some(({ id }) => id === options.id);
    if (options.whenBusy === 'reject' && !isRepeat && turns.some(({ isLive }) => isLive))
      throw busy();
    const turn = new Turn(this, request, options, prompter, work, payer);
    this.inbox.add(turn);
    this.canceller.promptCame();
    if (turns.length === 0) this.between.isQuiet = undefined;
    return turn;
  }

  /** Makes way for the next turn. `isViewShared` says that other handlers have had the session too. */
  answered(turn: Turn, isViewShared: boolean): void {
    const wasAborted = turn.work.aborted !== undefined;
    this.inbox.remove(turn);
    turn.markAnswered();
    if (!wasAborted || !turn.lease || this.inbox.current) return;
    // Nothing of a cancelled turn may follow its answer, but `session.update()` can't tell who calls.
    this.between.dropStragglers(() => turn.isWorking, isViewShared ? 0 : undefined);
  }

  /** Cancels the running turn and the prompts that wait, or the one prompt `id`, in any process. */
  cancel(id?: string): Promise<void> {
    return this.canceller.cancel(id);
  }

  /** Stores what a call has changed. `rollbacks` is what that count was as the call began. */
  save(rollbacks = this.rollbacks): MaybePromise<void> {
    const { storage, between } = this;
    if (!storage.keepsHistory) return;
    const checkKept = (): void => {
      if (rollbacks !== this.rollbacks) throw new ExposedError('the session store failed');
    };
    checkKept();
    storage.checkState();
    const saved = between.recorded ? between.recorded.then(() => storage.save()) : storage.save();
    return Promise.resolve(saved).then(checkKept);
  }

  /** Ends a session that is no longer there. */
  vanish(): void {
    this.isGone = true;
    for (const attachment of this.output.attachments.all) this.detach(attachment);
    this.inbox.change.notify();
  }

  update(update: Acp.SessionUpdate): Promise<void> {
    return this.isGone ? dropped() : this.between.send(update);
  }

  resource<T>(
    key: unknown,
    open: () => MaybePromise<T>,
    close?: (value: T) => unknown,
  ): Promise<T> {
    if (this.isLive)
      return (this.resources ??= new Resources(this.environment.log, this.closing)).get(
        key,
        open,
        close,
      );
    const cause = 'session.resource() needs a live session: one with a client or a running call';
    return handled(Promise.reject(new ExposedError(cause)));
  }

  async *conversation(): AsyncGenerator<Acp.SessionUpdate> {
    if (!this.storage.keepsHistory) {
      throw new ExposedError(
        'session.history() needs a session store. Set the option `sessions: { store }`.',
      );
    }
    await this.between.recorded;
    yield* conversationOf(this.storage.events());
  }
}
