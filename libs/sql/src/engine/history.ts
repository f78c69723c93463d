import { type RawBuilder, sql } from 'kysely';
import type { HistoryEntry, SessionKey } from 'nestjs-acp';
import { hashedKey } from './columns.js';
import type { Db } from './engine.js';

const PAGE_BYTES = 1024 * 1024;
const PAGE_ENTRIES = 500;

type Direction = Record<'past' | 'upTo' | 'order' | 'furthest', RawBuilder<unknown>>;

export const FORWARD: Direction = {
  past: sql`>`,
  upTo: sql`<=`,
  order: sql`asc`,
  furthest: sql`max`,
};
export const BACKWARD: Direction = {
  past: sql`<`,
  upTo: sql`>=`,
  order: sql`desc`,
  furthest: sql`min`,
};

/**
 * Adds up sizes entry by entry to find where the page ends, so no text past it is read. With a
 * plain `limit`, PostgreSQL sorts all the rest of a history that its statistics don't know yet.
 */
export async function readPage(
  db: Db,
  key: SessionKey,
  position: number,
  { past, upTo, order, furthest }: Direction,
  limit = PAGE_ENTRIES,
): Promise<HistoryEntry[]> {
  const history = sql`from acp_history as h where h.session = (select ref from target)`;
  const next = sql`${history} and h.position ${past} page.reached order by h.position ${order} limit 1`;
  const { rows } = await sql<HistoryEntry>`
      with recursive target as (
        select ref from acp_sessions where key_hash = ${hashedKey(key)}
      ), page (entries, reached, total) as (
        select 0, cast(${position} as bigint), 0
        union all
        select entries + 1, (select position ${next}), total + (select size ${next}) from page
        where total <= ${sql.lit(PAGE_BYTES)} and entries < ${Math.min(limit, PAGE_ENTRIES)}
      )
      select position, data ${history} and position ${past} ${position} and position ${upTo} (
        select ${furthest}(reached) from page where total <= ${sql.lit(PAGE_BYTES)} or entries = 1
      ) order by position ${order}`.execute(db);
  return rows.map((row) => ({ position: Number(row.position), data: row.data }));
}
