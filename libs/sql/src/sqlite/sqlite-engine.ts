import { type CompiledQuery, type RawBuilder, sql } from 'kysely';
import type {
  Claim,
  Db,
  Engine,
  NewEvent,
  NewQuestion,
  Removal,
  SessionInsert,
  Write,
} from '../engine/engine.js';
import { CLOSE_QUESTIONS, UNLESS_OPEN } from '../engine/questions.js';
import { SESSION_COLUMNS, type SessionRow } from '../engine/schema.js';
import { kyselyOn } from './dialect.js';
import { DELETED, type Eraser, MARK_REWRITE } from './eraser.js';
import type { SqliteFile } from './sqlite-file.js';
import type { Job, Statement } from './thread-program.js';

const SET_STATE = 'replace into acp_states (session, state) values (@ref, ?)';
const APPEND = 'insert into acp_history values (@ref, ?, ?, ?) on conflict do nothing';

const CLOSE_OTHERS = `${CLOSE_QUESTIONS}
  where session = @ref and asked_at is not null and id not in (select value from json_each(?))`;
const ASK = `insert into acp_questions (session, agent, id, asked_at, approver_hash, approver, data)
  select ref, agent, ?, ?, ?, ?, ? from acp_sessions where ref = @ref ${UNLESS_OPEN}`;

const ADD_EVENT = `insert into acp_events (key_hash, agent, id, due_at, data)
  select key_hash, agent, ?,
    iif(exists (select 1 from acp_events where key_hash = s.key_hash), null, ?), ?
  from acp_sessions as s where ref = @ref on conflict do nothing`;
const REMOVE_EVENT = 'delete from acp_events where id = ? returning key_hash, is_last';
const PROMOTE_EVENT = `update acp_events set due_at = ?
  where ref = (select min(ref) from acp_events where key_hash = @key_hash) and due_at is null`;
/** A deleted session's text is gone only with its last event, so erasing is due again then. */
const MARK_LAST_EVENT = `update acp_events set is_last = 1
  where ref = (select max(ref) from acp_events where key_hash = @key_hash)`;

const HIDE = `update acp_sessions set key_hash = 'deleted ' || ref, directory_hash = '',
  owner_hash = ${DELETED}, agent = '', leased_until = 0, due_at = null where ref = @ref`;

const STATE = '(select state from acp_states where session = ref)';
const ACQUIRE = `update acp_sessions set epoch = epoch + 1, lease_holder = ?, leased_until = ?
  where key_hash = ? and (lease_holder = ? or leased_until <= ?)
  returning ${SESSION_COLUMNS.join(', ')}, ${STATE} as state, ? as now`;

const FIND_LEASED =
  'select ref from acp_sessions where key_hash = ? and lease_holder = ? and epoch = ?';
const ASSIGNMENTS = Object.entries({
  position: 'position = ?',
  bytes: 'bytes = ?',
  updated_at: 'updated_at = ?',
  info: 'info = ?',
  data: 'data = ?',
  cwd: 'cwd = ?',
  cwd_hash: 'directory_hash = owner_hash || ?',
  status: 'status = ?',
  due_at: 'due_at = ?',
}) as [keyof Write, string][];

/** A turn's statements are plain SQL, since Kysely takes longer to build one than SQLite to run it. */
export class SqliteEngine implements Engine {
  readonly serialKey = sql`integer primary key`;
  readonly skipLocked = sql``;
  readonly findFormat = sql`select 1 from sqlite_schema where name = 'acp_format'`;
  readonly format2 = [
    // SQLite writes a row whole, whichever of its columns changed.
    sql`create table acp_states (
      session integer primary key references acp_sessions (ref) on delete cascade,
      state text not null
    )`,
    sql`create table acp_wakeups (ref integer primary key, topics text not null)`,
  ];
  readonly format3 = [
    sql`alter table acp_events add column is_last integer`,
    sql`create table if not exists acp_vacuum_due (ref integer primary key, mark text not null)`,
    // An older file doesn't shrink after a deletion, and format 1 left deleted text in it.
    sql`replace into acp_vacuum_due select 1, 'upgrade' from pragma_auto_vacuum where auto_vacuum = 0`,
  ];
  readonly state = sql.raw<string>(STATE);
  readonly stateSize = sql<number>`(select octet_length(state) from acp_states where session = ref)`;
  readonly db: Db;

