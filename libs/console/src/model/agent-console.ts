import * as acp from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';
import { AUTH_REQUIRED, describe, hasCode, isSessionGone, NOT_FOUND } from './errors.js';
import { type Connection, Link } from './link.js';
import { type Elicitation, type Permission, Questions } from './questions.js';
import { remembered } from './remembered.js';
import { ScratchFiles } from './scratch-files.js';
import { SessionList } from './session-list.js';
import { Session } from './session.js';

const GONE = 'The agent no longer has this session.';
const REPLACED = 'The agent doesn’t have that session, so this is a new one.';
const CANT_LOAD = 'This session ended with its connection: the agent can’t load sessions.';

/** The page's state, and what the user can do with it. */
export class AgentConsole {
  /** Kept for this tab only. */
  readonly token = remembered(sessionStorage, 'token');
  readonly cwd = remembered(localStorage, 'cwd', '/workspace');
  readonly files = new ScratchFiles();
  readonly questions = new Questions();
  readonly sessions: SessionList = new SessionList(
    (id, cwd) => new Session(id, cwd, this.questions, (error) => this.afterTurn(id, error)),
  );
  readonly link = new Link(this.client(), () => void this.enter());
  readonly current = signal<Session | undefined>(undefined);
  /** What the agent said when it asked who is there. */
  readonly signInReason = signal<string | undefined>(undefined);
  /** A failure that belongs to no conversation. */
  readonly alert = signal('');
  /** The address of the session that was open last, where a new tab starts. */
  private readonly last = remembered(localStorage, 'last');
  /** The session that was on screen before the token changed. The next user may not have it. */
  private formerId: string | undefined;
  private readonly restoring = new WeakMap<Session, Connection>();

  get agentName(): string {
    const info = this.link.greeting.value?.agentInfo;
    return info?.title || info?.name || 'the agent';
  }

  get isSigningIn(): boolean {
    return this.signInReason.value !== undefined || this.link.problem.value?.reason === 'token';
  }

  start(): void {
    addEventListener('hashchange', () => void this.enter());
    this.reconnect();
  }

  reconnect(): void {
    this.link.connect(this.token.value);
  }

  useToken(typed: string): void {
    this.token.value = typed.trim().replace(/^Bearer\s+/i, '');
    this.forgetUser();
    this.reconnect();
  }

  async signIn(methodId: string): Promise<void> {
    await this.attempt(async ({ agent }) => {
      await agent.request('authenticate', { methodId });
      await this.enter();
    });
  }

  async signOut(): Promise<void> {
    await this.attempt(async ({ agent }) => {
      await agent.request('logout', {});
      this.forgetUser();
      await this.enter();
    });
  }

  async newSession(): Promise<void> {
    const cwd = this.cwd.value;
    const blank = this.sessions.all.find((session) => session.isBlank && session.cwd === cwd);
    if (blank) return this.show(blank);
    await this.attempt(async (connection) => {
      const response = await connection.agent.request('session/new', { cwd, mcpServers: [] });
      const session = this.sessions.add(response.sessionId, cwd);
      session.updatedAt.value = new Date().toISOString();
      session.attach(connection, response);
      this.show(session);
    });
  }

  async open(session: Session): Promise<void> {
    this.show(session);
    await this.restore(session);
  }

  async delete(session: Session): Promise<void> {
    await this.attempt(async ({ agent }) => {
      await agent.request('session/delete', { sessionId: session.id });
      await this.drop(session);
    });
  }

  listSessions(cursor?: string): Promise<void> {
    return this.attempt((connection) => this.sessions.fetch(connection, cursor));
  }

