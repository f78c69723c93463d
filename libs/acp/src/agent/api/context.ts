/* oxlint-disable typescript/no-explicit-any -- Until the application names its own type. */
import type { IncomingMessage } from 'node:http';
import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { ExtensionName } from '../../protocol/extensions.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { NegotiatedCapabilities } from './capabilities.js';

/**
 * Declare the application's `user` and `state` here, once, to have them typed everywhere:
 * `declare module 'nestjs-acp' { interface AcpTypes { user: User; state: State } }`.
 * A state starts as `{}`, so make its fields optional.
 */
// oxlint-disable-next-line typescript/no-empty-object-type -- The application adds to it.
export interface AcpTypes {}

/** The user's type, as {@link AcpTypes} declares it. */
export type AcpUser = AcpTypes extends { user: infer User } ? User : any;

/** The type of `session.state`, as {@link AcpTypes} declares it. */
export type SessionState = AcpTypes extends { state: infer State } ? State : Record<string, any>;

/** The request that opened a connection, after the application's middleware, which adds its own fields. */
export type ConnectionRequest = Pick<IncomingMessage, 'headers' | 'url'> & Record<string, any>;

/** The second argument of every handler. */
export interface AcpContext<User = AcpUser, State = SessionState> {
  /** The method that was called, such as `session/new`. */
  readonly method: string;
  /** Aborts when the call is cancelled. */
  readonly signal: AbortSignal;
  /** What the client advertised. */
  readonly capabilities: NegotiatedCapabilities;
  /** The connection's user. An `@Authenticate()` handler signs somebody in by setting it. */
  user: User | undefined;
  readonly connection: AcpConnection<User>;
  /** The session that the call makes or names, if it is active on this connection. */
  readonly session: AgentSession<State> | undefined;
}

/** The context of a call that always has a session. */
export interface SessionContext<User = AcpUser, State = SessionState> extends AcpContext<
  User,
  State
> {
  readonly session: AgentSession<State>;
}

/** One client's connection. */
export interface AcpConnection<User = AcpUser> {
  /** Unique, and no credential. */
  readonly id: string;
  readonly user: User | undefined;
  /** The HTTP request that opened the connection; on stdio, a stand-in with no headers. */
  readonly httpRequest: ConnectionRequest;
  /** The name and version that the client gave in `initialize`. */
  readonly clientInfo: Acp.Implementation | undefined;
  readonly capabilities: NegotiatedCapabilities;
  /** Resolves when the connection has ended. */
  readonly closed: Promise<void>;
  /** Calls the client. A method that it did not advertise fails with `AcpCapabilityError`. */
  request<Method extends Acp.ClientRequestMethod>(
    method: Method,
    params: Acp.ClientRequestParamsByMethod[Method],
    options?: CallOptions,
  ): Promise<Acp.ClientRequestResponsesByMethod[Method]>;
  request<Result = unknown>(
    method: ExtensionName,
    params?: unknown,
    options?: CallOptions,
  ): Promise<Result>;
  /** Calls a method that is neither the protocol's nor an extension, for a client that has one. */
  request<Result = unknown>(
    method: string,
    params: unknown,
    options: CallOptions & { nonstandard: true },
  ): Promise<Result>;
  /** Notifies the client. Awaiting it gives backpressure. */
  notify<Method extends Acp.ClientNotificationMethod>(
    method: Method,
    params: Acp.ClientNotificationParamsByMethod[Method],
  ): Promise<void>;
  notify(method: ExtensionName, params?: unknown): Promise<void>;
  notify(method: string, params: unknown, options: { nonstandard: true }): Promise<void>;
  /**
   * For a proxy: sends another agent's update as it is, at once. Unlike `session.update()`, it is
   * not checked, held back or stored. Awaiting it gives backpressure.
   */
  forward(notification: Acp.SessionNotification): Promise<void>;
}

/** A conversation, as its agent sees it. */
export interface AgentSession<State = SessionState> {
  readonly id: string;
  /** An absolute path on the client's machine. */
  readonly cwd: string;
  readonly additionalDirectories: readonly string[];
  /** The servers that the client named. Connecting to them is the agent's job. */
  readonly mcpServers: readonly Acp.McpServer[];
  /** The current mode, if the session offered modes. */
  readonly modeId: string | undefined;
  /** The current value of each config option, by its id. */
  readonly config: Readonly<Record<string, string | boolean>>;
  /** The agent's own JSON data. With a store, it is saved when a handler ends. */
  state: State;
  /**
   * Sends an update, also between turns. Awaiting it gives backpressure. During `session/new` it
   * resolves once the update is queued behind the answer. Send a turn's own output through the turn:
   * messages and tool calls that are sent here are dropped while a cancelled handler still runs, since
   * they might be its own. They may also be for 250 ms after a cancel, or after a load without a store.
   */
  update(update: Acp.SessionUpdate): Promise<void>;
  /** 0 at first, and higher after each rewind. A memory that you keep outside the history is then out of date. */
  readonly revision: number;
  /**
   * The stored conversation, a running turn's prompt included, with adjacent chunks merged. Await
   * it for an array, or iterate it in bounded memory. It needs a session store.
   */
  history(): Promise<Acp.SessionUpdate[]> & AsyncIterable<Acp.SessionUpdate>;
  /**
   * One value for each `key`, for as long as the session is live in this process: while a client is
   * attached or a call runs. `open` runs on first use, and again after it has failed. `close` runs
   * when the session stops being live, and at shutdown.
   */
  resource<T>(key: unknown, open: () => MaybePromise<T>, close?: (value: T) => unknown): Promise<T>;
}

/** The first argument of a `@Disconnect()` handler. */
export interface DisconnectEvent {
  /** Why the connection ended, for a log. */
  reason: string;
  /** The sessions that were active on it. */
  sessionIds: string[];
}
