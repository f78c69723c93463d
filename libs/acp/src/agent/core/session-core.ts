import type * as Acp from '@agentclientprotocol/sdk';
import { handled, type MaybePromise } from '../../protocol/async.js';
import { Attachment, type AttachmentObserver } from './attachment.js';
import { BetweenTurns } from './between-turns.js';
import { ClientRouter } from './client-router.js';
import { discarded } from './discarded.js';
import type { Environment } from './environment.js';
import { ExposedError, Suspended } from './failures.js';
import type { ListenedSession, Participant } from './participant.js';
import { PromptInbox } from './prompt-inbox.js';
import { PromptScheduler } from './prompt-scheduler.js';
import { QueueWriter } from './queue-writer.js';
import { questionsForClients, survives } from './queue.js';
import { Resources } from './resources.js';
import { SessionData, type Workspace } from './session-data.js';
import { SessionOutput } from './session-output.js';
import type { ViewedSession } from './session-view.js';
import { SessionViews } from './session-views.js';
import type { Settings } from './settings.js';
import type { SessionStorage } from './storage.js';

/**
 * One process's copy of a session: its parts, and how long it stays live. Only `core/` and the
 * backends have it. Everybody else has a `Session` or a `Turn`.
 */
export class SessionCore implements ListenedSession, ViewedSession, AttachmentObserver {
  readonly data: SessionData;
  readonly inbox = new PromptInbox();
  readonly views = new SessionViews(this);
  readonly output: SessionOutput;
  readonly between: BetweenTurns;
  readonly router: ClientRouter;
  readonly writer: QueueWriter;
  readonly scheduler: PromptScheduler;
  private holds = 0;
  private hasVanished = false;
  private undone: Error | undefined;
  private resources: Resources | undefined;
  private answers: Map<string, boolean> | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly environment: Environment,
    id: string,
    workspace: Workspace,
    readonly storage: SessionStorage,
  ) {
    const { limits, sessions } = environment.settings;
    const { inbox } = this;
    const data = (this.data = new SessionData(id, workspace));
    this.output = new SessionOutput(data, inbox, storage, limits);
    this.between = new BetweenTurns(data, storage, this.output, environment);
    this.router = new ClientRouter(sessions?.detachedTimeout ?? Infinity);
    this.writer = new QueueWriter(environment, data, inbox, storage, this.output);
    this.scheduler = new PromptScheduler(environment, data, inbox, storage, this.between);
  }

  get id(): string {
    return this.data.fields.id;
  }

  get settings(): Settings {
    return this.data.fields.settings;
  }

  get runningTurn(): ListenedSession['runningTurn'] {
    const { queue } = this.inbox;
    return queue.running
      ? { id: queue.running.id, questions: questionsForClients(queue).map(({ id }) => id) }
      : undefined;
  }

  get revision(): number {
    return this.inbox.queue.rewound?.at(-1)?.[1] ?? 0;
  }

  get isLive(): boolean {
    return this.holds > 0;
  }

  /** Whether it was deleted, or never came to exist. */
  get isGone(): boolean {
    return this.hasVanished;
  }

  /** The "always" answers to permission requests. */
  get decisions(): Map<string, boolean> {
    return (this.answers ??= new Map());
  }

  /** Keeps the session live until `release()`. */
  hold(): void {
    if (this.holds++ === 0) this.storage.liveChanged();
  }

  release(): void {
    if (--this.holds > 0) return;
    const closing = this.resources?.close().then(() => {
      if (this.closing === closing) this.closing = undefined;
    });
    this.closing = closing ?? this.closing;
    // The object may be opened again, and then has only what was stored.
    const { cwd, additionalDirectories } = this.data.fields.workspace;
    this.data.change({ workspace: { cwd, additionalDirectories } });
    this.resources = this.answers = undefined;
    this.between.endSilence();
    this.storage.liveChanged(closing);
  }

  /** Gives a participant its place, which it may have already. The caller has to `release()` it. */
  attach(participant: Participant): Attachment {
    const { attachments } = this.output;
    let attachment = attachments.of(participant);
    if (!attachment) {
      attachment = new Attachment(participant, participant.listen(this), this.storage, this);
      attachments.add(attachment);
      this.hold();
    }
    attachment.keep();
    return attachment;
  }

  caughtUp(): void {
    this.output.attachments.wake();
  }

  claimed(): void {
    this.router.changed();
    this.storage.clientsChanged();
  }

  left(attachment: Attachment): void {
    this.output.attachments.remove(attachment);
    this.router.remove(attachment);
    this.storage.clientsChanged();
    this.release();
  }

  /** Makes a change to the data that this process's clients don't know of, and tells them. */
  changeAndTell(change: () => void): void {
    const { settings, latest } = this.data.fields;
    change();
    if (this.settings !== settings) this.output.announce(settings);
    if (this.data.fields.latest === latest) return;
    for (const [kind, update] of Object.entries(this.data.fields.latest)) {
      if (JSON.stringify(update) !== JSON.stringify(latest[kind])) this.output.tell(update);
    }
  }

  /** Gives a function that throws if changes have been undone since, which may have been the caller's. */
  watchChanges(): () => void {
    const { undone } = this;
    return () => {
      if (this.undone && this.undone !== undone) throw this.undone;
    };
  }

  /** Undoes, with `undo`, what could not be stored. The calls that were changing the session fail with `cause`. */
  rollBack(undo: () => void, cause: Error = new ExposedError('the session store failed')): void {
    this.undone = cause;
    this.changeAndTell(undo);
  }

  /** A write has failed. What was not stored must never be, since another process may have gone on. */
  lostLease(error: unknown, undo: () => void): void {
    const { inbox } = this;
    const { current } = inbox;
    if (current) this.views.fence(current);
    this.rollBack(undo);
    inbox.restore(inbox.stored);
    current?.fail(survives(inbox.stored, current.id) ? new Suspended() : error);
    this.output.discardUnstored();
  }

  /** Ends a session that is no longer there. */
  vanish(): void {
    this.hasVanished = true;
    for (const attachment of this.output.attachments.all) attachment.leave();
    this.inbox.notify();
  }

  update(update: Acp.SessionUpdate): Promise<void> {
    return this.isGone ? discarded() : this.between.send(update);
  }

  resource<T>(
    key: unknown,
    open: () => MaybePromise<T>,
    close?: (value: T) => unknown,
  ): Promise<T> {
    if (!this.isLive) {
      const cause = 'session.resource() needs a live session: one with a client or a running call';
      return handled(Promise.reject(new ExposedError(cause)));
    }
    this.resources ??= new Resources(this.environment.log, this.closing);
    return this.resources.get(key, open, close);
  }

  async *conversation(): AsyncGenerator<Acp.SessionUpdate> {
    await this.between.recorded;
    yield* this.storage.conversation();
  }
}
