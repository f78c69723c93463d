import { sql } from 'kysely';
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
import { escaped, hashed, hashedDirectory, hashedKey, unescaped, whole } from './columns.js';
import type { Db, Engine, SessionInsert, Write } from './engine.js';
import { BACKWARD, FORWARD, readPage } from './history.js';
import { SESSION_COLUMNS, type SessionRow, SUMMARY_COLUMNS } from './schema.js';

const PRUNE_BATCH = 100;

/** The queries on sessions and their history, the same for both databases. */
export class Sessions implements Omit<SessionStore, 'relay'> {
  constructor(private readonly engine: Engine) {}

  create(session: SessionRecord): Promise<boolean> {
    const { agent, id, owner, cwd, info, data, position, bytes } = session;
    const insert = (db: Db, more: { state?: string }): SessionInsert =>
      db
        .insertInto('acp_sessions')
        .values({
          key_hash: hashed(agent, id),
          owner_hash: hashed(agent, owner),
          directory_hash: hashed(agent, owner) + hashedDirectory(cwd),
          updated_at: whole(session.updatedAt),
          position,
          bytes,
          epoch: 0,
          leased_until: 0,
          agent: escaped(agent),
          id: escaped(id),
          owner: escaped(owner),
          cwd: escaped(cwd),
          info,
          data,
          ...more,
        })
        .onConflict((conflict) => conflict.column('key_hash').doNothing())
        .returning('ref');
    return this.engine.create(insert, session.state);
  }

  async get(key: SessionKey): Promise<LeasedSession | undefined> {
    const row = await this.find(key);
    return row && sessionOf(row);
  }

  async list(request: SessionQuery): Promise<SessionSummary[]> {
    const { agent, owner, cwd, directory = cwd, after, limit } = request;
    let query = this.engine.db
      .selectFrom('acp_sessions')
      .select([...SUMMARY_COLUMNS, 'leased_until', this.engine.now().as('now')]);
    query =
      directory === undefined
        ? query.where('owner_hash', '=', hashed(agent, owner))
        : query.where('directory_hash', '=', hashed(agent, owner) + hashedDirectory(directory));
    if (cwd !== undefined) query = query.where('cwd', '=', escaped(cwd));
    if (after) {
      const [time, key] = [whole(after.updatedAt), hashed(agent, after.id)];
      query = query.where(sql<boolean>`(updated_at, key_hash) < (${time}, ${key})`);
    }
    const rows = await query
      .orderBy('updated_at', 'desc')
      .orderBy('key_hash', 'desc')
      .limit(limit)
      .execute();
    return rows.map((row) => ({ ...summaryOf(row), isLeased: isLeased(row) }));
  }

  async delete(key: SessionKey): Promise<void> {
    await this.engine.remove(sql`key_hash = ${hashedKey(key)}`);
  }

  async deleteOwned(key: SessionKey, owner: string): Promise<void> {
    const ownerHash = hashed(key.agent, owner);
    await this.engine.remove(sql`key_hash = ${hashedKey(key)} and owner_hash = ${ownerHash}`);
  }

  /** Both databases know a text's `octet_length` without reading the text. */
  async usage(agent: string, owner: string): Promise<{ sessions: number; bytes: number }> {
    const state = this.engine.stateSize;
    const row = await this.engine.db
      .selectFrom('acp_sessions')
      .select(sql`count(*)`.as('sessions'))
      .select(sql`sum(bytes + octet_length(data) + octet_length(info) + ${state})`.as('bytes'))
      .where('owner_hash', '=', hashed(agent, owner))
      .executeTakeFirstOrThrow();
    return { sessions: Number(row.sessions), bytes: Number(row.bytes) };
  }

  /** In batches, so that turns keep streaming while a large backlog goes. */
  async prune(agent: string, time: number): Promise<void> {
    for (;;) {
      const removed = await this.engine.remove(sql`ref in (
        select ref from acp_sessions
        where agent = ${escaped(agent)} and updated_at < ${whole(time)}
          and leased_until <= ${this.engine.now()}
        limit ${sql.lit(PRUNE_BATCH)} ${this.engine.skipLocked}
      )`);
      if (removed < PRUNE_BATCH) return;
    }
  }

  async acquire(key: SessionKey, holder: string, ms: number): Promise<LeasedSession | undefined> {
    const claim = { key_hash: hashedKey(key), lease_holder: escaped(holder), lease_ms: whole(ms) };
    const taken = await this.engine.acquire(claim);
    if (!taken) return undefined;
    const row = taken.data === null ? await this.find(key) : taken;
    // In between, the session may have been taken over, or deleted and its id given to another.
    if (row?.lease_holder !== claim.lease_holder) return undefined;
    const lease = { holder, expiresAt: Number(taken.leased_until) };
    return { ...sessionOf(row), epoch: Number(taken.epoch), lease };
  }

  write(key: SessionKey, lease: SessionLease, change: SessionChange): Promise<boolean> {
    const { entries = [], leaseMs, cwd, updatedAt } = change;
    const write: Write = {
      key_hash: hashedKey(key),
      lease_holder: escaped(lease.holder),
      epoch: lease.epoch,
      lease_ms: leaseMs > 0 ? whole(leaseMs) : 0,
      position: change.position,
      bytes: change.bytes,
      updated_at: updatedAt === undefined ? undefined : whole(updatedAt),
      info: change.info,
      data: change.data,
      state: change.state,
      cwd: cwd === undefined ? undefined : escaped(cwd),
      cwd_hash: cwd === undefined ? undefined : hashedDirectory(cwd),
      entries: entries.map(({ position, data }) => ({
        position,
        size: Buffer.byteLength(data),
        data,
      })),
    };
    let bytes = (write.data?.length ?? 0) + (write.state?.length ?? 0);
    for (const { size } of write.entries) bytes += size;
    return this.engine.write(write, bytes);
  }

  read(key: SessionKey, position: number): Promise<HistoryEntry[]> {
    return readPage(this.engine.db, key, position, FORWARD);
  }

  readBack(key: SessionKey, position: number, limit: number): Promise<HistoryEntry[]> {
    return readPage(this.engine.db, key, Math.min(position + 1, 2 ** 53), BACKWARD, limit);
  }

  private find(key: SessionKey): Promise<SessionRow | undefined> {
    return this.engine.db
      .selectFrom('acp_sessions')
      .select([...SESSION_COLUMNS, this.engine.state.as('state'), this.engine.now().as('now')])
      .where('key_hash', '=', hashedKey(key))
      .executeTakeFirst();
  }
}

function isLeased(row: Pick<SessionRow, 'leased_until' | 'now'>): boolean {
  return Number(row.leased_until) > Number(row.now);
}

function sessionOf(row: SessionRow): LeasedSession {
  const holder = isLeased(row) && row.lease_holder;
  return {
    ...summaryOf(row),
    data: row.data,
    state: row.state,
    position: Number(row.position),
    bytes: Number(row.bytes),
    epoch: Number(row.epoch),
    lease: holder ? { holder: unescaped(holder), expiresAt: Number(row.leased_until) } : null,
  };
}

function summaryOf(
  row: Pick<SessionRow, (typeof SUMMARY_COLUMNS)[number]>,
): Omit<SessionSummary, 'isLeased'> {
  return {
    agent: unescaped(row.agent),
    id: unescaped(row.id),
    owner: unescaped(row.owner),
    cwd: unescaped(row.cwd),
    updatedAt: Number(row.updated_at),
    info: row.info,
  };
}
