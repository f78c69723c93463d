import { setTimeout as sleep } from 'node:timers/promises';
import { after, noop } from '#internal';
import type { SqliteFile } from './sqlite-file.js';

/** The `owner_hash` of a session that is deleted, but whose rows are still there. */
export const DELETED = '';

const STEP_BYTES = 1024 * 1024;
const STEP_ENTRIES = 500;
const CHECKPOINT_TRIES = 10;
const CHECKPOINT_PAUSE_MS = 20;
const CHECKPOINT_LATER_MS = 1000;

/** Removes what deleted sessions left, from the file and from the WAL, a short step at a time. */
export class Eraser {
  private isInWal = false;
  private retry: NodeJS.Timeout | undefined;

  constructor(private readonly file: SqliteFile) {}

  /** Also finishes a deletion that a crash or a failure cut short, whichever process began it. */
  async erase(): Promise<void> {
    const { file } = this;
    while ((await file.run(() => this.next())) !== undefined) {
      await file.transaction(() => this.step());
    }
    if (this.isInWal) await this.emptyWal();
  }

  /** The WAL keeps old pages. While another process reads them, this goes on in the background. */
  async emptyWal(tries = CHECKPOINT_TRIES): Promise<void> {
    this.isInWal = true;
    while (!(await this.file.run(() => this.checkpoint()))) {
      if (--tries === 0) return this.emptyWalLater();
      await sleep(CHECKPOINT_PAUSE_MS);
    }
  }

  stop(): void {
    clearTimeout(this.retry);
  }

  private emptyWalLater(): void {
    this.stop();
    this.retry = after(CHECKPOINT_LATER_MS, () => void this.emptyWal(1).catch(noop))?.unref();
  }

  private checkpoint(): boolean {
    const isBusy = this.file.database.pragma('wal_checkpoint(truncate)', { simple: true }) === 1;
    if (!isBusy) this.isInWal = false;
    return !isBusy;
  }

  private next(): unknown {
    const deleted = 'select ref from acp_sessions where owner_hash = ? limit 1';
    return this.file.prepare(deleted).pluck().get(DELETED);
  }

  private step(): void {
    const { file } = this;
    const ref = this.next() ?? null;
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
    this.isInWal = true;
  }
}
