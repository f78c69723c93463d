import { sql } from 'kysely';
import type { Db, Engine } from './engine.js';
import { upgradeSessions } from './upgrade-sessions.js';

/** Step N gives the tables their shape in format N + 1. */
const STEPS: ((db: Db, engine: Engine) => Promise<void>)[] = [createTables, toFormat2, toFormat3];

interface Format {
  /** 0 if the database has no tables. */
  version: number;
  /** While sessions are being upgraded, the ref of the last one that is done. */
  upgraded_to?: number | null;
}

/** Refuses a newer format, and only reads. */
export function formatOf(engine: Engine): Promise<Format> {
  return engine.run((db) => readFormat(db, engine));
}

/** Makes or upgrades the tables, or goes on with an upgrade that another process began. */
export async function migrate(engine: Engine): Promise<void> {
  for (;;) {
    const { version, upgraded_to = null } = await formatOf(engine);
    if (version < STEPS.length) await engine.exclusively((db) => shapeTables(db, engine));
    else if (upgraded_to === null) return;
    else await upgradeSessions(engine, upgraded_to);
  }
}

async function shapeTables(db: Db, engine: Engine): Promise<void> {
  // Another process may have done it while this one waited for its turn.
  const { version } = await readFormat(db, engine);
  if (version === STEPS.length) return;
  await sql`create table if not exists acp_format (version integer primary key)`.execute(db);
  for (const step of STEPS.slice(version)) await step(db, engine);
  const row = { version: STEPS.length, upgraded_to: version === 0 ? null : 0 };
  await db.insertInto('acp_format').values(row).execute();
}

async function readFormat(db: Db, { findFormat }: Engine): Promise<Format> {
  if ((await findFormat.execute(db)).rows.length === 0) return { version: 0 };
  const latest = db.selectFrom('acp_format').selectAll().orderBy('version', 'desc');
  const format = (await latest.executeTakeFirst()) ?? { version: 0 };
  if (format.version <= STEPS.length) return format;
  throw new Error(
    `a newer release of nestjs-acp wrote it, in format ${format.version}, and this one knows ` +
      `formats up to ${STEPS.length}. Upgrade nestjs-acp, or use another database.`,
  );
}

async function createTables(db: Db, { serialKey }: Engine): Promise<void> {
  const statements = [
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
  ];
  for (const statement of statements) await statement.execute(db);
}

async function toFormat2(db: Db, { format2 }: Engine): Promise<void> {
  await sql`alter table acp_sessions rename column cwd_hash to directory_hash`.execute(db);
  await sql`alter table acp_sessions rename column holder to lease_holder`.execute(db);
  for (const statement of format2) await statement.execute(db);
}

/**
 * The column's new name stops an older replica that still runs from creating, leasing or writing:
 * it would drop what it can't read.
 */
async function toFormat3(db: Db, { format3 }: Engine): Promise<void> {
  await sql`alter table acp_sessions rename column expires_at to leased_until`.execute(db);
  await sql`alter table acp_format add column upgraded_to bigint`.execute(db);
  for (const statement of format3) await statement.execute(db);
}
