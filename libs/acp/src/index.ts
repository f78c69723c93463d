// Protocol
export type * as Acp from '@agentclientprotocol/sdk';
export type {
  AuthenticateRequest,
  CancelNotification,
  CloseSessionRequest,
  ContentBlock,
  DeleteSessionRequest,
  InitializeRequest,
  InitializeResponse,
  ListSessionsRequest,
  ListSessionsResponse,
  LoadSessionRequest,
  LoadSessionResponse,
  NewSessionRequest,
  NewSessionResponse,
  PromptRequest,
  PromptResponse,
  ResumeSessionRequest,
  ResumeSessionResponse,
  SessionUpdate,
  SetSessionConfigOptionRequest,
  SetSessionConfigOptionResponse,
  SetSessionModeRequest,
  StopReason,
} from '@agentclientprotocol/sdk';
export { AcpCapabilityError } from './protocol/errors.js';
export type { AcpLimits } from './protocol/limits.js';
export type { DelegationOptions, PromptTarget, UnknownUpdate } from './protocol/prompt-target.js';
export { type ForkSessionRequest, type ForkSessionResponse, RequestError } from './protocol/sdk.js';

// Stored sessions
export { memoryStore } from './sessions/memory-store.js';
export type {
  HistoryEntry,
  LeasedSession,
  SessionChange,
  SessionKey,
  SessionLease,
  SessionQuery,
  SessionRecord,
  SessionRelay,
  SessionStore,
  SessionSummary,
} from './sessions/session-store.js';

// Agents

// Clients
