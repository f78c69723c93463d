import { setTimeout } from 'node:timers/promises';
import { deferred, type Deferred, DONE, noop } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { LeasedSession, SessionKey } from '../../sessions/session-store.js';
import type { Store } from './guarded-store.js';
import { Journal, type JournalOwner, LEASE_MS } from './journal.js';

/** A dead holder's clients may have seen more than it stored. What follows starts beyond all that. */
const CRASH_GAP = 2 ** 32;

export interface LedgerOwner extends JournalOwner {
  /** Takes a record that was read. */
  adopt(record: LeasedSession): void;
  /** Whether the last record has a turn that never ended. */
  readonly hasOpenTurn: boolean;
  /** Ends that turn, in the new journal. */
  recover(): void;
  /** The session is no longer in the store. */
  vanished(): void;
}

/** One session's place in the store: who holds its lease, and where its history ends. */
export class Ledger {
  /** There while this process holds the lease. */
  journal: Journal | undefined;
  /** The lease as it was last seen, if it is another process's. */
  foreign: LeasedSession['lease'] = null;
  bytes = 0;
  private end = 0;
  /** The furthest position that a client of this process has seen. */
  private furthest = 0;
  private last: Promise<unknown> = DONE;
  private change: Deferred | undefined;

  constructor(
    private readonly store: Store,
    readonly key: SessionKey,
    private readonly holder: string,
    private readonly owner: LedgerOwner,
  ) {}

  get position(): number {
    return this.journal?.position ?? this.end;
  }

  /** Resolves when the reads and writes that were asked for have ended. */
  get idle(): Promise<unknown> {
    return this.last;
  }

  /** Resolves, with where the history ends, when all of it can be read. */
  async settle(): Promise<number> {
    const { journal, position } = this;
    await (journal ? journal.flush() : this.last);
    return journal ? position : Math.min(position, this.position);
  }

  /** Whether there is stored history past `position`, so that a reader need not wait for a write. */
  hasStoredPast(position: number): boolean {
    return this.journal !== undefined && this.journal.stored > position;
  }

  /** Resolves when something may have changed: a wake-up, a turn's end, or else after `ms`. */
  async changed(ms: number): Promise<void> {
    const stop = new AbortController();
    const timeout = setTimeout(ms, undefined, { signal: stop.signal }).catch(noop);
    await Promise.race([(this.change ??= deferred()).promise, timeout]);
    stop.abort();
  }

  signal(): void {
    this.change?.resolve();
    this.change = undefined;
  }

  /** Reads the record again, unless this process is its writer. */
  refresh(): Promise<void> {
    return this.inOrder(async () => {
      if (!this.journal) this.adopt(await this.store.get(this.key));
    });
  }

  /** The journal, until it is given back; `undefined` while another process holds the lease. */
  take(): Promise<Journal | undefined> {
    return this.inOrder(async () => {
      if (!this.journal) {
        const record = await this.store.acquire(this.key, this.holder, LEASE_MS);
        this.adopt(record ?? (await this.store.get(this.key)));
        if (record) this.open(record);
      }
      if (this.journal) this.journal.users++;
      return this.journal;
    });
  }

  /** Stores everything. The last user also gives the lease up. */
  giveBack(journal: Journal): Promise<void> {
    return this.inOrder(async () => {
      if (--journal.users > 0 || journal !== this.journal) return journal.flush();
      this.close(journal, journal.position);
      await journal.release();
    });
  }

  adopt(record: LeasedSession | undefined): void {
    if (!record) {
      this.owner.vanished();
      throw RequestError.sessionNotFound(this.key.id);
    }
    this.end = record.position;
    this.bytes = record.bytes;
    this.foreign = record.lease?.holder === this.holder ? null : record.lease;
    this.owner.adopt(record);
  }

  private open({ epoch, position, bytes }: LeasedSession): void {
    const { owner } = this;
    const start = {
      position: Math.max(position + (owner.hasOpenTurn ? CRASH_GAP : 0), this.furthest),
      bytes,
    };
    const journal: Journal = new Journal(
      this.store,
      this.key,
      { holder: this.holder, epoch },
      start,
      {
        changes: () => owner.changes(),
        wrote: (hasNewData) => owner.wrote(hasNewData),
        broke: (error) => {
          this.close(journal, journal.stored);
          owner.broke(error);
        },
      },
    );
    this.journal = journal;
    if (owner.hasOpenTurn) owner.recover();
  }

  private close(journal: Journal, end: number): void {
    this.journal = undefined;
    this.furthest = journal.position;
    this.bytes = journal.bytes;
    this.end = end;
  }

  /** A record that was read must not overtake a write. */
  private inOrder<T>(step: () => Promise<T>): Promise<T> {
    const result = this.last.then(step);
    this.last = result.catch(noop);
    return result;
  }
}
