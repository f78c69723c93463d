import { within } from '../protocol/async.js';
import { ConsumerRunner } from './api/consumers.js';
import { AcpConnectionError, ConnectionDropped } from './api/errors.js';
import type { AcpClientOptions } from './api/options.js';
import { type ClientSettings, toSettings } from './api/settings.js';
import { Authenticator } from './core/authenticator.js';
import { Backpressure } from './core/backpressure.js';
import type { AgentConnection, Connector } from './core/connection.js';
import { GivenUpTurns } from './core/given-up-turns.js';
import { connectionHost } from './core/host.js';
import { OpenTerminals } from './core/open-terminals.js';
import type { ClientParts } from './core/parts.js';
import type { Consumers, SessionTurn } from './core/session-state.js';
import { SessionTable } from './core/session-table.js';
import { Supervisor, type SupervisorHost } from './core/supervisor.js';
import { type InMemoryConnector, toDialers } from './transports/dialers.js';

/** The share of a close that turns and calls get to finish. The transport gets the other half. */
const DRAIN_MS = 5000;

/** The parts of one client, joined. `AcpClient` and `AcpSession` are the user's view of it. */
export class ClientCore implements ClientParts, SupervisorHost {
  readonly settings: ClientSettings;
  readonly backpressure: Backpressure;
  readonly consumers: Consumers;
  readonly auth: Authenticator;
  readonly sessions: SessionTable;
  readonly terminals: OpenTerminals;
  readonly supervisor: Supervisor;
  readonly givenUp: GivenUpTurns;
  readonly turns = new Set<SessionTurn>();
  private readonly reported = new WeakSet<object>();
  private closing: Promise<void> | undefined;

  constructor(
    options: AcpClientOptions,
    inMemory?: InMemoryConnector,
    private readonly onClosed?: () => void,
  ) {
    const settings = (this.settings = toSettings(options));
    const { consumers = [], streamingErrorHandler, logger } = settings;
    this.backpressure = new Backpressure(settings.limits);
    this.consumers = new ConsumerRunner([...consumers], streamingErrorHandler, logger);
    this.auth = new Authenticator(settings);
    this.sessions = new SessionTable(this.consumers, this.backpressure);
    this.terminals = new OpenTerminals(settings.terminals, this.report);
    this.givenUp = new GivenUpTurns(this.turns, this.sessions, this.backpressure);
    const host = connectionHost(this);
    // Loaded on first use, so that an app that only serves agents starts sooner.
    const connect: Connector = async (...args) =>
      (await import('./wire/handshake.js')).connector(host)(...args);
    this.supervisor = new Supervisor(toDialers(settings, inMemory), connect, this);
  }

  readonly report = (error: unknown): void => {
    if (error instanceof Error) this.reported.add(error);
    this.consumers.report(error);
  };

  wasHandled(error: unknown): boolean {
    return Boolean(this.settings.streamingErrorHandler) && this.reported.has(error as object);
  }

  hasRunningTurns(): boolean {
    return [...this.turns].some((turn) => turn.isRunning);
  }

  disconnected(connection: AgentConnection, error: AcpConnectionError): void {
    void this.terminals.release((terminal) => terminal.connection === connection);
    const isHarmless = error instanceof ConnectionDropped;
    // A turn that lives on in the agent still waits for its calls of lent tools.
    if (!isHarmless) for (const { terms } of this.sessions.all()) terms.loan?.abortCalls();
    const isIdle = !this.hasRunningTurns();
    // An application's own agent stops before its clients do.
    if (isIdle && connection.dialer.kind === 'memory') return;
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
    this.backpressure.release();
    for (const turn of this.turns) turn.abandon();
    const sessions = this.sessions.all();
    for (const session of sessions) this.sessions.remove(session);
    await Promise.all(sessions.map((session) => session.complete()));
    this.onClosed?.();
  }
}
