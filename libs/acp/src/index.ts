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
export { AcpAgentBuilder } from './agent/builder.js';
export type { BuiltAgent } from './agent/built-agent.js';
export type { NegotiatedCapabilities } from './agent/capabilities.js';
export type {
  AcpConnection,
  AcpContext,
  AgentSession,
  DisconnectEvent,
  SessionContext,
} from './agent/context.js';
export type { PromptOptions, SessionOptions } from './agent/options.js';
export type {
  ExecuteOptions,
  ExecuteResult,
  PlanStep,
  PromptChunk,
  PromptContext,
  PromptResult,
  ToolCall,
  ToolDetails,
} from './agent/turn/prompt-context.js';
export { AcpPermissionError } from './agent/turn/tool-call.js';
export { AcpModule, type AcpModuleAsyncOptions } from './nest/acp.module.js';
export type { AcpModuleOptions } from './nest/acp.options.js';
export { AcpAgent, type AcpAgentOptions } from './nest/decorators/agent.decorator.js';
export {
  Authenticate,
  Cancel,
  CloseSession,
  DeleteSession,
  Disconnect,
  ExtNotification,
  ExtRequest,
  ForkSession,
  Initialize,
  ListSessions,
  LoadSession,
  Logout,
  NewSession,
  Prompt,
  ResumeSession,
  SetSessionConfigOption,
  SetSessionMode,
} from './nest/decorators/method.decorators.js';
export {
  AcpCtx,
  AcpParams,
  ConfigId,
  ConfigValue,
  SessionId,
} from './nest/decorators/param.decorators.js';
export { AcpExecutionContext } from './nest/pipeline/acp-execution-context.js';

// Clients
export type { AcpClientBuilder } from './client/builder.js';
export { AcpClient } from './client/client.js';
export { AcpConnectionError } from './client/errors.js';
export type {
  AcpConsumer,
  AcpHandlerContext,
  AcpNotification,
  AcpSessionContext,
  AcpUpdate,
  ElicitationHandler,
  FileHandlers,
  PermissionContext,
  PermissionHandler,
  TerminalHandlers,
} from './client/handlers.js';
export { localFiles, type LocalFilesOptions } from './client/local/files.js';
export { localTerminals, type LocalTerminalsOptions } from './client/local/terminals.js';
export type {
  AcpClientOptions,
  AcpExistingSessionOptions,
  AcpPromptOptions,
  AcpSessionOptions,
  AcpTransport,
} from './client/options.js';
export { allowAll, allowKinds, rejectAll } from './client/permissions.js';
export type { AcpSession } from './client/session.js';
export type { AcpClientState } from './client/supervisor.js';
export type { AcpToolCall, AcpTurnResult } from './client/turn-record.js';
export type { AcpTurn } from './client/turn.js';
export {
  type AcpClientModuleAsyncOptions,
  type AcpClientModuleOptions,
  getAcpClientToken,
  InjectAcpClient,
} from './nest/clients/acp-clients.js';
export { AcpClientFactory } from './nest/clients/client.factory.js';

// Health
export {
  AcpHealthIndicator,
  type AcpHealthOptions,
  type AcpHealthResult,
} from './nest/clients/health.indicator.js';
