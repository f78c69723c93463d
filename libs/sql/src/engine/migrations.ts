import { sql } from 'kysely';
import { hashedDirectory, unescaped } from './columns.js';
import type { Db, Engine } from './engine.js';

/** Step N makes format N + 1. A step that has been released never changes. */
const MIGRATIONS: ((db: Db, engine: Engine) => Promise<void>)[] = [createTables, toFormat2];

const REHASH_ROWS = 100;

export const LATEST_FORMAT = MIGRATIONS.length;

/** The database's format, which is 0 if it has no tables. It refuses a newer one, and only reads. */
export function formatOf(engine: Engine): Promise<number> {
  return engine.run((db) => knownVersion(db, engine));
}

export function migrate(engine: Engine): Promise<void> {
  return engine.exclusively(async (db) => {
    // Another process may have migrated while this one waited for its turn.
    let version = await knownVersion(db, engine);
    if (version === 0) {
      await sql`create table if not exists acp_format (version integer primary key)`.execute(db);
    }
    for (; version < LATEST_FORMAT; version++) {
      await MIGRATIONS[version]!(db, engine);
      await sql`insert into acp_format (version) values (${version + 1})`.execute(db);
    }
  });
}

async function knownVersion(db: Db, { findFormat }: Engine): Promise<number> {
  if ((await findFormat.execute(db)).rows.length === 0) return 0;
  const row = await db
    .selectFrom('acp_format')
    .select(db.fn.max('version').as('version'))
    .executeTakeFirstOrThrow();
  const version = Number(row.version);
  if (version <= LATEST_FORMAT) return version;
  throw new Error(
    `a newer release of nestjs-acp wrote it, in format ${version}, and this one knows formats ` +
      `up to ${LATEST_FORMAT}. Upgrade nestjs-acp, or use another database.`,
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

/**
 * The columns' new names also stop a replica of format 1 that still runs from creating, leasing or
 * writing: it would drop what it can't read.
 */
async function toFormat2(db: Db, { format2 }: Engine): Promise<void> {
  await sql`alter table acp_sessions rename column cwd_hash to directory_hash`.execute(db);
  await sql`alter table acp_sessions rename column holder to lease_holder`.execute(db);
  for (const statement of format2) await statement.execute(db);
  await rehashDirectories(db);
}

/** Indexes each session by its directory's canonical spelling. */
async function rehashDirectories(db: Db): Promise<void> {
  for (let after = 0; ;) {
    const rows = await db
      .selectFrom('acp_sessions')
      .select(['ref', 'owner_hash', 'directory_hash', 'cwd'])
      .where('ref', '>', after)
      .orderBy('ref')
      .limit(REHASH_ROWS)
      .execute();
    if (rows.length === 0) return;
    after = rows.at(-1)!.ref;
    const changed = rows.flatMap((row) => {
      const hash = row.owner_hash + hashedDirectory(unescaped(row.cwd));
      return hash === row.directory_hash ? [] : [sql`(cast(${row.ref} as bigint), ${hash})`];
    });
    if (changed.length === 0) continue;
    await sql`update acp_sessions set directory_hash = changed.column2
      from (values ${sql.join(changed)}) as changed where ref = changed.column1`.execute(db);
  }
}
