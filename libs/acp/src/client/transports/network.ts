import type { AcpCookieStore } from '@agentclientprotocol/sdk/experimental/http-client';
import { unescape } from 'node:querystring';
import { untilAborted } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { AcpConnectionError } from '../api/errors.js';
import type { UrlTransport } from '../api/options.js';
import type { ClientSettings } from '../api/settings.js';
import type { Channel, Dialer } from './channel.js';
import type { Endpoint } from './endpoint.js';
import { masker } from '../../protocol/secrets.js';

const KINDS: Record<string, 'websocket' | 'http' | undefined> = {
  'ws:': 'websocket',
  'wss:': 'websocket',
  'http:': 'http',
  'https:': 'http',
};
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export function networkDialer(transport: UrlTransport, settings: ClientSettings): Dialer {
  const url = URL.canParse(String(transport.url)) ? new URL(transport.url) : undefined;
  const kind = url && KINDS[url.protocol];
  if (!url || !kind) {
    throw new TypeError("A transport's url must begin with ws://, wss://, http:// or https://.");
  }
  const label = `${url.origin}${url.pathname}`;
  const password = unescape(url.password);
  const login = url.username || password ? `${unescape(url.username)}:${password}` : undefined;
  url.username = url.password = url.hash = '';
  // Cookies outlive a connection, so that a load balancer sends the next one to the same server.
  let cookies: AcpCookieStore | undefined;

  const renewsHeaders = typeof transport.headers === 'function';

  const askHeaders = async (signal?: AbortSignal): Promise<[string, string][]> => {
    const { headers: given } = transport;
    const own =
      typeof given === 'function' ? untilAborted(Promise.resolve(given()), signal) : given;
    const basic = login && { authorization: `Basic ${Buffer.from(login).toString('base64')}` };
    return Object.entries({ ...basic, ...(await own) }).filter(([, value]) => value !== undefined);
  };

  const open = async (signal: AbortSignal): Promise<Channel> => {
    const values = await askHeaders(signal);
    const maskerOf = (latest: typeof values): ReturnType<typeof masker> =>
      masker([...values, ...latest, ...url.searchParams, ['password', password]]);
    let maskLatest = maskerOf([]);
    const mask = (text: string): string => maskLatest(text);
    const renewHeaders = async (aborted?: AbortSignal): Promise<Headers> => {
      const latest = await askHeaders(aborted);
      maskLatest = maskerOf(latest);
      return toHeaders(latest);
    };
    // Loaded here, so that a process with no network client doesn't pay for them.
    const sdk = await import('@agentclientprotocol/sdk/experimental/http-client');
    const { connect } = await (kind === 'http' ? import('./http.js') : import('./websocket.js'));
    cookies ??= new sdk.MemoryAcpCookieStore();
    try {
      const endpoint: Endpoint = { url, label, headers: toHeaders(values), cookies, mask };
      if (renewsHeaders) endpoint.renewHeaders = renewHeaders;
      return await connect(endpoint, settings, signal);
    } catch (error) {
      throw error instanceof AcpConnectionError ? error : new Error(mask(messageOf(error)));
    }
  };
  return { kind, label, open, renewsHeaders, isRemote: !LOOPBACK.test(url.hostname) };
}

function toHeaders(values: [string, string][]): Headers {
  const headers = new Headers();
  for (const [name, value] of values) headers.set(name, value);
  return headers;
}
