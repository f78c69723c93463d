import type * as Acp from '@agentclientprotocol/sdk';
import { handled, type MaybePromise } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import type { SessionKey } from '../../sessions/session-store.js';
import type { Capability } from '../capabilities.js';
import type { Call } from '../connection/call.js';
import type { ClientPort } from '../connection/client-calls.js';
import type { Connection } from '../connection/connection.js';
import { Overrun } from '../session/output-gauge.js';
import { type Outcome, Session, type Workspace } from '../session/session.js';
import type { Settings } from '../session/settings.js';
import { type ChunkKind, isToolUpdate } from '../session/updates.js';
import { dropped } from '../turn/dropped.js';
import type { Turn } from '../turn/turn.js';
import { Attachment } from './attachment.js';
import { Audience } from './audience.js';
import { BetweenTurns } from './between-turns.js';
import { conversationOf, pagesOf, textRunOf } from './entries.js';
import type { Journal } from './journal.js';
import { Keeper } from './keeper.js';
import { Readers } from './readers.js';
import { isStateUpdate, SessionData } from './session-data.js';
import type { StoredSessions } from './stored-sessions.js';
import { StoredTurns } from './stored-turns.js';

/** A session in a store, as one process has it open. Any of its owner's connections can attach. */
export class StoredSession extends Session {
  readonly data = new SessionData(this);
  readonly readers = new Readers();
  readonly audience: Audience;
  readonly keeper: Keeper;
  readonly turns = new StoredTurns(this);
  readonly between = new BetweenTurns(this);
  /** For a fork that is not stored yet: whose history it has. */
  origin: StoredSession | undefined;

  constructor(
    readonly sessions: StoredSessions,
    readonly key: SessionKey,
    public owner = '',
  ) {
    super(sessions.host, key.id);
    this.audience = new Audience(sessions.options.detachedTimeout);
    this.keeper = new Keeper(this);
  }

  /** Gives a new session its final id and its owner, before it is stored. */
  name(id: string, owner: string): void {
    this.id = this.key.id = id;
    this.owner = owner;
  }

  /** Puts a new session's commands and title into its first write. `welcome` sends them. */
  absorbQueued(): void {
    this.queued = this.queued?.filter((update) => !this.data.note(update));
  }

  /** Starts sending to a connection, which may be attached already. */
  attach(connection: Connection, workspace: Workspace): Attachment {
    const { readers, sessions, keeper } = this;
    let attachment = readers.of(connection);
    if (!attachment) {
      attachment = new Attachment(connection, workspace, sessions.store, keeper.ledger, () =>
        readers.wake(),
      );
      readers.add(attachment);
    }
    attachment.workspace = workspace;
    attachment.attachedAt = Date.now();
    return attachment;
  }

  /** Lets an attachment be asked things, once its client knows the session. */
  welcome(attachment: Attachment): void {
    if (attachment.isGone) return;
    for (const update of Object.values(this.data.latest)) attachment.send(update);
    this.audience.add(attachment);
    this.keeper.follower.report();
  }

  detach(connection: Connection): void {
    const attachment = this.readers.of(connection);
    if (!attachment) return;
    this.readers.remove(attachment);
    this.audience.remove(attachment);
    this.keeper.follower.report();
    this.sessions.closeIfIdle(this);
  }

  protected get backlog(): Promise<void> | undefined {
    return this.readers.backlog ?? this.keeper.ledger.journal?.backlog;
  }

  ready(): Promise<void> {
    return this.keeper.ledger.journal?.backlog ?? this.readers.ready();
  }

  protected emitText(kind: ChunkKind, text: string, json: string): void {
    if (kind === 'user_message_chunk')
      return this.emit({ sessionUpdate: kind, content: { type: 'text', text } }, json);
    const journal = this.journalWithRoom(text.length);
    journal.appendText(kind, text);
    for (const attachment of this.readers.live()) attachment.sendText(json, journal.position);
  }

  protected emit(update: Acp.SessionUpdate, json: string): void {
    if (!isStateUpdate(update.sessionUpdate))
      return this.record(this.journalWithRoom(json.length), update, json);
    this.data.note(update);
    this.keeper.markChanged();
    for (const attachment of this.welcomed()) attachment.send(update, json);
  }

