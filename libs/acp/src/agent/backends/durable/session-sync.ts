import { noop } from '../../../protocol/async.js';
import { stackOf } from '../../../protocol/log.js';
import { checkField } from '../../../sessions/check-store.js';
import type {
  LeasedSession,
  OwnedSessionKey,
  SessionKey,
  StoredSessionEvent,
} from '../../../sessions/session-store.js';
import type { SessionSettings } from '../../api/options.js';
import type { Verdict } from '../../core/advance.js';
import type { Environment } from '../../core/environment.js';
import { ExposedError } from '../../core/failures.js';
import type { PageSlots } from '../../core/page-slots.js';
import type { PendingWork } from '../../core/pending-work.js';
import { isAttended } from '../../core/queue.js';
import type { SessionCore } from '../../core/session-core.js';
import { Session } from '../../core/session.js';
import type { DueTurns } from './due-turns.js';
import type { EventDelivery } from './event-delivery.js';
import { Follower } from './follower.js';
import type { Store } from './guarded-store.js';
import { HistoryReader } from './history-reader.js';
import type { RecordChange } from './history-writer.js';
import { LeaseHolder, type LeaseOwner } from './lease-holder.js';
import type { OpenSessions } from './open-sessions.js';
import type { OwnerUsage } from './owner-quota.js';
import { RemoteClients } from './remote-clients.js';
import { type ReplicaBus, type ReplicaMessage, topicOf, type WriteCommand } from './replica-bus.js';
import { infoOf, RecordTracker } from './session-record.js';
import { StateCharge } from './state-charge.js';
import type { WriteClock } from './write-clock.js';

/** What the stored sessions of one process share. */
export interface SharedStorage {
  readonly environment: Environment;
  readonly options: SessionSettings;
  readonly store: Store;
  readonly bus: ReplicaBus;
  readonly clock: WriteClock;
  readonly slots: PageSlots;
  readonly sessions: OpenSessions<SessionSync>;
  readonly work: PendingWork;
  readonly dueTurns: DueTurns;
  readonly delivery: EventDelivery;
}

/** Keeps a session in step with its record, which other processes write too. */
export class SessionSync implements LeaseOwner {
  readonly session: Session;
  readonly record: RecordTracker;
  readonly lease: LeaseHolder;
  readonly reader: HistoryReader;
  readonly follower: Follower;
  readonly remote: RemoteClients;
  readonly charge: StateCharge;
  /** There once the session is in the store. Until then, its id may change. */
  private filed: { topic: string; usage: OwnerUsage } | undefined;
  private origin: SessionSync | undefined;
  private hasChanges = false;
  /** The events for the next write. */
  private events: StoredSessionEvent[] | undefined;
  private nextRead: Promise<void> | undefined;

  constructor(
    private readonly shared: SharedStorage,
    private readonly agent: string,
    readonly core: SessionCore,
  ) {
    const { store, bus, clock, slots } = shared;
    this.session = new Session(core);
    const isWatched = shared.environment.eventHandlers.has('turnEnd');
    this.record = new RecordTracker(
      core.data,
      core.inbox,
      (bytes) => this.refusalOf(bytes),
      isWatched,
    );
    this.lease = new LeaseHolder(store, clock, bus.address, this);
    this.reader = new HistoryReader(store, slots, this.lease, core.inbox);
    this.follower = new Follower(bus, this.lease, core.router, () => this.look());
    this.remote = new RemoteClients(bus, this.lease, core.router);
    this.charge = new StateCharge(shared.environment.memory);
  }

  get key(): SessionKey {
    return { agent: this.agent, id: this.core.id };
  }

  get topic(): string {
    return this.filed?.topic ?? topicOf(this.key);
  }

  get owner(): string {
    return this.core.data.fields.owner ?? '';
  }

  get ownedKey(): OwnedSessionKey {
    return { ...this.key, owner: this.owner };
  }

  /** What its owner keeps, once it is in the store. */
  get usage(): OwnerUsage | undefined {
    return this.filed?.usage;
  }

  /** For a fork that is not whole yet: whose history it has. */
  get forkedFrom(): SessionSync | undefined {
    return this.origin;
  }

  /** Who reads its history. A session that is not stored yet has none, and its id may be another's. */
  get historySource(): HistoryReader | undefined {
    return this.origin?.reader ?? (this.filed && this.reader);
  }

  get hasOpenTurn(): boolean {
    return this.core.inbox.queue.running !== null;
  }

  /** A resumable turn's clients get only what is stored. */
  get mayHaveLostOutput(): boolean {
    return this.hasOpenTurn && !this.core.inbox.queue.running?.resume;
  }

  /** Makes it a fork of `origin`, or ends that. */
  forkFrom(origin: SessionSync | undefined): void {
    this.origin = origin;
    if (!origin) return;
    this.charge.admit(origin.owner, origin.record.stateBytes);
    this.record.inherit(origin.record);
  }

  /** The session is in the store, and this object stands for it from now on. */
  file(usage: OwnerUsage): void {
    this.filed = { topic: this.topic, usage };
    this.shared.sessions.get(this.topic)?.lease.vanish();
    this.shared.sessions.add(this);
  }

  /** Something holds the session where nothing did, or the other way round. */
  liveChanged(): void {
    const { isLive } = this.core;
    if (this.filed) this.shared.sessions.setLive(this, isLive);
    else if (!isLive) this.core.vanish();
    if (!isLive) this.follower.follow(undefined);
    this.countState();
  }

  markChanged(): void {
    this.hasChanges = true;
    this.lease.writer?.flushSoon();
  }

  addEvent(event: StoredSessionEvent): void {
    (this.events ??= []).push(event);
    this.markChanged();
  }

