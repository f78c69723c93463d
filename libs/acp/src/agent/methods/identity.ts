import type { IncomingHttpHeaders } from 'node:http';
import { ExposedError } from '../core/failures.js';
import type { ServingSettings } from '../api/options.js';
import type { ConnectionRequest } from '../api/context.js';

/** Who calls, and from where. */
export interface Credentials {
  request: ConnectionRequest;
  user?: unknown;
  /** Whether it came from this machine's user, over stdio or memory, and not over the network. */
  local: boolean;
  /** The connection's id, where the transport has made one. */
  id?: string;
}

export function ownerOf(
  settings: ServingSettings,
  user: unknown,
  request: ConnectionRequest,
): string {
  const id: unknown = settings.ownerOf(user, request);
  // Ids such as Mongo's are objects that print as themselves; others would all print alike.
  // A verdict, such as the `true` of an `identify` that only checks, would make everybody one owner.
  const owner = id == null || typeof id === 'boolean' ? '' : String(id as string);
  if (owner !== '' && owner !== 'NaN' && !owner.startsWith('[object ')) return owner;
  throw new ExposedError(
    'the user has no id. Give it an `id`, `sub` or `userId`, or set the option `ownerOf`.',
  );
}

/** What guards get as the request of a connection that no HTTP request opened. */
export function standInRequest(given: IncomingHttpHeaders = {}): ConnectionRequest {
  const headers = Object.fromEntries(
    Object.entries(given).map(([name, value]) => [name.toLowerCase(), value]),
  );
  const header = (name: string): unknown => headers[name.toLowerCase()];
  const ip = '127.0.0.1';
  const socket = { remoteAddress: ip };
  const route = { method: 'POST', url: '/', originalUrl: '/', path: '/', query: {}, params: {} };
  return { ...route, headers, header, get: header, cookies: {}, ip, ips: [], socket };
}
