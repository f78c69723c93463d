import { describe } from '../errors.js';
import { markingFetch } from './legacy-append.js';
import { isLegacy, legacyCompat, loadSdk } from './sdk.js';
import { type A2aTransport, type A2aTransportOptions, hasCredentials } from './transport.js';
import { distrust } from './trust.js';

const REDIRECTS = new Set([301, 302, 307, 308]);
const MAX_REDIRECTS = 10;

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

function httpTransport(name: 'JSONRPC' | 'HTTP+JSON', options: A2aHttpOptions): A2aTransport {
  return {
    name,
    driver: {
      ...options,
      hasCredentials: hasCredentials(options) || options.fetch !== undefined,
      locate: httpUrl,
      async open(url, card, trusts) {
        const sdk = await loadSdk();
        const Factory = name === 'JSONRPC' ? sdk.JsonRpcTransportFactory : sdk.RestTransportFactory;
        const guarded = guardedFetch(options.fetch, trusts);
        const dropsAppend = name === 'HTTP+JSON' && isLegacy(card);
        const fetchImpl = dropsAppend ? markingFetch(sdk, guarded) : guarded;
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
        throw new Error(`Can't reach ${url.origin}: ${describe(cause)}`, { cause });
      }
      const location = response.headers.get('location');
      if (!REDIRECTS.has(response.status) || location === null) return response;
      await response.body?.cancel();
      url = new URL(location, url);
      if (!trusts(url)) throw new Error(`The agent redirects to another host. ${distrust(url)}`);
    }
    throw new Error(`The agent redirects more than ${MAX_REDIRECTS} times.`);
  };
}
