import { setImmediate } from 'node:timers/promises';
import { type RawBuilder, type Selectable, sql } from 'kysely';
import type {
  HistoryEntry,
  LeasedSession,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionStore,
  SessionSummary,
} from 'nestjs-acp';
import { escaped, hashed, unescaped, whole } from './columns.js';
import type { Db, Engine, FencedUpdate } from './engine.js';
import type { Tables } from './schema.js';

const PAGE_BYTES = 1024 * 1024;
const PAGE_ENTRIES = 500;
const PRUNE_BATCH = 100;
const SUMMARY = ['agent', 'id', 'owner', 'cwd', 'updated_at', 'info'] as const;

/** The queries on sessions and their history, the same for both databases. */
export class Sessions implements SessionStore {
  constructor(private readonly engine: Engine) {}

  async create(session: SessionRecord): Promise<boolean> {
    const { agent, id, owner, cwd, info, data, position, bytes } = session;
    const created = await this.engine.run((db) =>
      db
        .insertInto('acp_sessions')
        .values({
          key_hash: hashed(agent, id),
          owner_hash: hashed(agent, owner),
          cwd_hash: hashed(agent, owner) + hashed(cwd),
          updated_at: whole(session.updatedAt),
          position,
          bytes,
          epoch: 0,
          expires_at: 0,
          agent: escaped(agent),
          id: escaped(id),
          owner: escaped(owner),
          cwd: escaped(cwd),
          info,
          data,
        })
        .onConflict((conflict) => conflict.column('key_hash').doNothing())
        .returning('ref')
        .executeTakeFirst(),
    );
    return created !== undefined;
  }

  async get({ agent, id }: SessionKey): Promise<LeasedSession | undefined> {
    const row = await this.engine.run((db) =>
      db
        .selectFrom('acp_sessions')
        .selectAll()
        .select(this.engine.now().as('now'))
        .where('key_hash', '=', hashed(agent, id))
        .executeTakeFirst(),
    );
    if (!row) return undefined;
    const { holder } = row;
    const expiresAt = Number(row.expires_at);
    return {
      ...summaryOf(row),
      data: row.data,
      position: Number(row.position),
      bytes: Number(row.bytes),
      epoch: Number(row.epoch),
      lease:
        holder && expiresAt > Number(row.now) ? { holder: unescaped(holder), expiresAt } : null,
    };
  }

  async list({ agent, owner, cwd, after, limit }: SessionQuery): Promise<SessionSummary[]> {
    const rows = await this.engine.run((db) => {
      let query = db.selectFrom('acp_sessions').select(SUMMARY);
      query =
        cwd === undefined
          ? query.where('owner_hash', '=', hashed(agent, owner))
          : query.where('cwd_hash', '=', hashed(agent, owner) + hashed(cwd));
      if (after) {
        const [time, key] = [whole(after.updatedAt), hashed(agent, after.id)];
        query = query.where(sql<boolean>`(updated_at, key_hash) < (${time}, ${key})`);
      }
      return query.orderBy('updated_at', 'desc').orderBy('key_hash', 'desc').limit(limit).execute();
    });
    return rows.map(summaryOf);
  }

  async delete({ agent, id }: SessionKey): Promise<void> {
    await this.engine.run((db) =>
      db.deleteFrom('acp_sessions').where('key_hash', '=', hashed(agent, id)).execute(),
    );
  }

  /** In batches, so that turns keep streaming while a large backlog goes. */
  async prune(agent: string, time: number): Promise<void> {
    for (;;) {
      const { numAffectedRows } = await this.engine.run((db) =>
        sql`delete from acp_sessions where ref in (
          select ref from acp_sessions
          where agent = ${escaped(agent)} and updated_at < ${whole(time)}
            and expires_at <= ${this.engine.now()}
          order by updated_at limit ${sql.lit(PRUNE_BATCH)} ${this.engine.skipLocked}
        )`.execute(db),
      );
      if (Number(numAffectedRows) < PRUNE_BATCH) return;
      await setImmediate();
    }
  }