  /** Adds to the history, whatever its size. */
  record(
    journal: Journal,
    update: Acp.SessionUpdate,
    json = JSON.stringify(update),
    turn?: string,
  ): void {
    const run = textRunOf(update);
    if (run) journal.appendText(run.kind, run.text, run.messageId);
    else journal.append(json, turn);
    if (isToolUpdate(update)) this.turns.track(update);
    for (const attachment of this.readers.live())
      attachment.send(update, json, journal.position, turn);
  }

  journalWithRoom(bytes: number): Journal {
    const { journal } = this.keeper.ledger;
    const { maxBytes } = this.sessions.options;
    if (!journal) throw new Overrun('the session store failed');
    if (journal.bytes + bytes <= maxBytes) return journal;
    throw new Overrun(
      `the session's history is full: the limit is sessions.maxBytes (${maxBytes}). Start a new session.`,
    );
  }

  override failTool(toolCallId: string): void {
    const { journal } = this.keeper.ledger;
    if (journal)
      this.record(journal, { sessionUpdate: 'tool_call_update', toolCallId, status: 'failed' });
  }

  override announce(before: Settings, known?: string, knower?: Connection): void {
    for (const update of this.settings.changesSince(before)) {
      for (const attachment of this.welcomed()) {
        const knows =
          update.sessionUpdate === known && (!knower || knower === attachment.connection);
        if (!knows) attachment.send(update);
      }
    }
  }

  override update(update: Acp.SessionUpdate): Promise<void> {
    if (this.keeper.isDeleted) return dropped();
    // A handler may keep a session for longer than this process has it open.
    const current = this.queued ? this : this.sessions.reopen(this);
    return current === this ? super.update(update) : current.update(update);
  }

  protected override sendOutsideTurn(given: Acp.SessionUpdate): Promise<void> {
    const { keeper } = this;
    if (isStateUpdate(given.sessionUpdate)) {
      this.send(given);
      return keeper.ledger.journal ? this.ready() : this.reported(keeper.save());
    }
    if (keeper.ledger.journal && !this.between.isWaiting) return super.sendOutsideTurn(given);
    return this.reported(this.between.send(given).then(() => this.ready()));
  }

  ask<T>(method: string, params: object, turn: Turn): Promise<T> {
    return this.audience.ask(method, params, turn);
  }

  clientFor(capability: Capability, turn: Turn): MaybePromise<ClientPort> {
    return this.audience.clientFor(capability, turn);
  }

  async *history(): AsyncGenerator<Acp.SessionUpdate> {
    const { key, keeper } = this.origin ?? this;
    await this.between.recorded;
    yield* conversationOf(pagesOf(this.sessions.store, key, await keeper.ledger.settle()));
  }

  override cancel(): void {
    super.cancel();
    this.turns.cancelElsewhere();
  }

  beginTurn(turn: Turn): Promise<Outcome | undefined> {
    return this.turns.begin(turn);
  }

  endTurn(turn: Turn, outcome: Outcome): Promise<void> {
    return this.turns.end(turn, outcome);
  }

  override prompted(turn: Turn): void {
    this.turns.prompted(turn);
  }

  override joinTurn(call: Call<Acp.PromptRequest>, running: Turn): Promise<void> {
    return this.turns.join(call, running);
  }

  override turnLeft(): void {
    this.keeper.ledger.signal();
    this.sessions.closeIfIdle(this);
  }

  override refresh(): Promise<void> {
    return this.keeper.ledger.refresh();
  }

  async save(): Promise<void> {
    this.data.checkState();
    await this.between.recorded;
    await this.keeper.save();
  }

  /** The attachments whose clients know the session. */
  welcomed(): Attachment[] {
    return this.audience.all.filter((client) => client instanceof Attachment);
  }

  private reported(sending: Promise<void>): Promise<void> {
    sending.catch((error: unknown) =>
      this.host.log.warn(`An update was not stored: ${messageOf(error)}`),
    );
    return handled(sending);
  }
}
