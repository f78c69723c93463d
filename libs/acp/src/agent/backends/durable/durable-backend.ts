import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { every, noop } from '../../../protocol/async.js';
import { END_OF_REPLAY_KEY, RECONNECT, TURN_ORDER } from '../../../protocol/extensions.js';
import { stackOf } from '../../../protocol/log.js';
import { RequestError } from '../../../protocol/sdk.js';
import { checkField } from '../../../sessions/check-store.js';
import type {
  OwnedSessionKey,
  SessionKey,
  SessionRecord,
  StoredSessionEvent,
} from '../../../sessions/session-store.js';
import type { SessionSettings } from '../../api/options.js';
import type {
  Identity,
  OverviewPage,
  OverviewQuery,
  QuestionPage,
  QuestionPageQuery,
  Resume,
  Scope,
  SessionBackend,
  SessionPage,
} from '../../core/backend.js';
import type { Cancellation } from '../../core/cancellation.js';
import type { Environment } from '../../core/environment.js';
import { eventOf } from '../../core/event-handlers.js';
import { idInUse, overLimit } from '../../core/failures.js';
import { PendingWork } from '../../core/pending-work.js';
import type { Workspace } from '../../core/session-data.js';
import type { Session } from '../../core/session.js';
import { SET_TITLE } from '../../definition/handlers.js';
import { DUE, DueTurns } from './due-turns.js';
import { DurableStorage } from './durable-storage.js';
import { EventDelivery, storedEvent } from './event-delivery.js';
import { copyHistory } from './fork-copy.js';
import { guarded, type Store } from './guarded-store.js';
import type { RecordChange } from './history-writer.js';
import { isAbandonedFork, listAllSessions, listQuestions, listSessions } from './listing.js';
import { OpenSessions } from './open-sessions.js';
import { OwnerQuota, SESSION_BYTES } from './owner-quota.js';
import { subjectOf, USER_PREFIX } from './owners.js';
import { PageSlots } from '../../core/page-slots.js';
import { type Recipient, ReplicaBus, type ReplicaMessage, topicOf } from './replica-bus.js';
import { infoOf } from './session-record.js';
import type { SessionSync, SharedStorage } from './session-sync.js';
import { WriteClock } from './write-clock.js';

/** How many pages of history the process holds for its clients at once. */
const PAGES = 8;
const MOST_PRUNE_MS = 3_600_000;
const LEAST_PRUNE_MS = 100;

const SESSION_METHODS = ['list', 'resume', 'close', 'delete', 'fork'];
const SERVED = new Set([
  ...['load', ...SESSION_METHODS].map((name) => `session/${name}`),
  SET_TITLE,
  RECONNECT.capability,
  RECONNECT.turnResult,
  TURN_ORDER.capability,
  END_OF_REPLAY_KEY,
]);

/** Sessions in a store, which other processes may share. */
export class DurableBackend implements SessionBackend, SharedStorage, Recipient {
  readonly capabilities = {
    loadSession: true,
    sessionCapabilities: Object.fromEntries(
      [...SESSION_METHODS, 'title'].map((name) => [name, {}]),
    ),
  };
  readonly store: Store;
  readonly bus: ReplicaBus;
  readonly clock = new WriteClock();
  readonly slots = new PageSlots(PAGES);
  readonly sessions = new OpenSessions<SessionSync>();
  readonly work = new PendingWork();
  readonly dueTurns: DueTurns;
  readonly delivery: EventDelivery;
  private readonly syncs = new WeakMap<Session, SessionSync>();
  private readonly quota: OwnerQuota;
  private pruner: NodeJS.Timeout | undefined;

  constructor(
    readonly environment: Environment,
    readonly options: SessionSettings,
  ) {
    this.store = guarded(options.store);
    this.bus = new ReplicaBus(options.store.relay, this, environment.log);
    this.quota = new OwnerQuota(this.store, options.maxOwnerBytes);
    this.dueTurns = new DueTurns(this, environment.log);
    this.delivery = new EventDelivery(environment, this.store);
  }

  serves(name: string): boolean {
    return SERVED.has(name);
  }

