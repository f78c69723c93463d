import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { agent } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { ACTIVITY, RECONNECT, STEERING } from '../../../protocol/extensions.js';
import { validatorsOf } from '../../../protocol/sdk-internals.js';
import { parse } from '../../../protocol/validation.js';
import type { ListenedSession, SessionListener } from '../../core/participant.js';
import { Settings } from '../../core/settings.js';
import { isCustomMethod, SET_TITLE } from '../../definition/handlers.js';
import { authenticate, logout } from '../../methods/auth.js';
import type { Caller } from '../../methods/caller.js';
import { closeSession, deleteSession } from '../../methods/closing.js';
import { extension } from '../../methods/extension.js';
import { initialize } from '../../methods/initialize.js';
import { always, ifHandled, type Method } from '../../methods/method.js';
import { setTitle } from '../../methods/renaming.js';
import type { Connection } from '../connection.js';
import type { Dialect } from '../dialect.js';
import { withExtensions } from '../own-extensions.js';
import { turnResult } from '../reconnect.js';
import { steering, steers } from '../steering.js';
import { V2Listener } from './listener.js';
import { v2Prompt } from './prompt.js';
import {
  v2ForkSession,
  v2ListSessions,
  v2NewSession,
  v2ResumeSession,
  v2SetConfigOption,
} from './session-methods.js';
import { fromInitializeResponse, toInitializeRequest } from './shapes.js';

const validators = validatorsOf(agent());

/** Version 2: a prompt is answered when it is inserted, and the session's state says the rest. */
export class V2Dialect implements Dialect {
  readonly version = 2;
  /** For the last session that a proxy forwarded to, which need not be one of this process's. */
  private forwarding: { sessionId: string; listener: V2Listener } | undefined;

  constructor(private readonly connection: Connection) {}

  methodFor(name: string): Method | undefined {
    if (name === STEERING && steers(this.connection)) return steering as Method;
    return TABLE.get(name) ?? (isCustomMethod(name) ? extension : undefined);
  }

  parse(name: string, params: unknown): unknown {
    if (name.startsWith('_') || !TABLE.has(name)) return params;
    const parsed = parse(validators.request(name), params);
    return name === 'initialize' ? toInitializeRequest(parsed as V2.InitializeRequest) : parsed;
  }

  listen(session: ListenedSession): SessionListener {
    return new V2Listener(this.connection, session);
  }

  requestParams(method: string, params: Acp.RequestPermissionRequest): object {
    if (method !== 'session/request_permission') return params;
    const { toolCall, ...rest } = params;
    const subject = {
      type: 'tool_call',
      toolCall: this.listenerOf(params.sessionId).tools.fieldsOf(toolCall),
    };
    return { ...rest, title: toolCall.title ?? 'Allow this tool call?', subject };
  }

  forward({ sessionId, update }: Acp.SessionNotification): Promise<void> {
    this.listenerOf(sessionId).sendUpdate({ update });
    return this.connection.ready();
  }

  private listenerOf(sessionId: string): V2Listener {
    const { connection } = this;
    const active = connection.sessions.get(sessionId);
    if (active) return active.attachment.listener as V2Listener;
    if (this.forwarding?.sessionId !== sessionId) {
      const session = { id: sessionId, settings: Settings.NONE, runningTurn: undefined };
      this.forwarding = { sessionId, listener: new V2Listener(connection, session) };
    }
    return this.forwarding.listener;
  }
}

const v2Initialize: Method<Acp.InitializeRequest> = {
  ...initialize,

  finish(call, result) {
    const { caller } = call;
    const response = withExtensions(
      caller,
      initialize.finish(call, result) as Acp.InitializeResponse,
      [
        caller.host.backend.serves(RECONNECT.capability) && RECONNECT.capability,
        caller.capabilities.meta[ACTIVITY.capability] && ACTIVITY.capability,
      ],
    );
    return fromInitializeResponse(response, {
      name: caller.agent.name,
      version: caller.host.version,
    });
  },
};

/** With any auth method, version 2 needs both signing in and out. */
function signing<Params>(method: Method<Params>, name: string): Method<Params> {
  return {
    ...method,
    isServed: (caller: Caller) =>
      Boolean(caller.advertised?.authMethods.length) || ifHandled(caller, name),

    prepare(call) {
      call.becomes(call.params, name);
      return method.prepare?.(call);
    },
  };
}

const TABLE = new Map(
  Object.entries({
    initialize: v2Initialize,
    'auth/login': signing(authenticate, 'authenticate'),
    'auth/logout': signing(logout, 'logout'),
    'session/new': v2NewSession,
    'session/fork': v2ForkSession,
    'session/resume': v2ResumeSession,
    'session/list': v2ListSessions,
    'session/close': { ...closeSession, isServed: always },
    'session/delete': deleteSession,
    'session/set_config_option': v2SetConfigOption,
    [SET_TITLE]: setTitle,
    'session/prompt': v2Prompt,
    [RECONNECT.turnResult]: turnResult,
  }) as [string, Method][],
);
