import type * as Acp from '@agentclientprotocol/sdk';
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Observable } from 'rxjs';
import { noop } from '../../protocol/async.js';
import { RECONNECT, rewindIn } from '../../protocol/extensions.js';
import type { ToolLoan } from '../../protocol/mcp.js';
import { advancedPosition, isStateUpdate } from '../../protocol/reconnect.js';
import { afterSign, NO_TURN, promptIn, type TurnSign } from '../../protocol/running-turn.js';
import { RequestError } from '../../protocol/sdk.js';
import { CallSource } from '../api/call-handle.js';
import type { ConsumerRunner } from '../api/consumers.js';
import type { AcpNotification, AcpUpdate } from '../api/handlers.js';
import type { ScopedHandlers } from '../api/options.js';
import type { AcpTurn } from '../api/turn.js';
import type { Backpressure } from './backpressure.js';
import type { AgentConnection, SessionSettings } from './connection.js';
import { PromptLine } from './prompt-line.js';
import { UpdateQueue } from './update-queue.js';
import { KEPT_UPDATES } from './update-size.js';

export type Consumers = ConsumerRunner<AcpNotification, Acp.InitializeResponse>;

/** A load or a resume that is under way. */
export interface Replay {
  /** What the user gets of it: everything, what was missed, or nothing that is history. */
  delivers: 'all' | 'missed' | 'state';
  progress?(): void;
  fail?(error: Error): void;
}

/** What a session and the client need of a turn. */
export interface SessionTurn {
  readonly handle: AcpTurn;
  readonly options: ScopedHandlers;
  /** Whether the agent may still be working on it, or it has yet to be sent. */
  readonly isRunning: boolean;
  /** Whether the session's updates and questions are this turn's. */
  readonly isCurrent: boolean;
  readonly isCancelled: boolean;
  /** The connection on which the agent is running it. */
  readonly connection: AgentConnection | undefined;
  /** Counts its updates. */
  readonly updates: number;
  /** Resolves when the agent is done with the turn, or has been given up on. */
  readonly over: Promise<void>;
  readonly traceContext: unknown;
  /** Records an update as it arrives, if it is this turn's. */
  claims(update: AcpUpdate): boolean;
  deliver(update: AcpUpdate): Promise<void> | undefined;
  /** Gives the call with what the turn's earlier updates said about it. */
  addToolCall(update: Acp.ToolCallUpdate): Acp.ToolCallUpdate;
  sawInHistory(turnId: string): void;
  /** Rejects it at once, and tells the agent to stop. */
  fail(error: unknown): void;
  /** Ends a cancelled turn without waiting for the agent or for consumers. */
  abandon(): void;
}

/** What a session is opened with. A later load or resume replaces it whole. */
export interface SessionTerms {
  setup: Acp.NewSessionRequest;
  handlers: ScopedHandlers;
  loan?: ToolLoan;
}

/** What the client knows of one session, and the way of its updates to the user. */
export class SessionState {
  readonly queue: UpdateQueue;
  readonly line = new PromptLine();
  /** The connection that it is active on. */
  connection: AgentConnection | undefined;
  attaching: Promise<AgentConnection> | undefined;
  replay: Replay | undefined;
  position: number | undefined;
  /** The turn that the agent is running. */
  turn: SessionTurn | undefined;
  /** That turn, and those that wait behind it. */
  readonly openTurns = new Set<SessionTurn>();
  /** Counts the times that the user cancelled the session's turns. */
  cancels = 0;
  /** Set once the session can't be used any more. */
  failure: Error | undefined;
  closing: Promise<void> | undefined;
  /** Settles when a closing session has left the table, which may be after an outage. */
  removed: Promise<void> | undefined;
  modes: Acp.SessionModeState | undefined;
  configOptions: Acp.SessionConfigOption[] = [];
  commands: Acp.AvailableCommand[] = [];
  title: string | undefined;
  meta: Record<string, unknown> | undefined;
  /** Whether the user chose a mode, and which options. A restarted agent is told again. */
  readonly chosen = { mode: false, options: new Set<string>() };
  /** Begins the id of each prompt that this client sends in the session. */
  private readonly turnPrefix = `${randomUUID()}.`;
  private turns = 0;
  private wasRewound = false;
  private running = NO_TURN;
  private questions: AbortController | undefined;
  /** Nobody can subscribe before they have the session, so its first updates are kept for them. */
  private readonly watchers = new CallSource<AcpUpdate, void>(noop, KEPT_UPDATES);

  constructor(
    public terms: SessionTerms,
    private readonly consumers: Consumers,
    backpressure: Backpressure,
  ) {
    this.queue = new UpdateQueue(backpressure, (error) => this.overflow(error));
  }

  get id(): string {
    return this.queue.sessionId;
  }

