import type * as Acp from '@agentclientprotocol/sdk';
import { ACTIVITY, ErrorCode, USER_TAG } from '#portable';
import type { AgentSnapshot, ListedSession } from './api.js';
import { hasCode, toError } from './codes.js';
import type { Connection } from './connection.js';
import type { RequestError } from './errors.js';
import type { ConnectOptions, PromptStorage } from './options.js';
import { defaultStorage, PromptStore } from './prompt-store.js';
import { Questions } from './questions.js';
import { Redialer } from './redialer.js';
import { Router } from './router.js';
import { Session } from './session.js';
import { Snapshots } from './snapshots.js';
import { type Endpoint, endpointOf } from './socket.js';

/** How often a call that does no harm when repeated is sent, if its connections are lost. */
const MOST_TRIES = 3;

/** An agent's connection and its open sessions. */
export class Agent {
  readonly snapshots = new Snapshots(() => this.snapshot());
  readonly questions = new Questions(this.snapshots.changed);
  readonly redialer: Redialer;
  private readonly router: Router;
  private readonly endpoint: Endpoint;
  private readonly storage: PromptStorage | null | undefined;
  private readonly loading = new Map<string, Promise<Session>>();
  /** A load moves a session to the folder that it names, so the listed one is remembered. */
  private readonly listed = new Map<string, Acp.SessionInfo>();
  private authError: Error | undefined;
  /** The server's tag for the user, if there is one. */
  private user: unknown;

  constructor(options: ConnectOptions) {
    this.endpoint = endpointOf(options);
    this.storage = options.storage === undefined ? defaultStorage() : options.storage;
    const router = (this.router = new Router(this.questions, options.onRequest));
    this.redialer = new Redialer(this.endpoint, options, {
      notified: (method, params) => router.notified(method, params),
      asked: (method, params, withdrawn) => router.asked(method, params, withdrawn),
      refused: (error) => this.refused(error),
      connectionChanged: () => this.connectionChanged(),
    });
  }

  async newSession(cwd = '/'): Promise<Session> {
    const connection = await this.redialer.connected();
    let session!: Session;
    const take = (response: Acp.NewSessionResponse): void => {
      const store = this.storeOf(response.sessionId);
      // What is stored under this id was written in another session.
      store.clear();
      session = new Session(response.sessionId, cwd, store);
      session.begin(connection, response);
      this.router.addNew(session);
    };
    await this.router.whileCreating(() =>
      connection.request('session/new', { cwd, mcpServers: [] }, take),
    );
    return session;
  }

  loadSession(id: string, cwd: string | undefined): Promise<Session> {
    const open = this.router.sessions.get(id);
    if (!this.loading.has(id)) {
      if (open && !open.isEnded) return Promise.resolve(open);
      this.loading.set(
        id,
        this.load(id, cwd).finally(() => this.loading.delete(id)),
      );
    }
    return this.loading.get(id)!;
  }

  /** Reads pages until there are no more, or until `isEnough`. */
  async listSessions(
    cwd: string | undefined,
    isEnough: (sessions: Map<string, ListedSession>) => boolean,
  ): Promise<ListedSession[]> {
    // A session that changes between two pages can be on both.
    const sessions = new Map<string, ListedSession>();
    const cursors = new Set<string | undefined>();
    for (let cursor: string | undefined; !cursors.has(cursor) && !isEnough(sessions);) {
      cursors.add(cursor);
      const page = await this.repeatable((connection) =>
        connection.request<Acp.ListSessionsResponse>('session/list', { cwd, cursor }),
      );
      for (const info of page.sessions) {
        const status = info._meta?.[ACTIVITY.status] as ListedSession['status'];
        sessions.set(info.sessionId, { ...info, id: info.sessionId, ...(status && { status }) });
        this.listed.set(info.sessionId, info);
      }
      cursor = page.nextCursor ?? undefined;
    }
    return [...sessions.values()];
  }

  async renameSession(sessionId: string, title: string): Promise<void> {
    await this.repeatable((it) => it.request('session/set_title', { sessionId, title }));
    const update = { sessionUpdate: 'session_info_update', title } as const;
    this.router.sessions.get(sessionId)?.settings.apply(update);
  }

  async deleteSession(sessionId: string): Promise<void> {
    await this.repeatable((connection) => connection.request('session/delete', { sessionId }));
    this.router.sessions.get(sessionId)?.end(new Error('The session was deleted.'));
    this.router.sessions.delete(sessionId);
    this.takeUnsent(sessionId);
  }

  takeUnsent(sessionId: string): Acp.ContentBlock[][] {
    const store = this.storeOf(sessionId);
    const contents = store.load().map(({ facts }) => facts.content);
    store.clear();
    return contents;
  }

  async authenticate(methodId: string): Promise<void> {
    const connection = await this.redialer.connected();
    const { _meta } = await connection.request<Acp.AuthenticateResponse>('authenticate', {
      methodId,
    });
    this.user = _meta?.[USER_TAG];
    this.authError = undefined;
    this.snapshots.changed();
    for (const session of this.restorable) {
      await session.opening;
      if (!session.connection) session.restore(connection);
      await session.opening;
    }
  }

  /** Runs `call` on the live connection, and again on the next one if that is lost. */
  async repeatable<T>(call: (connection: Connection) => Promise<T>): Promise<T> {
    for (let tries = 1; ; tries++) {
      const connection = await this.redialer.connected();
      try {
        return await call(connection);
      } catch (error) {
        if (connection.isOpen || tries === MOST_TRIES) throw error;
      }
    }
  }

  private get restorable(): Session[] {
    return [...this.router.sessions.values()].filter(({ wasOpened }) => wasOpened);
  }

  private async load(id: string, given: string | undefined): Promise<Session> {
    const { capabilities } = await this.redialer.connected();
    if (!given && !this.listed.has(id) && capabilities.sessionCapabilities?.list) {
      await this.listSessions(undefined, (sessions) => sessions.has(id));
    }
    const info = this.listed.get(id);
    return this.repeatable(async (connection) => {
      const session = new Session(id, given ?? info?.cwd ?? '/', this.storeOf(id));
      session.settings.fields.title = info?.title ?? undefined;
      this.router.sessions.set(id, session);
      try {
        await session.load(connection);
        return session;
      } catch (error) {
        session.end(toError(error), true);
        this.router.sessions.delete(id);
        throw error;
      }
    });
  }

  private storeOf(sessionId: string): PromptStore {
    return new PromptStore(this.storage, this.endpoint.url, sessionId, this.user);
  }

  private refused(error: RequestError): void {
    if (!hasCode(error, ErrorCode.authRequired)) return;
    this.authError = error;
    this.snapshots.changed();
  }

  private connectionChanged(): void {
    const { live, isClosed, error } = this.redialer;
    if (live) [this.authError, this.user] = [undefined, live.info._meta?.[USER_TAG]];
    for (const session of this.restorable) {
      if (isClosed) session.end(error!, true);
      else if (live) session.restore(live);
      session.snapshots.changed();
    }
    this.snapshots.changed();
  }

  private snapshot(): AgentSnapshot {
    const { live, latest, isClosed, error } = this.redialer;
    return {
      status: isClosed ? 'closed' : live ? 'connected' : 'reconnecting',
      error,
      info: latest!.info,
      authError: this.authError,
      questions: this.questions.open,
    };
  }
}
