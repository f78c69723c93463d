// Servers seldom know their public address, so cards name the one that the process listens on.
import { httpUrl } from '../transport/http.js';
import { isLoopback, isWildcard, type Trust } from '../transport/trust.js';

/** An address without its scheme, which would be taken for a relative path. */
const BARE_HOST = /^(?:[\w.-]+:\d+|[\w-]+(?:\.[\w-]+)+|localhost)(?:\/|$)/;

/** Where an HTTP address on a fetched card leads. One that can't be meant is moved to the card's origin. */
export function addressOf(address: string, cardUrl: URL, trust: Trust): URL {
  const given = address.trim();
  const url = httpUrl(BARE_HOST.test(given) ? `//${given}` : given, cardUrl);
  return isMistaken(url, cardUrl) && !trust.lists(url, cardUrl) ? besideCard(url, cardUrl) : url;
}

/** The same endpoint at the origin that the card came from, under the path that a proxy put before it. */
export function besideCard(url: URL, cardUrl: URL): URL {
  const base = /^(.*)\/\.well-known\/[^/]+$/.exec(cardUrl.pathname)?.[1] ?? '';
  const hasBase = `${url.pathname}/`.startsWith(`${base}/`);
  const pathname = hasBase ? url.pathname : base + url.pathname;
  return Object.assign(new URL(cardUrl.origin), { pathname, search: url.search });
}

export function trimmedPath({ pathname }: URL): string {
  return pathname.replace(/(?<!\/)\/+$/, '');
}

function isMistaken(url: URL, cardUrl: URL): boolean {
  if (url.origin === cardUrl.origin) return false;
  if (isWildcard(url.hostname)) return true;
  // A card from another machine means that machine, and must not aim us at our own.
  if (isLoopback(url.hostname) && (!isLoopback(cardUrl.hostname) || url.port === cardUrl.port)) {
    return true;
  }
  // TLS ends at a proxy.
  const isDowngrade = cardUrl.protocol === 'https:' && url.protocol === 'http:';
  return isDowngrade && url.hostname === cardUrl.hostname;
}
