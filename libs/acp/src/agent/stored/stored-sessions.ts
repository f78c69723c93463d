import { every, noop } from '../../protocol/async.js';
import { stackOf } from '../../protocol/log.js';
import { RequestError } from '../../protocol/sdk.js';
import type { SessionKey } from '../../sessions/session-store.js';
import type { Call } from '../connection/call.js';
import type { Connection } from '../connection/connection.js';
import { CountedSet } from '../counted-set.js';
import type { AgentHost } from '../host.js';
import type { Method } from '../methods/method.js';
import type { SessionOptions } from '../options.js';
import { guarded, type Store } from './guarded-store.js';
import { storedMethods } from './methods/table.js';
import { type Letter, Mail, type Recipient, topicOf } from './replicas/mail.js';
import { StoredSession } from './stored-session.js';

const MOST_PRUNE_MS = 3_600_000;
const LEAST_PRUNE_MS = 100;

/** The stored sessions that one process has open: one object for each, whoever is attached. */
export class StoredSessions implements Recipient {
  readonly methods: ReadonlyMap<string, Method> = storedMethods(this);
  readonly store: Store;
  readonly mail: Mail;
  /** By topic. */
  private readonly sessions = new Map<string, StoredSession>();
  private readonly holds = new CountedSet<StoredSession>();
  private readonly work = new Set<Promise<unknown>>();
  private pruner: NodeJS.Timeout | undefined;

  constructor(
    readonly host: AgentHost,
    readonly options: Required<SessionOptions>,
  ) {
    this.store = guarded(options.store);
    this.mail = new Mail(options.store.relay, this);
  }

  async start(agents: readonly string[]): Promise<void> {
    const { store, retention } = this.options;
    await store.open?.();
    this.mail.start();
    if (retention === Infinity) return;
    await this.prune(agents);
    const interval = Math.min(Math.max(retention / 10, LEAST_PRUNE_MS), MOST_PRUNE_MS);
    this.pruner = every(interval, () => void this.prune(agents));
  }

  async stop(): Promise<void> {
    clearInterval(this.pruner);
    while (this.work.size > 0) await Promise.all(this.work);
    for (const session of this.sessions.values()) this.close(session);
    await this.mail.stop();
  }

  /** Whom a connection's sessions belong to. The prefix keeps a user from being named `local`. */
  ownerOf({ user, owner, local }: Connection): string {
    if (user) return `user:${owner}`;
    if (local) return 'local';
    if (this.options.anonymous) return 'anonymous';
    throw RequestError.authRequired(undefined, 'stored sessions need a user');
  }

  /** The caller's session, open until the call ends. Somebody else's looks like a missing one. */
  async open(call: Call, id: string): Promise<StoredSession> {
    const { connection } = call;
    const owner = this.ownerOf(connection);
    const key = { agent: connection.agent.name, id };
    const record = await this.store.get(key);
    if (record?.owner !== owner) throw RequestError.sessionNotFound(id);
    call.throwIfAborted();
    const known = this.sessions.get(topicOf(key));
    // It was deleted elsewhere, and another owner has taken its id.
    if (known && known.owner !== owner) known.keeper.vanished();
    const session = this.keep(
      call,
      known?.owner === owner ? known : new StoredSession(this, key, owner),
    );
    if (session === known) await session.keeper.ledger.refresh();
    else session.keeper.ledger.adopt(record);
    return session;
  }

  /** Keeps a session open until the call ends. */
  keep(call: Call, session: StoredSession): StoredSession {
    this.sessions.set(session.keeper.topic, session);
    void this.holding(session, call.ended);
    return session;
  }

  /** Keeps a session, and the store, open until `work` settles. */
  holding<T>(session: StoredSession, work: Promise<T>): Promise<T> {
    this.holds.add(session);
    const over: Promise<void> = work.then(noop, noop).then(() => {
      this.work.delete(over);
      this.holds.delete(session);
      this.closeIfIdle(session);
    });
    this.work.add(over);
    return work;
  }

  isOpen(session: StoredSession): boolean {
    return this.sessions.get(session.keeper.topic) === session;
  }

  /** The object that stands for this session now. */
  reopen(session: StoredSession): StoredSession {
    const current = this.sessions.get(session.keeper.topic) ?? session;
    this.sessions.set(session.keeper.topic, current);
    queueMicrotask(() => this.closeIfIdle(current));
    return current;
  }

  closeIfIdle(session: StoredSession): void {
    const { readers, turn, turns } = session;
    if (readers.all.length === 0 && !turn && !turns.running && this.holds.count(session) === 0)
      this.close(session);
  }

  close(session: StoredSession): void {
    if (this.isOpen(session)) this.sessions.delete(session.keeper.topic);
    session.keeper.follower.follow(undefined);
  }

  receive(key: SessionKey, from: string, letter: Letter): void {
    const session = this.sessions.get(topicOf(key));
    if (session) session.keeper.receive(from, letter);
    else if (letter.type === 'call')
      void this.mail.send(from, key, { type: 'answer', id: letter.id, isGone: true });
  }

  woken(topic?: string): void {
    const sessions = topic === undefined ? this.sessions.values() : [this.sessions.get(topic)];
    for (const session of sessions) session?.keeper.look();
  }

  private async prune(agents: readonly string[]): Promise<void> {
    try {
      for (const agent of agents)
        await this.store.prune(agent, Math.floor(Date.now() - this.options.retention));
    } catch (error) {
      this.host.log.error('Old sessions could not be deleted', stackOf(error));
    }
  }
}
