import type { AgentCard } from './sdk-types.js';
import type { Log } from '#portable';
import type { A2aTransport } from './transport/transport.js';
import type { A2aEvent, A2aState } from './events.js';
import { checkKeys } from './option-keys.js';

/** Takes each event of every call. If it returns a promise, that call's next event waits for it. */
export type A2aConsumer = (event: A2aEvent, card: AgentCard) => unknown;

/** Where the agent should post a task's updates. */
export interface A2aPushConfig {
  /** The webhook. */
  url: string;
  /** Tells several configs of one task apart. */
  id?: string;
  /** Sent back with each notification, so that the webhook can check it. */
  token?: string;
  /** How the agent signs in to the webhook, such as `{ scheme: 'Bearer', credentials }`. */
  authentication?: { scheme: string; credentials?: string };
}

/** How messages are sent. Set it for the client with `clientConfig`, or for one `sendMessage`. */
export interface A2aSendConfig {
  /**
   * Streams the answer if the card says that the agent can. On HTTP an event may have 4 MiB, so a larger
   * answer that is a message, and no task, needs `false`. Default: `true`.
   */
  streaming?: boolean;
  /**
   * Without a stream, has the send return at once and polls the task. Default: `true`, unless you
   * set `streaming: false`. Without it one request waits for the answer, so a cancel may come too late,
   * and Node's `fetch` gives up after five silent minutes.
   */
  polling?: boolean;
  /** The longest pause between polls, in milliseconds; the first ones come sooner. Default: 1 s. */
  pollInterval?: number;
  /**
   * Picks a task up again when its stream breaks, in place of failing. Default: only a task that says
   * it outlives its server, as those of a resumable agent do.
   */
  reconnect?: boolean;
  /** The media types that the answer may have. Default: any. */
  acceptedOutputModes?: readonly string[];
  /** How many of a task's latest messages the agent returns. Default: the agent's choice. */
  historyLength?: number;
  /** Sent with each message's request. A call's own is laid over the client's. */
  metadata?: Record<string, unknown>;
  /** A webhook for the tasks that messages start. */
  pushNotificationConfig?: A2aPushConfig;
}

/** How a client behaves. */
export interface A2aClientConfig extends A2aSendConfig {
  /** Picks the transport by the client's order and not the card's. Default: `false`. */
  useClientPreference?: boolean;
}

/** A client's options. Each has a builder method. */
export interface A2aClientOptions {
  /** The agent's URL, under which its card is found, or the URL of the card (`….json`). */
  url?: string | URL;
  /** The agent's card, in place of `url`. The hosts that it names are trusted. */
  card?: AgentCard;
  /**
   * The transports that the client may use: `jsonRpc()`, `rest()`, `grpc()`. It picks one, and doesn't switch
   * later. The card is fetched with the first HTTP transport that has `headers` or `fetch`, or else with
   * gRPC's `headers`.
   */
  transports: readonly A2aTransport[];
  /** Called in order with each event and the card. */
  consumers?: readonly A2aConsumer[];
  /** Gets failures of streams and of consumers. A call that it was told of may go unawaited. */
  streamingErrorHandler?: (error: Error) => unknown;
  /** How the client behaves. */
  clientConfig?: A2aClientConfig;
  /**
   * Other hosts that may get our credentials when the fetched card or a redirect names them:
   * `api.example.com` (any port), `api.example.com:8443` or `http://api.internal`. Credentials are any
   * `headers`, `interceptors`, `fetch`, `credentials` or webhook secrets. The host of `url` is trusted on
   * that URL's port, and for gRPC on any. An address that is listed here is never replaced by the card's origin.
   */
  trustedHosts?: readonly string[];
  /** Milliseconds that a request may take, unless it waits for a task's work. Default: 60 s. */
  requestTimeout?: number;
  /** Where errors go that have no handler. Default: Nest's logger, or without Nest stderr. */
  logger?: Log;
}

/** What every request takes. */
export interface A2aRequestOptions {
  /** Gives up the request, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Headers (gRPC metadata) for this call, laid over the transport's. */
  headers?: Record<string, string>;
}

/** The options of `resubscribe`. */
export interface A2aFollowOptions
  extends
    A2aRequestOptions,
    Pick<A2aSendConfig, 'streaming' | 'reconnect' | 'pollInterval' | 'historyLength'> {
  /** Cancels the task, as `cancel()` does. */
  signal?: AbortSignal;
  /** Takes each of this call's events after the consumers, and is awaited as they are. */
  onUpdate?: (event: A2aEvent) => unknown;
}