  constructor(
    private readonly file: SqliteFile,
    private readonly eraser: Eraser,
  ) {
    this.db = kyselyOn(file);
  }

  setStates(values: RawBuilder<unknown>): RawBuilder<unknown> {
    return sql`replace into acp_states (session, state) ${values}`;
  }

  now(): RawBuilder<number> {
    return sql`${Date.now()}`;
  }

  async exclusively(first: RawBuilder<unknown>, others: RawBuilder<unknown>[]): Promise<void> {
    const compiled = (it: RawBuilder<unknown>): Statement => statementOf(it.compile(this.db));
    await this.file.change([compiled(first), ...others.map(compiled)]);
  }

  async create(insert: (db: Db, more: object) => SessionInsert, state: string): Promise<boolean> {
    const job: Job = [statementOf(insert(this.db, {}).compile()), [SET_STATE, [state]]];
    return (await this.file.change(job, { bytes: state.length })).rows.length > 0;
  }

  async acquire({ key_hash, lease_holder, lease_ms }: Claim): Promise<SessionRow | null> {
    const now = Date.now();
    const values = [lease_holder, now + lease_ms, key_hash, lease_holder, now, now];
    const { rows } = await this.file.change([[ACQUIRE, values]]);
    return (rows[0] as SessionRow | undefined) ?? null;
  }

  async write(write: Write, bytes: number): Promise<boolean> {
    const { lease_ms, lease_holder, state, questions, events } = write;
    let update = 'update acp_sessions set lease_holder = ?, leased_until = ?';
    const values: unknown[] = lease_ms > 0 ? [lease_holder, Date.now() + lease_ms] : [null, 0];
    // SQLite updates every index whose column a statement names, so only the given ones are named.
    for (const [field, assignment] of ASSIGNMENTS) {
      if (write[field] === undefined) continue;
      update += `, ${assignment}`;
      values.push(write[field]);
    }
    const job: [Statement, ...Statement[]] = [
      [FIND_LEASED, [write.key_hash, lease_holder, write.epoch]],
      [`${update} where ref = @ref`, values],
    ];
    if (state !== undefined) job.push([SET_STATE, [state]]);
    for (const { position, size, data } of write.entries)
      job.push([APPEND, [position, size, data]]);
    if (questions) job.push(...setQuestions(questions));
    if (events) job.push(...events.map(addEvent));
    return (await this.file.change(job, { bytes })).rows.length > 0;
  }

  /** The sessions vanish at once, under a key that no caller can name. Their rows go in steps. */
  async remove(sessions: Removal[], condition: RawBuilder<boolean>): Promise<number> {
    const results = await Promise.all(
      sessions.map(({ key_hash, event }) => {
        const find = sql`select ref, key_hash from acp_sessions where key_hash = ${key_hash} and ${condition}`;
        const added = event ? [addEvent(event)] : [];
        const job: Job = [statementOf(find.compile(this.db)), ...added, [MARK_LAST_EVENT], [HIDE]];
        return this.file.change(job, { mayUseReserve: true });
      }),
    );
    const removed = results.filter(({ rows }) => rows.length > 0).length;
    if (removed > 0) await this.eraser.erase();
    return removed;
  }

  async removeEvent(id: string): Promise<void> {
    const job: Job = [
      [REMOVE_EVENT, [id]],
      [PROMOTE_EVENT, [Date.now()]],
      [`${MARK_REWRITE} where @is_last`],
    ];
    const [event] = (await this.file.change(job, { mayUseReserve: true })).rows as {
      is_last: 1 | null;
    }[];
    if (event?.is_last) this.eraser.emptyWalSoon();
  }
}

function addEvent({ id, data }: NewEvent): Statement {
  return [ADD_EVENT, [id, Date.now(), data]];
}

function setQuestions(questions: NewQuestion[]): Statement[] {
  return [
    [CLOSE_OTHERS, [JSON.stringify(questions.map(({ id }) => id))]],
    ...questions.map((it): Statement => [
      ASK,
      [it.id, it.asked_at, it.approver_hash, it.approver, it.data],
    ]),
  ];
}

function statementOf(query: CompiledQuery): Statement {
  return [query.sql, query.parameters];
}
