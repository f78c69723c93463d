import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { Cancellation } from './cancellation.js';
import type { Session } from './session.js';
import type { SessionStatus } from './turn-queue.js';

/** Who calls. */
export interface Identity {
  readonly user: unknown;
  /** The user's id. */
  readonly owner: string | undefined;
  /** Whether it is this machine's user, over stdio or memory. */
  readonly local: boolean;
}

/** One owner's sessions with one agent. */
export interface Scope {
  agent: string;
  owner: string;
}

export interface SessionPage {
  sessions: (Acp.SessionInfo & { updatedAt: string; status: SessionStatus })[];
  nextCursor?: string;
}

/** What only a backend that remembers sessions can do. */
export interface SessionArchive {
  list(scope: Scope, query: { cwd?: string | null; cursor?: string | null }): Promise<SessionPage>;
  /** Gives a draft the data of the session that it is forked from. `create` copies the history. */
  inherit(draft: Session, origin: Session): void;
  /** Waits until it is known whether the process that runs the session's turn is alive. */
  settle(session: Session, work: Cancellation): Promise<void>;
  delete(session: Session): Promise<void>;
  /** Deletes all the sessions in a scope. `tryFirst` gets each, and may delete it in its own way or fail. */
  erase(scope: Scope, tryFirst: (id: string) => Promise<unknown>): Promise<void>;
}

/** Decides what is remembered of sessions, and who else may write them. */
export interface SessionBackend {
  /** There if sessions are stored. Otherwise the agent's handlers say what exists. */
  readonly archive: SessionArchive | undefined;
  start(agents: readonly string[]): Promise<void>;
  /** Resolves when the writes under way are done, and the sessions' resources are closed. */
  stop(): Promise<void>;
  /** Whom a caller's sessions belong to. It throws if the caller can have none. */
  ownerOf(identity: Identity): string;
  /** A session that doesn't exist yet, or that is not known to. The caller holds it. */
  draft(agent: string, id: string): Session;
  /** Makes a draft exist, whole or not at all. It throws if the id is in use. */
  create(draft: Session, id: string, owner: string, work: Cancellation): MaybePromise<void>;
  /** The owner's session that a draft names, held for the caller. Another's looks like a missing one. */
  open(draft: Session, owner: string): MaybePromise<Session>;
}
