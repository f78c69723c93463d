import { AsyncResource } from 'node:async_hooks';
import { after, DONE, noop } from '../../protocol/async.js';
import type { JsonRpc } from '../../protocol/json-rpc.js';
import { nameLimit } from '../../protocol/limits.js';
import type { RequestError } from '../../protocol/sdk.js';
import type { CloseReason } from '../../transport/link.js';
import type { MessageStream } from '../../transport/message-stream.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { AcpConnection } from '../api/context.js';
import { stopped } from '../core/failures.js';
import type { ListenedSession, SessionListener } from '../core/participant.js';
import type { Session } from '../core/session.js';
import type { AgentDefinition } from '../definition/definition.js';
import { Call } from '../methods/call.js';
import { Caller, type CallerHost } from '../methods/caller.js';
import { disconnect } from '../methods/closing.js';
import type { Credentials } from '../methods/identity.js';
import { runUnanswered } from '../methods/run-call.js';
import { ClientCalls } from './client-calls.js';
import { ConnectionView } from './connection-view.js';
import type { Dialect } from './dialect.js';
import { Gate } from './gate.js';
import { Handshake } from './handshake.js';

export type DialectClass = new (connection: Connection) => Dialect;

/** One client's connection to one agent. It lives on, closed, until its last turn ends. */
export class Connection extends Caller {
  readonly isTrusted = false;
  readonly handshake: Handshake = new Handshake(this);
  private readonly rpc: JsonRpc;
  /** Resolves when the connection is closed and its `@Disconnect()` handler has run. */
  private released: Promise<void> | undefined;
  /** The opening request's `AsyncLocalStorage` context, which a socket's close event lacks. */
  private readonly scope = new AsyncResource('AcpConnection');
  private initializeTimer: NodeJS.Timeout | undefined;
  private ownClient: ClientCalls | undefined;
  private ownView: AcpConnection | undefined;

  constructor(
    host: CallerHost,
    agent: AgentDefinition,
    readonly stream: MessageStream,
    credentials: Credentials,
    private readonly served: readonly DialectClass[],
  ) {
    super(host, agent, credentials);
    this.rpc = stream.open(new Gate(this));
  }

  get dialects(): Dialect[] {
    return this.served.map((Served) => new Served(this));
  }

  get client(): ClientCalls {
    return (this.ownClient ??= new ClientCalls(this, this.rpc));
  }

  get view(): AcpConnection {
    return (this.ownView ??= new ConnectionView(this, {
      closed: () => this.stream.closed.then(noop),
      request: (method, params, options) => this.client.request(method, params, options),
      notify: (method, params, options) => this.client.notify(method, params, options),
      forward: (notification) => this.handshake.dialect.forward(notification),
    }));
  }

  get isOpen(): boolean {
    return !this.released;
  }

  get backlog(): Promise<void> | undefined {
    return this.stream.backlog;
  }

  ready(): Promise<void> {
    return this.stream.ready();
  }

  delivered(): Promise<void> | undefined {
    return this.stream.delivered();
  }

  listen(session: ListenedSession): SessionListener {
    return this.handshake.dialect.listen(session);
  }

  request<T>(method: string, params: unknown, options?: CallOptions): Promise<T> {
    return this.client.request(method, params, options);
  }

  /** Runs `work` in a microtask, with the `AsyncLocalStorage` context of the opening request. */
  runSoon<T>(work: () => Promise<T>): Promise<T> {
    return this.scope.runInAsyncScope(() => DONE.then(work));
  }

  /** Ends the connection unless it is initialized within `limits.initialize`. */
  expectInitialize(): void {
    const { limits } = this.host.settings;
    this.initializeTimer = after(limits.initialize, () => {
      if (!this.advertised) this.refuse(`no initialize came in ${nameLimit(limits, 'initialize')}`);
    });
  }

  initialized(): void {
    clearTimeout(this.initializeTimer);
    this.initializeTimer = undefined;
  }

  /** The client will send nothing more. If it may still read, it gets its answers. */
  inputEnded(reason: CloseReason): void {
    if (reason.kind === 'lost') return void this.close(reason);
    this.rpc.failCalls(closedError(reason));
    void this.drain(reason);
  }

  override async drain(reason: CloseReason): Promise<void> {
    await super.drain(reason);
    this.stream.abort(reason.message);
  }

  close(reason: CloseReason): Promise<void> {
    this.end(reason);
    return (this.released ??= this.scope.runInAsyncScope(() => this.release(reason)));
  }

  protected override sessionLeft(session: Session): void {
    // A turn that goes on releases its own.
    if (!session.hasTurn) this.ownClient?.releaseTerminals(session.id);
  }

  private async release(reason: CloseReason): Promise<void> {
    clearTimeout(this.initializeTimer);
    const error = closedError(reason);
    const closed = this.stream.close(reason);
    const sessionIds = this.sessions.ids;
    this.rpc.failCalls(error);
    await this.leave(error);
    if (this.agent.handlers.has('disconnect')) {
      const params = { reason: reason.message, sessionIds };
      const call = new Call<unknown>(this, 'disconnect', params);
      await runUnanswered(disconnect, call, { isTraced: false });
    }
    await closed;
    void this.calls.idle().then(() => this.host.forget(this));
  }
}

function closedError({ message }: CloseReason): RequestError {
  return stopped(`the connection ended: ${message}`);
}
