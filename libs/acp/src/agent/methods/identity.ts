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
  isStdio?: boolean;
  /** The user's id, where it is known already, and `ownerOf` may have no request to tell it from. */
  owner?: string;
  /** The connection's id, where the transport has made one. */
  id?: string;
}

const STAND_IN = Symbol('stand-in');

/** A request, or a view of one, that may stand in for a real one. */
type MaybeStandIn = ConnectionRequest & {
  [STAND_IN]?: { madeUp: Record<string, unknown>; remedy: string };
};

export function ownerOf(
  settings: ServingSettings,
  user: unknown,
  request: ConnectionRequest,
): string {
  const id: unknown = settings.ownerOf(user, realPartOf(request));
  // Ids such as Mongo's are objects that print as themselves; others would all print alike.
  // A verdict, such as the `true` of an `identify` that only checks, would make everybody one owner.
  const owner = id == null || typeof id === 'boolean' ? '' : String(id as string);
  if (owner !== '' && owner !== 'NaN' && !owner.startsWith('[object ')) return owner;
  throw new ExposedError(
    'the user has no id. Give it an `id`, `sub` or `userId`, or set the option `ownerOf`.',
  );
}

/**
 * What guards get as the request of a caller that no HTTP request brought. `remedy` is for an
 * `ownerOf` that reads more of it than the `headers` that were given.
 */
export function standInRequest({
  headers: given,
  remedy = 'Take the owner from the user alone.',
}: { headers?: IncomingHttpHeaders; remedy?: string } = {}): ConnectionRequest {
  const headers = Object.fromEntries(
    Object.entries(given ?? {}).map(([name, value]) => [name.toLowerCase(), value]),
  );
  const header = (name: string): unknown => headers[name.toLowerCase()];
  const ip = '127.0.0.1';
  const route = { method: 'POST', url: '/', originalUrl: '/', path: '/', query: {}, params: {} };
  const rest = { ...route, cookies: {}, ip, ips: [], socket: { remoteAddress: ip } };
  const request = { ...rest, headers, header, get: header };
  const madeUp = given ? rest : { ...request };
  return Object.defineProperty(request, STAND_IN, { value: { madeUp, remedy } });
}

/** Made-up values are the same for every tenant, so an owner that is built from them is shared. */
function realPartOf(request: MaybeStandIn): ConnectionRequest {
  const standIn = request[STAND_IN];
  if (!standIn) return request;
  return new Proxy(request, {
    get(target, key): unknown {
      const value: unknown = Reflect.get(target, key);
      if (typeof key === 'symbol' || value !== standIn.madeUp[key]) return value;
      throw new ExposedError(
        `\`ownerOf\` read \`request.${key}\`, but this call has no HTTP request. ${standIn.remedy}`,
      );
    },
  });
}
