import type * as Crypto from 'node:crypto';
import type * as Fs from 'node:fs';
import type * as Module from 'node:module';
import type { MessagePort } from 'node:worker_threads';
import type Sqlite from 'better-sqlite3';

export type Statement = readonly [text: string, values?: readonly unknown[]];

/**
 * Statements that belong together. If the first gives no row, the others are left out. They may use
 * that row's columns as named parameters, such as `@ref`.
 */
export type Job = readonly [Statement, ...Statement[]];

/** What a job's first statement gave. */
export interface Result {
  rows: unknown[];
  changes?: number;
}

export interface Request {
  jobs: Job[];
  /** Whether the jobs run in one transaction, which is on the disk before the reply. */
  isCommit: boolean;
  /** Whether they may use the space that is kept for a full disk. */
  mayUseReserve: boolean;
}

export type Reply = { results: Result[] } | { error: { message: string; code?: string } };

export interface Setup {
  /** Without a path, the database is in memory. */
  path: string | undefined;
  resolveFrom: string;
}

/**
 * What the thread runs. It answers each request in order, and ends when it gets `null`.
 *
 * It is passed as text, so that it needs no file of its own after a bundler or a test runner. So it
 * can use nothing from outside itself, and has methods in place of named functions, which bundlers
 * wrap in a helper.
 */
export function serve(load: NodeJS.Require, port: MessagePort, { path, resolveFrom }: Setup): void {
  const fs = load('node:fs') as typeof Fs;
  const { randomBytes } = load('node:crypto') as typeof Crypto;
  const { createRequire } = load('node:module') as typeof Module;
  const Database = createRequire(resolveFrom)('better-sqlite3') as typeof Sqlite;
  // The caller repeats a request that met a lock, so that other requests get their turn.
  const database = new Database(path, { timeout: 10 });
  const statements = new Map<string, Sqlite.Statement>();
  const reserve = `${path}-reserve`;
  const RESERVE_STEP = 256 * 1024;
  const RESERVE_MOST = 8 * 1024 * 1024;
  let isSetUp = false;

  const thread = {
    prepare(text: string): Sqlite.Statement {
      const statement = statements.get(text) ?? database.prepare(text);
      // A pragma may do its work as it is prepared.
      if (!text.startsWith('pragma')) statements.set(text, statement);
      return statement;
    },

    runJob([[text, values = []], ...others]: Job): Result {
      const first = thread.prepare(text);
      if (!first.reader) return { rows: [], changes: first.run(values).changes };
      const rows = first.all(values);
      if (rows.length > 0) for (const it of others) thread.prepare(it[0]).run(rows[0], it[1] ?? []);
      return { rows };
    },

    run({ jobs, isCommit }: Request): Result[] {
      if (!isSetUp) {
        database.exec(`pragma synchronous = full; pragma fullfsync = on; pragma foreign_keys = on;
          pragma secure_delete = on; pragma journal_size_limit = ${16 * 1024 * 1024}`);
        isSetUp = true;
      }
      if (!isCommit) return jobs.map((job) => thread.runJob(job));
      thread.prepare('begin immediate').run();
      try {
        const results = jobs.map((job) => thread.runJob(job));
        thread.prepare('commit').run();
        return results;
      } finally {
        // After some failures, such as a full disk, SQLite has rolled back by itself.
        if (database.inTransaction) thread.prepare('rollback').run();
      }
    },

    /** SQLite needs free space even to open a file or to delete, so a file beside it holds some. */
    runWithRoom(request: Request): Result[] {
      let isReleased = false;
      try {
        if (request.isCommit) thread.fillReserve();
        return thread.run(request);
      } catch (error) {
        const isFull = /^SQLITE_(FULL|IOERR|CANTOPEN)/.test(
          (error as InstanceType<Sqlite.SqliteError>).code,
        );
        if (!path || !isFull || !request.mayUseReserve) throw error;
        fs.rmSync(reserve, { force: true });
        isReleased = true;
        database.pragma('wal_checkpoint(truncate)');
        return thread.run(request);
      } finally {
        if (isReleased || request.isCommit) thread.fillReserve();
      }
    },

    /** It grows with the database, since no checkpoint or deletion writes more than that. */
    fillReserve(): void {
      if (!path) return;
      try {
        const held = fs.statSync(reserve, { throwIfNoEntry: false })?.size ?? 0;
        if (held >= RESERVE_MOST) return;
        const pages = database.pragma('page_count', { simple: true }) as number;
        const wanted = Math.min(pages * 4096 + RESERVE_STEP / 2, RESERVE_MOST);
        for (let size = held; size < wanted; size += RESERVE_STEP) {
          // A file system that compresses would set no space aside for zeros.
          fs.appendFileSync(reserve, randomBytes(RESERVE_STEP), { mode: 0o600 });
        }
      } catch {
        // On a full disk it takes what is left, and the rest later.
      }
    },
  };

  port.on('message', (request: Request | null) => {
    if (!request) {
      database.close();
      return port.close();
    }
    try {
      port.postMessage({ results: thread.runWithRoom(request) } satisfies Reply);
    } catch (error) {
      const { message, code } = error as InstanceType<Sqlite.SqliteError>;
      port.postMessage({ error: { message, code } } satisfies Reply);
    }
  });
}
