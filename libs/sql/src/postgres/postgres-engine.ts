import { Kysely, PostgresDialect, type PostgresPoolClient, type RawBuilder, sql } from 'kysely';
import type pg from 'pg';
import { DONE, noop } from '#portable';
import { Batcher } from '../engine/batcher.js';
import type { Claim, Db, Engine, Grant, Removal, SessionInsert, Write } from '../engine/engine.js';
import { driver } from './driver.js';
import type { Pools } from './pools.js';
import {
  ACQUIRE,
  addEvents,
  NOW,
  removeEvent,
  type Statement,
  writeStatement,
} from './statements.js';

/** Classes of SQLSTATE that are about the server or the connection, and not about one change. */
const SERVER_FAILURE = /^(08|25|28|3D|57)/;
/** A commit that takes longer may be waiting for a lock, so the next goes out beside it. */
const PATIENCE_MS = 10;

/** Only a migration is more than one statement, so a process that is paused holds no row's lock. */
export class PostgresEngine implements Engine {
  readonly serialKey = sql`bigint generated always as identity primary key`;
  readonly skipLocked = sql`for update skip locked`;
  // `to_regclass()` would miss a table that was made since the transaction began.
  readonly findFormat = sql`select 1 from pg_catalog.pg_tables
    where tablename = 'acp_format' and schemaname = any (current_schemas(false))`;
  // PostgreSQL keeps a large value apart from its row, and leaves it there when the row changes.
  readonly format2 = [sql`alter table acp_sessions add column state text`];
  readonly format3 = [];
  readonly state = sql<string>`state`;
  readonly stateSize = sql<number>`octet_length(state)`;
  readonly db: Db;
  private readonly claims = new Batcher(
    (all: Claim[]) => this.change<Grant>(ACQUIRE, all),
    PATIENCE_MS,
  );
  private readonly writes = new Batcher(
    (all: Write[]) => this.change(writeStatement(all), all),
    PATIENCE_MS,
  );

  constructor(private readonly pools: Pools) {
    const connect = (): Promise<PostgresPoolClient> => borrow(pools) as Promise<never>;
    const pool = { connect, end: () => DONE, options: {} };
    this.db = new Kysely({ dialect: new PostgresDialect({ pool }) });
  }

  setStates(values: RawBuilder<unknown>): RawBuilder<unknown> {
    return sql`update acp_sessions set state = column2 from (${values}) as given where ref = column1`;
  }

  now(): RawBuilder<number> {
    return sql.raw(NOW);
  }

  exclusively(first: RawBuilder<unknown>, others: RawBuilder<unknown>[]): Promise<void> {
    const transaction = this.db.transaction().setIsolationLevel('read committed');
    return transaction.execute(async (db) => {
      await sql`set local idle_in_transaction_session_timeout = '5s'`.execute(db);
      await sql`select pg_advisory_xact_lock(hashtext('nestjs-acp'))`.execute(db);
      if ((await first.execute(db)).rows.length === 0) return;
      for (const statement of others) await statement.execute(db);
    });
  }

  async create(insert: (db: Db, more: object) => SessionInsert, state: string): Promise<boolean> {
    return (await insert(this.db, { state }).executeTakeFirst()) !== undefined;
  }

  acquire(claim: Claim): Promise<Grant | null> {
    return this.claims.add(claim, 0, claim.key_hash);
  }

  async write(write: Write, bytes: number): Promise<boolean> {
    const change = write.due_at === undefined ? write : { ...write, sets_due_at: true };
    return (await this.writes.add(change, bytes, write.key_hash)) !== null;
  }

  async remove(sessions: Removal[], condition: RawBuilder<boolean>): Promise<number> {
    const given = sessions.map(({ key_hash, event }) => ({ key_hash, events: event && [event] }));
    const { rows } = await sql`
      with removed as (
        delete from acp_sessions where ref = any (array(
          select ref from acp_sessions
          where key_hash = any (${sessions.map((it) => it.key_hash)}) and ${condition}
        )) returning key_hash, agent
      ), announced as (
        select * from removed
        join json_to_recordset(${JSON.stringify(given)}) as given (key_hash text, events json) using (key_hash)
      ), added as (${sql.raw(addEvents('announced'))})
      select from removed`.execute(this.db);
    return rows.length;
  }

  async removeEvent(id: string): Promise<void> {
    await sql.raw(removeEvent(driver.Client.prototype.escapeLiteral(id))).execute(this.db);
  }

  /** Gives each change's row, `null` if it was refused, or `undefined` if it has to be tried alone. */
  private async change<Row>(
    statement: Statement,
    changes: object[],
  ): Promise<(Row | null | undefined)[]> {
    const isAlone = changes.length === 1;
    const client = await borrow(this.pools);
    try {
      const values = [JSON.stringify(changes), changes.length];
      const { rows } = await client.query(statement(isAlone ? '' : 'skip locked'), values);
      const results = changes.map((): Row | null | undefined => (isAlone ? null : undefined));
      for (const row of rows as (Row & { number: number })[]) results[row.number - 1] = row;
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
