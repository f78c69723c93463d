import type { Kysely, RawBuilder, UpdateQueryBuilder } from 'kysely';
import type { Ref, Tables } from './schema.js';

export type Db = Kysely<Tables>;

/** An update of one session that matches no row unless the lease is the caller's. */
export type FencedUpdate = UpdateQueryBuilder<Tables, 'acp_sessions', 'acp_sessions', Ref>;

export interface NewEntry {
  position: number;
  size: number;
  data: string;
}

/** What differs between SQLite and PostgreSQL. */
export interface Engine {
  /** The definition of a primary key that counts up. */
  readonly serialKey: RawBuilder<unknown>;
  /** Ends a `select` of rows to delete, so that it never waits for another process. */
  readonly skipLocked: RawBuilder<unknown>;
  /** Gives a row if the table `acp_format` exists. */
  readonly findFormat: RawBuilder<unknown>;
  /** The clock that all processes share, in milliseconds since 1970. */
  now(): RawBuilder<number>;
  /** Runs `work`, which changes the database at most once: it may be run again after a failure. */
  run<T>(work: (db: Db) => Promise<T>): Promise<T>;
  /** Runs `work` in a transaction that no other process's migration overlaps. */
  exclusively(work: (db: Db) => Promise<void>): Promise<void>;
  /** Runs the update and, if it matched, appends the entries, as one atomic change. */
  append(update: (db: Db) => FencedUpdate, entries: NewEntry[]): Promise<boolean>;
}
