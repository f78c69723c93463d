import { randomUUID } from 'node:crypto';
import { every, noop } from '../../../protocol/async.js';
import { stackOf } from '../../../protocol/log.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { SessionKey, SessionRecord } from '../../../sessions/session-store.js';
import type { SessionOptions } from '../../api/options.js';
import type {
  Identity,
  Scope,
  SessionArchive,
  SessionBackend,
  SessionPage,
} from '../../core/backend.js';
import type { Cancellation } from '../../core/cancellation.js';
import type { Environment } from '../../core/environment.js';
import { idInUse, overLimit } from '../../core/failures.js';
import { PendingWork } from '../../core/pending-work.js';
import type { Session } from '../../core/session.js';
import { DurableStorage } from './durable-storage.js';
import { copyHistory } from './fork-copy.js';
import { guarded, type Store } from './guarded-store.js';
import { isAbandonedFork, listSessions } from './listing.js';
import { OpenSessions } from './open-sessions.js';
import { OwnerQuota, SESSION_BYTES } from './owner-quota.js';
import { PageSlots } from '../../core/page-slots.js';
import { type Recipient, ReplicaBus, type ReplicaMessage, topicOf } from './replica-bus.js';
import { infoOf } from './session-record.js';
import type { SessionSync, SharedStorage } from './session-sync.js';
import { USER_PREFIX } from './state-charge.js';
import { WriteClock } from './write-clock.js';

/** How many pages of history the process holds for its clients at once. */
const PAGES = 8;
const MOST_PRUNE_MS = 3_600_000;
const LEAST_PRUNE_MS = 100;

/** Sessions in a store, which other processes may share. */
export class DurableBackend implements SessionBackend, SessionArchive, SharedStorage, Recipient {
  readonly archive = this;
  readonly store: Store;
  readonly bus: ReplicaBus;
  readonly clock = new WriteClock();
  readonly slots = new PageSlots(PAGES);
  readonly sessions = new OpenSessions<SessionSync>();
  readonly work = new PendingWork();
  private readonly quota: OwnerQuota;
  private pruner: NodeJS.Timeout | undefined;

