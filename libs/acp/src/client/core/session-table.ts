import { isDeepStrictEqual } from 'node:util';
import type { AgentConnection } from './connection.js';
import { AcpConnectionError } from '../api/errors.js';
import type { AcpNotification } from '../api/handlers.js';
import type { Backpressure } from './backpressure.js';
import type { Consumers, SessionState } from './session-state.js';
import { UpdateQueue } from './update-queue.js';
import { KEPT_UPDATES, sizeOf } from './update-size.js';

/** A client's sessions by id. It finds the one that a message from the agent belongs to. */
export class SessionTable {
  private readonly sessions = new Map<string, SessionState>();
  /** A subagent's session is served as the session that started it. */
  private readonly subagents = new Map<string, SessionState>();
  /** Sessions whose id the agent has not yet told. */
  private readonly unnamed = new Set<SessionState>();
  /** Updates that may be theirs. */
  private readonly early: [AcpNotification, AgentConnection][] = [];
  private earlyBytes = 0;
  /** For the updates of sessions that aren't open here. Only consumers get those. */
  private readonly strays: UpdateQueue;

  constructor(
    private readonly consumers: Consumers,
    private readonly backpressure: Backpressure,
  ) {
    this.strays = new UpdateQueue(backpressure, (error) => consumers.report(error));
  }

  get(id: unknown): SessionState | undefined {
    return this.sessions.get(id as string);
  }

  all(): SessionState[] {
    return [...this.sessions.values()];
  }

  /** The session whose handlers and directories serve a request of the agent's. */
  serving(id: string): SessionState | undefined {
    const known = this.sessions.get(id) ?? this.subagents.get(id);
    if (known) return known;
    // An agent may ask while it sets a session up. That is served if it can't matter which one.
    const [first, ...others] = this.unnamed;
    return others.every(({ terms }) => isDeepStrictEqual(terms, first!.terms)) ? first : undefined;
  }

  /** Keeps updates with unknown ids until the session has been added or removed. */
  expect(session: SessionState): void {
    this.unnamed.add(session);
  }

  add(session: SessionState, id: string): void {
    const namesake = this.sessions.get(id);
    if (namesake) {
      // A restarted agent may count its ids from the start.
      namesake.failure ??= new AcpConnectionError(`The agent gave the id ${id} to a new session.`);
      void namesake.complete();
    }
    session.id = id;
    this.sessions.set(id, session);
    this.named(session);
  }

  remove(session: SessionState): void {
    if (this.sessions.get(session.id) === session) this.sessions.delete(session.id);
    for (const [id, parent] of this.subagents) if (parent === session) this.subagents.delete(id);
    this.named(session);
  }

  route(notification: AcpNotification, connection: AgentConnection): void {
    const { sessionId, update } = notification;
    const session = this.sessions.get(sessionId);
    const owner = session ?? this.subagents.get(sessionId);
    const hasRoom = this.early.length < KEPT_UPDATES.count && this.earlyBytes < KEPT_UPDATES.bytes;
    if (!owner && this.unnamed.size > 0 && hasRoom) {
      this.earlyBytes += sizeOf(notification);
      return void this.early.push([notification, connection]);
    }
    if (owner && update.sessionUpdate === 'subagent_update') {
      this.subagents.set(update.sessionId, owner);
    }
    const queue = owner?.queue ?? this.strays;
    if (session) session.receive(notification, connection.agent);
    else {
      // The buffer is full, and what is in it came first.
      if (!owner) for (const [held, from] of this.takeEarly()) this.toConsumers(queue, held, from);
      this.toConsumers(queue, notification, connection);
    }
    this.backpressure.apply(queue, connection);
  }

  private toConsumers(
    queue: UpdateQueue,
    notification: AcpNotification,
    from: AgentConnection,
  ): void {
    queue.push(() => this.consumers.run(notification, from.agent), notification);
  }

  private takeEarly(): typeof this.early {
    this.earlyBytes = 0;
    return this.early.splice(0);
  }

  private named(session: SessionState): void {
    if (!this.unnamed.delete(session)) return;
    for (const [notification, from] of this.takeEarly()) this.route(notification, from);
  }
}
