import { statfs } from 'node:fs/promises';
import type { SqliteFile } from './sqlite-file.js';

/** Deletions that follow each other share one rewrite. */
const LEAST_PAUSE_MS = 5000;
/** After a rewrite, the pause grows with the file, so that rewrites never take much of the disk's time. */
const PAUSE_MS_PER_MB = 10_000;
const RETRY_MS = 600_000;
/** Calls wait for a rewrite. These are the largest files for one during a turn, and before the close. */
const BUSY_BYTES = 16 * 1024 * 1024;
const IDLE_BYTES = 256 * 1024 * 1024;

const FIND_DUE = `select mark, page_count * page_size as bytes,
    exists (select 1 from acp_sessions where leased_until > ?) as isBusy
  from pragma_page_count, pragma_page_size, acp_vacuum_due`;

interface Due {
  mark: string;
  bytes: number;
  isBusy: 0 | 1;
}

/**
 * Rewrites the file some time after a deletion. `secure_delete` zeroes a row, but not the copy that
 * can stay behind when a row changes pages. The mark that a rewrite is due is in the file, so that
 * any process can do it.
 */
export class Rewriter {
  private pauseMs = LEAST_PAUSE_MS;
  private dueAt: number | undefined;

  constructor(private readonly file: SqliteFile) {}

  /** Says whether it may have written to the WAL. */
  async runIfDue(isClosing: boolean): Promise<boolean> {
    const { path } = this.file;
    if (!path || !(await this.file.value('select mark from acp_vacuum_due'))) {
      this.dueAt = undefined;
      return false;
    }
    this.dueAt ??= performance.now() + this.pauseMs;
    if (!isClosing && performance.now() < this.dueAt) return false;
    // The pause starts again in any case, since looking for leases reads every session's row.
    this.dueAt = undefined;
    const [due] = await this.file.query<Due>(FIND_DUE, [Date.now()]);
    const most = due?.isBusy ? BUSY_BYTES : isClosing ? Infinity : IDLE_BYTES;
    if (!due || due.bytes > most) return false;
    try {
      await this.rewrite(path, due);
      this.pauseMs = Math.max((due.bytes / 1e6) * PAUSE_MS_PER_MB, LEAST_PAUSE_MS);
    } catch (error) {
      this.pauseMs = RETRY_MS;
      const left = `Fragments of deleted sessions may stay in ${path} until it can be rewritten`;
      process.emitWarning(`${left}: ${(error as Error).message}`);
    }
    return true;
  }

  private async rewrite(path: string, { mark, bytes }: Due): Promise<void> {
    // Trying would fill the disk for other programs too.
    const { bavail, bsize } = await statfs(path);
    if (bavail * bsize < 2 * bytes) throw new Error('that needs free space of twice its size.');
    // Only a rewrite can turn this on in a file of an older format.
    await this.file.query('pragma auto_vacuum = full');
    await this.file.query('vacuum');
    await this.file.change([['delete from acp_vacuum_due where mark = ?', [mark]]]);
  }
}
