import { type RawBuilder, sql } from 'kysely';
import type { Engine } from './engine.js';

type Statements = RawBuilder<unknown>[];

/** Step N gives the tables their shape in format N + 1. */
const STEPS: ((engine: Engine) => Statements)[] = [createTables, toFormat2, toFormat3];

interface Format {
  /** 0 if the database has no tables. */
  version: number;
  /** While sessions are being upgraded, the ref of the last one that is done. */
  upgraded_to?: number | null;
}

/** Refuses a newer format, and only reads. */
export async function formatOf({ db, findFormat }: Engine): Promise<Format> {
  if ((await findFormat.execute(db)).rows.length === 0) return { version: 0 };
  const latest = db.selectFrom('acp_format').selectAll().orderBy('version', 'desc');
  const format = (await latest.executeTakeFirst()) ?? { version: 0 };
  if (format.version <= STEPS.length) return format;
  throw new Error(
    `a newer release of nestjs-acp wrote it, in format ${format.version}, and this one knows ` +
      `formats up to ${STEPS.length}. Upgrade nestjs-acp, or use another database.`,
  );
}

/** Makes or upgrades the tables, or goes on with an upgrade that another process began. */
export async function migrate(engine: Engine): Promise<void> {
  for (;;) {
    const { version, upgraded_to = null } = await formatOf(engine);
    if (version < STEPS.length) await shapeTables(engine, version);
    else if (upgraded_to === null) return;
    else await (await import('./upgrade-sessions.js')).upgradeSessions(engine, upgraded_to);
  }
}

/** Does nothing if another process has changed the format since it was read. */
async function shapeTables(engine: Engine, version: number): Promise<void> {
  const create = sql`create table if not exists acp_format (version integer primary key)`;
  if (version === 0) await engine.exclusively(create, []);
  await engine.exclusively(
    sql`insert into acp_format (version) select ${sql.lit(STEPS.length)}
      where not exists (select 1 from acp_format where version > ${version}) returning version`,
    STEPS.slice(version).flatMap((step) => step(engine)),
  );
}

function createTables({ serialKey }: Engine): Statements {
  return [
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
}

function toFormat2({ format2 }: Engine): Statements {
  return [
    sql`alter table acp_sessions rename column cwd_hash to directory_hash`,
    sql`alter table acp_sessions rename column holder to lease_holder`,
    ...format2,
  ];
}

function toFormat3({ serialKey, format3 }: Engine): Statements {
  return [
    // This stops an older replica that still runs from writing: it would drop what it can't read.
    sql`alter table acp_sessions rename column expires_at to leased_until`,
    sql`alter table acp_format add column upgraded_to bigint`,
    sql`update acp_format set upgraded_to = 0 where version = 3 and exists (select 1 from acp_sessions)`,
    sql`alter table acp_sessions add column status text not null default 'idle'`,
    sql`alter table acp_sessions add column due_at bigint`,
    sql`create index acp_sessions_by_status on acp_sessions (agent, status, updated_at, key_hash)
      where status = 'running' or status = 'waiting'`,
    sql`create index acp_sessions_due on acp_sessions (agent, due_at) where due_at is not null`,
    sql`create table acp_questions (
      id text primary key,
      session bigint not null references acp_sessions (ref) on delete cascade,
      asked_at bigint,
      agent text,
      approver_hash text,
      approver text,
      data text
    )`,
    sql`create index acp_questions_by_session on acp_questions (session, asked_at)`,
    sql`create index acp_questions_by_agent on acp_questions (agent, asked_at, id)
      where agent is not null`,
    sql`create index acp_questions_by_approver on acp_questions (approver_hash, asked_at, id)
      where approver_hash is not null`,
    sql`create table acp_events (
      ref ${serialKey},
      id text not null unique,
      key_hash text not null,
      agent text not null,
      due_at bigint,
      attempts integer not null default 0,
      data text not null
    )`,
    sql`create index acp_events_by_session on acp_events (key_hash, ref)`,
    sql`create index acp_events_due on acp_events (agent, due_at) where due_at is not null`,
    ...format3,
  ];
}