  async acquire(key: SessionKey, holder: string, ms: number): Promise<LeasedSession | undefined> {
    const taken = await this.engine.run((db) =>
      db
        .updateTable('acp_sessions')
        .set({ epoch: sql`epoch + 1`, holder: escaped(holder), expires_at: this.expiry(ms) })
        .where('key_hash', '=', hashed(key.agent, key.id))
        .where(sql<boolean>`(holder = ${escaped(holder)} or expires_at <= ${this.engine.now()})`)
        .returning(['epoch', 'expires_at'])
        .executeTakeFirst(),
    );
    if (!taken) return undefined;
    // Read apart: PostgreSQL keeps the row locked until it has sent the result, and a paused
    // process never takes a large one.
    const session = await this.get(key);
    const lease = { holder, expiresAt: Number(taken.expires_at) };
    return session && { ...session, epoch: Number(taken.epoch), lease };
  }

  async write(key: SessionKey, lease: SessionLease, change: SessionChange): Promise<boolean> {
    const { entries = [], leaseMs, cwd, updatedAt, info, data, position, bytes } = change;
    const update = (db: Db): FencedUpdate =>
      db
        .updateTable('acp_sessions')
        // Kysely leaves out the columns that are `undefined`.
        .set({
          info,
          data,
          position,
          bytes,
          ...(updatedAt !== undefined && { updated_at: whole(updatedAt) }),
          ...(cwd !== undefined && {
            cwd: escaped(cwd),
            cwd_hash: sql<string>`owner_hash || ${hashed(cwd)}`,
          }),
          ...(leaseMs > 0 ? { expires_at: this.expiry(leaseMs) } : { holder: null, expires_at: 0 }),
        })
        .where('key_hash', '=', hashed(key.agent, key.id))
        .where('holder', '=', escaped(lease.holder))
        .where('epoch', '=', lease.epoch)
        .returning('ref');
    if (entries.length > 0) {
      const sized = entries.map((entry) => ({ ...entry, size: Buffer.byteLength(entry.data) }));
      return this.engine.append(update, sized);
    }
    return (await this.engine.run((db) => update(db).executeTakeFirst())) !== undefined;
  }

  /**
   * Adds up sizes entry by entry to find where the page ends, so no text past it is read. With a
   * plain `limit`, PostgreSQL sorts all the rest of a history that its statistics don't know yet.
   */
  async read({ agent, id }: SessionKey, position: number): Promise<HistoryEntry[]> {
    const history = sql`from acp_history as h where h.session = (select ref from target)`;
    const next = sql`${history} and h.position > page.reached order by h.position limit 1`;
    const { rows } = await this.engine.run((db) =>
      sql<HistoryEntry>`
        with recursive target as (
          select ref from acp_sessions where key_hash = ${hashed(agent, id)}
        ), page (entries, reached, total) as (
          select 0, cast(${position} as bigint), 0
          union all
          select entries + 1, (select position ${next}), total + (select size ${next}) from page
          where total <= ${sql.lit(PAGE_BYTES)} and entries < ${sql.lit(PAGE_ENTRIES)}
        )
        select position, data ${history} and position > ${position} and position <= (
          select max(reached) from page where total <= ${sql.lit(PAGE_BYTES)} or entries = 1
        ) order by position`.execute(db),
    );
    return rows.map((row) => ({ position: Number(row.position), data: row.data }));
  }

  private expiry(ms: number): RawBuilder<number> {
    return sql`${this.engine.now()} + ${whole(ms)}`;
  }
}

function summaryOf(
  row: Pick<Selectable<Tables['acp_sessions']>, (typeof SUMMARY)[number]>,
): SessionSummary {
  return {
    agent: unescaped(row.agent),
    id: unescaped(row.id),
    owner: unescaped(row.owner),
    cwd: unescaped(row.cwd),
    updatedAt: Number(row.updated_at),
    info: row.info,
  };
}
