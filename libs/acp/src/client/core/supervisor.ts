import { setTimeout as sleep } from 'node:timers/promises';
import { BehaviorSubject } from 'rxjs';
import { after, handled, noop, untilAborted } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { backoffDelay, SOUND_MS } from '../../protocol/reconnect.js';
import { telemetry } from '../../protocol/telemetry/telemetry.js';
import type { Authenticator } from './authenticator.js';
import type { AgentConnection, Connector } from './connection.js';
import type { ClientSettings } from '../api/settings.js';
import { AcpConnectionError, ConnectionDropped } from '../api/errors.js';
import { type Dialer, isNetwork, labelsOf } from '../transports/channel.js';

/** Where a client stands with its agent. A `disconnected` one connects on its next use. */
export type AcpClientState = 'disconnected' | 'connecting' | 'connected' | 'closed';

export interface SupervisorHost {
  readonly settings: ClientSettings;
  readonly report: (error: unknown) => void;
  readonly auth: Authenticator;
  hasRunningTurns(): boolean;
  /** A connection ended, and not by the client's closing. */
  disconnected(connection: AgentConnection, error: AcpConnectionError): void;
}

/** Keeps a client's one connection: tries the transports, and tries again with backoff. */
export class Supervisor {
  readonly state = new BehaviorSubject<AcpClientState>('disconnected');
  /** The last connection that was established. It may have ended. */
  latest: AgentConnection | undefined;
  private dialing: Promise<AgentConnection> | undefined;
  private readonly stopped = new AbortController();
  private readonly closing = new Set<Promise<void>>();
  private failures = 0;
  private nextAttempt = 0;
  /** Set from a drop that the agent's turns survive, until redialing has been given up. */
  private outage: { error: ConnectionDropped; deadline?: number } | undefined;

  constructor(
    private readonly dialers: readonly Dialer[],
    private readonly connector: Connector,
    private readonly host: SupervisorHost,
  ) {}

  /** The connection, if it can be used right now. */
  get live(): AgentConnection | undefined {
    return this.latest?.isOpen && !this.stopped.signal.aborted ? this.latest : undefined;
  }

  /** The live connection, or a new one. Aborting `signal` only stops this caller's wait. */
  async connect(signal?: AbortSignal): Promise<AgentConnection> {
    this.stopped.signal.throwIfAborted();
    signal?.throwIfAborted();
    if (this.live) return this.live;
    this.dialing ??= handled(this.establish().finally(() => (this.dialing = undefined)));
    return untilAborted(this.dialing, signal);
  }

  /** Refuses all further use. The connection stays up until `close()`. */
  stop(error: AcpConnectionError): void {
    this.stopped.abort(error);
    this.state.next('closed');
    this.state.complete();
  }

  async close(error: AcpConnectionError): Promise<void> {
    if (this.dialing) await this.dialing.catch(noop);
    if (this.latest) this.retire(this.latest, error);
    await Promise.all(this.closing);
  }

  private async establish(): Promise<AgentConnection> {
    await this.latest?.lost;
    const { outage } = this;
    const { reconnectTimeout } = this.host.settings;
    const attempt = new AbortController();
    const stop = (): void => attempt.abort();
    this.stopped.signal.throwIfAborted();
    this.stopped.signal.addEventListener('abort', stop);
    if (outage) outage.deadline ??= performance.now() + reconnectTimeout;
    const timer = after(Math.max((outage?.deadline ?? Infinity) - performance.now(), 0), stop);
    this.state.next('connecting');
    try {
      return this.adopt(await this.dial(attempt.signal));
    } catch (error) {
      this.stopped.signal.throwIfAborted();
      this.outage = undefined;
      this.state.next('disconnected');
      if (!outage) throw error;
      const limit = attempt.signal.aborted
        ? ` within reconnectTimeout (${reconnectTimeout} ms)`
        : '';
      const { errors, status, message } = error as AcpConnectionError;
      const failure = new AcpConnectionError(
        `${outage.error.message}\nIt could not be restored${limit}. ${message}`,
        { errors, status },
      );
      if (this.host.hasRunningTurns()) this.host.report(failure);
      throw failure;
    } finally {
      clearTimeout(timer);
      this.stopped.signal.removeEventListener('abort', stop);
    }
  }

