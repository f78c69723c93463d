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
  const { agents, after, limit } = query;
  const rowsOf = (agent: string): RawBuilder<unknown> => sql`${select(engine)}
    where ${scopeOf(agent, query)} ${andIf(query.status, (it) => hasStatus(engine, it))}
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

/** Each fits one index only, so that no planner walks through all of an agent's sessions for a few. */
function scopeOf(agent: string, { owner, status = 'idle' }: AllSessionsQuery): RawBuilder<unknown> {
  if (owner !== undefined) return sql`owner_hash = ${hashed(agent, owner)}`;
  if (status === 'idle') return sql`agent = ${escaped(agent)}`;
  return sql`agent || status = ${escaped(agent) + status}`;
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

/** SQLite uses a partial index only for a query that repeats its condition. */
function hasStatus(engine: Engine, status: SessionStatus): RawBuilder<unknown> {
  const isBusy = sql`status <> 'idle' and (due_at is not null or leased_until > ${engine.now()})`;
  return status === 'idle' ? sql`not (${isBusy})` : sql`status = ${status} and ${isBusy}`;
}
