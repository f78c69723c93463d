import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { AgentSession } from '../api/context.js';
import type { Attachment } from './attachment.js';
import type { Cancellation } from './cancellation.js';
import { ExposedError, overLimit } from './failures.js';
import type { SessionEvent } from './history.js';
import { promptIn, type StoredPrompt } from './journal.js';
import { type Outcome, storedOutcome } from './outcome.js';
import type { Participant, SessionListener } from './participant.js';
import type { Sender, SubmitOptions } from './prompt.js';
import {
  isAttended,
  type Queue,
  type RewindRequest,
  type RunningTurn,
  type Ticket,
  unclaimedOf,
} from './queue.js';
import type { SessionCore } from './session-core.js';
import type { Workspace } from './session-data.js';
import type { Overlay } from './session-view.js';
import type { Proposal } from './session-views.js';
import type { Offer, Settings } from './settings.js';
import type { AnswerDetails, ReadOptions, Reopening } from './storage.js';
import { ResumableTurn } from './resumable-turn.js';
import { Turn } from './turn.js';

/** How a session stood at one moment. */
export interface SessionSnapshot {
  /** Tells the session from any other, also from a later one with its id. */
  readonly uid: string | undefined;
  /** Where the history ended. */
  readonly position: number;
  readonly queue: Queue;
  /** Whether this process was its writer, so that it could have missed nothing. */
  readonly isCurrent: boolean;
}

/** A conversation, as the methods and the other callers in this process use it. */
export class Session {
  readonly #core: SessionCore;

  constructor(core: SessionCore) {
    this.#core = core;
  }

  get id(): string {
    return this.#core.id;
  }

  /** The id of its user, if it has one. */
  get userId(): string | undefined {
    return this.#core.storage.subject.owner;
  }

  get cwd(): string {
    return this.#core.data.fields.workspace.cwd;
  }

  get title(): string | null {
    return this.#core.data.fields.title;
  }

  get settings(): Settings {
    return this.#core.settings;
  }

  /** Whether it was deleted, or never came to exist. */
  get isGone(): boolean {
    return this.#core.isGone;
  }

  /** Whether a prompt of this process has no answer yet. */
  get hasPrompts(): boolean {
    return this.#core.inbox.prompts.length > 0;
  }

  /** Whether one of them has started. */
  get hasTurn(): boolean {
    return this.#core.inbox.current !== undefined;
  }

  /** The resumable turn or waiting prompt that needs a process now, if there is one. */
  get unclaimed(): RunningTurn | Ticket | undefined {
    const { inbox, router } = this.#core;
    return unclaimedOf(inbox.stored, router.all.length > 0);
  }

  /** What handlers get as `session`. */
  get view(): AgentSession {
    return this.#core.views.shared;
  }

  /** Keeps the session live until `release()`. */
  hold(): void {
    this.#core.hold();
  }

  release(): void {
    this.#core.release();
  }

  // Prompts