  private client(): acp.ClientApp {
    return acp
      .client({ name: 'nestjs-acp-console' })
      .onNotification('session/update', ({ params }) =>
        this.sessions.get(params.sessionId)?.receive(params),
      )
      .onRequest('session/request_permission', ({ params, signal }) =>
        this.questions.ask<Permission>('permission', params, signal),
      )
      .onRequest('elicitation/create', ({ params, signal }) =>
        this.questions.ask<Elicitation>('elicitation', params, signal),
      )
      .onRequest('fs/read_text_file', ({ params }) => ({ content: this.files.read(params) }))
      .onRequest('fs/write_text_file', ({ params }) =>
        this.files.write(params.path, params.content),
      );
  }

  /** Opens the session that the address names, on a new connection or at a new address. */
  private async enter(): Promise<void> {
    const connection = this.link.connection.value;
    this.signInReason.value = undefined;
    this.alert.value = '';
    await this.listSessions();
    if (!connection || connection.signal.aborted || this.isSigningIn) return;
    for (const session of this.sessions.all) if (session.turn.value) void this.restore(session);

    const address = new URLSearchParams(location.hash.slice(1) || this.last.value);
    const id = address.get('session') ?? '';
    if (!id) return this.newSession();
    await this.open(
      this.sessions.get(id) ?? this.sessions.add(id, address.get('cwd') ?? this.cwd.value),
    );
  }

  private show(session: Session): void {
    if (this.alert.value === REPLACED) this.alert.value = '';
    this.current.value = session;
    this.last.value = String(new URLSearchParams({ session: session.id, cwd: session.cwd }));
    history.replaceState(null, '', `#${this.last.value}`);
  }

  private restore(session: Session): Promise<void> {
    return this.attempt(async (connection) => {
      if (session.connection.value || this.restoring.get(session) === connection) return;
      if (!canRestore(connection)) return this.end(session, CANT_LOAD);
      this.restoring.set(session, connection);
      try {
        await session.restore(connection);
      } catch (error) {
        if (connection.signal.aborted || hasCode(error, AUTH_REQUIRED)) throw error;
        if (hasCode(error, NOT_FOUND)) await this.end(session, GONE);
        else session.end(`The session can’t be loaded: ${describe(error)}`);
      } finally {
        if (this.restoring.get(session) === connection) this.restoring.delete(session);
      }
    });
  }

  /** A session that is gone stays on screen only if there is something in it to read. */
  private async end(session: Session, reason: string): Promise<void> {
    if (session.transcript.value.entries.length > 0) return session.end(reason);
    const isExpected = this.current.value !== session || this.formerId === session.id;
    const draft = session.draft.value;
    await this.drop(session);
    if (isExpected || !this.current.value) return;
    this.current.value.draft.value ||= draft;
    if (reason === GONE) this.alert.value = REPLACED;
  }

  private async drop(session: Session): Promise<void> {
    session.draft.value = '';
    this.sessions.remove(session);
    if (this.current.value !== session) return;
    this.current.value = undefined;
    await this.newSession();
  }

  private afterTurn(sessionId: string, error: unknown): void {
    this.questions.cancel(sessionId);
    if (hasCode(error, AUTH_REQUIRED)) this.signInReason.value = error.message;
    else void this.listSessions();
    // It was closed or deleted elsewhere. Choosing it in the list tries to load it again.
    if (isSessionGone(error)) this.sessions.get(sessionId)?.end(GONE);
  }

  /** Whoever comes next may be another user, so nothing of the one before stays on screen. */
  private forgetUser(): void {
    this.formerId = this.current.value?.id ?? this.formerId;
    this.current.value = undefined;
    this.signInReason.value = undefined;
    this.sessions.clear();
    this.link.log.clear();
  }

  private async attempt(work: (connection: Connection) => Promise<void>): Promise<void> {
    const connection = this.link.connection.value;
    if (!connection) return;
    try {
      await work(connection);
    } catch (error) {
      if (connection.signal.aborted) return;
      if (hasCode(error, AUTH_REQUIRED)) this.signInReason.value = error.message;
      else this.alert.value = describe(error);
    }
  }
}

function canRestore({ capabilities }: Connection): boolean {
  return Boolean(capabilities.loadSession || capabilities.sessionCapabilities?.resume);
}