/** The options of `sendMessage`. */
export interface A2aSendOptions extends A2aFollowOptions, A2aSendConfig {
  /** The conversation that the message belongs to. */
  contextId?: string;
  /** The task that the message continues. */
  taskId?: string;
  /** Resolves as soon as the agent has taken the task, without following it. Default: `false`. */
  returnImmediately?: boolean;
}

/** Which tasks `listTasks` gives. */
export interface A2aTaskQuery {
  /** Only the tasks of this conversation. */
  contextId?: string;
  /** Only tasks in this state. */
  state?: Exclude<A2aState, 'unknown'>;
  /** Only tasks whose status changed after this time. */
  changedAfter?: Date;
  /** The most tasks in one answer. */
  pageSize?: number;
  /** The `nextPageToken` of the page before. */
  pageToken?: string;
  /** How many of each task's latest messages to include. Default: the client's. */
  historyLength?: number;
  /** Includes the tasks' artifacts. Default: `false`. */
  includeArtifacts?: boolean;
}

/** Lays settings over others. One that is `undefined` counts as not given. */
export function overlay<T extends A2aSendConfig>(base: A2aSendConfig | undefined, over: T): T {
  const given = Object.entries(over).filter(([, value]) => value !== undefined);
  const metadata = (base?.metadata ?? over.metadata) && { ...base?.metadata, ...over.metadata };
  const config: A2aSendConfig = { ...base, ...Object.fromEntries(given), metadata };
  const { historyLength = 0, pollInterval = 1 } = config;
  if (!Number.isInteger(historyLength) || historyLength < 0 || historyLength >= 2 ** 31) {
    throw new RangeError(`historyLength must be a whole number from 0, not ${historyLength}.`);
  }
  if (!(pollInterval > 0)) {
    throw new RangeError(`pollInterval must be above 0 milliseconds, not ${pollInterval}.`);
  }
  return config as T;
}

const SEND_CONFIG = [
  'streaming',
  'polling',
  'pollInterval',
  'reconnect',
  'acceptedOutputModes',
  'historyLength',
  'metadata',
  'pushNotificationConfig',
] satisfies (keyof A2aSendConfig)[];
const CLIENT_OPTIONS = [
  'url',
  'card',
  'transports',
  'consumers',
  'streamingErrorHandler',
  'clientConfig',
  'trustedHosts',
  'requestTimeout',
  'logger',
] satisfies (keyof A2aClientOptions)[];

/** The keys of each kind of call's options. */
export const CALL_OPTIONS = {
  request: ['signal', 'headers', 'historyLength'],
  send: [
    ...SEND_CONFIG,
    'signal',
    'headers',
    'onUpdate',
    'contextId',
    'taskId',
    'returnImmediately',
  ],
  list: [
    'signal',
    'headers',
    'contextId',
    'state',
    'changedAfter',
    'pageSize',
    'pageToken',
    'historyLength',
    'includeArtifacts',
  ],
};

export function checkOptions(options: A2aClientOptions): void {
  const { url, card, transports, clientConfig, logger } = options;
  // A module's options have these two as well.
  checkKeys('An A2A client', options, [...CLIENT_OPTIONS, 'name', 'lazy'], logger);
  checkKeys('clientConfig', clientConfig, [...SEND_CONFIG, 'useClientPreference'], logger);
  checkKeys(
    'pushNotificationConfig',
    clientConfig?.pushNotificationConfig,
    ['url', 'id', 'token', 'authentication', 'tenant', 'taskId'],
    logger,
  );
  if ((url === undefined) === (card === undefined)) {
    throw new TypeError("An A2A client needs either the agent's `url` or its `card`.");
  }
  const names = new Set<string>();
  for (const transport of transports ?? []) {
    if (!transport?.driver) {
      throw new TypeError('A transport must be the result of jsonRpc(), rest() or grpc().');
    }
    if (names.has(transport.name)) {
      throw new TypeError(`The transport ${transport.name} was given twice.`);
    }
    names.add(transport.name);
  }
  overlay(clientConfig, {});
}

/** On REST an id is a path segment, where these would lead to another resource. */
export function requireId(name: string, id: string): string {
  if (typeof id === 'string' && !['', '.', '..'].includes(id)) return id;
  throw new TypeError(`${name} must be an id, not ${JSON.stringify(id)}.`);
}
