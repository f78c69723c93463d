import type * as Acp from '@agentclientprotocol/sdk';
import { within } from '../../protocol/async.js';
import { newId } from '../../protocol/ids.js';
import { type AgentCapabilities, RequestError } from '../../protocol/sdk.js';
import type { CloseReason } from '../../transport/link.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import { type NegotiatedCapabilities, NO_CAPABILITIES } from '../api/capabilities.js';
import type { AcpConnection, ConnectionRequest } from '../api/context.js';
import type { Identity, SessionBackend } from '../core/backend.js';
import type { Environment } from '../core/environment.js';
import { stopped } from '../core/failures.js';
import type { ListenedSession, Participant, SessionListener } from '../core/participant.js';
import type { Session } from '../core/session.js';
import type { AgentDefinition, Invoker, InvokingCaller } from '../definition/definition.js';
import { type ActiveSession, ActiveSessions } from './active-sessions.js';
import { CallTable } from './call-table.js';
import { type Credentials, ownerOf } from './identity.js';

/** What a step of a shutdown gets when `shutdownTimeout` has already run out. */
export const LAST_CHANCE_MS = 1000;

/** What callers share. */
export interface CallerHost extends Environment {
  readonly backend: SessionBackend;
  /** The application's version, for agents that name none. */
  readonly version: string;
  /** Logs a warning, unless it has been logged. There must be few different ones. */
  warnOnce(message: string): void;
  /** One copy of a value that most connections have alike. */
  share<T extends object>(value: T): T;
  /** The caller has no calls left, and a shutdown need not wait for it. */
  forget(caller: object): void;
}

/** What the two sides said in `initialize`. */
export interface Terms {
  readonly clientInfo: Acp.Implementation | undefined;
  readonly capabilities: NegotiatedCapabilities;
  /** What the agent answered. */
  readonly advertised:
    { capabilities: AgentCapabilities; authMethods: Acp.AuthMethod[] } | undefined;
}

const NO_TERMS: Terms = {
  clientInfo: undefined,
  capabilities: NO_CAPABILITIES,
  advertised: undefined,
};

/** Somebody who calls one agent's methods: a connection, or code in this process. */
export abstract class Caller implements Participant, InvokingCaller, Identity {
  readonly id: string;
  readonly httpRequest: ConnectionRequest;
  readonly local: boolean;
  readonly isStdio: boolean | undefined;
  readonly invoker: Invoker;
  readonly calls = new CallTable();
  readonly sessions = new ActiveSessions((session) => this.sessionLeft(session));
  private ownUser: unknown;
  private ownOwner: string | undefined;
  private ownTerms = NO_TERMS;
  private endReason: CloseReason | undefined;

  constructor(
    readonly host: CallerHost,
    readonly agent: AgentDefinition,
    credentials: Credentials,
  ) {
    this.id = credentials.id ?? newId();
    this.httpRequest = credentials.request;
    this.local = credentials.local;
    this.isStdio = credentials.isStdio;
    if (credentials.owner === undefined) this.setUser(credentials.user);
    else [this.ownUser, this.ownOwner] = [credentials.user, credentials.owner];
    this.invoker = agent.bind();
  }

  abstract readonly isTrusted: boolean;
  /** What handlers see of it. */
  abstract readonly view: AcpConnection;
  abstract readonly backlog: Promise<void> | undefined;
  abstract ready(): Promise<void>;
  abstract delivered(): Promise<void> | undefined;
  abstract listen(session: ListenedSession): SessionListener;
  abstract request<T>(method: string, params: unknown, options?: CallOptions): Promise<T>;
  /** Ends it at once. Only the turns of stored sessions go on. */
  abstract close(reason: CloseReason): Promise<void>;

  get user(): unknown {
    return this.ownUser;
  }

  /** Fixed when the caller first has a user. */
  get owner(): string | undefined {
    return this.ownOwner;
  }

  get terms(): Terms {
    return this.ownTerms;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.ownTerms.capabilities;
  }

  get advertised(): Terms['advertised'] {
    return this.ownTerms.advertised;
  }

  /** Why it takes no more requests. */
  get ending(): CloseReason | undefined {
    return this.endReason;
  }

  /** Whom the memory that it uses counts for. */
  get payer(): unknown {
    return this.owner ?? this;
  }

  /** Whom its sessions belong to. It throws if it can have none. */
  get sessionOwner(): string {
    return this.host.backend.ownerOf(this);
  }

  /** The session that a call names, which has to be active. */
  use(id: string): ActiveSession {
    const active = this.sessions.use(id);
    if (active) return active;
    if (this.agent.options.requireAuth && !this.user) throw RequestError.authRequired();
    throw RequestError.sessionNotFound(id);
  }

  agree(terms: Partial<Terms>): void {
    this.ownTerms = { ...this.ownTerms, ...terms };
  }

  setUser(user: unknown, call?: object, request = this.httpRequest): void {
    if (user === this.user) return;
    if (user) {
      const owner = ownerOf(this.host.settings, user, request);
      if ((this.ownOwner ??= owner) !== owner) {
        const message = 'this connection belongs to another user';
        this.refuse(message, call);
        throw RequestError.authRequired(undefined, message);
      }
    }
    this.ownUser = user || undefined;
  }

  refuse(message: string, call?: object): void {
    const reason = this.end({ kind: 'refused', message });
    void this.calls.idle((other) => other !== call).then(() => this.close(reason));
  }

  /** Lets running calls finish or leave within `shutdownTimeout`, cancels and answers the rest, and closes. */
  async drain(reason: CloseReason): Promise<void> {
    this.end(reason);
    const { shutdownTimeout, cancelGrace } = this.host.settings;
    const deadline = performance.now() + shutdownTimeout;
    for (const call of this.calls.all()) call.handOver();
    if (!(await within(shutdownTimeout, this.calls.idle()))) {
      const grace = Math.min(cancelGrace, LAST_CHANCE_MS);
      for (const call of this.calls.all()) {
        call.handOver(true);
        call.abort(stopped(reason.message), grace);
      }
      await within(grace + LAST_CHANCE_MS, this.calls.idle());
    }
    await within(Math.max(deadline - performance.now(), LAST_CHANCE_MS), this.close(reason));
    this.host.forget(this);
  }

  /** Takes no more requests. Gives the first reason for that. */
  protected end(reason: CloseReason): CloseReason {
    return (this.endReason ??= reason);
  }

  /** Aborts its calls and leaves its sessions. Resolves when only the calls that outlive it run. */
  protected leave(error: RequestError): Promise<void> {
    for (const call of this.calls.all()) {
      if (!call.isNotification && !call.outlivesCaller) call.abort(error);
    }
    this.sessions.removeAll();
    return this.calls.idle((call) => call.outlivesCaller);
  }

  protected sessionLeft(_session: Session): void {}
}
