import type { Acp } from 'nestjs-acp';
import { type DirectCaller, SessionHandle } from '#internal';
import { ACTIVITY, ErrorCode, hasCode } from '#portable';
import { Reservation } from './reservation.js';
import type { ListedContext } from './task-list.js';
import { TaskSession } from './task-session.js';

/**
 * One request's way to its user's stored sessions, for a protocol that has tasks and no connections.
 * The agent's guards decide what it gets. A missing session and another user's are both -32002.
 */
export class TaskAccess {
  /** What the request holds in memory. */
  readonly held: Reservation;
  private readonly opened = new Set<TaskSession>();
  private readonly forgetShutdown: () => void;

  /** @param cwd The folder of the sessions that it creates. */
  constructor(
    private readonly caller: DirectCaller,
    private readonly cwd: string,
    atShutdown: (action: () => void) => () => void,
  ) {
    this.forgetShutdown = atShutdown(() => this.close());
    this.held = new Reservation(caller);
  }

  get promptCapabilities(): Acp.PromptCapabilities {
    const { agent, advertised } = this.caller;
    const declared = agent.handlers.get('session/prompt')?.prompt ?? {};
    // An agent with its own `initialize` may take more, unless its prompt handler says that it doesn't.
    const { image, audio, embeddedContext } = advertised?.capabilities.promptCapabilities ?? {};
    return {
      image: declared.image ?? image,
      audio: declared.audio ?? audio,
      embeddedContext: declared.embeddedContext ?? embeddedContext,
    };
  }

  /** Whom new sessions would belong to. Without `identify`, it is a guard that finds the user. */
  async owner(): Promise<string> {
    const { caller, cwd } = this;
    if (!caller.user) await caller.checkGuards('session/new', { cwd, mcpServers: [] });
    return caller.sessionOwner;
  }

  /** Passes the guards of `session/load`. No handler runs, and nothing changes. */
  async open(sessionId: string): Promise<TaskSession> {
    await this.caller.checkLoad(sessionId, this.cwd);
    return this.hold(await this.find(sessionId));
  }

  async openOrCreate(sessionId: string): Promise<TaskSession> {
    const { caller, cwd } = this;
    await this.owner();
    const known = await this.find(sessionId).catch(unlessNotFound(undefined));
    known?.close();
    if (known) return this.open(sessionId);
    // Another request may have made it meanwhile.
    const made = await caller
      .call('session/new', { cwd, mcpServers: [] }, { sessionId })
      .catch(unlessNotFound(undefined));
    return made ? this.hold(await this.find(sessionId), { isNew: true }) : this.open(sessionId);
  }

  /** The sessions, the latest first, behind the guards of `session/list`. */
  async *list(cursor?: string): AsyncGenerator<ListedContext> {
    const isOurs = !this.caller.agent.handlers.has('session/list');
    do {
      const page = await this.caller.call<Acp.ListSessionsResponse>('session/list', { cursor });
      const next = (page.sessions.length > 0 && page.nextCursor) || undefined;
      for (const { sessionId, updatedAt, _meta } of page.sessions) {
        yield {
          id: sessionId,
          updatedAt: isOurs && updatedAt ? Date.parse(updatedAt) : undefined,
          isIdle: _meta?.[ACTIVITY.status] === 'idle',
          cursor,
          isOnLastPage: next === undefined,
        };
      }
      cursor = next;
    } while (cursor);
  }

  /** Has a listed session open while `read` runs. */
  async peek<T>(id: string, read: (session: TaskSession) => Promise<T>): Promise<T> {
    const session = new TaskSession(this.caller, await this.find(id));
    return read(session).finally(() => session.close());
  }

  /** Lets go of its sessions. The turns that it submitted go on. */
  close(): void {
    for (const session of this.opened) session.close();
    this.opened.clear();
    this.held.release();
    this.forgetShutdown();
  }

  private find(id: string): Promise<SessionHandle> {
    const { host, agent, sessionOwner } = this.caller;
    return SessionHandle.open(host.backend, { agent: agent.name, owner: sessionOwner }, id);
  }

  private hold(found: SessionHandle, { isNew = false } = {}): TaskSession {
    const session = new TaskSession(this.caller, found, isNew);
    this.opened.add(session);
    return session;
  }
}

/** A `catch` handler that gives `value` for a session that is missing, or was deleted meanwhile. */
export function unlessNotFound<T>(value: T): (error: unknown) => T {
  return (error) => {
    if (hasCode(error, ErrorCode.notFound)) return value;
    throw error;
  };
}
