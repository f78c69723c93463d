import type * as Acp from '@agentclientprotocol/sdk';
import type { TokenUsage } from '../../protocol/token-usage.js';

/** What every session event has. Times are in ISO 8601. */
export interface SessionEventBase<Type extends string> {
  /** It is the same each time that this event is delivered. */
  id: string;
  type: Type;
  at: string;
  agent: string;
  /** The id of the session's user, if it has one. */
  owner?: string;
  sessionId: string;
}

/** A turn has asked for permission, or for a form. */
export interface QuestionEvent extends SessionEventBase<'question'> {
  /** What `AcpSessions.answer()` takes. */
  questionId: string;
  /** The tool call's title, or the form's message. */
  title: string;
  /** Who has to answer it, if the session's user may not. */
  approver?: string;
  expiresAt?: string;
  request: Acp.RequestPermissionRequest | Acp.CreateElicitationRequest;
}

/** A question has got its answer. */
export interface AnswerEvent extends SessionEventBase<'answer'> {
  questionId: string;
  title: string;
  approver?: string;
  /** Whether permission was given. An answer to a form doesn't have it. */
  approved?: boolean;
  /** The `by` of `AcpSessions.answer()`, or the session's user if they answered. */
  by?: string;
  reason?: string;
  response: Acp.RequestPermissionResponse | Acp.CreateElicitationResponse;
}

/** A turn has ended, in any way. */
export interface TurnEndEvent extends SessionEventBase<'turnEnd'> {
  /** The id of the turn's prompt. */
  turnId: string;
  stopReason: Acp.StopReason | 'error';
  error?: Acp.Error;
  /** The tokens of all its attempts, if the agent reported any. */
  usage?: TokenUsage;
}

/** A session was deleted: by its user, by the application, or for its age. */
export type DeleteEvent = SessionEventBase<'delete'>;

/** The events of `@OnSessionEvent()`, by their type. */
export interface SessionEvents {
  question: QuestionEvent;
  answer: AnswerEvent;
  turnEnd: TurnEndEvent;
  delete: DeleteEvent;
}

export type SessionEventType = keyof SessionEvents;
