import { DEFAULT_LIMITS, DEFAULT_REQUEST_TIMEOUT } from '../protocol/limits.js';
import { type Log, stderrLog } from '../protocol/log.js';
import type { AcpClientOptions, ClientLimits } from './options.js';

/** A client's options, checked and with their defaults. */
export interface ClientSettings extends AcpClientOptions {
  requestTimeout: number;
  cancelGrace: number;
  reconnectTimeout: number;
  limits: ClientLimits;
  logger: Log;
}

const TERMINAL_METHODS = ['create', 'output', 'waitForExit', 'kill', 'release'] as const;

export function toSettings(options: AcpClientOptions): ClientSettings {
  checkHandlers(options);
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
    logger: options.logger ?? stderrLog,
  };
}

export function checkExtensionName(method: string): void {
  if (!method.startsWith('_')) {
    throw new TypeError(`A custom method's name must begin with "_", which "${method}" doesn't.`);
  }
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
    if (method !== '*') checkExtensionName(method);
  }
}
