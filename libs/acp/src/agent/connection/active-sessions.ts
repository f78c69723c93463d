import { RequestError } from '../../protocol/sdk.js';
import type { Session } from '../session/session.js';
import type { Connection } from './connection.js';

/** The sessions that are active on one connection. */
export class ActiveSessions {
  private readonly sessions = new Map<string, Session>();
  private clock = 0;

  constructor(private readonly connection: Connection) {}

  get size(): number {
    return this.sessions.size;
  }

  get(id: string): Session | undefined {
    return this.sessions.get(id);
  }

  all(): Session[] {
    return [...this.sessions.values()];
  }

  /** The session that a call names, which has to be active. */
  use(id: string): Session {
    const session = this.sessions.get(id);
    if (session) {
      session.lastUse = ++this.clock;
      return session;
    }
    const { agent, user } = this.connection;
    if (agent.options.requireAuth && !user) throw RequestError.authRequired();
    throw RequestError.sessionNotFound(id);
  }

  add(session: Session): void {
    session.lastUse = ++this.clock;
    this.sessions.set(session.id, session);
  }

  remove(session: Session): void {
    if (this.sessions.get(session.id) !== session) return;
    this.forget(session);
    this.release(session);
  }

  /** The first half of `remove`: calls no longer find the session, but its updates still arrive. */
  forget(session: Session): void {
    this.sessions.delete(session.id);
  }

  release(session: Session): void {
    // A load may have brought it back meanwhile.
    if (this.sessions.get(session.id) === session) return;
    this.connection.releaseTerminals(session);
    session.detach(this.connection);
  }

  removeAll(): void {
    for (const session of this.all()) this.remove(session);
  }

  longestIdle(): Session | undefined {
    let oldest: Session | undefined;
    for (const session of this.sessions.values()) {
      if (!session.turn && session.lastUse < (oldest?.lastUse ?? Infinity)) oldest = session;
    }
    return oldest;
  }
}
