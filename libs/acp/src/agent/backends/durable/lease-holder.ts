import { noop, StepQueue } from '../../../protocol/async.js';
import { RequestError } from '../../../protocol/sdk.js';
import type { LeasedSession, SessionKey } from '../../../sessions/session-store.js';
import type { Store } from './guarded-store.js';
import { HistoryWriter, LEASE_MS, leaseLost, type WriterOwner } from './history-writer.js';
import type { WriteClock } from './write-clock.js';

/** A dead holder's clients may have seen more than it stored. What follows starts beyond all that. */
const CRASH_GAP = 2 ** 32;

export interface LeaseOwner extends Omit<WriterOwner, 'write'> {
  readonly key: SessionKey;
  /** Whether a record is this session's, and not that of a later one with the same id. */
  isSameSession(record: LeasedSession): boolean;
  /** Takes a record that was read. */
  adopt(record: LeasedSession): void;
  /** Whether the last record has a turn whose clients may have seen more than is stored. */
  readonly mayHaveLostOutput: boolean;
  /** This process has got the lease. */
  leased(): void;
  /** Puts the prompts that never ran into the history, if there are any. It doesn't fail. */
  recordDropped(): Promise<void> | undefined;
  /** The session is no longer in the store. */
  vanished(): void;
}

/** One session's place in the store: who holds its lease, and where its history ends. */
export class LeaseHolder {
  /** There while this process holds the lease, with how many turns and commands use it. */
  private held: { readonly writer: HistoryWriter; users: number } | undefined;
  private lastSeen: LeasedSession['lease'] = null;
  private storedBytes = 0;
  private end = 0;
  /** The furthest position that a client of this process has seen. */
  private furthest = 0;
  /** A record that was read must not overtake a write. */
  private readonly steps = new StepQueue();
  private isGone = false;

  constructor(
    private readonly store: Store,
    private readonly clock: WriteClock,
    private readonly holder: string,
    private readonly owner: LeaseOwner,
  ) {}

  get key(): SessionKey {
    return this.owner.key;
  }

  /** There while this process holds the lease. */
  get writer(): HistoryWriter | undefined {
    return this.held?.writer;
  }

  /** The lease as it was last seen, if it is another process's. */
  get foreign(): LeasedSession['lease'] {
    return this.lastSeen;
  }

  get position(): number {
    return this.writer?.position ?? this.end;
  }

  /** The history's size. */
  get bytes(): number {
    return this.writer?.bytes ?? this.storedBytes;
  }

  /** Resolves when the reads and writes that were asked for have ended. */
  get idle(): Promise<unknown> {
    return this.steps.idle;
  }

  /** Resolves, with where the history ends, when all of it can be read. */
  async settle(): Promise<number> {
    const { writer, position } = this;
    if (!writer) await this.steps.idle;
    else if (writer.stored < position) await writer.flush();
    return writer ? position : Math.min(position, this.position);
  }

  /** Reads the record again, unless this process is its writer. */
  refresh(): Promise<void> {
    return this.steps.run(async () => {
      await this.confirm();
      if (!this.writer) this.adopt(await this.store.get(this.key));
    });
  }

  /** Throws unless the store still has this session. */
  async verify(): Promise<void> {
    this.checked(await this.store.get(this.key));
  }

  /** The writer, until it is given back; `undefined` while another process holds the lease. */
  take(): Promise<HistoryWriter | undefined> {
    return this.steps.run(async () => {
      await this.confirm();
      if (!this.writer) await this.acquire();
      return this.writer && this.share();
    });
  }

  /** Adds a user to the lease that this process holds, until the writer is given back. */
  share(): HistoryWriter {
    if (!this.held) throw leaseLost();
    this.held.users++;
    return this.held.writer;
  }

  /** Stores everything. A refresh that is asked for later waits for it. */
  flush(): Promise<void> {
    const { writer } = this;
    return this.steps.run(async () => writer?.flush());
  }

  /** Stores everything. The last user also gives the lease up. */
  giveBack(writer: HistoryWriter): Promise<void> {
    return this.steps.run(async () => {
      if (writer === this.writer) await this.owner.recordDropped();
      if (writer !== this.held?.writer || --this.held.users > 0) return writer.flush();
      this.close(writer, writer.position);
      await writer.release();
    });
  }

  adopt(given: LeasedSession | undefined): void {
    const record = this.checked(given);
    this.end = record.position;
    this.storedBytes = record.bytes;
    this.lastSeen = record.lease?.holder === this.holder ? null : record.lease;
    this.owner.adopt(record);
  }

  /** The session is gone. Nothing of this object reaches the store again, where its id may be reused. */
  vanish(): void {
    if (this.isGone) return;
    this.isGone = true;
    this.writer?.break(leaseLost());
    this.owner.vanished();
  }

  private checked(record: LeasedSession | undefined): LeasedSession {
    if (record && !this.isGone && this.owner.isSameSession(record)) return record;
    this.vanish();
    throw RequestError.sessionNotFound(this.key.id);
  }

  /** After a pause as long as the lease, a write has to show that it is still this process's. */
  private async confirm(): Promise<void> {
    if (this.isGone) throw RequestError.sessionNotFound(this.key.id);
    const { writer } = this;
    if (writer && performance.now() - writer.wroteAt > LEASE_MS / 2)
      await writer.flush().catch(noop);
  }

  private async acquire(): Promise<void> {
    const { store, key, holder, owner } = this;
    const record = await store.acquire(key, holder, LEASE_MS);
    if (!record) return this.adopt(await store.get(key));
    const lease = { holder, epoch: record.epoch };
    if (!owner.isSameSession(record)) await store.write(key, lease, { leaseMs: 0 });
    this.adopt(record);
    const position = Math.max(
      record.position + (owner.mayHaveLostOutput ? CRASH_GAP : 0),
      this.furthest,
    );
    const writer: HistoryWriter = new HistoryWriter(
      this.clock,
      { position, bytes: record.bytes },
      {
        write: (change) => store.write(key, lease, change),
        beforeWrite: () => owner.beforeWrite(),
        changes: (hasEntries) => owner.changes(hasEntries),
        wrote: (hasNewData, bytes) => owner.wrote(hasNewData, bytes),
        broke: (error) => {
          this.close(writer, writer.stored);
          owner.broke(error);
        },
      },
    );
    this.held = { writer, users: 0 };
    owner.leased();
    await owner.recordDropped();
  }

  private close(writer: HistoryWriter, end: number): void {
    this.held = undefined;
    this.furthest = writer.position;
    this.storedBytes = writer.bytes;
    this.end = end;
  }
}
