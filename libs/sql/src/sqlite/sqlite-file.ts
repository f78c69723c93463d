import { setTimeout as sleep } from 'node:timers/promises';
import { Batcher } from '../engine/batcher.js';
import { SqliteThread } from './sqlite-thread.js';
import type { Job, Request, Result } from './thread-program.js';

const LOCK_WAIT_MS = 10_000;
const LOCK_PAUSE_MS = 10;

interface Change {
  job: Job;
  mayUseReserve: boolean;
}

/** The one connection to a file. Its calls wait for other processes' locks. */
export class SqliteFile {
  private readonly thread: SqliteThread;
  /** What comes during one commit shares the next, however slow the disk is. */
  private readonly changes = new Batcher((changes: Change[]) => this.commit(changes), Infinity);

  /** Without a path, the database is in memory. */
  constructor(readonly path: string | undefined) {
    this.thread = new SqliteThread(path);
  }

  /** Runs a statement outside any transaction, such as a `select` or a `pragma`. */
  async query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    const request: Request = { jobs: [[[text, values]]], isCommit: false, mayUseReserve: true };
    const [result] = await this.send(request);
    return result?.rows as Row[];
  }

  /** The first column of a query's first row. */
  async value<T>(text: string, values?: readonly unknown[]): Promise<T | undefined> {
    const [row = {}] = await this.query<Record<string, T>>(text, values);
    return Object.values(row)[0];
  }

  /** Applies a job whole or not at all. It is on the disk when this resolves. */
  change(job: Job, { bytes = 0, mayUseReserve = false } = {}): Promise<Result> {
    return this.changes.add({ job, mayUseReserve }, bytes);
  }

  close(): Promise<void> {
    return this.thread.stop();
  }

  private async commit(changes: Change[]): Promise<Result[]> {
    const jobs = changes.map(({ job }) => job);
    const mayUseReserve = changes.every((change) => change.mayUseReserve);
    try {
      return await this.send({ jobs, isCommit: true, mayUseReserve });
    } catch (error) {
      // After SQLite's own refusal nothing is written, so each change can be tried alone.
      const { cause = error } = error as Error;
      if (jobs.length > 1 && hasCode(cause, /^SQLITE_(?!BUSY)/)) return [];
      throw error;
    }
  }

  private async send(request: Request): Promise<Result[]> {
    for (const start = performance.now(); ; await sleep(Math.random() * LOCK_PAUSE_MS)) {
      try {
        return await this.thread.send(request);
      } catch (error) {
        const isLate = performance.now() - start > LOCK_WAIT_MS;
        if (isLate || !hasCode(error, /^SQLITE_BUSY/)) throw explain(error);
      }
    }
  }
}

function explain(cause: unknown): unknown {
  if (hasCode(cause, /^SQLITE_BUSY/)) {
    const message = `another process kept the file locked for ${LOCK_WAIT_MS / 1000} s.`;
    return new Error(message, { cause });
  }
  if (hasCode(cause, /^SQLITE_FULL/)) return new Error('the disk is full.', { cause });
  if (hasCode(cause, /^SQLITE_IOERR_(WRITE|SHMSIZE)/)) {
    return new Error('the disk is full, over its quota or failing.', { cause });
  }
  return cause;
}

function hasCode(error: unknown, pattern: RegExp): boolean {
  return pattern.test(String((error as NodeJS.ErrnoException | undefined)?.code));
}
