import type { FetchLike, Transport } from '@modelcontextprotocol/client';
import type { Acp } from 'nestjs-acp';
import type { McpConnectOptions } from '#internal';
import { masker } from '#portable';
import { ProcessTransport } from './process-transport.js';
import { sdk } from './sdk.js';
import { limited } from './size-limit.js';

export function transportTo(server: Acp.McpServer, options: McpConnectOptions): Transport {
  if (!('url' in server)) {
    if ('command' in server) return new ProcessTransport(server, options.cwd);
    throw new Error('it has neither a command nor a URL');
  }
  const url = URL.parse(server.url);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error('its URL is no HTTP address');
  const headers = Object.fromEntries(server.headers.map(({ name, value }) => [name, value]));
  const settings = { requestInit: { headers }, fetch: guardedFetch(options) };
  return server.type === 'sse'
    ? new sdk.SSEClientTransport(url, settings)
    : new HttpTransport(url, settings);
}

/** Takes the server's variables, headers and query values out of a text. */
export function secretMasker(server: Acp.McpServer): (text: string) => string {
  const given = 'url' in server ? server.headers : 'env' in server ? server.env : [];
  const url = 'url' in server ? URL.parse(server.url) : null;
  return masker([
    ...given.map(({ name, value }): [string, string] => [name, value]),
    ...(url?.searchParams ?? []),
    ['password', url?.password],
  ]);
}

/** Limits what is read. The SDK follows a redirect within the origin, and the policy may be narrower. */
function guardedFetch({ mayRedirect }: McpConnectOptions): FetchLike {
  return async (url, init) => {
    const response = await fetch(url, { ...init, redirect: 'manual' });
    const location = response.headers.get('location');
    const isRedirect = location && response.status >= 300 && response.status <= 399;
    if (!isRedirect || (await mayRedirect(new URL(location, url).href))) {
      const sent = (typeof init?.body === 'string' ? JSON.parse(init.body) : {}) as { id?: number };
      return limited(response, sent.id);
    }
    await response.body?.cancel();
    throw new Error('it redirects to an address that mcp.allow does not allow');
  };
}

/** The SDK's client would wait out its timeout for a request whose stream broke off. */
class HttpTransport extends sdk.StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<Transport['send']>): Promise<void> {
    if (!sdk.isJSONRPCRequest(message)) return super.send(message, options);
    const onRequestStreamEnd = (): void => {
      options?.onRequestStreamEnd?.();
      // The client ignores this for a request that has its answer.
      const error = { code: sdk.INTERNAL_ERROR, message: 'the connection broke off' };
      this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    };
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}
