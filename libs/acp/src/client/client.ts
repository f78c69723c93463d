import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import { noop } from '../protocol/async.js';
import type { ExtensionName } from '../protocol/extensions.js';
import type { CallOptions } from '../transport/peer-calls.js';
import { checkCustomMethod } from './api/methods.js';
import type {
  AcpAuth,
  AcpExistingSessionOptions,
  AcpSessionOptions,
  NonstandardCallOptions,
} from './api/options.js';
import { ClientBuilder } from './builder.js';
import { ClientCore } from './client-core.js';
import { canRestore, demand } from './core/capabilities.js';
import type { AgentConnection } from './core/connection.js';
import { callAgent, callInSession } from './core/session-calls.js';
import { closeSession } from './core/session-close.js';
import { createSession, releaseId, reopenSession, toAbsolute } from './core/session-opener.js';
import { ensureAttached } from './core/session-restore.js';
import type { SessionState } from './core/session-state.js';
import { renameSession } from './core/session-title.js';
import type { AcpClientState } from './core/supervisor.js';
import { AcpSession } from './session.js';

/** Makes a client without the Nest container. It comes from `AcpClient.builder()`. */
export type AcpClientBuilder = ClientBuilder<AcpClient>;

/**
 * Drives one ACP agent. It connects when it is used, and again after the agent has died or the
 * network has dropped. A call that the agent didn't advertise fails with `AcpCapabilityError`.
 */
export class AcpClient implements AsyncDisposable {
  readonly #core: ClientCore;
  readonly #sessions = new WeakMap<SessionState, AcpSession>();

  /** Clients come from `AcpClient.builder()`, `AcpModule.registerClient()` or `AcpClientFactory`. */
  constructor(core: ClientCore) {
    this.#core = core;
  }

  /** Begins a client that needs no Nest container. */
  static builder(): AcpClientBuilder {
    return new ClientBuilder((options) => new AcpClient(new ClientCore(options)));
  }

  /** The agent's last answer to `initialize`: its name, capabilities and auth methods. */
  get agent(): Acp.InitializeResponse | undefined {
    return this.#core.supervisor.latest?.agent;
  }

  /** The kind of transport that last connected. */
  get transport(): 'subprocess' | 'websocket' | 'http' | 'memory' | undefined {
    return this.#core.supervisor.latest?.dialer.kind;
  }

  /** Where it stands with the agent. */
  get state(): AcpClientState {
    return this.#core.supervisor.state.value;
  }

  /** The state now and each change, until the client is closed. */
  get state$(): Observable<AcpClientState> {
    return this.#core.supervisor.state.asObservable();
  }

