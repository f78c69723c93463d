import type { ColumnType, Generated } from 'kysely';

/** `pg` reads a `bigint` as a string, unless the app has told it otherwise. */
type Whole = ColumnType<number | string | bigint, number, number>;

export interface Ref {
  ref: number;
}

/** The tables, as docs/storage.md describes them. */
export interface Tables {
  acp_format: { version: number };
  acp_sessions: {
    ref: Generated<number>;
    key_hash: string;
    owner_hash: string;
    directory_hash: string;
    updated_at: Whole;
    position: Whole;
    bytes: Whole;
    epoch: Whole;
    lease_holder: string | null;
    expires_at: Whole;
    agent: string;
    id: string;
    owner: string;
    cwd: string;
    info: string;
    data: string;
    /** Only in PostgreSQL. SQLite has the table `acp_states`. */
    state?: string;
  };
  acp_history: { session: number; position: Whole; size: number; data: string };
  acp_mail: { ref: Generated<number>; recipient: string; sent_at: Whole; message: string };
}
