import { type ColumnType, type Generated, type RawBuilder, sql } from 'kysely';
import type { Db, Engine } from './engine.js';

/** `pg` reads a `bigint` as a string, unless the app has told it otherwise. */
type Whole = ColumnType<number | string | bigint, number, number>;

export interface Ref {
  ref: number;
}

/** The tables, as docs/storage.md describes them. */
export interface Tables {
  acp_format: { version: number };
  acp_sessions: {
    ref: Generated<number>;
    key_hash: string;
    owner_hash: string;
    cwd_hash: string;
    updated_at: Whole;
    position: Whole;
    bytes: Whole;
    epoch: Whole;
    holder: string | null;
    expires_at: Whole;
    agent: string;
    id: string;
    owner: string;
    cwd: string;
    info: string;
    data: string;
  };
  acp_history: { session: number; position: Whole; size: number; data: string };
  acp_mail: { ref: Generated<number>; recipient: string; sent_at: Whole; message: string };
}

/** Step N makes format N + 1. A step that has been released never changes. */
const MIGRATIONS: ((engine: Engine) => RawBuilder<unknown>[])[] = [
  ({ serialKey }) => [
    // Long columns come last, because SQLite reads through a row to reach a column.
    sql`create table acp_sessions (
      ref ${serialKey},
      key_hash text not null unique,
      owner_hash text not null,
      cwd_hash text not null,
      updated_at bigint not null,
      position bigint not null,
      bytes bigint not null,
      epoch bigint not null,
      holder text,
      expires_at bigint not null,
      agent text not null,
      id text not null,
      owner text not null,
      cwd text not null,
      info text not null,
      data text not null
    )`,
    sql`create index acp_sessions_by_owner on acp_sessions (owner_hash, updated_at, key_hash)`,
    sql`create index acp_sessions_by_cwd on acp_sessions (cwd_hash, updated_at, key_hash)`,
    sql`create index acp_sessions_by_age on acp_sessions (agent, updated_at)`,
    sql`create table acp_history (
      session bigint not null references acp_sessions (ref) on delete cascade,
      position bigint not null,
      size integer not null,
      data text not null,
      primary key (session, position)
    )`,
    sql`create table acp_mail (
      ref ${serialKey},
      recipient text not null,
      sent_at bigint not null,
      message text not null
    )`,
    sql`create index acp_mail_by_recipient on acp_mail (recipient)`,
  ],
];

/** Tells whether the tables are up to date, and refuses newer ones. It only reads. */
export function isCurrent(engine: Engine): Promise<boolean> {
  return engine.run(async (db) => {
    const { rows } = await engine.findFormat.execute(db);
    return rows.length > 0 && (await knownVersion(db)) === MIGRATIONS.length;
  });
}

export function migrate(engine: Engine): Promise<void> {
  return engine.exclusively(async (db) => {
    await sql`create table if not exists acp_format (version integer primary key)`.execute(db);
    // Another process may have migrated while this one waited for its turn.
    for (let version = await knownVersion(db); version < MIGRATIONS.length; version++) {
      for (const statement of MIGRATIONS[version]!(engine)) await statement.execute(db);
      await sql`insert into acp_format (version) values (${version + 1})`.execute(db);
    }
  });
}

async function knownVersion(db: Db): Promise<number> {
  const row = await db
    .selectFrom('acp_format')
    .select(db.fn.max('version').as('version'))
    .executeTakeFirstOrThrow();
  const version = Number(row.version);
  if (version <= MIGRATIONS.length) return version;
  throw new Error(
    `a newer release of nestjs-acp wrote it, in format ${version}, and this one knows formats ` +
      `up to ${MIGRATIONS.length}. Upgrade nestjs-acp, or use another database.`,
  );
}
