import type * as Acp from '@agentclientprotocol/sdk';
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Observable, Subject } from 'rxjs';
import { RECONNECT } from '../protocol/extensions.js';
import { RequestError } from '../protocol/sdk.js';
import type { AgentConnection } from './connection.js';
import type { ConsumerRunner } from './consumers.js';
import type { AcpNotification, AcpUpdate } from './handlers.js';
import type { ScopedHandlers } from './options.js';
import type { Turn } from './turn.js';
import { type Backpressure, UpdateQueue } from './update-queue.js';

/** How many updates are kept for a watcher that starts late. */
export const KEPT_UPDATES = 10_000;

/** Updates that say how things stand, and so are no repetition when a load sends them. */
const STATE_UPDATES = new Set([
  'available_commands_update',
  'current_mode_update',
  'config_option_update',
  'session_info_update',
  'usage_update',
]);

export type Consumers = ConsumerRunner<AcpNotification, Acp.InitializeResponse>;

/** A load that is under way. */
export interface Replay {
  /** What the user gets of it: everything, what was missed, or nothing that is history. */
  delivers: 'all' | 'missed' | 'state';
  progress(): void;
  finish(): void;
}

/** What the client knows of one session, and the way of its updates to the user. */
export class SessionState {
  id = '';
  readonly queue: UpdateQueue;
  readonly updates$: Observable<AcpUpdate>;
  /** Begins the id of each of this session's turns. */
  readonly turnPrefix = `${randomUUID()}.`;
  /** The connection that it is active on. */
  connection: AgentConnection | undefined;
  attaching: Promise<AgentConnection> | undefined;
  replay: Replay | undefined;
  position: number | undefined;
  /** The turn that the agent is running. */
  turn: Turn | undefined;
  /** The same, or one that waits for its cancel to finish. */
  lastTurn: Turn | undefined;
  turns = 0;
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
  private questions: AbortController | undefined;
  private readonly live = new Subject<AcpUpdate>();
  /** Nobody can subscribe before they have the session, so its first updates are kept for them. */
  private opening: AcpUpdate[] | undefined = [];

  constructor(
    public setup: Acp.NewSessionRequest,
    public handlers: ScopedHandlers,
    private readonly consumers: Consumers,
    backpressure: Backpressure,
  ) {
    this.queue = new UpdateQueue(backpressure);
    this.updates$ = new Observable((subscriber) => {
      for (const update of this.opening?.slice(-KEPT_UPDATES) ?? []) subscriber.next(update);
      return this.live.subscribe(subscriber);
    });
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

  cancelTurns(): void {
    this.lastTurn?.handle.cancel();
    this.turn?.handle.cancel();
    this.dismissQuestions();
  }

  dismissQuestions(): void {
    this.questions?.abort(RequestError.requestCancelled());
    this.questions = undefined;
  }

  /** Takes the answer to new, load, resume or fork. */
  apply({ modes, configOptions, _meta }: Acp.LoadSessionResponse): void {
    if (modes) this.modes = modes;
    if (Array.isArray(configOptions)) this.configOptions = configOptions;
    if (_meta) this.meta = _meta;
  }

  setMode(currentModeId: string): void {
    this.modes = { availableModes: [], ...this.modes, currentModeId };
  }

  advance(meta: AcpNotification['_meta']): void {
    const position = meta?.[RECONNECT.position];
    if (typeof position === 'number') this.position = Math.max(position, this.position ?? 0);
  }

  /** From here on, a subscriber gets only what comes after it. */
  endOpening(): void {
    this.opening = undefined;
  }

  receive(notification: AcpNotification, agent: Acp.InitializeResponse): void {
    const { update } = notification;
    this.advance(notification._meta);
    if (this.replay && this.isRepetition(notification, this.replay)) return;
    this.track(update);
    const turn = this.turn?.claims(update) ? this.turn : undefined;
    this.queue.push(() => {
      const busy = this.consumers.run(notification, agent);
      return busy ? busy.then(() => this.handOver(update, turn)) : this.handOver(update, turn);
    });
  }

  /** Completes `updates$`, behind what is still to be delivered. */
  complete(): void {
    this.queue.push(() => this.live.complete());
  }

  private isRepetition({ update, _meta }: AcpNotification, replay: Replay): boolean {
    replay.progress();
    if (replay.delivers === 'state') return !STATE_UPDATES.has(update.sessionUpdate);
    if (replay.delivers === 'all' || update.sessionUpdate !== 'user_message_chunk') return false;
    const turnId = _meta?.[RECONNECT.turn] ?? update._meta?.[RECONNECT.turn];
    if (typeof turnId !== 'string') return false;
    this.turn?.replayReached(turnId);
    return turnId.startsWith(this.turnPrefix);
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
        break;
    }
  }

  private handOver(update: AcpUpdate, turn: Turn | undefined): Promise<void> | undefined {
    if (this.opening?.push(update) === 2 * KEPT_UPDATES) this.opening.splice(0, KEPT_UPDATES);
    this.live.next(update);
    const { onUpdate } = this.handlers;
    const busy = onUpdate && this.consumers.call((each) => onUpdate(each), update, undefined);
    return busy ? busy.then(() => turn?.deliver(update)) : turn?.deliver(update);
  }
}
