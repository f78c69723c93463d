import { sql } from 'kysely';
import type {
  AllSessionsQuery,
  HistoryEntry,
  LeasedSession,
  ListedQuestion,
  OwnedSessionKey,
  QuestionQuery,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionStore,
  SessionSummary,
  StoredSessionEvent,
} from 'nestjs-acp';
import {
  escaped,
  hashed,
  hashedDirectory,
  hashedKey,
  ownedKeyOf,
  unescaped,
  whole,
} from './columns.js';
import { newEvent, settleEvent, takeDue, takeEvents } from './due-work.js';
import type { Db, Engine, Removal, SessionInsert, Write } from './engine.js';
import { BACKWARD, FORWARD, readPage } from './history.js';
import { listAll, listOwned, summaryOf } from './listings.js';
import { findQuestion, listQuestions, newQuestion } from './questions.js';
import { SESSION_COLUMNS, type SessionRow } from './schema.js';

const PRUNE_BATCH = 100;

/** A store's queries, the same for both databases. */
export class Sessions implements Omit<SessionStore, 'relay'> {
  constructor(private readonly engine: Engine) {}

  create(session: SessionRecord): Promise<boolean> {
    const { agent, id, owner, cwd, info, data, position, bytes, status, dueAt } = session;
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
          status,
          due_at: dueAt && whole(dueAt),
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

  list(query: SessionQuery): Promise<SessionSummary[]> {
    return listOwned(this.engine, query);
  }

  listAll(query: AllSessionsQuery): Promise<SessionSummary[]> {
    return listAll(this.engine, query);
  }

  async delete(key: SessionKey): Promise<void> {
    await this.engine.remove([removalOf(key)], sql`true`);
  }

  async deleteOwned(key: SessionKey, owner: string, event?: StoredSessionEvent): Promise<void> {
    await this.engine.remove(
      [removalOf(key, event)],
      sql`owner_hash = ${hashed(key.agent, owner)}`,
    );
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
  async prune(
    agent: string,
    time: number,
    eventOf?: (session: OwnedSessionKey) => StoredSessionEvent,
  ): Promise<void> {
    const { engine } = this;
    for (;;) {
      const isOld = sql`updated_at < ${whole(time)} and leased_until <= ${engine.now()} and due_at is null`;
      const { rows } = await sql<OwnedSessionKey>`select agent, id, owner from acp_sessions
        where agent = ${escaped(agent)} and ${isOld}
        limit ${sql.lit(PRUNE_BATCH)} ${engine.skipLocked}`.execute(engine.db);
      if (rows.length === 0) return;
      const removals = rows.map(ownedKeyOf).map((key) => removalOf(key, eventOf?.(key)));
      if ((await engine.remove(removals, sql`${isOld} ${engine.skipLocked}`)) === 0) return;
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
    const { entries = [], leaseMs, cwd, updatedAt, dueAt } = change;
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
      status: change.status,
      due_at: dueAt && whole(dueAt),
      questions: change.questions?.map((question) => newQuestion(key.agent, question)),
      events: change.events?.map(newEvent),
      entries: entries.map(({ position, data }) => ({
        position,
        size: Buffer.byteLength(data),
        data,
      })),
    };
    let bytes = (write.data?.length ?? 0) + (write.state?.length ?? 0);
    for (const { size } of write.entries) bytes += size;
    for (const { data } of write.questions ?? []) bytes += data.length;
    for (const { data } of write.events ?? []) bytes += data.length;
    return this.engine.write(write, bytes);
  }

  read(key: SessionKey, position: number): Promise<HistoryEntry[]> {
    return readPage(this.engine.db, key, position, FORWARD);
  }

  readBack(key: SessionKey, position: number, limit: number): Promise<HistoryEntry[]> {
    return readPage(this.engine.db, key, Math.min(position + 1, 2 ** 53), BACKWARD, limit);
  }

  questions(query: QuestionQuery): Promise<ListedQuestion[]> {
    return listQuestions(this.engine, query);
  }

  findQuestion(id: string): Promise<OwnedSessionKey | undefined> {
    return findQuestion(this.engine, id);
  }

  takeDue(agents: readonly string[], limit: number, ms: number): Promise<OwnedSessionKey[]> {
    return takeDue(this.engine, agents, limit, ms);
  }

  takeEvents(agents: readonly string[], limit: number, ms: number): ReturnType<typeof takeEvents> {
    return takeEvents(this.engine, agents, limit, ms);
  }

  settleEvent(id: string, retryMs?: number): Promise<void> {
    return settleEvent(this.engine, id, retryMs);
  }

  private find(key: SessionKey): Promise<SessionRow | undefined> {
    return this.engine.db
      .selectFrom('acp_sessions')
      .select([...SESSION_COLUMNS, this.engine.state.as('state'), this.engine.now().as('now')])
      .where('key_hash', '=', hashedKey(key))
      .executeTakeFirst();
  }
}

function removalOf(key: SessionKey, event?: StoredSessionEvent): Removal {
  return { key_hash: hashedKey(key), event: event && newEvent(event) };
}

function sessionOf(row: SessionRow): LeasedSession {
  const { isLeased, ...summary } = summaryOf(row);
  const holder = isLeased && row.lease_holder;
  return {
    ...summary,
    status: row.status,
    dueAt: row.due_at === null ? null : Number(row.due_at),
    data: row.data,
    state: row.state,
    position: Number(row.position),
    bytes: Number(row.bytes),
    epoch: Number(row.epoch),
    lease: holder ? { holder: unescaped(holder), expiresAt: Number(row.leased_until) } : null,
  };
}
