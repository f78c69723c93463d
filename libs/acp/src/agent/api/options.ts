import type * as Acp from '@agentclientprotocol/sdk';
import { type AcpLimits, DEFAULT_LIMITS, DEFAULT_REQUEST_TIMEOUT } from '../../protocol/limits.js';
import type { SessionStore } from '../../sessions/session-store.js';
import type { AcpUser, ConnectionRequest } from './context.js';
import type { McpOptions } from './mcp-options.js';

/** What an agent says about itself in `initialize`. */
export interface AgentOptions {
  /** Default: the class's name. With a session store it is required: sessions are filed under it. */
  name?: string;
  /** Default: the version in the application's package.json, else `"unknown"`. */
  version?: string;
  /** The name that editors show. */
  title?: string;
  /** How users sign in. Any but a `terminal` method needs an `@Authenticate()` handler. */
  authMethods?: readonly Acp.AuthMethod[];
  /** Answers session methods with -32000 until the connection has a user. */
  requireAuth?: boolean;
  /** Connects the MCP servers that a client names, for `turn.mcpTools()`. `true` allows that on stdio only. */
  mcp?: boolean | McpOptions;
  /** The agent connects to MCP servers over HTTP. */
  mcpHttp?: boolean;
  /** The agent connects to MCP servers over SSE. */
  mcpSse?: boolean;
  /** The agent works in more directories than `cwd`. It needs a `@NewSession()` handler. */
  additionalDirectories?: boolean;
  /** The agent takes a system prompt to append to its own, or with `override` also to replace it. */
  systemPrompt?: boolean | { override?: boolean };
}

/** What happens to a prompt that comes while a turn runs. See {@link PromptOptions.whenBusy}. */
export type WhenBusy = 'reject' | 'queue' | 'interrupt' | 'steer';

/** How an agent takes prompts. Content that it doesn't declare, beside text and links, gets -32602. */
export interface PromptOptions {
  /**
   * What happens to a prompt that comes while a turn runs. `'reject'`: a version 1 client gets
   * -32600, and other callers queue. `'queue'`: it runs as a later turn. `'interrupt'`: it cancels
   * the turn, then runs. `'steer'`: the handler can take it with `takeFollowUps()`, or else it
   * queues. Default: `'reject'`.
   */
  whenBusy?: WhenBusy;
  /**
   * The turn outlives its process: after a deploy or a crash, any replica calls the handler again, and
   * finished steps and answered questions give their stored results. It needs `sessions`.
   */
  resumable?: boolean;
  image?: boolean;
  audio?: boolean;
  /** Embedded resources, such as the text of a file that the user mentioned. */
  embeddedContext?: boolean;
}

/** Durable sessions. */
export interface SessionOptions {
  /** Where sessions are kept: `memoryStore()`, or one from `nestjs-acp/sql`. */
  store: SessionStore;
  /** Lets network clients with no user have sessions, all under one owner. For a loopback service. */
  anonymous?: boolean;
  /**
   * Gives the user for an owner's id, for a resumable turn's later attempts, since users are never stored.
   * If it gives nothing, the turn fails. If it throws an unexpected error, it is tried again.
   */
  findUser?(this: void, id: string): unknown;
  /** Milliseconds after which a question that has no answer cancels its turn. Default: 7 days. */
  questionTimeout?: number;
  /** Milliseconds after which a turn that nobody is attached to is cancelled, unless it is resumable. Default: 10 min. */
  detachedTimeout?: number;
  /** The size of one session's history and state; past it the turn fails. Default: 256 MiB. */
  maxBytes?: number;
  /**
   * The size of all that one owner keeps with one agent. Past it turns fail, and new sessions and forks get
   * 429. Replicas can overshoot it by a minute's writes. Default: 4 times `maxBytes`, at least 1 GiB.
   */
  maxOwnerBytes?: number;
  /** Milliseconds after which an unchanged session is deleted, up to an hour late. Default: forever. */
  retention?: number;
}

/** How agents are served, with or without Nest. Durations are in milliseconds. */
export interface ServingOptions {
  /** Who owns a user's connections and sessions. Default: `user.id ?? user.sub ?? user.userId`. */
  ownerOf?(
    this: void,
    user: AcpUser,
    request: ConnectionRequest,
  ): string | number | null | undefined;
  /** How long a cancelled handler may go on before the framework answers for it. Default: 5 s. */
  cancelGrace?: number;
  /** How long a turn may run before it ends with -32800; a resumable one, in each attempt. Default: no limit. */
  maxTurnDuration?: number;
  /** How long running requests may go on at shutdown before they are cancelled. Default: 10 s. */
  shutdownTimeout?: number;
  /** How long a call to the client may take, unless it waits for a person or a command. Default: 60 s. */
  requestTimeout?: number;
  /**
   * The versions of ACP to speak. A client gets the highest that it has too. Default: `[1]`.
   * @experimental Version 2 is in preview.
   */
  protocolVersions?: readonly (1 | 2)[];
  sessions?: SessionOptions;
  limits?: Partial<AcpLimits>;
}

export type SessionSettings = Required<Omit<SessionOptions, 'findUser'>> & SessionOptions;

export interface ServingSettings extends Required<Omit<ServingOptions, 'sessions' | 'limits'>> {
  sessions: SessionSettings | undefined;
  limits: AcpLimits;
}

const SESSION_DEFAULTS = {
  anonymous: false,
  detachedTimeout: 600_000,
  questionTimeout: 7 * 24 * 3_600_000,
  maxBytes: 256 * 1024 * 1024,
  retention: Infinity,
};

export function servingSettings(options: ServingOptions): ServingSettings {
  return {
    ownerOf: options.ownerOf ?? defaultOwner,
    cancelGrace: options.cancelGrace ?? 5000,
    maxTurnDuration: options.maxTurnDuration ?? Infinity,
    shutdownTimeout: options.shutdownTimeout ?? 10_000,
    requestTimeout: options.requestTimeout ?? DEFAULT_REQUEST_TIMEOUT,
    // Anything else is reported with the other wiring problems.
    protocolVersions: Array.isArray(options.protocolVersions) ? options.protocolVersions : [1],
    // A missing store is reported with the other wiring problems.
    sessions: options.sessions?.store && sessionSettings(options.sessions),
    limits: { ...DEFAULT_LIMITS, ...given(options.limits ?? {}) },
  };
}

function sessionSettings(options: SessionOptions): SessionSettings {
  const settings = { ...SESSION_DEFAULTS, ...given(options) };
  return { maxOwnerBytes: Math.max(4 * settings.maxBytes, 2 ** 30), ...settings };
}

/** The fields that are not `undefined`, which would overwrite a default. */
function given<T extends object>(options: T): T {
  return Object.fromEntries(
    Object.entries(options).filter(([, value]) => value !== undefined),
  ) as T;
}

function defaultOwner(user: string | Partial<Record<string, string>>): string | undefined {
  return typeof user === 'object' ? (user.id ?? user.sub ?? user.userId) : user;
}
