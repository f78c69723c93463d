import { setTimeout as sleep } from 'node:timers/promises';
import { after, noop } from '#portable';
import type { SqliteFile } from './sqlite-file.js';
import { Vacuum } from './vacuum.js';

/** The `owner_hash` of a session that is deleted, but whose rows are still there. */
export const DELETED = '';

const STEP_BYTES = 1024 * 1024;
const STEP_ENTRIES = 500;
const CHECKPOINT_TRIES = 10;
const CHECKPOINT_PAUSE_MS = 20;
const CHECKPOINT_LATER_MS = 1000;

/** Removes what deleted sessions left, from the file and from the WAL, a short step at a time. */
export class Eraser {
  /** Whether the WAL may have deleted text. A process that was killed may have left some. */
  private isInWal = true;
  private retry: NodeJS.Timeout | undefined;
  private readonly vacuum: Vacuum;

  constructor(private readonly file: SqliteFile) {
    this.vacuum = new Vacuum(file, () => {
      this.isInWal = true;
      return this.finish(CHECKPOINT_TRIES);
    });
  }

  async start(): Promise<void> {
    await this.file.run(() => this.vacuum.start());
    await this.erase();
  }

  /** Also finishes a deletion that a crash or a failure cut short, whichever process began it. */
  async erase(): Promise<void> {
    const { file } = this;
    while ((await file.run(() => this.next())) !== undefined) {
      await file.transaction(() => this.step());
    }
    if (await file.run(() => this.vacuum.runIfDue())) this.isInWal = true;
    await this.finish(CHECKPOINT_TRIES);
  }

  async stop(): Promise<void> {
    // Its mark stays in the file, for the next start.
    await this.vacuum.stop().catch(noop);
    clearTimeout(this.retry);
  }

  /** While another process reads old pages from the WAL, this goes on in the background. */
  private async finish(tries: number): Promise<void> {
    while (!(await this.file.run(() => this.emptyWal()))) {
      if (--tries === 0) return this.finishLater();
      await sleep(CHECKPOINT_PAUSE_MS);
    }
  }

  private finishLater(): void {
    clearTimeout(this.retry);
    this.retry = after(CHECKPOINT_LATER_MS, () => void this.finish(1).catch(noop))?.unref();
  }

  private emptyWal(): boolean {
    this.isInWal &&= this.file.pragma('wal_checkpoint(truncate)') === 1;
    return !this.isInWal;
  }

  private next(): unknown {
    const deleted = 'select ref from acp_sessions where owner_hash = ? limit 1';
    return this.file.prepare(deleted).pluck().get(DELETED);
  }

  private step(): void {
    const { file } = this;
    const ref = this.next() ?? null;
    this.isInWal = true;
    this.vacuum.markDue();
    const entries = file
      .prepare('select position, size from acp_history where session = ? order by position limit ?')
      .all(ref, STEP_ENTRIES) as { position: number; size: number }[];
    let bytes = 0;
    const last =
      entries.find(({ size }) => (bytes += size) >= STEP_BYTES) ?? entries[STEP_ENTRIES - 1];
    if (last) {
      file
        .prepare('delete from acp_history where session = ? and position <= ?')
        .run(ref, last.position);
    } else file.prepare('delete from acp_sessions where ref = ?').run(ref);
  }
}
