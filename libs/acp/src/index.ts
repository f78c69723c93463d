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
export { AcpCapabilityError, ErrorCode } from './protocol/errors.js';
export type { AcpLimits } from './protocol/limits.js';
export type { DelegationOptions, PromptTarget, UnknownUpdate } from './protocol/prompt-target.js';
export { type ForkSessionRequest, type ForkSessionResponse, RequestError } from './protocol/sdk.js';
export * from './protocol/transcript/index.js';

// Stored sessions
export { memoryStore } from './sessions/memory-store.js';
export type * from './sessions/session-store.js';
export { type UpgradedFields, upgradeSessionRecord } from './sessions/upgrade-record.js';
export type * from './nest/sessions/overview.types.js';
export { AcpSessions } from './nest/sessions/acp-sessions.js';
export type * from './nest/sessions/acp-sessions.types.js';
export type { AcpAnswerOptions } from './nest/sessions/answer-question.js';

// Agents
export { AcpAgentBuilder } from './agent/builder.js';
export type { BuiltAgent } from './agent/built-agent.js';
export type { AgentHandlers, CustomMethod, HandlerResult } from './agent/definition/handlers.js';
export type { NegotiatedCapabilities } from './agent/api/capabilities.js';
export type {
  AcpConnection,
  AcpContext,
  AcpTypes,
  AcpUser,
  AgentSession,
  ConnectionRequest,
  DisconnectEvent,
  SessionContext,
  SessionState,
} from './agent/api/context.js';
export type { McpContext, McpOptions } from './agent/api/mcp-options.js';
export type { McpTool, McpToolResult } from './protocol/mcp.js';
export type {
  AgentOptions,
  PromptOptions,
  ServingOptions,
  SessionOptions,
  WhenBusy,
} from './agent/api/options.js';
export type {
  Elicitation,
  ElicitationResult,
  EndItem,
  ExecuteOptions,
  ExecuteResult,
  FileDiff,
  FollowUp,
  HistoryItem,
  NoteItem,
  PermissionDetails,
  PlanStep,
  PromptChunk,
  PromptContext,
  PromptResult,
  StepCall,
  StepOptions,
  ToolCall,
  ToolDetails,
  ToolProgress,
  TurnEnd,
  UpdateItem,
} from './agent/api/prompt-context.js';
export type { TokenUsage } from './protocol/token-usage.js';
export type { ToolApproval } from './protocol/approval.js';
export type * from './agent/api/events.js';
export { AcpOutcomeUnknownError, AcpPermissionError } from './agent/api/errors.js';
export { AcpModule, type AcpModuleAsyncOptions } from './nest/acp.module.js';
export type { AcpModuleOptions, AgentFactory, EnhancerKind } from './nest/acp.options.js';
export { AcpAgent, type AcpAgentOptions } from './nest/decorators/agent.decorator.js';
export { OnSessionEvent } from './nest/decorators/event.decorator.js';
export {
  Authenticate,
  Cancel,
  CloseSession,
  DeleteSession,
  Disconnect,
  ExtNotification,
  ExtRequest,
  ForkSession,
  type HandlerDecorator,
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
export * from './client/index.js';
export {
  type AcpClientModuleAsyncOptions,
  type AcpClientModuleOptions,
  getAcpClientToken,
  InjectAcpClient,
} from './nest/clients/acp-clients.js';
export type { AsyncClientRegistration, ClientRegistration } from './nest/clients/named-clients.js';
export { AcpClientFactory } from './nest/clients/client.factory.js';

// Health
export {
  AcpHealthIndicator,
  type AcpHealthOptions,
  type AcpHealthResult,
} from './nest/clients/health.indicator.js';
