import type { InsertQueryBuilder, Kysely, RawBuilder } from 'kysely';
import type { SessionStatus } from 'nestjs-acp';
import type { Ref, SessionRow, Tables } from './schema.js';

export type Db = Kysely<Tables>;

/** An insert of one session that gives no row if its key is taken. */
export type SessionInsert = InsertQueryBuilder<Tables, 'acp_sessions', Ref>;

export interface NewEntry {
  position: number;
  size: number;
  data: string;
}

export interface NewQuestion {
  id: string;
  asked_at: number;
  approver_hash: string | null;
  approver: string | null;
  data: string;
}

export interface NewEvent {
  id: string;
  data: string;
}

/** A session to remove, and the event to add if it is. */
export interface Removal {
  key_hash: string;
  event?: NewEvent;
}

/** One session's change, as the columns take it. A field that is `undefined` stays as it is. */
export interface Write {
  key_hash: string;
  lease_holder: string;
  epoch: number;
  /** 0 releases the lease. */
  lease_ms: number;
  position?: number;
  bytes?: number;
  updated_at?: number;
  info?: string;
  data?: string;
  state?: string;
  cwd?: string;
  /** What follows `owner_hash` in `directory_hash`. */
  cwd_hash?: string;
  status?: SessionStatus;
  due_at?: number | null;
  entries: NewEntry[];
  questions?: NewQuestion[];
  events?: NewEvent[];
}

/** A request for a session's lease. */
export type Claim = Pick<Write, 'key_hash' | 'lease_holder' | 'lease_ms'>;

/** A session with its new lease, or only that lease if the rest has to be read apart. */
export type Grant = SessionRow | (Pick<SessionRow, 'epoch' | 'leased_until'> & { data: null });

/** What differs between SQLite and PostgreSQL. */
export interface Engine {
  /** Each query is a transaction of its own. */
  readonly db: Db;
  /** The definition of a primary key that counts up. */
  readonly serialKey: RawBuilder<unknown>;
  /** Ends a `select` of rows to change, so that it never waits for another process. */
  readonly skipLocked: RawBuilder<unknown>;
  /** Gives a row if the table `acp_format` exists. */
  readonly findFormat: RawBuilder<unknown>;
  /** What each format adds, such as a place for states that other writes don't touch. */
  readonly format2: RawBuilder<unknown>[];
  readonly format3: RawBuilder<unknown>[];
  /** A session's state, in a query of `acp_sessions`. */
  readonly state: RawBuilder<string>;
  /** That state's size in bytes, found without reading it. */
  readonly stateSize: RawBuilder<number | null>;
  /** Stores states, given as `values` of a session's ref and its state. */
  setStates(values: RawBuilder<unknown>): RawBuilder<unknown>;
  /** The clock that all processes share, in milliseconds since 1970. */
  now(): RawBuilder<number>;
  /**
   * Runs statements in a transaction that no other process's migration overlaps. If the first gives
   * no row, the others are left out.
   */
  exclusively(first: RawBuilder<unknown>, others: RawBuilder<unknown>[]): Promise<void>;
  /** Adds a session with its state, as one atomic change. `insert` takes columns to add. */
  create(
    insert: (db: Db, more: { state?: string }) => SessionInsert,
    state: string,
  ): Promise<boolean>;
  /** Takes a lease that has run out or is the claimant's own, and adds one to the epoch. */
  acquire(claim: Claim): Promise<Grant | null>;
  /** Applies a write of about this size if its lease is the latest, and says whether it did. */
  write(write: Write, bytes: number): Promise<boolean>;
  /**
   * Removes those of the sessions that meet a condition, with all that is theirs, and says how many
   * there were. The condition may end in `skipLocked`.
   */
  remove(sessions: Removal[], condition: RawBuilder<boolean>): Promise<number>;
  /** Removes an event, and makes its session's next one due. */
  removeEvent(id: string): Promise<void>;
}
