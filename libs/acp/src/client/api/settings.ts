import { DEFAULT_LIMITS, DEFAULT_REQUEST_TIMEOUT } from '../../protocol/limits.js';
import { type Log, stderrLog } from '../../protocol/log.js';
import { checkHandlerName } from './methods.js';
import { checkOptionNames, type OptionNames } from './option-names.js';
import type {
  AcpClientOptions,
  AcpPromptOptions,
  AcpSessionOptions,
  ClientLimits,
  InMemoryTransport,
  SubprocessTransport,
  UrlTransport,
} from './options.js';

/** A client's options, checked and with their defaults. */
export interface ClientSettings extends AcpClientOptions {
  requestTimeout: number;
  cancelGrace: number;
  reconnectTimeout: number;
  limits: ClientLimits;
  logger: Log;
}

const TERMINAL_METHODS = ['create', 'output', 'waitForExit', 'kill', 'release'] as const;

// `name` and `lazy` are those of a client that is registered in Nest.
const CLIENT_OPTIONS: OptionNames<AcpClientOptions & { name: never; lazy: never }> = {
  name: true,
  lazy: true,
  transports: true,
  onPermission: true,
  onElicitation: true,
  elicitationModes: true,
  onElicitationComplete: true,
  files: true,
  terminals: true,
  extRequests: true,
  extNotifications: true,
  consumers: true,
  streamingErrorHandler: true,
  auth: true,
  protocolVersions: true,
  clientCapabilities: true,
  clientInfo: true,
  requestTimeout: true,
  cancelGrace: true,
  reconnectTimeout: true,
  limits: true,
  logger: true,
};
const LIMITS: OptionNames<ClientLimits> = {
  messageBytes: true,
  depth: true,
  bufferedBytes: true,
  stall: true,
  ping: true,
};
const TRANSPORT_OPTIONS: OptionNames<SubprocessTransport & UrlTransport & InMemoryTransport> = {
  command: true,
  args: true,
  cwd: true,
  env: true,
  inheritEnv: true,
  onStderr: true,
  sandbox: true,
  url: true,
  headers: true,
  agent: true,
  user: true,
};
const HANDLERS = { onUpdate: true, onPermission: true, onElicitation: true } as const;
const SESSION_OPTIONS: OptionNames<AcpSessionOptions> = {
  ...HANDLERS,
  cwd: true,
  tools: true,
  mcpServers: true,
  additionalDirectories: true,
  systemPrompt: true,
  _meta: true,
};
const PROMPT_OPTIONS: OptionNames<AcpPromptOptions> = {
  ...HANDLERS,
  signal: true,
  whenBusy: true,
  collect: true,
  onSteerable: true,
  _meta: true,
};

export function toSettings(options: AcpClientOptions): ClientSettings {
  const logger = options.logger ?? stderrLog;
  checkNames(options, logger);
  checkHandlers(options);
  checkVersions(options.protocolVersions ?? [1]);
  const limit = (key: keyof ClientLimits): number =>
    amount(`limits.${key}`, options.limits?.[key] ?? DEFAULT_LIMITS[key], 1);
  return {
    ...options,
    requestTimeout: amount('requestTimeout', options.requestTimeout ?? DEFAULT_REQUEST_TIMEOUT, 1),
    cancelGrace: amount('cancelGrace', options.cancelGrace ?? 10_000, 0),
    reconnectTimeout: amount('reconnectTimeout', options.reconnectTimeout ?? 60_000, 0),
    limits: {
      messageBytes: limit('messageBytes'),
      depth: limit('depth'),
      bufferedBytes: limit('bufferedBytes'),
      stall: limit('stall'),
      ping: limit('ping'),
    },
    logger,
  };
}

export function checkSessionOptions(options: AcpSessionOptions): void {
  checkOptionNames('A session', options, SESSION_OPTIONS);
}

export function checkPromptOptions(options: AcpPromptOptions): void {
  checkOptionNames('A prompt', options, PROMPT_OPTIONS);
  const { whenBusy = 'queue' } = options;
  if (whenBusy === 'queue' || whenBusy === 'reject') return;
  throw new TypeError(
    `A prompt's whenBusy is 'reject' or 'queue', and not ${JSON.stringify(whenBusy)}. ` +
      'To steer, call session.steer(); to interrupt, call session.cancel() first.',
  );
}

function checkNames(options: AcpClientOptions, logger: Log): void {
  const { limits = {}, transports } = options;
  const unknown = [
    ...checkOptionNames('A client', options, CLIENT_OPTIONS),
    // An agent's limits may be shared with a client.
    ...checkOptionNames("A client's limits", limits, LIMITS)
      .filter((key) => !(key in DEFAULT_LIMITS))
      .map((key) => `limits.${key}`),
    ...(Array.isArray(transports) ? transports : []).flatMap((transport: unknown) =>
      typeof transport === 'object' && transport
        ? checkOptionNames('A transport', transport, TRANSPORT_OPTIONS)
        : [],
    ),
  ];
  if (unknown.length > 0) logger.warn(`Unknown client options are ignored: ${unknown.join(', ')}.`);
}

function checkVersions(versions: unknown): void {
  const list: unknown[] = Array.isArray(versions) ? versions : [];
  if (list.length > 0 && list.every((version) => version === 1 || version === 2)) return;
  throw new TypeError('The client option protocolVersions must be [1], [2] or [1, 2].');
}

function amount(name: string, value: number, least: number): number {
  if (typeof value === 'number' && value >= least) return value;
  throw new RangeError(`The client option ${name} must be a number of at least ${least}.`);
}

function checkHandlers(options: AcpClientOptions): void {
  const { files, terminals, onPermission, consumers = [] } = options;
  if (typeof files === 'function') throw new TypeError('Call it: `files: localFiles()`.');
  if (typeof terminals === 'function')
    throw new TypeError('Call it: `terminals: localTerminals()`.');
  const missing = terminals && TERMINAL_METHODS.find((name) => !terminals[name]);
  if (missing) throw new TypeError(`The client option terminals has no ${missing}() handler.`);
  if (onPermission !== undefined && typeof onPermission !== 'function') {
    throw new TypeError('The client option onPermission must be a function, such as allowAll.');
  }
  if (consumers.some((consumer) => typeof consumer !== 'function')) {
    throw new TypeError("Each of a client's consumers must be a function.");
  }
  for (const method of Object.keys({ ...options.extRequests, ...options.extNotifications })) {
    checkHandlerName(method);
  }
}
