import type * as Acp from '@agentclientprotocol/sdk';
import { within } from '../protocol/async.js';
import { ErrorCode, hasCode } from '../protocol/errors.js';
import { END_OF_REPLAY } from '../protocol/extensions.js';
import type { CallOptions } from '../transport/peer-calls.js';
import { appFor, runExtension } from './agent-requests.js';
import { Authenticator } from './authenticator.js';
import type { AgentConnection } from './connection.js';
import { ConsumerRunner } from './consumers.js';
import { AcpConnectionError, ConnectionDropped } from './errors.js';
import { OpenTerminals } from './open-terminals.js';
import type { AcpClientOptions } from './options.js';
import { isObject, parseUpdate } from './parse-update.js';
import { canRestore } from './session-restore.js';
import type { Consumers, SessionState } from './session-state.js';
import { SessionTable } from './session-table.js';
import { type ClientSettings, toSettings } from './settings.js';
import { Supervisor, type SupervisorHost } from './supervisor.js';
import { type InMemoryConnector, toDialers } from './transports/dialers.js';
import type { Turn } from './turn.js';
import { Backpressure } from './update-queue.js';

/** The share of a close that turns and calls get to finish. The transport gets the other half. */
const DRAIN_MS = 5000;

/** The parts of one client, joined. `AcpClient` and `AcpSession` are the user's view of it. */
export class ClientCore implements SupervisorHost {
  readonly settings: ClientSettings;
  readonly backpressure = new Backpressure();
  readonly consumers: Consumers;
  readonly auth: Authenticator;
  readonly sessions: SessionTable;
  readonly terminals: OpenTerminals;
  readonly supervisor: Supervisor;
  readonly turns = new Set<Turn>();
  private readonly reported = new WeakSet<object>();
  private closing: Promise<void> | undefined;

  constructor(
    options: AcpClientOptions,
    inMemory?: InMemoryConnector,
    private readonly onClosed?: () => void,
  ) {
    const settings = (this.settings = toSettings(options));
    const { consumers = [], streamingErrorHandler, logger } = settings;
    this.consumers = new ConsumerRunner([...consumers], streamingErrorHandler, logger);
    this.auth = new Authenticator(settings);
    this.sessions = new SessionTable(this.consumers, this.backpressure);
    this.terminals = new OpenTerminals(settings.terminals, this.report);
    this.supervisor = new Supervisor(toDialers(settings, inMemory), this);
  }

  readonly report = (error: unknown): void => {
    if (error instanceof Error) this.reported.add(error);
    this.consumers.report(error);
  };

  /** Whether the user's error handler has had this error. */
  wasHandled(error: unknown): boolean {
    return Boolean(this.settings.streamingErrorHandler) && this.reported.has(error as object);
  }

  /** A call about one session. If the agent has let the session go, its next use restores it. */
  async callSession<T>(
    session: SessionState,
    connection: AgentConnection,
    send: () => Promise<T>,
    options?: CallOptions & { mayRepeat?: () => boolean },
  ): Promise<T> {
    try {
      return await this.auth.call(connection, send, options);
    } catch (error) {
      const data = hasCode(error, ErrorCode.notFound) && error.data;
      const isGone = isObject(data) && data.sessionId === session.id;
      if (isGone && canRestore(connection)) session.connection = undefined;
      throw error;
    }
  }

  /** Call when done with a session id. Over HTTP each that was named holds a socket. */
  release(sessionId: string): void {
    if (!this.sessions.get(sessionId)) this.supervisor.live?.release(sessionId);
  }

  appFor(connection: AgentConnection): Acp.ClientApp {
    return appFor(this, connection);
  }

  notified(connection: AgentConnection, method: string, params: unknown): boolean {
    if (method === 'session/update') {
      const notification = parseUpdate(params);
      if (notification._meta && connection.tracksPositions) connection.madeProgress = true;
      this.sessions.route(notification, connection);
    } else if (method === END_OF_REPLAY) {
      if (isObject(params)) this.sessions.get(params.sessionId)?.replay?.finish();
    } else if (method.startsWith('_')) {
      const { extNotifications } = this.settings;
      runExtension(extNotifications, method, params, connection.signal)?.catch(this.report);
    } else {
      return false;
    }
    return true;
  }

  hasRunningTurns(): boolean {
    return [...this.turns].some((turn) => turn.isRunning);
  }

  disconnected(connection: AgentConnection, error: AcpConnectionError): void {
    void this.terminals.release((terminal) => terminal.connection === connection);
    const isIdle = !this.hasRunningTurns();
    // An application's own agent stops before its clients do.
    if (isIdle && connection.dialer.kind === 'memory') return;
    const isHarmless = error instanceof ConnectionDropped;
    if (isHarmless || (isIdle && !this.settings.streamingErrorHandler)) {
      this.settings.logger.warn(error.message);
    } else {
      this.report(error);
    }
  }

  close(): Promise<void> {
    return (this.closing ??= this.shutDown());
  }

  private async shutDown(): Promise<void> {
    const error = new AcpConnectionError('The client has been closed.');
    const connection = this.supervisor.live;
    this.supervisor.stop(error);
    for (const session of this.sessions.all()) {
      session.failure ??= error;
      session.cancelTurns();
    }
    if (connection) {
      const turns = Array.from(this.turns, (turn) => turn.handle);
      await within(DRAIN_MS, Promise.allSettled([...turns, connection.plainCallsAnswered()]));
    }
    const closed = this.supervisor.close(error);
    await Promise.all([closed, this.terminals.release(() => true)]);
    for (const turn of this.turns) turn.abandon();
    for (const session of this.sessions.all()) {
      session.complete();
      this.sessions.remove(session);
    }
    this.onClosed?.();
  }
}