  async start(agents: readonly string[]): Promise<void> {
    const { store, retention } = this.options;
    await store.open?.();
    this.bus.start();
    if (retention === Infinity) return;
    await this.prune(agents);
    const interval = Math.min(Math.max(retention / 10, LEAST_PRUNE_MS), MOST_PRUNE_MS);
    this.pruner = every(interval, () => void this.prune(agents));
  }

  startWork(agents: readonly string[], resume: Resume, hasResumable: boolean): void {
    this.dueTurns.start(agents, resume);
    if (hasResumable || this.environment.eventHandlers.has('turnEnd')) this.dueTurns.watchStore();
    this.delivery.start(agents);
  }

  stopWork(): void {
    this.dueTurns.stop();
    this.work.add(this.delivery.stop());
  }

  async stop(): Promise<void> {
    clearInterval(this.pruner);
    await this.work.done();
    await this.bus.stop();
  }

  ownerOf({ user, owner, local }: Identity): string {
    if (user) return USER_PREFIX + owner;
    if (local) return 'local';
    if (this.options.anonymous) return 'anonymous';
    throw RequestError.authRequired(undefined, 'stored sessions need a user');
  }

  draft(agent: string, id: string, workspace: Workspace): Session {
    const { session, core } = this.make({ agent, id }, workspace);
    core.between.hold();
    return session;
  }

  async inherit(draft: Session, originId: string, owner: string): Promise<Session> {
    const fork = this.syncOf(draft);
    const origin = await this.find({ agent: fork.key.agent, owner }, originId);
    return this.held(origin, async () => fork.forkFrom(this.syncOf(origin)));
  }

  async create(draft: Session, id: string, owner: string, work: Cancellation): Promise<void> {
    const sync = this.syncOf(draft);
    const { core, record, forkedFrom } = sync;
    core.data.change({ id, owner });
    core.between.absorbHeld();
    sync.checkState();
    record.identify({ uid: randomUUID(), isPending: forkedFrom && true });
    // All of a new record differs from what is stored.
    const { fields, stored } = record.changes() as RecordChange;
    const created = { ...sync.key, owner, ...fields, position: 0, bytes: 0 } as SessionRecord;
    const usage = this.quota.of({ agent: created.agent, owner });
    const texts = created.data.length + created.state.length;
    const bytes = SESSION_BYTES + texts + (forkedFrom?.lease.bytes ?? 0);
    await usage.refresh(bytes);
    if (!usage.hasRoom(bytes)) throw overLimit(`No session was made, because ${usage.fullMessage}`);
    const unreserve = usage.reserve(bytes);
    try {
      await this.insert(created);
      stored();
      sync.file(usage);
      sync.countState();
      if (forkedFrom) await copyHistory(this, forkedFrom, sync, work);
      usage.add(bytes);
    } catch (error) {
      if (sync.usage) await this.discard(sync).catch(noop);
      throw error;
    } finally {
      sync.forkFrom(undefined);
      unreserve();
    }
  }

  open(draft: Session, owner: string): Promise<Session> {
    const { agent, id } = this.syncOf(draft).key;
    return this.find({ agent, owner }, id);
  }

  async find(scope: Scope, id: string): Promise<Session> {
    const { agent, owner } = scope;
    const record = await this.store.get({ agent, id });
    if (record?.owner !== owner || infoOf(record).isPending) throw RequestError.sessionNotFound(id);
    checkField(record, 'state');
    const known = this.sessions.get(topicOf({ agent, id }));
    if (known?.isSameSession(record)) {
      known.session.hold();
      return this.held(known.session, () => known.refresh());
    }
    if (known) {
      // One of the two is of a session that has been deleted. Another read tells which.
      await this.verify(known);
      return this.find(scope, id);
    }
    const sync = this.make({ agent, id }, { cwd: record.cwd });
    return this.held(sync.session, async () => {
      sync.charge.admit(owner, record.state.length);
      sync.core.data.change({ owner });
      sync.record.identify({ uid: infoOf(record).uid });
      sync.file(this.quota.of(scope));
      sync.lease.adopt(record);
      if (sync.core.writer.needsRepair) await sync.refresh();
    });
  }

