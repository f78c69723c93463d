import { describe } from '../errors.js';
import { checkKeys } from '../option-keys.js';
import { noteAnswer, UnreachableError } from './failures.js';
import { markingFetch } from './legacy-append.js';
import { repairingFetch } from './repair.js';
import { isLegacy, legacyCompat, loadSdk } from './sdk.js';
import {
  type A2aTransport,
  type A2aTransportOptions,
  type DrivenTransport,
  hasCredentials,
  type OpenOptions,
} from './transport.js';
import { distrust } from './trust.js';

const REDIRECTS = new Set([301, 302, 307, 308]);
const MAX_REDIRECTS = 10;
/** Failures after which it is certain that nothing was sent. */
const NOT_THERE = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN']);

/** The options of `jsonRpc()` and `rest()`. */
export interface A2aHttpOptions extends A2aTransportOptions {
  /** Replaces the global `fetch`, for a proxy, client certificates or retries. */
  fetch?: typeof fetch;
}

/** The JSON-RPC transport. */
export function jsonRpc(options: A2aHttpOptions = {}): A2aTransport {
  return httpTransport('JSONRPC', options);
}

/** The REST transport, `HTTP+JSON` on agent cards. */
export function rest(options: A2aHttpOptions = {}): A2aTransport {
  return httpTransport('HTTP+JSON', options);
}

function httpTransport(name: 'JSONRPC' | 'HTTP+JSON', options: A2aHttpOptions): DrivenTransport {
  checkKeys(name === 'JSONRPC' ? 'jsonRpc()' : 'rest()', options, [
    'headers',
    'interceptors',
    'fetch',
  ]);
  return {
    name,
    driver: {
      ...options,
      hasCredentials: hasCredentials(options) || options.fetch !== undefined,
      locate: (address) => httpUrl(address),
      async open(url, card, opening) {
        const sdk = await loadSdk();
        const Factory = name === 'JSONRPC' ? sdk.JsonRpcTransportFactory : sdk.RestTransportFactory;
        let fetchImpl = withFallback(guardedFetch(options.fetch, opening.trusts), url, opening);
        if (name === 'JSONRPC')
          fetchImpl = repairingFetch(sdk, fetchImpl, isLegacy(card), opening.warn);
        else if (isLegacy(card)) fetchImpl = markingFetch(sdk, fetchImpl);
        return { wire: await new Factory({ fetchImpl, legacyCompat }).create(url.href, card) };
      },
    },
  };
}

export function httpUrl(address: string, base?: URL): URL {
  const url = URL.canParse(address, base?.href) ? new URL(address, base) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Error('it is not an http: or https: URL.');
  }
  if (url.username || url.password) {
    throw new Error("a URL can't carry credentials. Put them in the transport's `headers`.");
  }
  return url;
}

/** A card may name a port inside a container, or a host that only its own network knows. */
function withFallback(
  get: typeof fetch,
  named: URL,
  { fallback, warn }: OpenOptions,
): typeof fetch {
  if (!fallback) return get;
  let reached: URL | undefined;
  const endpoint = ({ origin, pathname }: URL): string => origin + pathname.replace(/\/$/, '');
  return async (input, init) => {
    const moved = endpoint(fallback) + (input as string).slice(endpoint(named).length);
    if (reached) return get(reached === named ? input : moved, init);
    try {
      const response = await get(input, init);
      reached = named;
      return response;
    } catch (error) {
      const { code } = Object(((error as Error).cause as Error | undefined)?.cause) as {
        code?: string;
      };
      if (!NOT_THERE.has(code ?? '')) throw error;
      warn(
        `Nothing answers at ${named.href}, which the agent's card names. Trying ${fallback.href}.`,
      );
      const response = await get(moved, init);
      if (!/json|event-stream/.test(response.headers.get('content-type') ?? '')) {
        await response.body?.cancel();
        throw error;
      }
      if (response.ok) reached = fallback;
      return response;
    }
  };
}

/** Follows redirects by itself, because `fetch` would take a header such as an API key anywhere. */
export function guardedFetch(
  custom: typeof fetch | undefined,
  trusts: (url: URL) => boolean,
): typeof fetch {
  return async (input, init) => {
    let url = new URL(input as string | URL);
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      let response: Response;
      try {
        response = await (custom ?? fetch)(url.href, { ...init, redirect: 'manual' });
      } catch (cause) {
        if (!(cause instanceof TypeError)) throw cause;
        throw new UnreachableError(`Can't reach ${url.origin}: ${describe(cause)}`, { cause });
      }
      noteAnswer(init?.signal, response);
      const location = response.headers.get('location');
      if (!REDIRECTS.has(response.status) || location === null) return response;
      await response.body?.cancel();
      url = new URL(location, url);
      if (!trusts(url)) throw new Error(`The agent redirects to another host. ${distrust(url)}`);
    }
    throw new Error(`The agent redirects more than ${MAX_REDIRECTS} times.`);
  };
}
