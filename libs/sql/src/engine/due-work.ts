// Turns and events that wait for a process. An event behind an older one of its session has no
// `due_at` as a rule, so that a backlog stays out of the index.
import { type RawBuilder, sql } from 'kysely';
import type { OwnedSessionKey, SessionStore, StoredSessionEvent } from 'nestjs-acp';
import { firstRows } from './across-agents.js';
import { escaped, ownedKeyOf, unescaped, whole } from './columns.js';
import type { Engine, NewEvent } from './engine.js';

type Taking = Parameters<SessionStore['takeDue']>;

/** A table whose rows are taken once their `due_at` has come. */
interface Queue {
  table: RawBuilder<unknown>;
  /** A unique column. SQLite gives a deleted row's `ref` to the next. */
  key: RawBuilder<unknown>;
  columns: RawBuilder<unknown>;
  /** What else a row, named `due`, needs to be taken. */
  isFree: RawBuilder<unknown>;
  /** What else taking it sets, and what that gives. */
  change: RawBuilder<unknown>;
  returning: RawBuilder<unknown>;
}

/**
 * Finds the refs of a session's events, the oldest first. With `=`, PostgreSQL would go through the
 * whole table whenever one session has most of the events.
 */
export const eventsOf = (keyHash: string, more = ''): string => `select ref from acp_events
  where key_hash between ${keyHash} and ${keyHash} ${more} order by key_hash, ref`;

export function newEvent({ id, data }: StoredSessionEvent): NewEvent {
  return { id: escaped(id), data };
}

export async function takeDue(engine: Engine, ...taking: Taking): Promise<OwnedSessionKey[]> {
  const sessions: Queue = {
    table: sql`acp_sessions`,
    key: sql`key_hash`,
    columns: sql`agent, id`,
    isFree: sql`leased_until <= ${engine.now()}`,
    change: sql``,
    returning: sql`owner`,
  };
  return (await take<OwnedSessionKey>(engine, sessions, ...taking)).map(ownedKeyOf);
}

export async function takeEvents(
  engine: Engine,
  ...taking: Taking
): ReturnType<SessionStore['takeEvents']> {
  const events: Queue = {
    table: sql`acp_events`,
    key: sql`id`,
    columns: sql`id, data`,
    isFree: sql.raw(`ref = (${eventsOf('due.key_hash')} limit 1)`),
    change: sql`, attempts = attempts + 1`,
    returning: sql`attempts`,
  };
  const rows = await take<NewEvent & { attempts: number }>(engine, events, ...taking);
  return rows.map(({ id, data, attempts }) => ({ id: unescaped(id), data, attempts }));
}

export async function settleEvent(engine: Engine, id: string, retryMs?: number): Promise<void> {
  if (retryMs === undefined) return engine.removeEvent(escaped(id));
  await sql`update acp_events set due_at = ${engine.now()} + ${whole(retryMs)}
    where id = ${escaped(id)}`.execute(engine.db);
}

/** Most calls find nothing, so it reads first. Then it takes those rows that no other process has. */
async function take<Row>(
  engine: Engine,
  { table, key, columns, isFree, change, returning }: Queue,
  ...[agents, limit, ms]: Taking
): Promise<Row[]> {
  const due = sql`from ${table} as due where due_at <= ${engine.now()} and ${isFree}`;
  const found = await firstRows<{ key: string }>(
    engine.db,
    agents,
    (agent) => sql`select ${key} as key, due_at, ${columns} ${due} and agent = ${escaped(agent)}`,
    sql`due_at`,
    limit,
  );
  if (found.length === 0) return [];
  const keys = sql.join(found.map((row) => row.key));
  const { rows } = await sql<Row & { key: string }>`
    update ${table} set due_at = ${engine.now()} + ${whole(ms)} ${change}
    where ref in (select ref ${due} and ${key} in (${keys}) ${engine.skipLocked})
    returning ${key} as key, ${returning}`.execute(engine.db);
  const taken = new Map(rows.map((row) => [row.key, row]));
  return found.flatMap((row) => {
    const changed = taken.get(row.key);
    return changed ? [{ ...row, ...changed }] : [];
  });
}
