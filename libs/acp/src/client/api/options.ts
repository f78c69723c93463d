import type * as Acp from '@agentclientprotocol/sdk';
import type { MaybePromise } from '../../protocol/async.js';
import type { AcpLimits } from '../../protocol/limits.js';
import type { Log } from '../../protocol/log.js';
import type { AcpTools } from '../../protocol/mcp.js';
import type { DelegationOptions } from '../../protocol/prompt-target.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { StreamingErrorHandler } from './consumers.js';
import type {
  AcpConsumer,
  AcpUpdate,
  ElicitationHandler,
  ExtensionHandlers,
  FileHandlers,
  PermissionHandler,
  TerminalHandlers,
} from './handlers.js';
import type { AcpTurn } from './turn.js';

/** An agent that the client starts, and talks to over its stdin and stdout. */
export interface SubprocessTransport {
  /** The program, by path or by a name on the `PATH`. No shell reads it. */
  command: string;
  /** The program's arguments. */
  args?: readonly string[];
  /** Where the process starts. Default: this process's working directory. */
  cwd?: string;
  /** Variables beyond the basic ones, such as an API key. `undefined` takes one away. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Passes on this process's whole environment, with its secrets. Default: `false`. */
  inheritEnv?: boolean;
  /** Takes what the agent writes to stderr, as it comes. */
  onStderr?: (text: string) => void;
  /** Confines the agent to `cwd`, with limits and a closed network. Default: it can do all that this process can. */
  sandbox?: AcpSandbox;
}

/** What `sandbox()` of `nestjs-acp/gateway` gives. */
export interface AcpSandbox {
  readonly kind: 'sandbox';
}

/** An agent on the network. */
export interface UrlTransport {
  /** `ws:` or `wss:` for WebSocket, `http:` or `https:` for Streamable HTTP. Redirects are not followed. */
  url: string | URL;
  /** Request headers, or a function that is asked at each connect and when its token is refused. */
  headers?: Record<string, string> | (() => MaybePromise<Record<string, string>>);
}

/**
 * One of the Nest application's own agents, reached in memory through its guards and pipes. Shutdown
 * hooks can't use it.
 */
export interface InMemoryTransport {
  /** The agent's name; `undefined` for the default agent. */
  agent: string | undefined;
  /** The user that the connection has from the start. */
  user?: unknown;
  /** The headers of the connection's request, for guards to read. */
  headers?: Record<string, string>;
}

/** One way to reach an agent. */
export type AcpTransport = SubprocessTransport | UrlTransport | InMemoryTransport;

/** The id of one of the agent's auth methods, or a whole `authenticate` request. */
export type AcpAuth = string | Acp.AuthenticateRequest;

/** The limits that apply to a client. */
export type ClientLimits = Pick<
  AcpLimits,
  'messageBytes' | 'depth' | 'bufferedBytes' | 'stall' | 'ping'
>;