  list(scope: Scope, query: Acp.ListSessionsRequest): Promise<SessionPage> {
    return listSessions(this.store, scope, query);
  }

  listAll(query: OverviewQuery): Promise<OverviewPage> {
    return listAllSessions(this.store, query);
  }

  questions(query: QuestionPageQuery): Promise<QuestionPage> {
    return listQuestions(this.store, query);
  }

  askerOf(questionId: string): Promise<OwnedSessionKey | undefined> {
    return this.store.findQuestion(questionId);
  }

  delete(session: Session): Promise<void> {
    const sync = this.syncOf(session);
    return this.discard(sync, this.deleteEventOf?.(sync.ownedKey));
  }

  async erase({ agent, owner }: Scope, tryFirst: (id: string) => Promise<unknown>): Promise<void> {
    for (;;) {
      const page = await this.store.list({ agent, owner, limit: 100 });
      if (page.length === 0) return;
      for (const { id } of page) {
        await tryFirst(id).catch(noop);
        await this.remove({ agent, id, owner }, this.deleteEventOf?.({ agent, id, owner }));
        const known = this.sessions.get(topicOf({ agent, id }));
        if (known?.owner === owner) known.lease.vanish();
      }
    }
  }

  receive(key: SessionKey, from: string, message: ReplicaMessage): void {
    const sync = this.sessions.live.get(topicOf(key));
    if (sync) sync.receive(from, message);
    else if (message.type === 'call')
      void this.bus.send(from, key, { type: 'answer', id: message.id, isGone: true });
  }

  woken(topic?: string): void {
    if (topic === DUE) return this.dueTurns.look();
    const { live } = this.sessions;
    for (const sync of topic === undefined ? live.values() : [live.get(topic)]) sync?.look();
  }

  /** There if the application wants to be told of deletions. */
  private get deleteEventOf(): ((key: OwnedSessionKey) => StoredSessionEvent) | undefined {
    if (!this.environment.eventHandlers.has('delete')) return undefined;
    return (key) => storedEvent(eventOf('delete', subjectOf(key), {}));
  }

  /** A new object for a session, held for the caller. */
  private make(key: SessionKey, workspace: Workspace): SessionSync {
    const { sync } = new DurableStorage(this, key, workspace);
    this.syncs.set(sync.session, sync);
    sync.session.hold();
    return sync;
  }

  private syncOf(session: Session): SessionSync {
    return this.syncs.get(session) as SessionSync;
  }

  /** Gives a held session once it is ready, or lets go of it. */
  private async held(session: Session, prepare: () => Promise<void>): Promise<Session> {
    try {
      await prepare();
      return session;
    } catch (error) {
      session.release();
      throw error;
    }
  }

  /** Ends the session here if the store no longer has it. */
  private async verify({ lease, session }: SessionSync): Promise<void> {
    await lease.verify().catch((error: unknown) => {
      if (!session.isGone) throw error;
    });
  }

  private async insert(record: SessionRecord): Promise<void> {
    const { store } = this;
    if (await store.create(record)) return;
    const other = await store.get(record);
    if (!other || !isAbandonedFork({ ...other, isLeased: other.lease !== null })) throw idInUse();
    await store.delete(record);
    if (!(await store.create(record))) throw idInUse();
  }

  private async discard(sync: SessionSync, event?: StoredSessionEvent): Promise<void> {
    // After a long pause, its id may be a later session's.
    await this.verify(sync);
    if (!sync.session.isGone) await this.remove(sync.ownedKey, event);
    sync.lease.vanish();
  }

  private async remove(
    { owner, ...key }: OwnedSessionKey,
    event?: StoredSessionEvent,
  ): Promise<void> {
    await this.store.deleteOwned(key, owner, event);
    this.quota.of({ agent: key.agent, owner }).invalidate();
    this.bus.announce(topicOf(key));
    if (event) this.delivery.look();
  }

  private async prune(agents: readonly string[]): Promise<void> {
    try {
      for (const agent of agents)
        await this.store.prune(
          agent,
          Math.floor(Date.now() - this.options.retention),
          this.deleteEventOf,
        );
    } catch (error) {
      this.environment.log.error('Old sessions could not be deleted', stackOf(error));
    }
  }
}
