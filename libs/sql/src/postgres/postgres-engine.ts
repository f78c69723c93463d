import { Kysely, PostgresDialect, type PostgresPoolClient, type RawBuilder, sql } from 'kysely';
import type pg from 'pg';
import { DONE, noop } from '#internal';
import type { Db, Engine, SessionInsert, Write } from '../engine/engine.js';
import type { Pools } from './pools.js';

const NOW = 'floor(extract(epoch from statement_timestamp()) * 1000)::bigint';

/** Classes of SQLSTATE that are about the server or the connection, and not about one write. */
const SERVER_FAILURE = /^(08|25|28|3D|57)/;

/**
 * `$1` is the writes as JSON. `$2` is their number, which tells the planner to use the indexes.
 * It gives the numbers of those that it applied.
 */
const writeStatement = (whenLocked: string): string => `
  with change as (
    select * from rows from (json_to_recordset($1) as (
      key_hash text, lease_holder text, epoch bigint, lease_ms bigint, position bigint,
      bytes bigint, updated_at bigint, info text, data text, state text, cwd text, cwd_hash text,
      entries json
    )) with ordinality limit $2
  ), fenced as (
    select held.ref, change.* from change, lateral (
      select ref from acp_sessions
      where key_hash = change.key_hash and lease_holder = change.lease_holder and epoch = change.epoch
      for no key update ${whenLocked}
    ) as held
  ), updated as (
    update acp_sessions as s set
      lease_holder = case when lease_ms > 0 then s.lease_holder end,
      expires_at = case when lease_ms > 0 then ${NOW} + lease_ms else 0 end,
      position = coalesce(f.position, s.position),
      bytes = coalesce(f.bytes, s.bytes),
      updated_at = coalesce(f.updated_at, s.updated_at),
      info = coalesce(f.info, s.info),
      data = coalesce(f.data, s.data),
      state = coalesce(f.state, s.state),
      cwd = coalesce(f.cwd, s.cwd),
      directory_hash = coalesce(s.owner_hash || f.cwd_hash, s.directory_hash)
    from fenced as f where s.ref = f.ref and s.ref = any (array(select ref from fenced))
  ), appended as (
    insert into acp_history (session, position, size, data)
    select ref, entry.* from fenced,
      json_to_recordset(entries) as entry (position bigint, size integer, data text)
    on conflict do nothing
  )
  select ordinality::integer as number from fenced`;

const WRITE_ALONE = writeStatement('');
/** A row that is locked, such as by its deletion, must not hold up the other sessions' writes. */
const WRITE_TOGETHER = writeStatement('skip locked');

/** Only a migration is more than one statement, so a process that is paused holds no row's lock. */
export class PostgresEngine implements Engine {
  readonly serialKey = sql`bigint generated always as identity primary key`;
  readonly skipLocked = sql`for update skip locked`;
  // `to_regclass()` would miss a table that was made since the transaction began.
  readonly findFormat = sql`select 1 from pg_catalog.pg_tables
    where tablename = 'acp_format' and schemaname = any (current_schemas(false))`;
  // PostgreSQL keeps a large value apart from its row, and leaves it there when the row changes.
  readonly format2 = [sql`alter table acp_sessions add column state text`];
  readonly state = sql<string>`state`;
  readonly stateSize = sql<number>`octet_length(state)`;
  private readonly db: Db;

  constructor(private readonly pools: Pools) {
    const connect = (): Promise<PostgresPoolClient> => borrow(pools) as Promise<never>;
    const pool = { connect, end: () => DONE, options: {} };
    this.db = new Kysely({ dialect: new PostgresDialect({ pool }) });
  }

  now(): RawBuilder<number> {
    return sql.raw(NOW);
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

  async create(insert: (db: Db, more: object) => SessionInsert, state?: string): Promise<boolean> {
    return (await insert(this.db, { state }).executeTakeFirst()) !== undefined;
  }

  async write(writes: Write[]): Promise<(boolean | undefined)[]> {
    const isAlone = writes.length === 1;
    const client = await borrow(this.pools);
    try {
      const values = [JSON.stringify(writes), writes.length];
      const { rows } = await client.query(isAlone ? WRITE_ALONE : WRITE_TOGETHER, values);
      const results = writes.map((): boolean | undefined => (isAlone ? false : undefined));
      for (const { number } of rows as { number: number }[]) results[number - 1] = true;
      return results;
    } catch (error) {
      // Only the server's own refusal has a severity, and says that nothing was written.
      const { severity, code = '' } = error as pg.DatabaseError;
      if (isAlone || !severity || SERVER_FAILURE.test(code)) throw error;
      return [];
    } finally {
      client.release();
    }
  }

  async remove(where: RawBuilder<boolean>): Promise<number> {
    const result = await sql`delete from acp_sessions where ${where}`.execute(this.db);
    return Number(result.numAffectedRows);
  }
}

interface Borrowed {
  query(text: string, values: unknown[]): Promise<pg.QueryResult>;
  release(): void;
}

/**
 * A pool doesn't listen to a connection that it has lent, so losing that one would end the process.
 * One whose query failed is not used again: after a timeout it may still be busy.
 */
async function borrow(pools: Pools): Promise<Borrowed> {
  const client = await pools.connect();
  client.on('error', noop);
  let failed = false;
  return {
    query: (text, values) =>
      client.query(text, values).catch((error: unknown) => {
        failed = true;
        throw error;
      }),
    release: () => {
      client.release(failed);
      client.off('error', noop);
    },
  };
}
