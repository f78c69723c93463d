import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { Kysely, type RawBuilder, sql, type SqliteDatabase, SqliteDialect } from 'kysely';
import { DONE, noop } from '#internal';
import type { Connection } from '../sql-store.js';
import type { Db, Engine, FencedUpdate, NewEntry } from './engine.js';
import { Mail } from './mail.js';
import { isCurrent, migrate } from './migrations.js';
import { Sessions } from './sessions.js';

/** SQLite's own wait for a lock stops the event loop, so it is short, and repeated from outside. */
const BUSY_TIMEOUT_MS = 10;
const LOCK_WAIT_MS = 10_000;
const WAL_KEPT_BYTES = 16 * 1024 * 1024;
const INSERT_ROWS = 50;

/** Opens the file, or without one a database in memory. */
export async function openSqlite(file: string | undefined): Promise<Connection> {
  if (file) createPrivately(file);
  const database = new Database(file, { timeout: BUSY_TIMEOUT_MS });
  const engine = new SqliteEngine(database);
  try {
    const current = await isCurrent(engine);
    await engine.run(async () => {
      database.pragma('journal_mode = wal');
      database.pragma('synchronous = normal');
      database.pragma('foreign_keys = on');
      database.pragma(`journal_size_limit = ${WAL_KEPT_BYTES}`);
    });
    if (!current) await migrate(engine);
  } catch (error) {
    database.close();
    throw error;
  }
  return {
    sessions: new Sessions(engine),
    mail: new Mail(engine),
    wake: () => DONE,
    close: async () => void database.close(),
  };
}

class SqliteEngine implements Engine {
  readonly serialKey = sql`integer primary key`;
  readonly skipLocked = sql``;
  readonly findFormat = sql`select 1 from sqlite_schema where name = 'acp_format'`;
  private readonly db: Db;
  private queue = DONE;

  constructor(database: Database.Database) {
    this.db = new Kysely({ dialect: new SqliteDialect({ database: forKysely(database) }) });
  }

  now(): RawBuilder<number> {
    return sql`${Date.now()}`;
  }

  /** Calls take turns here, because Kysely's own lock wakes every waiter each time it is free. */
  run<T>(work: (db: Db) => Promise<T>): Promise<T> {
    const deadline = performance.now() + LOCK_WAIT_MS;
    const result = this.queue.then(async () => {
      for (;;) {
        try {
          return await work(this.db);
        } catch (error) {
          if (!hasCode(error, 'SQLITE_BUSY') || performance.now() > deadline) throw explain(error);
          await sleep(Math.random() * BUSY_TIMEOUT_MS);
        }
      }
    });
    this.queue = result.then(noop, noop);
    return result;
  }

  exclusively<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return this.run((db) => db.transaction().execute(work));
  }

  append(update: (db: Db) => FencedUpdate, entries: NewEntry[]): Promise<boolean> {
    return this.exclusively(async (db) => {
      const row = await update(db).executeTakeFirst();
      if (!row) return false;
      for (let start = 0; start < entries.length; start += INSERT_ROWS) {
        const values = entries
          .slice(start, start + INSERT_ROWS)
          .map(({ position, size, data }) => ({ session: row.ref, position, size, data }));
        await db
          .insertInto('acp_history')
          .values(values)
          .onConflict((conflict) => conflict.doNothing())
          .execute();
      }
      return true;
    });
  }
}

/** Prepares each statement once, and makes every transaction start by taking the write lock. */
function forKysely(database: Database.Database): SqliteDatabase {
  const statements = new Map<string, Database.Statement>();
  return {
    get inTransaction() {
      return database.inTransaction;
    },
    close: () => database.close(),
    prepare(text) {
      const statement =
        statements.get(text) ?? database.prepare(text === 'begin' ? 'begin immediate' : text);
      statements.set(text, statement);
      return statement;
    },
  };
}

/** SQLite gives its `-wal` and `-shm` files the same mode. */
function createPrivately(file: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    // Never an existing file: closing it would drop the locks that this process has on it.
    writeFileSync(file, '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
  }
  if (statSync(file).isDirectory()) throw new Error('it is a folder. Name a file in it.');
}

function explain(cause: unknown): unknown {
  if (hasCode(cause, 'SQLITE_BUSY')) {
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
  return String((error as NodeJS.ErrnoException).code).startsWith(prefix);
}