  /** Has the session's turn taken up, if no process runs it and one should. */
  wakeIfUnclaimed(): void {
    if (this.session.unclaimed) this.shared.dueTurns.wake(this.ownedKey);
  }

  /** Throws if the state can't be stored, and makes it so that it can. */
  checkState(): void {
    const problem = this.record.stateProblem;
    if (!problem) return;
    this.core.rollBack(() => this.record.shrinkState(), problem);
    throw problem;
  }

  /** Calls that come before the read has begun share it. */
  refresh(): Promise<void> {
    const { lease, core } = this;
    const read = async (): Promise<void> => {
      await lease.idle;
      this.nextRead = undefined;
      await lease.refresh();
      if (lease.writer || lease.foreign || !core.writer.needsRepair) return;
      const writer = await lease.take();
      if (!writer) return;
      await lease.giveBack(writer);
      const { running, dropped } = core.inbox.queue;
      if (!running && dropped.length > 0)
        throw new ExposedError('the session store failed to read a prompt');
    };
    return (this.nextRead ??= this.holding(read()));
  }

  /** Another process may have written. */
  look(): void {
    if (!this.nextRead) this.refresh().then(() => this.core.inbox.notify(), noop);
  }

  receive(from: string, message: ReplicaMessage): void {
    const { lease, remote } = this;
    if (message.type === 'answer') return remote.answered(message);
    if (message.type === 'command') return this.applyFor(from, message.seq, message.command);
    if (message.type !== 'clients') return this.follower.receive(from, message);
    // A write renews the lease, which shows a new follower that this process is alive.
    if (lease.writer && this.hasOpenTurn && remote.update(from, message.clients))
      lease.writer.flush().then(() => this.wrote(false, 0), noop);
  }

  beforeWrite(): (() => void) | undefined {
    return this.core.output.beforeWrite();
  }

  /** An event always comes with a change of the queue. */
  changes(hasEntries: boolean): RecordChange | undefined {
    const { record, usage, events } = this;
    const changes = this.hasChanges ? record.changes() : undefined;
    this.hasChanges = false;
    const touched = hasEntries && !this.hasOpenTurn ? { updatedAt: Date.now() } : undefined;
    if (!changes) return touched && { fields: touched, stored: noop };
    this.events = undefined;
    const stored = (): void => {
      const before = record.bytes;
      changes.stored();
      usage?.add(record.bytes - before);
      this.countState();
      this.wakeIfUnclaimed();
      if (events) this.shared.delivery.look();
    };
    return { fields: { ...touched, ...changes.fields, ...(events && { events }) }, stored };
  }

  wrote(hasNewData: boolean, historyBytes: number): void {
    this.usage?.add(historyBytes);
    if (hasNewData || this.remote.hasReplicas) this.shared.bus.announce(this.topic);
  }

  broke(error: unknown): void {
    this.events = undefined;
    this.core.lostLease(error, () => this.record.rollBack());
  }

  isSameSession(record: LeasedSession): boolean {
    return record.owner === this.owner && infoOf(record).uid === this.record.uid;
  }

  adopt(record: LeasedSession): void {
    const { core, lease } = this;
    checkField(record, 'state');
    core.changeAndTell(() => this.record.adopt(record));
    this.countState();
    core.output.catchUp();
    const { queue } = core.inbox;
    const holder = isAttended(queue) && core.isLive ? lease.foreign?.holder : undefined;
    this.follower.follow(holder ? { holder, turn: queue.running?.id } : undefined);
    // Only where somebody follows it. Any other turn is found by the store, one replica for each.
    if (core.router.all.length > 0) this.wakeIfUnclaimed();
  }

  leased(): void {
    this.core.writer.repair();
  }

  /** A failure leaves the rest to whoever has the lease next. */
  recordDropped(): Promise<void> | undefined {
    const { inbox, writer } = this.core;
    return inbox.queue.dropped.length > 0 ? writer.recordDropped().catch(noop) : undefined;
  }

  vanished(): void {
    this.usage?.invalidate();
    this.shared.sessions.remove(this);
    this.follower.follow(undefined);
    this.core.vanish();
  }

  /** Says why the session can't grow by `bytes`, if it can't. */
  refusalOf(bytes: number): string | undefined {
    const { lease, record, usage } = this;
    const { maxBytes } = this.shared.options;
    if (lease.bytes + record.stateBytes + bytes > maxBytes) {
      return `the session's history is full: the limit is sessions.maxBytes (${maxBytes}). Start a new session.`;
    }
    const unstored = lease.writer?.unstoredBytes ?? 0;
    return usage && !usage.hasRoom(unstored + bytes) ? usage.fullMessage : undefined;
  }

  countState(): void {
    if (this.core.isLive && this.filed) this.charge.set(this.owner, this.record.stateBytes);
    else this.charge.clear();
  }

  /** Keeps the session live, and the store open, until `work` settles. */
  holding<T>(work: Promise<T>): Promise<T> {
    const release = (): void => this.core.release();
    this.core.hold();
    this.shared.work.add(work.then(release, release));
    return work;
  }

  /** Applies another process's command, once however often it comes. A change of its fields is `known`. */
  private applyFor(from: string, seq: number, command: WriteCommand): void {
    const { core, record } = this;
    if (!this.lease.writer || seq <= (record.receiptFor(from)?.seq ?? 0)) return;
    let verdict: Verdict = 'known';
    try {
      if (command.type === 'change') core.changeAndTell(() => record.merge(command, false));
      else verdict = core.writer.apply(command);
    } catch (error) {
      verdict = 'failed';
      core.environment.log.error(`Another process's "${command.type}" failed`, stackOf(error));
    }
    record.addReceipt({ from, seq, verdict });
    this.markChanged();
    this.holding(this.lease.flush()).catch(noop);
  }
}