/** A client's options. Durations are in milliseconds, and `Infinity` turns one off. */
export interface AcpClientOptions {
  /** The ways to reach the agent, tried in order at each connect. */
  transports: readonly AcpTransport[];
  /** Answers permission requests. Default: they are left to other clients, or else rejected. */
  onPermission?: PermissionHandler;
  /** Answers elicitations. Without it they are not advertised. */
  onElicitation?: ElicitationHandler;
  /** The kinds of elicitation that `onElicitation` can show. Default: `['form']`. */
  elicitationModes?: readonly ('form' | 'url')[];
  /** Is told when the agent has what a URL elicitation asked for. */
  onElicitationComplete?: (notification: Acp.CompleteElicitationNotification) => unknown;
  /** Serves file requests, such as `localFiles()`. Default: none are advertised. */
  files?: FileHandlers;
  /** Runs commands, such as `localTerminals()`. Default: terminals are not advertised. */
  terminals?: TerminalHandlers;
  /** Answers the agent's custom requests. */
  extRequests?: ExtensionHandlers;
  /** Takes the agent's custom notifications. */
  extNotifications?: ExtensionHandlers;
  /**
   * Take every update, in this order. All sessions share one connection, so while an answer is due the
   * client reads on past a slow consumer, and buffers up to 32 MiB. If that is full and the consumer
   * takes nothing for 5 s, its turn fails.
   */
  consumers?: readonly AcpConsumer[];
  /** Gets failures of consumers, of handlers and of the connection. Default: they are logged. */
  streamingErrorHandler?: StreamingErrorHandler;
  /** How to sign in when the agent answers -32000. The refused call is then made again. */
  auth?: AcpAuth | ((methods: readonly Acp.AuthMethod[]) => MaybePromise<AcpAuth>);
  /**
   * The versions of the protocol to offer. The newest one that the agent has is used, and
   * `client.agent.protocolVersion` says which. Default: `[1]`.
   * @experimental Version 2 is in preview.
   */
  protocolVersions?: readonly (1 | 2)[];
  /** Laid over the capabilities that follow from the handlers. */
  clientCapabilities?: Acp.ClientCapabilities;
  /** The name and version that the agent is told. Default: this package's. */
  clientInfo?: Acp.Implementation;
  /** How long an answer may take. Prompts and `authenticate` have no limit. Default: 60 s. */
  requestTimeout?: number;
  /**
   * How long an agent has to end a cancelled turn, which then resolves anyway. If the agent then answers
   * nothing for 3 s, the client disconnects. Otherwise it does so at the session's next prompt, which
   * fails with `AcpConnectionError` if that would harm other sessions. Default: 10 s.
   */
  cancelGrace?: number;
  /** How long to keep redialing an agent whose turns outlive a connection. Default: 60 s. */
  reconnectTimeout?: number;
  /** Bounds on messages and buffers, and the interval at which a silent peer is pinged. */
  limits?: Partial<ClientLimits>;
  /** Where warnings and errors go. Default: Nest's logger, or without Nest stderr. */
  logger?: Log;
}

/** Handlers for one session or one turn. */
export interface ScopedHandlers {
  /** Takes each update after the consumers, and is awaited as they are. */
  onUpdate?: (update: AcpUpdate) => unknown;
  /** Takes the place of the client's or the session's handler. */
  onPermission?: PermissionHandler;
  /** Takes the place of the client's or the session's handler. Forms are offered only if the client has one. */
  onElicitation?: ElicitationHandler;
}

/** What a session is opened with. */
export interface AcpSessionOptions
  extends ScopedHandlers, Partial<Omit<Acp.NewSessionRequest, 'cwd'>> {
  /** The session's working directory. A relative one starts at this process's. */
  cwd: string;
  /** Functions of the app's that the agent may call in this session. */
  tools?: AcpTools;
}

/** What an existing session is loaded, resumed or forked with. */
export interface AcpExistingSessionOptions extends AcpSessionOptions {
  /** The session's id, as the agent gave it. */
  sessionId: string;
}

/** Options for one turn. */
export interface AcpPromptOptions extends ScopedHandlers {
  /** Aborting it cancels the turn, which then resolves as `cancelled`. */
  signal?: AbortSignal;
  /** While another turn runs: fail with -32600, or wait. Default: `'reject'`, and in ACP v2 `'queue'`. */
  whenBusy?: 'reject' | 'queue';
  /**
   * `false` keeps none of the output: the result's text and lists are empty. Running turns may keep a
   * quarter of the heap in all, and past that the largest fails. Default: `true`.
   */
  collect?: boolean;
  /** Is given a way to offer this turn a follow-up, once it is sent to an agent that can steer. */
  onSteerable?: DelegationOptions['onSteerable'];
  /** Custom data for the agent. */
  _meta?: Record<string, unknown> | null;
}

/**
 * Options for the turn that a follow-up becomes if the running turn doesn't take it. That turn runs before
 * later prompts. `signal` takes the follow-up back, unless the running turn has taken it.
 */
export interface AcpSteerOptions extends Omit<AcpPromptOptions, 'whenBusy'> {
  /** Gets that turn. Without it, the turn's failure goes to `streamingErrorHandler`. */
  onQueued?: (turn: AcpTurn) => void;
}

/** Options for a custom request whose name has no leading underscore. */
export interface NonstandardCallOptions extends CallOptions {
  /** Says that the name is meant, for an agent whose methods are outside the protocol's schema. */
  nonstandard: true;
}