  /** Connects unless it is connected, and gives the agent's answer to `initialize`. */
  async connect({ signal }: Pick<CallOptions, 'signal'> = {}): Promise<Acp.InitializeResponse> {
    return (await this.#core.supervisor.connect(signal)).agent;
  }

  /** Connects unless it is connected, and resolves once the agent has answered a request. */
  async ping(options?: CallOptions): Promise<void> {
    const connection = await this.#core.supervisor.connect(options?.signal);
    await connection.ping(options);
  }

  /** Signs in with one of `agent.authMethods`, and does so again on each later connection. */
  async authenticate(auth: AcpAuth, options?: CallOptions): Promise<Acp.AuthenticateResponse> {
    const connection = await this.#core.supervisor.connect(options?.signal);
    return this.#core.auth.signIn(connection, auth, options);
  }

  /** Signs out. */
  async logout(options?: CallOptions): Promise<void> {
    const connection = await this.#core.supervisor.connect(options?.signal);
    demand(connection.agent, 'auth.logout');
    await connection.signOut(options);
    this.#core.auth.forget();
    // The agent may have let its sessions go.
    if (!canRestore(connection)) return;
    for (const session of this.#core.sessions.all())
      if (!session.turn) session.connection = undefined;
  }

  /** Starts a conversation. */
  async newSession(session: AcpSessionOptions, options?: CallOptions): Promise<AcpSession> {
    return this.#view(await createSession(this.#core, session, { ...options }));
  }

  /** Opens a stored session. It resolves when consumers and `onUpdate` have had its history. */
  async loadSession(
    session: AcpExistingSessionOptions,
    options: CallOptions = {},
  ): Promise<AcpSession> {
    return this.#view(await reopenSession(this.#core, 'load', session, options));
  }

  /** Opens a stored session, without its history. */
  async resumeSession(
    session: AcpExistingSessionOptions,
    options: CallOptions = {},
  ): Promise<AcpSession> {
    return this.#view(await reopenSession(this.#core, 'resume', session, options));
  }

  /**
   * Starts a session with a copy of another's conversation.
   * @experimental Unstable in the protocol.
   */
  async forkSession(
    session: AcpExistingSessionOptions,
    options?: CallOptions,
  ): Promise<AcpSession> {
    const forkOf = session.sessionId;
    if (!forkOf) throw new TypeError('forkSession() needs a sessionId.');
    // Some agents fork only a session that is active.
    const source = this.#core.sessions.get(forkOf);
    if (source && !source.failure) await ensureAttached(this.#core, source);
    return this.#view(await createSession(this.#core, session, { ...options, forkOf }));
  }

  /** The agent's stored sessions, from all pages. With `cwd`, only those in that directory. */
  async listSessions(
    { cwd, _meta }: Omit<Acp.ListSessionsRequest, 'cursor'> = {},
    options?: CallOptions,
  ): Promise<Acp.SessionInfo[]> {
    const filter = { cwd: cwd == null ? undefined : toAbsolute(cwd), _meta };
    const pages: Acp.SessionInfo[][] = [];
    const cursors = new Set<string>();
    for (let cursor: string | undefined; ;) {
      const list = (connection: AgentConnection): Promise<Partial<Acp.ListSessionsResponse>> => {
        demand(connection.agent, 'sessionCapabilities.list');
        return connection.listSessions({ ...filter, cursor }, options);
      };
      const page = await callAgent(this.#core, list, options);
      pages.push(page.sessions ?? []);
      if (!page.nextCursor) return pages.flat();
      cursor = page.nextCursor;
      if (cursors.has(cursor)) throw new Error("The agent's list of sessions goes in a circle.");
      cursors.add(cursor);
    }
  }

  /**
   * Gives a stored session a title. It resolves to the title that the agent stored.
   * @experimental Unstable in the protocol.
   */
  renameSession(
    session: string | { sessionId: string },
    title: string,
    options?: CallOptions,
  ): Promise<string> {
    const sessionId = typeof session === 'string' ? session : session.sessionId;
    return renameSession(this.#core, sessionId, title, options);
  }

  /** Deletes a stored session. One that is open here is closed first. */
  async deleteSession(
    session: string | { sessionId: string },
    options?: CallOptions,
  ): Promise<void> {
    const sessionId = typeof session === 'string' ? session : session.sessionId;
    demand(await this.connect(options), 'sessionCapabilities.delete');
    const open = this.#core.sessions.get(sessionId);
    if (open) await closeSession(this.#core, open).catch(noop);
    await callAgent(
      this.#core,
      (agent) => agent.deleteSession(sessionId, options),
      options,
    ).finally(() => releaseId(this.#core, sessionId));
  }

  /** Calls a custom method. A `sessionId` among its params has that session restored first. */
  extRequest<Result = unknown>(
    method: ExtensionName,
    params?: object,
    options?: CallOptions,
  ): Promise<Result>;
  /** Calls a method that is outside the protocol's schema, and has no leading underscore either. */
  extRequest<Result = unknown>(
    method: string,
    params: object,
    options: NonstandardCallOptions,
  ): Promise<Result>;
  async extRequest<Result>(
    method: string,
    params: object = {},
    options?: Partial<NonstandardCallOptions>,
  ): Promise<Result> {
    checkCustomMethod(method, options?.nonstandard);
    const session = this.#sessionNamedBy(params);
    const send = (connection: AgentConnection): Promise<Result> =>
      connection.extRequest(method, params, options);
    return session
      ? callInSession(this.#core, session, send, options)
      : callAgent(this.#core, send, options);
  }

  /** Sends a custom notification. It resolves when there is room for more. */
  extNotification(method: ExtensionName, params?: object): Promise<void>;
  /** Sends a notification that is outside the protocol's schema, and has no leading underscore. */
  extNotification(method: string, params: object, options: { nonstandard: true }): Promise<void>;
  async extNotification(
    method: string,
    params: object = {},
    options?: { nonstandard: true },
  ): Promise<void> {
    checkCustomMethod(method, options?.nonstandard);
    const { supervisor } = this.#core;
    const session = this.#sessionNamedBy(params);
    const connection = session
      ? (session.attached ?? (await ensureAttached(this.#core, session)))
      : (supervisor.live ?? (await supervisor.connect()));
    await connection.extNotification(method, params);
  }

  /**
   * Cancels the running turns and ends the connection: gracefully for up to 10 s, then by force. No
   * process that the agent or a terminal started is left. On Windows, those are found only while the agent runs.
   */
  close(): Promise<void> {
    return this.#core.close();
  }

  /** Closes it at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #sessionNamedBy(params: object): SessionState | undefined {
    const session = this.#core.sessions.get((params as { sessionId?: unknown } | null)?.sessionId);
    return session?.failure ? undefined : session;
  }

  #view(state: SessionState): AcpSession {
    const session = this.#sessions.get(state) ?? new AcpSession(this.#core, state);
    this.#sessions.set(state, session);
    return session;
  }
}
