import { type RawBuilder, sql } from 'kysely';
import type { Db } from './engine.js';

/**
 * The first rows of several agents, in one query. Each agent's rows come in order from an index,
 * where `agent in (…)` would have all of them sorted.
 */
export async function firstRows<Row>(
  db: Db,
  agents: readonly string[],
  rowsOf: (agent: string) => RawBuilder<unknown>,
  order: RawBuilder<unknown>,
  limit: number,
): Promise<Row[]> {
  if (agents.length === 0) return [];
  const first = sql`order by ${order} limit ${limit}`;
  const parts = [...new Set(agents)].map(
    (it) => sql`select * from (${rowsOf(it)} ${first}) as part`,
  );
  const all = sql<Row>`select * from (${sql.join(parts, sql` union all `)}) as parts ${first}`;
  return (await all.execute(db)).rows;
}

/** Adds a condition to a `where`, if there is a value for it. */
export function andIf<T>(
  value: T | undefined,
  condition: (value: T) => RawBuilder<unknown>,
): RawBuilder<unknown> {
  return value === undefined ? sql`` : sql`and ${condition(value)}`;
}
