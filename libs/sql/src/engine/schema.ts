import type { ColumnType, Generated, Selectable } from 'kysely';
import type { SessionStatus } from 'nestjs-acp';

/** `pg` reads a `bigint` as a string, unless the app has told it otherwise. */
type Whole = ColumnType<number | string | bigint, number, number>;

export interface Ref {
  ref: number;
}

/** The tables that Kysely's builder is used on. docs/storage.md describes the format. */
export interface Tables {
  /** During an upgrade, `upgraded_to` is the last session's `ref` that is done. */
  acp_format: { version: number; upgraded_to: number | null };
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
    leased_until: Whole;
    agent: string;
    id: string;
    owner: string;
    cwd: string;
    info: string;
    data: string;
    status: SessionStatus;
    due_at: Whole | null;
    /** Only in PostgreSQL. SQLite has the table `acp_states`. */
    state?: string;
  };
  acp_history: { session: number; position: Whole; size: number; data: string };
  acp_mail: { ref: Generated<number>; recipient: string; sent_at: Whole; message: string };
}

export const SUMMARY_COLUMNS = [
  'agent',
  'id',
  'owner',
  'cwd',
  'updated_at',
  'info',
  'status',
  'due_at',
  'leased_until',
] as const;
const OTHERS = ['data', 'position', 'bytes', 'epoch', 'lease_holder'] as const;
export const SESSION_COLUMNS = [...SUMMARY_COLUMNS, ...OTHERS] as const;

/** A whole session, and the time at which it was read. */
export type SessionRow = Pick<
  Selectable<Tables['acp_sessions']>,
  (typeof SESSION_COLUMNS)[number]
> & {
  state: string;
  now: number;
};
