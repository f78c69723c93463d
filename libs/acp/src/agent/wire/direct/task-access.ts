import type * as Acp from '@agentclientprotocol/sdk';
import { ErrorCode, hasCode } from '../../../protocol/errors.js';
import type { Session } from '../../core/session.js';
import type { DirectCaller } from './direct-caller.js';
import { checkGuards } from './guard-check.js';
import { Reservation } from './reservation.js';
import { openSession } from './session-reading.js';
import { TaskSession } from './task-session.js';

/**
 * One request's way to its user's stored sessions, for a protocol that has tasks and no connections.
 * The agent's guards decide what it gets. A missing session and another user's are both -32002.
 */
export class TaskAccess {
  /** What the request holds in memory. */
  readonly held: Reservation;
  private readonly opened = new Set<TaskSession>();

  /** @param cwd The folder of the sessions that it creates. */
  constructor(
    private readonly caller: DirectCaller,
    private readonly cwd: string,
  ) {
    this.held = new Reservation(caller);
  }

  get promptCapabilities(): Acp.PromptCapabilities {
    const { agent, advertised } = this.caller;
    const declared = agent.handlers.get('session/prompt')?.prompt ?? {};
    // An agent with its own `initialize` may take more, unless its prompt handler says that it doesn't.
    const { image, audio, embeddedContext } = advertised!.capabilities.promptCapabilities ?? {};
    return {
      image: declared.image ?? image,
      audio: declared.audio ?? audio,
      embeddedContext: declared.embeddedContext ?? embeddedContext,
    };
  }

  /** Whom new sessions would belong to. Without `identify`, it is a guard that finds the user. */
  async owner(): Promise<string> {
    const { caller, cwd } = this;
    if (!caller.user) await checkGuards(caller, 'session/new', { cwd, mcpServers: [] });
    return caller.sessionOwner;
  }

  /** Passes the guards of `session/load`. No handler runs, and nothing changes. */
  async open(sessionId: string): Promise<TaskSession> {
    const { caller, cwd } = this;
    const draft = caller.host.backend.draft(caller.agent.name, sessionId);
    try {
      draft.data.moveTo({ cwd });
      await checkGuards(caller, 'session/load', { sessionId, cwd, mcpServers: [] }, draft);
    } finally {
      draft.release();
    }
    return this.hold(await this.find(sessionId));
  }

  async openOrCreate(sessionId: string): Promise<TaskSession> {
    const { caller, cwd } = this;
    await this.owner();
    const known = await this.find(sessionId).catch(unlessNotFound(undefined));
    known?.release();
    if (known) return this.open(sessionId);
    // Another request may have made it meanwhile.
    const made = await caller
      .call('session/new', { cwd, mcpServers: [] }, { sessionId })
      .catch(unlessNotFound(undefined));
    return made ? this.hold(await this.find(sessionId)) : this.open(sessionId);
  }

  /** The most recently changed sessions, behind the guards of `session/list`. Each is open for one step. */
  async *list(most: number): AsyncGenerator<TaskSession> {
    const ids = new Set<string>();
    let cursor: string | null | undefined;
    do {
      const page = await this.caller.call<Acp.ListSessionsResponse>('session/list', { cursor });
      for (const { sessionId } of page.sessions) ids.add(sessionId);
      cursor = page.sessions.length > 0 ? page.nextCursor : undefined;
    } while (cursor && ids.size < most);
    for (const id of ids) {
      const found = await this.find(id).catch(unlessNotFound(undefined));
      const session = found && new TaskSession(this.caller, found);
      try {
        if (session) yield session;
      } finally {
        session?.close();
      }
    }
  }

  /** Lets go of its sessions. The turns that it submitted go on. */
  close(): void {
    for (const session of this.opened) session.close();
    this.opened.clear();
    this.held.release();
    void this.caller.close();
  }

  private find(id: string): Promise<Session> {
    const { host, agent, sessionOwner } = this.caller;
    return openSession(host.backend, { agent: agent.name, owner: sessionOwner }, id);
  }

  private hold(found: Session): TaskSession {
    const session = new TaskSession(this.caller, found);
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
