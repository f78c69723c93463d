import { setImmediate } from 'node:timers/promises';
import { after, DONE, every, handled } from '../../protocol/async.js';
import type {
  HistoryEntry,
  SessionChange,
  SessionKey,
  SessionLease,
} from '../../sessions/session-store.js';
import { Fault } from '../failures.js';
import type { ChunkKind } from '../session/updates.js';
import { chunkOf, entryData, MERGED_LENGTH, type TextRun } from './entries.js';
import type { Store } from './guarded-store.js';

/** Another process takes a session this long after its holder's last write. */
export const LEASE_MS = 8000;
const RENEW_MS = 1000;
const BATCH_MS = 40;
/** Unwritten history past which senders wait. */
const BATCH_BYTES = 1024 * 1024;

export interface JournalOwner {
  /** What has changed beside the history, and what to do once that is stored. */
  changes(): { fields: Omit<SessionChange, 'leaseMs'>; stored(): void } | undefined;
  /** Runs after each write that had something in it. */
  wrote(hasNewData: boolean): void;
  /** A write failed. The journal is of no more use, and what it had not stored is lost. */
  broke(error: unknown): void;
}

/** Writes one session in batches, for as long as this process holds its lease. */
export class Journal {
  /** Where the history ends, and how much of it is stored. */
  position: number;
  stored: number;
  /** How many turns and changes are using the lease. */
  users = 0;
  private closedBytes: number;
  private entries: HistoryEntry[] = [];
  private unwritten = 0;
  private run: TextRun | undefined;
  private writing = DONE;
  private nextWrite: Promise<void> | undefined;
  private room: Promise<void> | undefined;
  private batchTimer: NodeJS.Timeout | undefined;
  private readonly renewal = every(RENEW_MS, () => void this.flush());
  private leaseMs = LEASE_MS;
  private isReleased = false;

  constructor(
    private readonly store: Store,
    private readonly key: SessionKey,
    private readonly lease: SessionLease,
    start: { position: number; bytes: number },
    private readonly owner: JournalOwner,
  ) {
    this.position = this.stored = start.position;
    this.closedBytes = start.bytes;
  }

  /** The history's size. */
  get bytes(): number {
    return this.closedBytes + (this.run?.text.length ?? 0);
  }

  /** While too much is unwritten, the promise of room. */
  get backlog(): Promise<void> | undefined {
    if (this.unwritten < BATCH_BYTES) return this.room;
    // A store may answer on microtasks alone, which would let one turn hold the process.
    return (this.room ??= Promise.allSettled([this.flush(), setImmediate()]).then(
      () => (this.room = undefined),
    ));
  }

  appendText(kind: ChunkKind, text: string, messageId?: string | null): void {
    if (text === '') return;
    let { run } = this;
    if (run?.kind !== kind || run.messageId !== messageId || run.text.length >= MERGED_LENGTH) {
      this.closeRun();
      run = this.run = { kind, messageId, text: '' };
      this.flushSoon();
    }
    run.text += text;
    this.position += text.length;
  }

  append(updateJson: string, turn?: string): void {
    this.closeRun();
    this.position++;
    this.push(entryData(updateJson, turn));
    this.flushSoon();
  }

  flushSoon(): void {
    this.batchTimer ??= after(BATCH_MS, () => void this.flush());
  }

  /** Resolves when everything so far is stored. After one failure it always rejects. */
  flush(): Promise<void> {
    this.nextWrite ??= this.writing = handled(this.writing.then(() => this.write()));
    return this.nextWrite;
  }

  /** Stores the rest, and gives the lease up. */
  release(): Promise<void> {
    this.leaseMs = 0;
    return this.flush();
  }

  private closeRun(): void {
    if (this.run) this.push(entryData(JSON.stringify(chunkOf(this.run))));
    this.run = undefined;
  }

  private push(data: string): void {
    this.entries.push({ position: this.position, data });
    this.closedBytes += Buffer.byteLength(data);
    this.unwritten += data.length;
  }

  private async write(): Promise<void> {
    this.nextWrite = undefined;
    clearTimeout(this.batchTimer);
    this.batchTimer = undefined;
    if (this.isReleased) return;
    this.closeRun();
    const { entries, position, bytes, leaseMs } = this;
    this.entries = [];
    this.unwritten = 0;
    if (leaseMs === 0) this.stop();
    try {
      const changes = this.owner.changes();
      const history =
        entries.length > 0 ? { entries, position, bytes, updatedAt: Date.now() } : { position };
      if (
        !(await this.store.write(this.key, this.lease, { ...history, ...changes?.fields, leaseMs }))
      ) {
        throw new Fault('the session was deleted, or another process has taken it over');
      }
      this.stored = position;
      changes?.stored();
      if (changes || entries.length > 0) this.owner.wrote(changes !== undefined);
    } catch (error) {
      this.stop();
      this.owner.broke(error);
      throw error;
    }
  }

  private stop(): void {
    this.isReleased = true;
    clearInterval(this.renewal);
  }
}
