import type { IncomingHttpHeaders } from 'node:http';
import { Refusal } from './exchange.js';

const LOOPBACK_HOST = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?$/;

/** Keeps pages of other sites from using a browser's place on the network, or its cookies. */
export function originCheck(
  listed: readonly string[] = [],
): (headers: IncomingHttpHeaders) => void {
  const allowed = new Set(listed.map(normalized));
  return ({ origin, host, ':authority': authority = host }) => {
    if (origin === undefined || allowed.has('*') || allowed.has(normalized(origin))) return;
    // Any other name could be an attacker's, rebound to this machine.
    const own = String(authority).toLowerCase();
    if (
      LOOPBACK_HOST.test(own) &&
      [`http://${own}`, `https://${own}`].includes(origin.toLowerCase())
    )
      return;
    throw new Refusal(403, 'This origin is not in `allowedOrigins`.');
  };
}

function normalized(origin: string): string {
  return origin
    .trim()
    .toLowerCase()
    .replace(/\/$/, '')
    .replace(/^(http:.*):80$|^(https:.*):443$/, '$1$2');
}