  set id(id: string) {
    this.queue.sessionId = id;
  }

  get updates$(): Observable<AcpUpdate> {
    return this.watchers.handle.updates$;
  }

  /** The connection, if the session can be used on it right now. */
  get attached(): AgentConnection | undefined {
    return this.connection?.isOpen && !this.attaching ? this.connection : undefined;
  }

  /** Aborts when the open permission requests and elicitations are to be answered as cancelled. */
  get questionSignal(): AbortSignal {
    if (this.failure || this.turn?.isCancelled) return AbortSignal.abort();
    this.questions ??= new AbortController();
    setMaxListeners(0, this.questions.signal);
    return this.questions.signal;
  }

  newTurnId(): string {
    return this.turnPrefix + ++this.turns;
  }

  /** Whether the session's updates and questions belong to the prompt with this id. */
  isRunning(turnId: string): boolean {
    return this.running.includes(turnId);
  }

  saw(sign: TurnSign): void {
    this.running = afterSign(this.running, sign);
  }

  cancelTurns(): void {
    this.cancels++;
    for (const turn of this.openTurns) turn.handle.cancel();
    this.dismissQuestions();
  }

  /** Ends the open questions, and the calls of lent tools. */
  dismissQuestions(): void {
    this.questions?.abort(RequestError.requestCancelled());
    this.questions = undefined;
    this.terms.loan?.abortCalls();
  }

  /** Takes the answer to a call that opened the session or changed its settings. */
  apply({ modes, configOptions, commands, _meta }: SessionSettings): void {
    if (modes) this.modes = modes;
    if (Array.isArray(configOptions)) this.configOptions = configOptions;
    if (Array.isArray(commands)) this.commands = commands;
    if (_meta) this.meta = _meta;
    const title = _meta?.[RECONNECT.title];
    if (typeof title === 'string') this.title = title;
  }

  setMode(currentModeId: string): void {
    this.modes = { availableModes: [], ...this.modes, currentModeId };
  }

  advance(meta: AcpNotification['_meta']): void {
    this.position = advancedPosition(this.position, meta);
  }

  /** From here on, a subscriber gets only what comes after it. */
  endOpening(): void {
    this.watchers.stopKeeping();
  }

  receive(notification: AcpNotification, agent: Acp.InitializeResponse): void {
    const { update } = notification;
    this.advance(notification._meta);
    if (this.isRepetition(notification)) return;
    this.track(update);
    const turn = this.turn?.claims(update) ? this.turn : undefined;
    this.queue.push(() => {
      const busy = this.consumers.run(notification, agent);
      return busy ? busy.then(() => this.handOver(update, turn)) : this.handOver(update, turn);
    }, notification);
  }

  /** Completes `updates$`, behind what is still to be delivered, and takes the lent tools back. */
  async complete(): Promise<void> {
    this.queue.push(() => this.watchers.resolve());
    await this.terms.loan?.close();
  }

  private overflow(error: Error): void {
    const { turn, replay } = this;
    if (turn?.isCurrent) turn.fail(error);
    else if (replay?.fail) replay.fail(error);
    else this.consumers.report(error);
  }

  private isRepetition(notification: AcpNotification): boolean {
    const { replay } = this;
    replay?.progress?.();
    if (replay?.delivers === 'state') return !isStateUpdate(notification.update);
    const prompt = replay?.delivers === 'all' ? undefined : promptIn(notification);
    if (!prompt) return false;
    // After a rewind, the application may send another message under one of this client's ids.
    const isReused = this.wasRewound && this.openTurns.size === 0;
    const isOwn = prompt.id.startsWith(this.turnPrefix) && !isReused;
    // Live, the connection tells of the client's turn. Others' prompts count in what it missed.
    if (isOwn || replay) this.saw(prompt);
    if (isOwn) this.turn?.sawInHistory(prompt.id);
    return isOwn;
  }

  private track(update: AcpUpdate): void {
    switch (update.sessionUpdate) {
      case 'current_mode_update':
        return this.setMode(update.currentModeId);
      case 'config_option_update':
        this.configOptions = update.configOptions;
        break;
      case 'available_commands_update':
        this.commands = update.availableCommands;
        break;
      case 'session_info_update':
        if (update.title !== undefined) this.title = update.title ?? undefined;
        this.wasRewound ||= rewindIn(update) !== undefined;
        break;
    }
  }

  private handOver(update: AcpUpdate, turn: SessionTurn | undefined): Promise<void> | undefined {
    this.watchers.emit(update);
    const { onUpdate } = this.terms.handlers;
    const busy = onUpdate && this.consumers.call((each) => onUpdate(each), update, undefined);
    return busy ? busy.then(() => turn?.deliver(update)) : turn?.deliver(update);
  }
}
