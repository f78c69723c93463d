import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import type { ConnectionRequest } from '../../agent/api/context.js';
import type { SessionStatus } from '../../sessions/session-store.js';
import type { AcpTurn, AcpUpdate } from '../../client/index.js';
import type { Content } from '../../protocol/content.js';
import type { TranscriptEntry } from '../../protocol/transcript/index.js';

/** What `AcpSessions.of()` takes beside the user. */
export interface AcpSessionsOptions {
  /** The agent's name. Default: the default agent. */
  agent?: string;
  /** The request that you are serving, for `ownerOf` and the pipeline. A job can pass `{ headers }`. */
  request?: ConnectionRequest;
}

/** A stored session, as it stood when it was read. */
export interface AcpSessionSummary {
  id: string;
  /** The user's name for it, else the agent's, else its first prompt's first line. */
  title: string | undefined;
  cwd: string;
  /** When it last changed, in ISO 8601. */
  updatedAt: string;
  /** `waiting` means that its turn has asked a question. */
  status: SessionStatus;
}

/** A permission request or an elicitation that waits for an answer. */
export type AcpQuestion = {
  id: string;
  /** Who has to answer it, if not the session's user. */
  approver?: string;
  /** When its turn is cancelled unless it has been answered, in ISO 8601. */
  expiresAt?: string;
} & (
  | ({ type: 'permission' } & Acp.RequestPermissionRequest)
  | ({ type: 'elicitation' } & Acp.CreateElicitationRequest)
);

/** What `onPermission` or `onElicitation` would return. */
export type AcpAnswer =
  boolean | string | Acp.RequestPermissionResponse | Acp.CreateElicitationResponse;

/** One user's sessions with one agent. Another user's look like missing ones. */
export interface AcpUserSessions {
  /** A page of 50, the latest first. */
  list(query?: {
    cwd?: string;
    cursor?: string;
  }): Promise<{ sessions: AcpSessionSummary[]; nextCursor?: string }>;
  /** Makes a session. The agent's `@NewSession()` handler runs. */
  create(options: {
    cwd: string;
    additionalDirectories?: string[];
    _meta?: Record<string, unknown>;
  }): Promise<AcpStoredSession>;
  /** Finds a session, and changes nothing. */
  get(id: string): Promise<AcpStoredSession>;
}

/** A stored session. It holds nothing open, so it needs no closing. */
export interface AcpStoredSession {
  readonly id: string;
  /** Its updates from the subscription on, from any replica. It completes at a delete or a shutdown. */
  readonly updates$: Observable<AcpUpdate>;
  /**
   * Starts a turn, behind those that run or wait. It goes on whether or not the result is awaited.
   * Aborting `signal` cancels it. With `collect: false`, the result keeps none of the output.
   */
  prompt(
    content: Content,
    options?: { signal?: AbortSignal; collect?: boolean; _meta?: Record<string, unknown> },
  ): AcpTurn;
  /** The conversation so far. */
  transcript(): Promise<TranscriptEntry[]>;
  questions(): Promise<AcpQuestion[]>;
  /** The first answer counts, and a later one is a 409. One that fits no option is a 400. */
  answer(questionId: string, answer: AcpAnswer): Promise<void>;
  rename(title: string): Promise<void>;
  /** Cancels the running turn and the prompts that wait, and resolves when they have ended. */
  cancel(): Promise<void>;
  /** Deletes it for good. The agent's `@DeleteSession()` handler runs first, and can refuse. */
  delete(): Promise<void>;
}
