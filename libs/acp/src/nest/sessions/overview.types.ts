import type { SessionStatus } from '../../sessions/session-store.js';
import type { AcpQuestion, AcpSessionSummary } from './acp-sessions.types.js';

/** Which sessions `AcpSessions.all()` lists. */
export interface AcpSessionFilter {
  /** The agent's name. Default: every agent. */
  agent?: string;
  /** A user's id, as `ownerOf` gives it. */
  owner?: string;
  status?: SessionStatus;
  /** The `nextCursor` of the page before. */
  cursor?: string;
}

/** Up to 50 sessions, the latest first. */
export interface AcpSessionPage {
  sessions: (AcpSessionSummary & {
    agent: string;
    /** The user's id. Anonymous and local sessions have none. */
    owner: string | undefined;
  })[];
  nextCursor?: string;
}

/** Which questions `AcpSessions.questions()` lists. */
export interface AcpQuestionFilter extends Pick<AcpSessionFilter, 'agent' | 'cursor'> {
  /** Only the questions for this approver. Default: all, also those for a session's own user. */
  approver?: string;
}

/** Up to 50 open questions, the oldest first. */
export interface AcpQuestionPage {
  questions: (AcpQuestion & {
    agent: string;
    /** The id of the session's user. Anonymous and local sessions have none. */
    owner: string | undefined;
    sessionId: string;
    /** When it was asked, in ISO 8601. */
    at: string;
  })[];
  nextCursor?: string;
}
