import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import type { ConnectionRequest } from '../../agent/api/context.js';
import type { SessionStatus } from '../../sessions/session-store.js';
import type { CallHandle } from '../../client/api/call-handle.js';
import type { AcpTurn, AcpTurnResult, AcpUpdate } from '../../client/index.js';
import type { Content } from '../../protocol/content.js';
import type { TranscriptEntry, TranscriptTurnEnd } from '../../protocol/transcript/index.js';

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

/** An update of a stored session: the agent's, a question that opens or closes, or a turn's end. */
export type AcpSessionUpdate =
  | AcpUpdate
  | { sessionUpdate: 'question'; question: AcpQuestion }
  | { sessionUpdate: 'question_closed'; questionId: string }
  | ({ sessionUpdate: 'turn_end' } & Pick<TranscriptTurnEnd, 'stopReason' | 'error' | 'usage'>);

/** What `prompt()` takes beside the content. */
export interface AcpStoredPromptOptions {
  /**
   * Your own id for the message, of up to 200 characters. If the session has it already, nothing
   * runs, and you get that message's turn.
   */
  id?: string;
  /** Aborting it cancels the turn. */
  signal?: AbortSignal;
  /** With `false`, the result keeps none of the output. */
  collect?: boolean;
  _meta?: Record<string, unknown>;
}

/** One user's sessions with one agent. Another user's look like missing ones. */
export interface AcpUserSessions {
  /** A page of 50, the latest first. */
  list(query?: {
    cwd?: string;
    cursor?: string;
  }): Promise<{ sessions: AcpSessionSummary[]; nextCursor?: string }>;
  /** Makes a session. The agent's `@NewSession()` handler runs. */
  create(options?: {
    /**
     * Your own id for it, of up to 200 characters. If the user has that session already, you get it.
     * An agent's ids are unique across its users, so another's is a 409.
     */
    id?: string;
    /** Default: the process's. */
    cwd?: string;
    additionalDirectories?: string[];
    _meta?: Record<string, unknown>;
  }): Promise<AcpStoredSession>;
  /** Finds a session, and changes nothing. */
  get(id: string): Promise<AcpStoredSession>;
}

/** A stored session. The object holds nothing open. */
export interface AcpStoredSession {
  readonly id: string;
  /**
   * Its open questions, and its updates from the subscription on, from any replica. It completes at a
   * delete or a shutdown.
   */
  readonly updates$: Observable<AcpSessionUpdate>;
  /**
   * Starts a turn, behind those that run or wait. It goes on whether or not the result is awaited.
   * The handle follows a resumable turn to any replica, and rejects with a 503 if this one shuts down.
   */
  prompt(content: Content, options?: AcpStoredPromptOptions): AcpTurn;
  /**
   * A handle on the running turn from its start, whichever replica runs it. Awaiting it gives the
   * turn's result. If no turn runs, it has no updates and gives `undefined`.
   */
  currentTurn(): CallHandle<AcpUpdate, AcpTurnResult | undefined>;
  /** The conversation so far. With `rewound`, it also has what was taken back. */
  transcript(options?: { rewound?: boolean }): Promise<TranscriptEntry[]>;
  /**
   * Takes a user message and all after it out of replays and the model's memory. It undoes no effect
   * and no `state`. It is a 409 while a turn runs or waits.
   */
  rewind(messageId: string): Promise<void>;
  questions(): Promise<AcpQuestion[]>;
  /**
   * Answers as the session's user, so an approver's question is a 403. The first answer counts, and a
   * later one is a 409. One that fits no option is a 400. The model is told a refusal's `reason`.
   */
  answer(questionId: string, answer: AcpAnswer, options?: { reason?: string }): Promise<void>;
  rename(title: string): Promise<void>;
  /** Cancels the running turn and the prompts that wait, and resolves when they have ended. */
  cancel(): Promise<void>;
  /** As a client's close: it cancels, and runs the agent's `@CloseSession()` handler. The session stays stored. */
  close(): Promise<void>;
  /** Deletes it for good. The agent's `@DeleteSession()` handler runs first, and can refuse. */
  delete(): Promise<void>;
}
