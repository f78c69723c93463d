import { Kysely, type RawBuilder, sql, SqliteDialect } from 'kysely';
import { noop } from '#portable';
import type { Claim, Db, Engine, SessionInsert, Write } from '../engine/engine.js';
import { SESSION_COLUMNS, type SessionRow } from '../engine/schema.js';
import { DELETED, type Eraser } from './eraser.js';
import { isBusy, type SqliteFile } from './sqlite-file.js';

const SET_STATE = 'insert or replace into acp_states (session, state) values (?, ?)';
const APPEND = `insert into acp_history (session, position, size, data) values (?, ?, ?, ?)
  on conflict do nothing`;

const STATE = '(select state from acp_states where session = ref)';
const ACQUIRE = `update acp_sessions
  set epoch = epoch + 1, lease_holder = @lease_holder, leased_until = @now + @lease_ms
  where key_hash = @key_hash and (lease_holder = @lease_holder or leased_until <= @now)`;
const FIND = `select ${SESSION_COLUMNS.join(', ')}, ${STATE} as state, @now as now
  from acp_sessions where key_hash = @key_hash`;

const FIND_LEASED =
  'select ref from acp_sessions where key_hash = ? and lease_holder = ? and epoch = ?';
const ASSIGNMENTS = Object.entries({
  updated_at: 'updated_at = ?',
  info: 'info = ?',
  data: 'data = ?',
  cwd: 'cwd = ?',
  cwd_hash: 'directory_hash = owner_hash || ?',
}) as [keyof Write, string][];
const updateWith = (more: string): string => `update acp_sessions set lease_holder = ?,
  leased_until = ?, position = coalesce(?, position), bytes = coalesce(?, bytes)${more} where ref = ?`;
const UPDATE_HISTORY_END = updateWith('');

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
    sql`create table if not exists acp_vacuum_due (ref integer primary key, mark text not null)`,
  ];
  readonly state = sql.raw<string>(STATE);
  readonly stateSize = sql<number>`(select octet_length(state) from acp_states where session = ref)`;
  private readonly db: Db;

  constructor(
    private readonly file: SqliteFile,
    private readonly eraser: Eraser,
  ) {
    const database = { close: noop, prepare: file.prepare.bind(file) };
    this.db = new Kysely({ dialect: new SqliteDialect({ database }) });
  }

  setStates(values: RawBuilder<unknown>): RawBuilder<unknown> {
    return sql`replace into acp_states (session, state) ${values}`;
  }

  now(): RawBuilder<number> {
    return sql`${Date.now()}`;
  }

  run<T>(work: (db: Db) => Promise<T>): Promise<T> {
    return this.file.run(() => work(this.db));
  }

  exclusively(work: (db: Db) => Promise<void>): Promise<void> {
    return this.file.transaction(() => work(this.db));
  }

  create(insert: (db: Db, more: object) => SessionInsert, state: string): Promise<boolean> {
    return this.file.transaction(async () => {
      const row = await insert(this.db, {}).executeTakeFirst();
      if (row) this.file.prepare(SET_STATE).run(row.ref, state);
      return row !== undefined;
    });
  }

  acquire({ key_hash, lease_holder, lease_ms }: Claim): Promise<SessionRow | null> {
    const { file } = this;
    return file.transaction(() => {
      const values = { key_hash, lease_holder, lease_ms, now: Date.now() };
      if (file.prepare(ACQUIRE).run(values).changes === 0) return null;
      return file.prepare(FIND).get(values) as SessionRow;
    });
  }

  async write(writes: Write[]): Promise<(boolean | undefined)[]> {
    try {
      return await this.file.transaction(() => writes.map((write) => this.apply(write)));
    } catch (error) {
      if (writes.length === 1 || isBusy((error as Error).cause)) throw error;
      return [];
    }
  }

  /** The sessions vanish at once, under a key that no caller can name. Their rows go in steps. */
  async remove(where: RawBuilder<boolean>): Promise<number> {
    const { numAffectedRows } = await this.run((db) =>
      sql`update acp_sessions set key_hash = 'deleted ' || ref, owner_hash = ${DELETED},
        directory_hash = '', agent = '' where ${where}`.execute(db),
    );
    await this.eraser.erase();
    return Number(numAffectedRows);
  }

  private apply(write: Write): boolean {
    const { file } = this;
    const { lease_ms, lease_holder, state } = write;
    const ref = file.prepare(FIND_LEASED).pluck().get(write.key_hash, lease_holder, write.epoch);
    if (ref === undefined) return false;
    // SQLite updates every index whose column a statement names, so only the given ones are named.
    const given = ASSIGNMENTS.filter(([field]) => write[field] !== undefined);
    const more = given.map(([, assignment]) => `, ${assignment}`).join('');
    file
      .prepare(more ? updateWith(more) : UPDATE_HISTORY_END)
      .run(
        lease_ms > 0 ? lease_holder : null,
        lease_ms > 0 ? Date.now() + lease_ms : 0,
        write.position ?? null,
        write.bytes ?? null,
        ...given.map(([field]) => write[field]),
        ref,
      );
    if (state !== undefined) file.prepare(SET_STATE).run(ref, state);
    const append = file.prepare(APPEND);
    for (const { position, size, data } of write.entries) append.run(ref, position, size, data);
    return true;
  }
}
