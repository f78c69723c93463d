import { type RawBuilder, sql } from 'kysely';
import type { AllSessionsQuery, SessionQuery, SessionStatus, SessionSummary } from 'nestjs-acp';
import { andIf, firstRows } from './across-agents.js';
import { escaped, hashed, hashedDirectory, ownedKeyOf, unescaped, whole } from './columns.js';
import type { Engine } from './engine.js';
import { type SessionRow, SUMMARY_COLUMNS } from './schema.js';

type SummaryRow = Pick<SessionRow, (typeof SUMMARY_COLUMNS)[number] | 'now'>;

const COLUMNS = sql.raw(SUMMARY_COLUMNS.join(', '));
const LATEST_FIRST = sql`updated_at desc, key_hash desc`;

export async function listOwned(engine: Engine, query: SessionQuery): Promise<SessionSummary[]> {
  const { agent, owner, cwd, directory = cwd, after, limit } = query;
  const scope =
    directory === undefined
      ? sql`owner_hash = ${hashed(agent, owner)}`
      : sql`directory_hash = ${hashed(agent, owner) + hashedDirectory(directory)}`;
  const { rows } = await sql<SummaryRow>`${select(engine)} where ${scope}
    ${andIf(cwd, (it) => sql`cwd = ${escaped(it)}`)}
    ${andIf(after, (it) => isAfter({ ...it, agent }))}
    order by ${LATEST_FIRST} limit ${limit}`.execute(engine.db);
  return rows.map(summaryOf);
}

export async function listAll(engine: Engine, query: AllSessionsQuery): Promise<SessionSummary[]> {
  const { agents, owner, status, after, limit } = query;
  const rowsOf = (agent: string): RawBuilder<unknown> => sql`${select(engine)}
    where ${scopeOf(agent, owner)} ${andIf(status, (it) => hasStatus(engine, it))}
    ${andIf(after, isAfter)}`;
  return (await firstRows<SummaryRow>(engine.db, agents, rowsOf, LATEST_FIRST, limit)).map(
    summaryOf,
  );
}

export function summaryOf(row: SummaryRow): SessionSummary {
  const isLeased = Number(row.leased_until) > Number(row.now);
  return {
    ...ownedKeyOf(row),
    cwd: unescaped(row.cwd),
    updatedAt: Number(row.updated_at),
    info: row.info,
    status: isLeased || row.due_at !== null ? row.status : 'idle',
    isLeased,
  };
}

function select(engine: Engine): RawBuilder<unknown> {
  return sql`select ${COLUMNS}, key_hash, ${engine.now()} as now from acp_sessions`;
}

function scopeOf(agent: string, owner: string | undefined): RawBuilder<unknown> {
  return owner === undefined
    ? sql`agent = ${escaped(agent)}`
    : sql`owner_hash = ${hashed(agent, owner)}`;
}

/** The first comparison is for the indexes that end at `updated_at`. */
function isAfter({
  updatedAt,
  agent,
  id,
}: NonNullable<AllSessionsQuery['after']>): RawBuilder<unknown> {
  const time = whole(updatedAt);
  return sql`updated_at <= ${time} and (updated_at, key_hash) < (${time}, ${hashed(agent, id)})`;
}

/** SQLite uses a partial index only for a query that spells out its condition. */
function hasStatus(engine: Engine, status: SessionStatus): RawBuilder<unknown> {
  if (status === 'idle') return sql`(status = 'idle' or not ${isInUse(engine)})`;
  return sql`status = ${sql.lit(status)} and ${isInUse(engine)}`;
}

/**
 * Whether a session is leased or has a `due_at`. Few sessions are, but nearly all that are busy.
 * Without the `case`, PostgreSQL would expect less than a page of those, and sort them all.
 */
export function isInUse(engine: Engine): RawBuilder<boolean> {
  return sql`case when due_at is not null or leased_until > ${engine.now()} then true else false end`;
}
