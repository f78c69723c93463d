import type * as Acp from '@agentclientprotocol/sdk';
import {
  advancedPosition,
  backoffDelay,
  type Content,
  ErrorCode,
  isStateUpdate,
  promptIn,
  RECONNECT,
  rewindIn,
  toBlocks,
  turnIn,
  wayToRestore,
} from '#portable';
import type { Question, SessionSnapshot } from './api.js';
import { hasCode, toError } from './codes.js';
import type { Connection } from './connection.js';
import { Conversation } from './conversation.js';
import { RequestError } from './errors.js';
import { Outbox } from './outbox.js';
import type { PromptStore } from './prompt-store.js';
import { Prompt } from './prompt.js';
import { Questions } from './questions.js';
import { Settings } from './settings.js';
import { Snapshots } from './snapshots.js';
import { TurnMarks } from './turn-marks.js';
import { type Outcome, Turns, type TurnsHost } from './turns.js';

const CANT_LOAD = 'This session ended with its connection: the agent can’t load sessions.';
const GONE = 'The agent no longer has this session.';

export type TurnEnd = Outcome & { turn?: string; _meta?: Record<string, unknown> };

/** One conversation, and the way that it is taken up on each new connection. */
export class Session implements TurnsHost {
  readonly snapshots = new Snapshots(() => this.snapshot());
  readonly questions = new Questions(this.snapshots.changed, (id) =>
    this.conversation.markRefused(id),
  );
  readonly settings: Settings;
  readonly outbox: Outbox;
  readonly turns: Turns;
  /** Takes the updates. During a whole replay it is not yet the one that is shown. */
  conversation = new Conversation();
  wasOpened = false;
  isEnded = false;
  /** Settles when the latest attempt to open the session has. */
  opening: Promise<void> = Promise.resolve();
  private shown = this.conversation;
  /** The connection that its messages come on, which may still be restoring it. */
  private source: Connection | undefined;
  private phase: 'new' | 'replaying' | 'resuming' | 'open' = 'new';
  private error: Error | undefined;
  private lastFollowUp: string | undefined;
  private retryTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    readonly id: string,
    readonly cwd: string,
    store: PromptStore,
  ) {
    this.settings = new Settings(id, this.snapshots.changed);
    this.outbox = new Outbox(store, this.snapshots.changed);
    this.turns = new Turns(this, this.outbox, new TurnMarks(store));
  }

  get connection(): Connection | undefined {
    return this.phase === 'open' && this.source?.isOpen && !this.isEnded ? this.source : undefined;
  }

  submit(content: Content, isFollowUp: boolean): Prompt {
    const kind = isFollowUp ? 'followUp' : 'prompt';
    const prompt = Prompt.of(toBlocks(content ?? []), kind, this.shown.position);
    if (prompt.facts.content.every((block) => block.type === 'text' && !block.text?.trim())) {
      prompt.become('returned', new TypeError('The prompt is empty.'));
    } else {
      if (this.isEnded) prompt.become('returned', this.error);
      // The running turn may take a follow-up, so it comes first whether it is taken or not.
      this.outbox.add(prompt, isFollowUp && this.turns.isBusy);
      this.turns.sendNext();
    }
    return prompt;
  }

  cancel(): void {
    this.turns.cancel();
    this.questions.cancel();
  }

  ask(
    type: Question['type'],
    request: Question['request'],
    withdrawn: AbortSignal,
  ): Promise<unknown> {
    const answer = this.questions.ask(type, request, withdrawn);
    // The question and the cancel have crossed.
    if (this.turns.isStopping) this.questions.cancel();
    return answer;
  }

  /** The connection, once the session is open on it. */
  async opened(): Promise<Connection> {
    await this.opening.catch(() => {});
    if (this.connection) return this.connection;
    throw this.error ?? new Error('The session is not connected.');
  }

  /** Takes the answer to `session/new`. */
  begin(connection: Connection, response: Acp.NewSessionResponse): void {
    this.source = connection;
    this.takeAnswer(response);
    this.carryOn(connection, undefined);
  }

  /** Opens the session with its history, or takes it up again. */
  async load(connection: Connection): Promise<void> {
    const { capabilities } = connection;
    const { position } = this.shown;
    const isFirst = !this.wasOpened && capabilities.loadSession;
    const way = isFirst ? 'load' : wayToRestore(capabilities, position);
    if (!way) throw new Error(CANT_LOAD);
    this.source = connection;
    this.phase = way === 'resume' ? 'resuming' : 'replaying';
    this.conversation = way === 'load' ? new Conversation() : this.shown;
    const earlier = { ...this.settings.fields };
    const _meta = way === 'missed' ? { [RECONNECT.after]: position } : undefined;
    const params = { sessionId: this.id, cwd: this.cwd, mcpServers: [], _meta };
    const method = way === 'resume' ? 'session/resume' : 'session/load';
    try {
      await connection.request<Acp.LoadSessionResponse>(method, params, (response) => {
        this.takeAnswer(response);
        if (connection.keepsTurns) this.carryOn(connection, turnIn(response._meta));
      });
      if (connection.keepsTurns) return;
      await this.settings.chooseAgain(connection, earlier);
      this.carryOn(connection, undefined);
    } catch (error) {
      // The next attempt must still know what was chosen.
      this.settings.take({ modes: earlier.modes, configOptions: [...earlier.configOptions] });
      this.conversation = this.shown;
      throw error;
    }
  }

  /** Loads it on a new connection. What may pass is tried again, and anything else ends it. */
  restore(connection: Connection, failures = 0): void {
    clearTimeout(this.retryTimer);
    if (this.isEnded || !connection.isOpen) return;
    this.opening = this.load(connection).catch((thrown: unknown) => {
      if (!connection.isOpen || this.isEnded) return;
      this.error = toError(thrown);
      this.snapshots.changed();
      if (hasCode(thrown, ErrorCode.internal, ErrorCode.cancelled, 429, 503)) {
        const again = (): void => this.restore(connection, failures + 1);
        this.retryTimer = setTimeout(again, backoffDelay(failures));
      } else if (hasCode(thrown, ErrorCode.notFound))
        this.end(new RequestError(ErrorCode.notFound, GONE, thrown.data));
      else if (!hasCode(thrown, ErrorCode.authRequired)) this.end(this.error);
    });
  }

  reopen(): void {
    this.phase = 'new';
    this.restore(this.source!);
  }

  /** With `keepsUnsent`, the stored prompts stay as they are, for the next page to send. */
  end(error: Error, keepsUnsent = false): void {
    if (this.isEnded) return;
    this.isEnded = true;
    this.error = error;
    this.conversation = this.shown;
    clearTimeout(this.retryTimer);
    if (keepsUnsent) this.outbox.stopStoring();
    this.turns.abandon(error);
    this.questions.cancel();
    for (const prompt of this.outbox.prompts) {
      if (prompt.status !== 'returned') this.outbox.set(prompt, 'returned', error);
    }
    this.snapshots.changed();
  }

  receive(notification: Acp.SessionNotification): void {
    const { update, _meta } = notification;
    const { conversation, turns } = this;
    conversation.position = advancedPosition(conversation.position, _meta);
    if (rewindIn(update)) return this.rewind(update);
    if (isStateUpdate(update)) return this.settings.apply(update);
    // Some agents replay their history on a resume too.
    if (this.phase === 'resuming') return;
    const isPrompt = update.sessionUpdate === 'user_message_chunk';
    const turnId = isPrompt ? (promptIn(notification)?.id ?? this.followUpIn(update)) : undefined;
    const isEcho = isPrompt && turnId === undefined && this.connection && turns.expectsEcho;
    if (turnId !== undefined) turns.sawPrompt(turnId, this.source!);
    else if (update.sessionUpdate !== 'notice') turns.sawWork();
    if (!isEcho) conversation.apply(update, turnId);
    this.turnsChanged();
  }

  receiveEnd({ turn, ...outcome }: TurnEnd): void {
    this.conversation.position = advancedPosition(this.conversation.position, outcome._meta);
    this.turns.sawEnd(turn, outcome);
  }

  turnsChanged(): void {
    if (this.conversation === this.shown) this.snapshots.changed();
  }

  turnEnded(): void {
    // During a replay, an open question belongs to a later turn.
    if (this.connection) this.questions.cancel();
    this.turnsChanged();
  }

  private rewind(update: Acp.SessionUpdate): void {
    this.conversation.rewind(update);
    this.turns.sawRewind();
    this.turnsChanged();
  }

  /** Without a store, only its message id shows that a chunk is of this page's follow-up. */
  private followUpIn({ messageId }: Acp.ContentChunk): string | undefined {
    if (messageId && this.outbox.find(messageId)) this.lastFollowUp = messageId;
    return messageId === this.lastFollowUp ? messageId : undefined;
  }

  private takeAnswer(response: Acp.LoadSessionResponse): void {
    this.shown = this.conversation;
    this.shown.position = advancedPosition(this.shown.position, response._meta);
    this.settings.take(response);
  }

  private carryOn(connection: Connection, runningId: string | undefined): void {
    if (this.isEnded) return;
    this.phase = 'open';
    this.wasOpened = true;
    this.error = undefined;
    if (runningId === undefined) this.questions.keepOnly([]);
    this.turns.carryOn(connection, runningId);
    this.snapshots.changed();
  }

  private snapshot(): SessionSnapshot {
    const questions = this.questions.open;
    const activity = questions.length > 0 ? 'waiting' : this.turns.isBusy ? 'running' : 'idle';
    return {
      entries: this.shown.transcript.entries.concat(
        this.outbox.with('sending').map((it) => it.entry),
      ),
      status: this.isEnded ? 'ended' : activity,
      isStopping: this.turns.isStopping,
      isConnected: Boolean(this.connection),
      error: this.error,
      questions,
      answered: this.questions.answered,
      unsent: this.outbox.prompts.map(({ view }) => view),
      notices: this.shown.notices,
      ...this.settings.fields,
    };
  }
}
