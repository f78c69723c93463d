import { Kysely, PostgresDialect, type PostgresPoolClient, type RawBuilder, sql } from 'kysely';
import pg from 'pg';
import { DONE, noop } from '#internal';
import type { PostgresPool } from '../postgres-pool.js';
import type { Connection, WakeListener } from '../sql-store.js';
import type { Db, Engine, FencedUpdate, NewEntry } from './engine.js';
import { Mail } from './mail.js';
import { CHANNEL, PostgresListener } from './postgres-listener.js';
import { isCurrent, migrate } from './migrations.js';
import { Sessions } from './sessions.js';

/** Without the timeouts, a database that vanishes without a word would hold calls for minutes. */
const OWN_POOL: pg.PoolConfig = {
  connectionTimeoutMillis: 10_000,
  query_timeout: 30_000,
  keepAlive: true,
  fallback_application_name: 'nestjs-acp',
};

export async function openPostgres(
  target: string | PostgresPool,
  onWake: WakeListener,
): Promise<Connection> {
  const owned = typeof target === 'string';
  const pool = owned ? new pg.Pool({ ...OWN_POOL, connectionString: target }) : (target as pg.Pool);
  // The pool has already dropped the idle connection that failed, and makes another when asked.
  pool.on('error', noop);
  const engine = new PostgresEngine(pool);
  const listener = new PostgresListener(pool.options, onWake);
  const close = async (): Promise<void> => {
    await listener.close();
    if (owned) await pool.end();
    else pool.off('error', noop);
  };
  try {
    await engine.run(checkEncoding);
    if (!(await isCurrent(engine))) await migrate(engine);
    await listener.connect();
  } catch (error) {
    await close();
    throw error;
  }
  return {
    sessions: new Sessions(engine),
    mail: new Mail(engine),
    wake: async (topic) => {
      await engine.run((db) => sql`select pg_notify(${CHANNEL}, ${topic})`.execute(db));
    },
    close,
  };
}

/** Only a migration is more than one statement, so a process that is paused holds no row's lock. */
class PostgresEngine implements Engine {
  readonly serialKey = sql`bigint generated always as identity primary key`;
  readonly skipLocked = sql`for update skip locked`;
  readonly findFormat = sql`select 1 where to_regclass('acp_format') is not null`;
  private readonly db: Db;

  constructor(pool: pg.Pool) {
    this.db = new Kysely({
      dialect: new PostgresDialect({ pool: { connect: () => borrow(pool), end: () => DONE } }),
    });
  }

  now(): RawBuilder<number> {
    return sql`floor(extract(epoch from statement_timestamp()) * 1000)::bigint`;
  }

  run<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return work(this.db);
  }

  exclusively(work: (db: Db) => Promise<void>): Promise<void> {
    const transaction = this.db.transaction().setIsolationLevel('read committed');
    return transaction.execute(async (db) => {
      await sql`set local idle_in_transaction_session_timeout = '5s'`.execute(db);
      await sql`select pg_advisory_xact_lock(hashtext('nestjs-acp'))`.execute(db);
      await work(db);
    });
  }

  async append(update: (db: Db) => FencedUpdate, entries: NewEntry[]): Promise<boolean> {
    const column = (name: keyof NewEntry): unknown[] => entries.map((entry) => entry[name]);
    const { rows } = await sql`
      with fenced as (${update(this.db)}), appended as (
        insert into acp_history (session, position, size, data)
        select ref, entry.* from fenced, unnest(
          ${column('position')}::bigint[], ${column('size')}::integer[], ${column('data')}::text[]
        ) as entry
        on conflict do nothing
      )
      select ref from fenced`.execute(this.db);
    return rows.length > 0;
  }
}

/**
 * A pool doesn't listen to a connection that it has lent, so losing that one would end the process.
 * One whose query failed is not used again: after a timeout it may still be busy.
 */
async function borrow(pool: pg.Pool): Promise<PostgresPoolClient> {
  const client = await pool.connect();
  client.on('error', noop);
  let failed = false;
  const query = (text: string, values: unknown[]): Promise<pg.QueryResult> =>
    client.query(text, values).catch((error: unknown) => {
      failed = true;
      throw error;
    });
  return {
    query: query as unknown as PostgresPoolClient['query'],
    release: () => {
      client.release(failed);
      client.off('error', noop);
    },
  };
}

async function checkEncoding(db: Db): Promise<void> {
  const { rows } = await sql<{ server_encoding: string }>`show server_encoding`.execute(db);
  const encoding = rows[0]!.server_encoding;
  // SQL_ASCII keeps bytes as they come.
  if (encoding === 'UTF8' || encoding === 'SQL_ASCII') return;
  throw new Error(`its encoding, ${encoding}, can't hold every text. Use a UTF8 database.`);
}