  /** Takes a prompt in. Its turn's `begin`, `run`, `end` and `answered` are its further steps. */
  submit(request: Acp.PromptRequest, options: SubmitOptions, sender: Omit<Sender, 'owner'>): Turn {
    const { prompter, work, payer } = sender;
    const { owner } = this.#core.data.fields;
    const Kind = options.isResumable ? ResumableTurn : Turn;
    return new Kind(this.#core, request, options, { prompter, work, owner, payer: owner || payer });
  }

  /** Cancels the running turn and the prompts that wait, or the one prompt `id`, in any process. */
  cancel(id?: string, question?: string): Promise<void> {
    return this.#core.scheduler.cancel(id, question);
  }

  /** Resolves when what was cancelled has ended, or has taken too long in another process. */
  settled(): Promise<void> {
    return this.#core.scheduler.settled();
  }

  /** Ends an unclaimed prompt that can't be run. */
  async abandon(id: string, error: RequestError): Promise<void> {
    await this.#core.storage.execute({ type: 'abandon', id, outcome: storedOutcome({ error }) });
  }

  /** Answers an open question, and tells whether that was the first answer. */
  async answer(id: string, answer: unknown, details?: AnswerDetails): Promise<boolean> {
    const verdict = await this.#core.storage.execute({ ...details, type: 'answer', id, answer });
    if (verdict === 'forbidden')
      throw new RequestError(
        403,
        "The question is for an approver, and not for the session's user",
      );
    if (verdict === 'historyFull') throw overLimit('The session has no room for an answer');
    if (verdict === 'failed')
      throw new ExposedError("the turn's process could not take the answer");
    return verdict === 'done';
  }

  /** Takes a user message and all after it out of the conversation. */
  async rewind(rewind: RewindRequest): Promise<void> {
    if ((await this.#core.storage.execute({ type: 'rewind', rewind })) === 'done') return;
    throw new RequestError(409, 'A turn runs or waits, or another rewind came first');
  }

  /** Waits for a prompt to end, here or elsewhere, and for `attachment` to have its updates. */
  outcomeOf(id: string, attachment: Attachment, work: Cancellation): Promise<Outcome> {
    return this.#core.scheduler.outcomeOf(id, attachment, work);
  }

  // Reading

  snapshot(): SessionSnapshot {
    const { storage, inbox } = this.#core;
    const { uid, position, appender } = storage;
    return { uid, position, queue: inbox.queue, isCurrent: appender !== undefined };
  }

  /** Reads what other processes have changed. */
  refresh(): MaybePromise<void> {
    return this.#core.storage.refresh();
  }

  /** Resolves when other processes can read the queue as this one has it. */
  async queueStored(): Promise<void> {
    const { inbox } = this.#core;
    await inbox.until(() => inbox.stored === inbox.queue);
  }

  /** Says why the session or its owner has no room for this much more, if so. */
  refusalOf(bytes: number): string | undefined {
    return this.#core.storage.refusalOf(bytes);
  }

  /** The history up to now, in bounded memory. */
  events(options?: ReadOptions): AsyncIterable<SessionEvent> {
    return this.#core.storage.events(options);
  }

  /** The prompt of a waiting ticket, or of a resumable turn. */
  async promptOf({ stored, resume }: Partial<Ticket & RunningTurn>): Promise<StoredPrompt> {
    if (resume) return promptIn(this.events({ after: resume.start }));
    return stored ? this.#core.storage.readPrompt(stored) : { content: [] };
  }

  // Participants

  /** Gives a participant its place, until it calls `release()` on that. It gets nothing before its welcome. */
  attach(participant: Participant): Attachment {
    if (this.isGone) throw RequestError.sessionNotFound(this.id);
    return this.#core.attach(participant);
  }

  /** Attaches a participant who gets the events past `position`, and is asked nothing. */
  watch(participant: Participant, position = this.#core.storage.position): Attachment {
    const attachment = this.attach(participant);
    attachment.welcome(position);
    return attachment;
  }

  /** Its client knows the session now: it is told how things stand, and may be asked things. */
  welcome(attachment: Attachment, position: number): void {
    const { data, router, storage, between } = this.#core;
    if (attachment.isGone) return;
    attachment.welcome(position);
    for (const update of Object.values(data.fields.latest)) attachment.send({ update });
    attachment.statusChanged();
    router.add(attachment);
    storage.clientsChanged();
    between.flush();
  }

  listenerOf(participant: Participant): SessionListener | undefined {
    return this.#core.output.attachments.of(participant)?.listener;
  }

  /** Runs before the handler of a load or a resume. */
  beginReopening(reopening: Reopening): MaybePromise<void> {
    return this.#core.storage.beginReopening(reopening);
  }

  /** Runs after that handler, and resolves when the caller has been sent its replay. */
  finishReopening(reopening: Reopening): MaybePromise<void> {
    return this.#core.storage.finishReopening(reopening);
  }

  // Changes

  update(update: Acp.SessionUpdate): Promise<void> {
    return this.#core.update(update);
  }

  /** A client has called, so conversation updates are no longer taken for a cancelled turn's. */
  expectUpdates(): void {
    this.#core.between.endSilence();
  }

  /** Resolves when the updates that were sent between turns are in the history. */
  async updatesRecorded(): Promise<void> {
    await this.#core.between.recorded;
  }

  /** A view with a change that nobody else sees until a handler has agreed to it. */
  propose(overlay: Overlay): Proposal {
    return this.#core.views.propose(overlay);
  }

  /** Takes what opening it has settled. A running turn stays where it was prompted, and between attempts may get MCP servers again. */
  openAs(opener: Participant, workspace: Workspace, offer: Offer): void {
    const { data, inbox, output } = this.#core;
    output.setSettings(this.settings.with(offer), opener);
    if (!inbox.queue.running) data.change({ workspace });
    else if (!isAttended(inbox.queue) && data.isIn(workspace)) data.change({ workspace });
  }

  /** Changes the settings for a client, which knows of the change of the kind `known`. */
  choose(settings: Settings, chooser: Participant, known: string): void {
    this.#core.output.setSettings(settings, chooser, known);
  }

  /** Gives it the user's own title. */
  async rename(title: string): Promise<void> {
    const { data, output } = this.#core;
    const update = { sessionUpdate: 'session_info_update', title } as const;
    const save = this.edit();
    data.change({ isRenamed: true });
    data.note(update);
    await save();
    output.tell(update);
  }

  /** Begins a call's changes. The function that this gives stores them, and throws if they were undone. */
  edit(): () => MaybePromise<void> {
    const { storage, between } = this.#core;
    const checkKept = this.#core.watchChanges();
    return () => {
      checkKept();
      const saved = between.recorded?.then(() => storage.save()) ?? storage.save();
      return saved instanceof Promise ? saved.then(checkKept) : undefined;
    };
  }
}
