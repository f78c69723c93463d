import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { noop, StepQueue } from '#portable';

/** SQLite's own wait for a lock stops the event loop, so it is short, and repeated from outside. */
const BUSY_TIMEOUT_MS = 10;
const LOCK_WAIT_MS = 10_000;
/** How long calls may follow each other before the event loop gets a turn. */
const SLICE_MS = 4;

/** The one connection to a file. Its calls take turns, wait for locks, and let the event loop run. */
export class SqliteFile {
  readonly database: Database.Database;
  /** Runs each time that a call finds another process's lock. */
  onBusy: (waitedMs: number) => unknown = noop;
  private readonly statements = new Map<string, Database.Statement>();
  private readonly calls = new StepQueue();
  private sliceEnd = 0;

  /** Without a path, the database is in memory. */
  constructor(readonly path: string | undefined) {
    this.database = new Database(path, { timeout: BUSY_TIMEOUT_MS });
  }

  /** Prepares each statement once. */
  prepare(text: string): Database.Statement {
    let statement = this.statements.get(text);
    if (!statement) this.statements.set(text, (statement = this.database.prepare(text)));
    return statement;
  }

  pragma(name: string): number {
    return this.database.pragma(name, { simple: true }) as number;
  }

  /** Runs `work` alone, and again for as long as another process has the lock that it needs. */
  run<T>(work: () => T | Promise<T>): Promise<T> {
    const start = performance.now();
    return this.calls.run(async () => {
      // Every result comes at once, so a caller that pages through a history would never yield.
      if (performance.now() > this.sliceEnd) {
        await setImmediate();
        this.sliceEnd = performance.now() + SLICE_MS;
      }
      for (;;) {
        try {
          return await work();
        } catch (error) {
          const waitedMs = performance.now() - start;
          if (!isBusy(error) || waitedMs > LOCK_WAIT_MS) throw explain(error);
          this.onBusy(waitedMs);
          await sleep(Math.random() * BUSY_TIMEOUT_MS);
        }
      }
    });
  }

  /** Like `run`, in a transaction that starts by taking the write lock. */
  transaction<T>(work: () => T | Promise<T>): Promise<T> {
    return this.run(async () => {
      this.prepare('begin immediate').run();
      try {
        const result = await work();
        this.prepare('commit').run();
        return result;
      } finally {
        // After some failures, such as a full disk, SQLite has rolled back by itself.
        if (this.database.inTransaction) this.prepare('rollback').run();
      }
    });
  }
}

/** Whether another process's lock is what failed a call. */
export function isBusy(error: unknown): boolean {
  return hasCode(error, 'SQLITE_BUSY');
}

function explain(cause: unknown): unknown {
  if (isBusy(cause)) {
    const message = `another process kept the file locked for ${LOCK_WAIT_MS / 1000} s.`;
    return new Error(message, { cause });
  }
  if (hasCode(cause, 'SQLITE_FULL')) return new Error('the disk is full.', { cause });
  if (hasCode(cause, 'SQLITE_IOERR_WRITE') || hasCode(cause, 'SQLITE_IOERR_SHMSIZE')) {
    return new Error('the disk is full, over its quota or failing.', { cause });
  }
  return cause;
}

function hasCode(error: unknown, prefix: string): boolean {
  return String((error as NodeJS.ErrnoException | undefined)?.code).startsWith(prefix);
}