  constructor(
    readonly environment: Environment,
    readonly options: Required<SessionOptions>,
  ) {
    this.store = guarded(options.store);
    this.bus = new ReplicaBus(options.store.relay, this);
    this.quota = new OwnerQuota(this.store, options.maxOwnerBytes);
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

  async stop(): Promise<void> {
    clearInterval(this.pruner);
    await this.work.done();
    await this.bus.stop();
  }

  /** The prefix keeps a user from being named `local`. */
  ownerOf({ user, owner, local }: Identity): string {
    if (user) return USER_PREFIX + owner;
    if (local) return 'local';
    if (this.options.anonymous) return 'anonymous';
    throw RequestError.authRequired(undefined, 'stored sessions need a user');
  }

  draft(agent: string, id: string): Session {
    const { session } = new DurableStorage(this, { agent, id });
    session.hold();
    return session;
  }

  inherit(draft: Session, origin: Session): void {
    syncOf(draft).charge.admit(origin.data.owner!, syncOf(origin).record.stateBytes);
    syncOf(draft).forkedFrom = syncOf(origin);
    syncOf(draft).record.apply(syncOf(origin).record.inheritance());
  }

  async create(draft: Session, id: string, owner: string, work: Cancellation): Promise<void> {
    const sync = syncOf(draft);
    const { key, record, forkedFrom } = sync;
    draft.data.id = key.id = id;
    draft.data.owner = owner;
    draft.between.absorbHeld();
    record.checkState();
    record.uid = randomUUID();
    record.isPending = forkedFrom !== undefined;
    const { fields, stored } = record.changes()!;
    const usage = this.quota.of({ agent: key.agent, owner });
    const texts = fields.data!.length + (fields.state?.length ?? 0);
    const bytes = SESSION_BYTES + texts + (forkedFrom?.lease.bytes ?? 0);
    await usage.refresh(bytes);
    if (!usage.hasRoom(bytes)) throw overLimit(`No session was made, because ${usage.fullMessage}`);
    const unreserve = usage.reserve(bytes);
    try {
      await this.insert({ ...key, owner, ...fields, position: 0, bytes: 0 } as SessionRecord);
      stored();
      sync.usage = usage;
      sync.countState();
      this.sessions.get(sync.topic)?.lease.vanish();
      this.sessions.add(sync);
      if (forkedFrom) await copyHistory(this, forkedFrom, sync, work);
      usage.add(bytes);
    } catch (error) {
      if (sync.usage) await this.delete(draft).catch(noop);
      throw error;
    } finally {
      sync.forkedFrom = undefined;
      unreserve();
    }
  }

  async open(draft: Session, owner: string): Promise<Session> {
    const named = syncOf(draft);
    const record = await this.store.get(named.key);
    const known = this.sessions.get(named.topic);
    if (record?.owner !== owner || infoOf(record).isPending) {
      throw RequestError.sessionNotFound(draft.id);
    }
    if (known?.isSameSession(record)) {
      known.session.hold();
      return this.held(known, known.refresh());
    }
    if (known) {
      // One of the two is of a session that has been deleted. Another read tells which.
      await known.lease.verify().catch((error: unknown) => {
        if (!known.session.isGone) throw error;
      });
      return this.open(draft, owner);
    }
    const { sync } = new DurableStorage(this, { ...named.key });
    sync.charge.admit(owner, (record.state ?? record.data).length);
    sync.session.data.owner = owner;
    sync.record.uid = infoOf(record).uid;
    sync.usage = this.quota.of({ agent: record.agent, owner });
    sync.session.hold();
    this.sessions.add(sync);
    sync.lease.adopt(record);
    return this.held(sync, sync.session.writer.needsRepair ? sync.refresh() : undefined);
  }

  list(scope: Scope, query: Parameters<SessionArchive['list']>[1]): Promise<SessionPage> {
    return listSessions(this.store, scope, query);
  }

  settle(session: Session, work: Cancellation): Promise<void> {
    return (session.storage as DurableStorage).commands.settle(work);
  }

  async delete(session: Session): Promise<void> {
    const sync = syncOf(session);
    // After a long pause, its id may be a later session's.
    await sync.lease.verify().catch((error: unknown) => {
      if (!session.isGone) throw error;
    });
    if (!session.isGone) await this.remove(sync.key, session.data.owner!);
    sync.lease.vanish();
  }

  async erase({ agent, owner }: Scope, tryFirst: (id: string) => Promise<unknown>): Promise<void> {
    for (;;) {
      const page = await this.store.list({ agent, owner, limit: 100 });
      if (page.length === 0) return;
      for (const { id } of page) {
        await tryFirst(id).catch(noop);
        await this.remove({ agent, id }, owner);
        const known = this.sessions.get(topicOf({ agent, id }));
        if (known?.session.data.owner === owner) known.lease.vanish();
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
    const { live } = this.sessions;
    for (const sync of topic === undefined ? live.values() : [live.get(topic)]) sync?.look();
  }

  private async held({ session }: SessionSync, ready: Promise<void> | undefined): Promise<Session> {
    try {
      await ready;
      return session;
    } catch (error) {
      session.release();
      throw error;
    }
  }

  private async insert(record: SessionRecord): Promise<void> {
    const { store } = this;
    if (await store.create(record)) return;
    const other = await store.get(record);
    if (!other || !isAbandonedFork({ ...other, isLeased: other.lease !== null })) throw idInUse();
    await store.delete(record);
    if (!(await store.create(record))) throw idInUse();
  }

  private async remove(key: SessionKey, owner: string): Promise<void> {
    const { store } = this;
    await (store.deleteOwned ? store.deleteOwned(key, owner) : store.delete(key));
    this.quota.of({ agent: key.agent, owner }).invalidate();
    this.bus.announce(topicOf(key));
  }

  private async prune(agents: readonly string[]): Promise<void> {
    try {
      for (const agent of agents)
        await this.store.prune(agent, Math.floor(Date.now() - this.options.retention));
    } catch (error) {
      this.environment.log.error('Old sessions could not be deleted', stackOf(error));
    }
  }
}

function syncOf({ storage }: Session): SessionSync {
  return (storage as DurableStorage).sync;
}
