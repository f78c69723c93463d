import { setTimeout as sleep } from 'node:timers/promises';
import { after, noop } from '#internal';
import { isBusy, type SqliteFile } from './sqlite-file.js';

/** The `owner_hash` of a session that is deleted, but whose rows are still there. */
export const DELETED = '';

const STEP_BYTES = 1024 * 1024;
const STEP_ENTRIES = 500;
/** The most that `vacuum` is given to rewrite, since it can't be done in steps. */
const VACUUM_BYTES = 8 * 1024 * 1024;
const CHECKPOINT_TRIES = 10;
const CHECKPOINT_PAUSE_MS = 20;
const CHECKPOINT_LATER_MS = 1000;

/** Removes what deleted sessions left, from the file and from the WAL, a short step at a time. */
export class Eraser {
  /** Where deleted text may still be. A process that was killed may have left some in the WAL. */
  private remains: 'file' | 'wal' | undefined = 'wal';
  private retry: NodeJS.Timeout | undefined;

  constructor(private readonly file: SqliteFile) {}

  /** Also finishes a deletion that a crash or a failure cut short, whichever process began it. */
  async erase(): Promise<void> {
    const { file } = this;
    while ((await file.run(() => this.next())) !== undefined) {
      await file.transaction(() => this.step());
    }
    await this.finish(CHECKPOINT_TRIES);
  }

  stop(): void {
    clearTimeout(this.retry);
  }

  /** While another process reads old pages from the WAL, this goes on in the background. */
  private async finish(tries: number): Promise<void> {
    while (!(await this.file.run(() => this.clearRemains()))) {
      if (--tries === 0) return this.finishLater();
      await sleep(CHECKPOINT_PAUSE_MS);
    }
  }

  private finishLater(): void {
    this.stop();
    this.retry = after(CHECKPOINT_LATER_MS, () => void this.finish(1).catch(noop))?.unref();
  }

  private clearRemains(): boolean {
    if (this.remains === 'file') this.vacuumIfSmall();
    const isInUse = this.remains && this.pragma('wal_checkpoint(truncate)') === 1;
    this.remains = isInUse ? 'wal' : undefined;
    return !isInUse;
  }

  /** `secure_delete` zeroes a row, but not the copy that stays behind when a row changes pages. */
  private vacuumIfSmall(): void {
    const pages = this.pragma('page_count') - this.pragma('freelist_count');
    try {
      if (pages * this.pragma('page_size') <= VACUUM_BYTES) this.file.database.exec('vacuum');
    } catch (error) {
      // A deletion must also succeed on a disk that has no room for the copy.
      if (isBusy(error)) throw error;
    }
  }

  private pragma(name: string): number {
    return this.file.database.pragma(name, { simple: true }) as number;
  }

  private next(): unknown {
    const deleted = 'select ref from acp_sessions where owner_hash = ? limit 1';
    return this.file.prepare(deleted).pluck().get(DELETED);
  }

  private step(): void {
    const { file } = this;
    const ref = this.next() ?? null;
    this.remains = 'file';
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
