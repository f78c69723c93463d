import { noop } from '../../../protocol/async.js';
import type { LeasedSession, SessionKey } from '../../../sessions/session-store.js';
import type { SessionOptions } from '../../api/options.js';
import type { Verdict } from '../../core/commands.js';
import type { Environment } from '../../core/environment.js';
import type { PageSlots } from '../../core/page-slots.js';
import type { PendingWork } from '../../core/pending-work.js';
import type { Session } from '../../core/session.js';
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
  readonly options: Required<SessionOptions>;
  readonly store: Store;
  readonly bus: ReplicaBus;
  readonly clock: WriteClock;
  readonly slots: PageSlots;
  readonly sessions: OpenSessions<SessionSync>;
  readonly work: PendingWork;
}

/** Keeps a session in step with its record, which other processes write too. */
export class SessionSync implements LeaseOwner {
  readonly record: RecordTracker;
  readonly lease: LeaseHolder;
  readonly reader: HistoryReader;
  readonly follower: Follower;
  readonly remote: RemoteClients;
  readonly charge: StateCharge;
  /** There once the session is in the store, or about to be. */
  usage: OwnerUsage | undefined;
  /** For a fork that is not stored yet: whose history it has. */
  forkedFrom: SessionSync | undefined;
  private hasChanges = false;
  private ownTopic: string | undefined;
  private nextRead: Promise<void> | undefined;

  constructor(
    private readonly shared: SharedStorage,
    readonly key: SessionKey,
    readonly session: Session,
  ) {
    const { store, bus, clock, slots } = shared;
    const isStateApart = shared.options.store.keepsState === true;
    this.record = new RecordTracker(session.data, isStateApart, (bytes) => this.refusalOf(bytes));
    this.lease = new LeaseHolder(store, clock, key, bus.address, this);
    this.reader = new HistoryReader(store, slots, this.lease);
    this.follower = new Follower(bus, this.lease, session.router, () => this.look());
    this.remote = new RemoteClients(bus, this.lease, session.router);
    this.charge = new StateCharge(shared.environment.memory);
  }

  /** Ask only once it is stored: until then, its id may change. */
  get topic(): string {
    return (this.ownTopic ??= topicOf(this.key));
  }

  get hasOpenTurn(): boolean {
    return this.session.inbox.queue.running !== null;
  }

  markChanged(): void {
    this.hasChanges = true;
    this.lease.writer?.flushSoon();
  }

  /** Calls that come before the read has begun share it. */
  refresh(): Promise<void> {
    const { lease, session } = this;
    const read = async (): Promise<void> => {
      await lease.idle;
      this.nextRead = undefined;
      await lease.refresh();
      if (lease.writer || lease.foreign || !session.writer.needsRepair) return;
      const writer = await lease.take();
      if (writer) await lease.giveBack(writer);
    };
    return (this.nextRead ??= this.holding(read()));
  }

  /** Another process may have written. */
  look(): void {
    const notify = (): void => this.session.inbox.change.notify();
    if (!this.nextRead) this.refresh().then(notify, noop);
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

  changes(hasEntries: boolean): RecordChange | undefined {
    const { record, usage } = this;
    const changes = this.hasChanges ? record.changes() : undefined;
    this.hasChanges = false;
    if (!changes) {
      const isTouched = hasEntries && !this.hasOpenTurn;
      return isTouched ? { fields: { updatedAt: Date.now() }, stored: noop } : undefined;
    }
    const stored = (): void => {
      const before = record.bytes;
      changes.stored();
      usage?.add(record.bytes - before);
      this.countState();
    };
    return { fields: changes.fields, stored };
  }

  wrote(hasNewData: boolean, historyBytes: number): void {
    this.usage?.add(historyBytes);
    if (hasNewData || this.remote.hasReplicas) this.shared.bus.announce(this.topic);
  }

  /** What was not stored must never be, since another process may have gone on from what was. */
  broke(error: unknown): void {
    const { session } = this;
    const { current } = session.inbox;
    if (current) {
      current.wasCut = true;
      session.views.fence(current);
    }
    this.rollBack();
    if (current && !current.hasEnded) current.fail(error);
    for (const attachment of session.output.attachments.all) attachment.catchUp();
    session.inbox.change.notify();
  }

  /** Undoes what is not stored. The calls that were changing the session then fail. */
  rollBack(): void {
    this.session.rollbacks++;
    this.showing(() => this.record.rollBack());
  }

  isSameSession(record: LeasedSession): boolean {
    return record.owner === this.session.data.owner && infoOf(record).uid === this.record.uid;
  }

  adopt(record: LeasedSession): void {
    const { session, lease } = this;
    this.showing(() => this.record.adopt(record, session.editors > 0));
    this.countState();
    for (const attachment of session.output.attachments.all) attachment.catchUp();
    const turn = session.inbox.queue.running?.id;
    const holder = lease.foreign?.holder;
    this.follower.follow(holder && turn && session.isLive ? { holder, turn } : undefined);
  }

  leased(): void {
    this.session.writer.repair();
  }

  vanished(): void {
    this.usage?.invalidate();
    this.shared.sessions.remove(this);
    this.follower.follow(undefined);
    this.session.vanish();
  }

  /** Says why the session can't grow by `bytes`, if it can't. */
  refusalOf(bytes: number): string | undefined {
    const { lease, record, usage } = this;
    const { maxBytes } = this.shared.options;
    if (lease.bytes + record.stateBytes + bytes > maxBytes) {
      return `the session's history is full: the limit is sessions.maxBytes (${maxBytes}). Start a new session.`;
    }
    const unstored = lease.writer ? lease.writer.bytes - lease.writer.storedBytes : 0;
    return usage && !usage.hasRoom(unstored + bytes) ? usage.fullMessage : undefined;
  }

  countState(): void {
    const { session, charge } = this;
    if (session.isLive && this.usage) charge.set(session.data.owner!, this.record.stateBytes);
    else charge.clear();
  }

  /** Keeps the session live, and the store open, until `work` settles. */
  holding<T>(work: Promise<T>): Promise<T> {
    const release = (): void => this.session.release();
    this.session.hold();
    this.shared.work.add(work.then(release, release));
    return work;
  }

  /** Applies another process's command, once however often it comes. */
  private applyFor(from: string, seq: number, command: WriteCommand): void {
    const { session, record } = this;
    const { writer } = this.lease;
    if (!writer || seq <= (record.receiptFor(from)?.seq ?? 0)) return;
    let verdict: Verdict = 'known';
    try {
      if (command.type === 'change')
        this.showing(() => record.merge(command.patch, command.stateKeys));
      else verdict = session.writer.apply(command);
    } catch {
      verdict = 'historyFull';
    }
    record.addReceipt({ from, seq, verdict });
    this.markChanged();
    this.holding(this.lease.flush()).catch(noop);
  }

  /** Makes a change that this process's clients don't know of, and tells them. */
  private showing(change: () => void): void {
    const { data, output } = this.session;
    const { settings, latest } = data;
    change();
    if (data.settings !== settings) output.announce(settings);
    if (data.latest === latest) return;
    for (const [kind, update] of Object.entries(data.latest)) {
      if (JSON.stringify(update) !== JSON.stringify(latest[kind])) output.tell(update);
    }
  }
}
