import type * as Acp from '@agentclientprotocol/sdk';
import type { Observable } from 'rxjs';
import type { MaybePromise } from '../../protocol/async.js';
import { type ExtensionName, RECONNECT } from '../../protocol/extensions.js';
import type { ForkSessionRequest } from '../../protocol/sdk.js';
import type { AcpContext, DisconnectEvent, SessionContext } from '../api/context.js';
import type { PromptContext, PromptResult } from '../api/prompt-context.js';

/** A value, a promise of it, or an Observable whose last value counts. */
export type HandlerResult<T> = MaybePromise<T | Observable<T>>;

/** The handler of each method that an agent can handle, such as `AgentHandlers['session/new']`. */
export interface AgentHandlers {
  initialize: (
    request: Acp.InitializeRequest,
    context: AcpContext,
  ) => HandlerResult<Partial<Acp.InitializeResponse> | void>;
  authenticate: (
    request: Acp.AuthenticateRequest,
    context: AcpContext,
  ) => HandlerResult<Partial<Acp.AuthenticateResponse> | void>;
  logout: (
    request: Acp.LogoutRequest,
    context: AcpContext,
  ) => HandlerResult<Partial<Acp.LogoutResponse> | void>;
  'session/new': (
    request: Acp.NewSessionRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.NewSessionResponse> | void>;
  'session/load': (
    request: Acp.LoadSessionRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.LoadSessionResponse> | void>;
  'session/resume': (
    request: Acp.ResumeSessionRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.ResumeSessionResponse> | void>;
  'session/fork': (
    request: ForkSessionRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.NewSessionResponse> | void>;
  'session/list': (
    request: Acp.ListSessionsRequest,
    context: AcpContext,
  ) => HandlerResult<Partial<Acp.ListSessionsResponse> | void>;
  'session/close': (
    request: Acp.CloseSessionRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.CloseSessionResponse> | void>;
  'session/delete': (
    request: Acp.DeleteSessionRequest,
    context: AcpContext,
  ) => HandlerResult<Partial<Acp.DeleteSessionResponse> | void>;
  'session/set_mode': (
    request: Acp.SetSessionModeRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.SetSessionModeResponse> | void>;
  'session/set_config_option': (
    request: Acp.SetSessionConfigOptionRequest,
    context: SessionContext,
  ) => HandlerResult<Partial<Acp.SetSessionConfigOptionResponse> | void>;
  'session/prompt': (
    request: Acp.PromptRequest,
    context: PromptContext,
  ) => MaybePromise<PromptResult>;
  'session/cancel': (
    request: Acp.CancelNotification,
    context: SessionContext,
  ) => HandlerResult<void>;
  disconnect: (request: DisconnectEvent, context: AcpContext) => HandlerResult<void>;
}

export type MethodName = keyof AgentHandlers;

/** Each method's decorator; with `on` before it, its builder method. */
export const HANDLER_NAMES: Record<MethodName, string> = {
  initialize: 'Initialize',
  authenticate: 'Authenticate',
  logout: 'Logout',
  'session/new': 'NewSession',
  'session/load': 'LoadSession',
  'session/resume': 'ResumeSession',
  'session/fork': 'ForkSession',
  'session/list': 'ListSessions',
  'session/close': 'CloseSession',
  'session/delete': 'DeleteSession',
  'session/set_mode': 'SetSessionMode',
  'session/set_config_option': 'SetSessionConfigOption',
  'session/prompt': 'Prompt',
  'session/cancel': 'Cancel',
  disconnect: 'Disconnect',
};

/** The name of a custom method. See {@link isCustomMethod}. */
export type CustomMethod = ExtensionName | `${string}/${string}`;

/** Renames a stored session. The framework answers it, and an agent has no handler for it. */
export const SET_TITLE = 'session/set_title';

/** The methods that can be called with no handler of the agent's, and that its guards still see. */
export const FRAMEWORK_METHODS: readonly string[] = [
  ...Object.keys(HANDLER_NAMES),
  SET_TITLE,
  RECONNECT.turnResult,
];

export function isProtocolMethod(method: string): boolean {
  return Object.hasOwn(HANDLER_NAMES, method) || method === SET_TITLE || method.startsWith('$/');
}

/**
 * Whether an agent may have a custom handler of this name. The protocol wants a leading underscore,
 * but real peers also send names such as `cursor/create_plan`.
 */
export function isCustomMethod(method: string): boolean {
  return method.startsWith('_') || (method.includes('/') && !isProtocolMethod(method));
}

/** The key of a handler. A custom name may serve a request and a notification. */
export function handlerKey(method: string, isNotification: boolean): string {
  return isNotification && isCustomMethod(method) ? `notification ${method}` : method;
}

/** The name that a builder's `'*'` handler is filed under. */
export const ANY_EXTENSION = '_*';

/** The key of the handler that takes a call: its own, or else the one for any extension but ours. */
export function servingKey(
  handlers: ReadonlyMap<string, unknown>,
  method: string,
  isNotification: boolean,
): string {
  const key = handlerKey(method, isNotification);
  if (!method.startsWith('_') || method.startsWith('_nestjs-acp/') || handlers.has(key)) return key;
  const any = handlerKey(ANY_EXTENSION, isNotification);
  return handlers.has(any) ? any : key;
}
