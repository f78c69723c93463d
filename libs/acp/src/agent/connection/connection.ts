import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { noop, within } from '../../protocol/async.js';
import { type AgentCapabilities, RequestError } from '../../protocol/sdk.js';
import type { CloseReason } from '../../transport/link.js';
import type { MessageStream } from '../../transport/message-stream.js';
import { NO_CAPABILITIES } from '../capabilities.js';
import type { AcpConnection } from '../context.js';
import type { AgentDefinition, Invoker } from '../definition/definition.js';
import type { AgentHost } from '../host.js';
import type { ConnectionRequest } from '../options.js';
import type { Session } from '../session/session.js';
import { ActiveSessions } from './active-sessions.js';
import { CallTable } from './call-table.js';
import type { Call } from './call.js';
import { ClientCalls } from './client-calls.js';
import { ConnectionView } from './connection-view.js';
import { connectSdk, runInternally } from './dispatch.js';
import { type Caller, ownerOf } from './identity.js';

/** What a step of a shutdown gets when `shutdownTimeout` has already run out. */
const LAST_CHANCE_MS = 1000;

/** One client's connection to one agent. It lives on, closed, until its last turn ends. */
export class Connection {
  readonly id: string;
  readonly request: ConnectionRequest;
  readonly local: boolean;
  readonly invoker: Invoker;
  readonly calls = new CallTable();
  readonly sessions = new ActiveSessions(this);
  user: unknown;
  /** Fixed when the connection first has a user. */
  owner: string | undefined;
  clientInfo: Acp.Implementation | undefined;
  capabilities = NO_CAPABILITIES;
  /** What the agent answered to `initialize`, once it has. */
  advertised: { capabilities: AgentCapabilities; authMethods: Acp.AuthMethod[] } | undefined;
  /** While `initialize` runs: the notifications that wait for its answer. */
  greeting: string[] | undefined;
  /** Why it takes no more requests. */
  ending: CloseReason | undefined;
  /** Resolves when the connection is closed and its `@Disconnect()` handler has run. */
  private released: Promise<void> | undefined;
  /** The opening request's `AsyncLocalStorage` context, which a socket's close event lacks. */
  private readonly scope = new AsyncResource('AcpConnection');
  private readonly sdk: Acp.AgentConnection;
  private ownClient: ClientCalls | undefined;
  private ownView: AcpConnection | undefined;

  constructor(
    readonly host: AgentHost,
    readonly agent: AgentDefinition,
    readonly stream: MessageStream,
    caller: Caller,
  ) {
    this.id = caller.id ?? randomUUID();
    this.request = caller.request;
    this.local = caller.local;
    this.setUser(caller.user);
    this.invoker = agent.bind();
    this.sdk = connectSdk(this);
  }

  get client(): ClientCalls {
    return (this.ownClient ??= new ClientCalls(this, this.sdk.client));
  }

  get view(): AcpConnection {
    return (this.ownView ??= new ConnectionView(this));
  }

  get isOpen(): boolean {
    return !this.released;
  }

  /** Sets the user. One with another owner ends the connection, after `call` is answered. */
  setUser(user: unknown, call?: Call, request = this.request): void {
    if (user === this.user) return;
    if (user) {
      const owner = ownerOf(this.host.settings, user, request);
      if ((this.owner ??= owner) !== owner) {
        const message = 'this connection belongs to another user';
        this.refuse(message, call);
        throw RequestError.authRequired(undefined, message);
      }
    }
    this.user = user || undefined;
  }

  /** Ends the connection because of who is on it, once `call` has its answer. */
  refuse(message: string, call?: Call): void {
    const reason = (this.ending ??= { kind: 'refused', message });
    void this.calls.idle((other) => other !== call).then(() => this.close(reason));
  }

  /** Closes a session that the client did not ask to close. */
  evict(session: Session): void {
    this.sessions.remove(session);
    void runInternally(this, 'session/close', { sessionId: session.id }, session);
  }

  releaseTerminals(session: Session): void {
    // A turn that goes on releases its own.
    if (!session.turn) this.ownClient?.releaseTerminals(session.id);
  }

  /** The client will send nothing more. If it may still read, it gets its answers. */
  inputEnded(reason: CloseReason): void {
    if (reason.kind === 'lost') return void this.close(reason);
    this.client.fail(closedError(reason));
    void this.drain(reason);
  }

  /** Lets running calls finish within `shutdownTimeout`, cancels and answers the rest, and closes. */
  async drain(reason: CloseReason): Promise<void> {
    this.ending ??= reason;
    const { shutdownTimeout, cancelGrace } = this.host.settings;
    const deadline = performance.now() + shutdownTimeout;
    if (!(await within(shutdownTimeout, this.calls.idle()))) {
      const error = RequestError.requestCancelled(undefined, reason.message);
      const grace = Math.min(cancelGrace, LAST_CHANCE_MS);
      for (const call of this.calls.all()) call.abort(error, grace);
      await within(grace + LAST_CHANCE_MS, this.calls.idle());
    }
    await within(Math.max(deadline - performance.now(), LAST_CHANCE_MS), this.close(reason));
    this.stream.abort(reason.message);
    this.host.forget(this);
  }

  /** Closes at once. Only the turns of stored sessions go on. */
  close(reason: CloseReason): Promise<void> {
    this.ending ??= reason;
    return (this.released ??= this.scope.runInAsyncScope(() => this.release(reason)));
  }

  private async release(reason: CloseReason): Promise<void> {
    const error = closedError(reason);
    const closed = this.stream.close(reason);
    const sessionIds = this.sessions.all().map((session) => session.id);
    const outlives = (call: Call): boolean => Boolean(call.turn && this.host.stored);
    this.client.fail(error);
    for (const call of this.calls.all()) {
      if (call.id !== undefined && !outlives(call)) call.abort(error);
    }
    this.sessions.removeAll();
    await this.calls.idle(outlives);
    await runInternally(this, 'disconnect', { reason: reason.message, sessionIds });
    await closed;
    this.calls
      .idle()
      .then(() => {
        this.sdk.close();
        this.host.forget(this);
      })
      .catch(noop);
  }
}

function closedError({ message }: CloseReason): RequestError {
  return RequestError.requestCancelled(undefined, `the connection ended: ${message}`);
}