  /** One round of the transports; during an outage, rounds until `signal` aborts. */
  private async dial(signal: AbortSignal): Promise<AgentConnection> {
    let failure: AcpConnectionError | undefined;
    do {
      const delay = this.nextAttempt - performance.now();
      if (delay > 0) await sleep(delay, undefined, { signal }).catch(noop);
      // The turns live on the server, so a local fallback can't continue them.
      const remoteOnly = this.outage && this.host.hasRunningTurns();
      const dialers = remoteOnly ? this.dialers.filter(isNetwork) : this.dialers;
      const errors: AcpConnectionError[] = [];
      for (const dialer of dialers) {
        if (signal.aborted) break;
        const outcome = await this.open(dialer, signal);
        if (!(outcome instanceof AcpConnectionError)) return outcome;
        errors.push(outcome);
      }
      if (signal.aborted) break;
      this.backOff();
      failure = noTransportWorked(dialers, errors);
      if (errors.every(({ status }) => status === 401 || status === 403)) break;
    } while (this.outage);
    throw failure ?? new AcpConnectionError('The agent did not answer.');
  }

  private async open(
    dialer: Dialer,
    signal: AbortSignal,
  ): Promise<AgentConnection | AcpConnectionError> {
    let connection: AgentConnection | undefined;
    try {
      // What is left of the last process may hold a lock or a port that the next one needs.
      if (dialer.kind === 'subprocess') await Promise.all(this.closing);
      signal.throwIfAborted();
      connection = await this.connector(dialer, signal, (closed) => this.awaitClosing(closed));
      await this.host.auth.restore(connection, signal);
      signal.throwIfAborted();
      return connection;
    } catch (cause) {
      const error =
        cause instanceof AcpConnectionError ? cause : new AcpConnectionError(messageOf(cause));
      if (connection) this.retire(connection, error);
      if (!this.stopped.signal.aborted) telemetry()?.connectFailures.add(1, labelsOf(dialer));
      return error;
    }
  }

  private adopt(connection: AgentConnection): AgentConnection {
    const since = performance.now();
    this.latest = connection;
    void connection.lost.then((error) => {
      this.retire(connection, error);
      if (this.stopped.signal.aborted) return;
      const wasSound = connection.madeProgress || performance.now() - since > SOUND_MS;
      if (wasSound) this.failures = 0;
      this.backOff();
      // A connection that fails again and again under one turn is one outage.
      const deadline = !wasSound && this.host.hasRunningTurns() ? this.outage?.deadline : undefined;
      this.outage = error instanceof ConnectionDropped ? { error, deadline } : undefined;
      this.state.next('disconnected');
      this.host.disconnected(connection, error);
    });
    this.state.next('connected');
    return connection;
  }

  private backOff(): void {
    this.nextAttempt = performance.now() + backoffDelay(this.failures++);
  }

  private retire(connection: AgentConnection, error: AcpConnectionError): void {
    this.awaitClosing(connection.close(error));
  }

  private awaitClosing(closed: Promise<void>): void {
    this.closing.add(closed);
    void closed.then(() => this.closing.delete(closed));
  }
}

function noTransportWorked(
  dialers: readonly Dialer[],
  errors: AcpConnectionError[],
): AcpConnectionError {
  const lines = errors.map(({ message }, index) => `\n- ${dialers[index]!.label}: ${message}`);
  const { name: _, ...details } = errors.length === 1 ? errors[0]! : { name: '' };
  return new AcpConnectionError(`Could not connect to the agent:${lines.join('')}`, {
    ...details,
    errors,
  });
}
