import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { AgentCapabilities } from '../../protocol/sdk.js';
import type { Cancellation } from './cancellation.js';
import type { SessionStatus } from '../../sessions/session-store.js';
import type { Question } from './queue.js';
import type { Workspace } from './session-data.js';
import type { Session } from './session.js';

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

export type ListedSession = Acp.SessionInfo & { updatedAt: string; status: SessionStatus };

export interface SessionPage {
  sessions?: ListedSession[];
  nextCursor?: string;
}

/** In the listings for operators, `owner` is a user's id. Anonymous and local sessions have none. */
export interface OverviewQuery {
  agents: readonly string[];
  owner?: string;
  status?: SessionStatus;
  cursor?: string;
}

export interface OverviewPage {
  sessions: (ListedSession & { agent: string; owner: string | undefined })[];
  nextCursor?: string;
}

export type QuestionPageQuery = Pick<OverviewQuery, 'agents' | 'cursor'> & { approver?: string };

export interface QuestionPage {
  questions: {
    agent: string;
    owner: string | undefined;
    sessionId: string;
    at: number;
    question: Question;
  }[];
  nextCursor?: string;
}

/** Starts the next attempt of a session's unclaimed turn. It throws if that has to be tried again. */
export type Resume = (session: Session, scope: Scope) => Promise<void>;

/** Decides what is remembered of sessions, and who else may write them. */
export interface SessionBackend {
  /** What it adds to each agent's answer to `initialize`. */
  readonly capabilities?: AgentCapabilities;
  /** Whether it serves a method or an extension by itself, with no handler of the agent's. */
  serves(name: string): boolean;
  start(agents: readonly string[]): Promise<void>;
  /**
   * Begins the work that no caller asks for: taking up turns that other processes have left, and
   * delivering events. `hasResumable` says that an agent's turns may be left. It ends with `stopWork()`.
   */
  startWork?(agents: readonly string[], resume: Resume, hasResumable: boolean): void;
  stopWork?(): void;
  /** Resolves when the writes under way are done, and the sessions' resources are closed. */
  stop(): Promise<void>;
  /** Whom a caller's sessions belong to. It throws if the caller can have none. */
  ownerOf(identity: Identity): string;

  /** A session that doesn't exist yet, or that is not known to. The caller holds it. */
  draft(agent: string, id: string, workspace: Workspace): Session;
  /** Gives a draft what is remembered of the session that it is forked from, and holds that for the caller. */
  inherit(draft: Session, originId: string, owner: string): Promise<Session> | undefined;
  /** Makes a draft exist, whole or not at all. It throws if the id is in use. */
  create(draft: Session, id: string, owner: string, work: Cancellation): MaybePromise<void>;
  /** The owner's session that a draft names, held for the caller. Another's looks like a missing one. */
  open(draft: Session, owner: string): MaybePromise<Session>;
  /** As `open`, for a session that no client opens. Nothing, if only the agent's handlers know what exists. */
  find(scope: Scope, id: string): Promise<Session> | undefined;
  list(scope: Scope, query: Acp.ListSessionsRequest): Promise<SessionPage>;
  listAll(query: OverviewQuery): Promise<OverviewPage>;
  questions(query: QuestionPageQuery): Promise<QuestionPage>;
  /** The session that has or had a question. */
  askerOf(questionId: string): Promise<(Scope & { id: string }) | undefined>;
  delete(session: Session): Promise<void>;
  /** An agent's handler has deleted a session that only it knew. */
  deleted?(scope: Scope, id: string): void;
  /** Deletes all the sessions in a scope. `tryFirst` gets each, and may delete it in its own way or fail. */
  erase(scope: Scope, tryFirst: (id: string) => Promise<unknown>): Promise<void>;
}
