// What a service does about a reverse proxy in front of it.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isLoopback, type Settings } from './settings.js';

type Request = Pick<IncomingMessage, 'headers'> & { socket: { localPort?: number } };

const PROXY_HEADER = /^(forwarded|x-forwarded-.*|x-real-ip|via)$/;

/** Middleware for every request, WebSocket upgrades included. */
export function proxyMiddleware({
  signIn,
  origins,
}: Settings): (request: IncomingMessage, response: ServerResponse, next: () => void) => void {
  return (request, response, next) => {
    if (!signIn && isRelayed(request) && !request.url?.startsWith('/health/')) {
      response.writeHead(403, { 'content-type': 'text/plain' });
      response.end(
        'This request came through a proxy, and the service has no sign-in. Set ACP_TOKENS, ACP_TOKENS_FILE or ACP_JWKS_URL.',
      );
      return;
    }
    // The A2A card tells callers where to send their token.
    if (impliesTls(request, origins)) request.headers['x-forwarded-proto'] ??= 'https';
    next();
  };
}

/** Whether a request to a loopback port shows that it began elsewhere. */
export function isRelayed({ headers }: Request): boolean {
  const address = addressOf(headers.host);
  const isLocal = !address || isLoopback(address.hostname);
  return !isLocal || Object.keys(headers).some((name) => PROXY_HEADER.test(name));
}

/**
 * Whether to take a request as one over TLS, where the proxy doesn't say. That is so if `origins` has
 * its host with `https`, or if the host has no port and the service is not on port 80.
 */
export function impliesTls({ headers, socket }: Request, origins: readonly string[]): boolean {
  const address = addressOf(headers.host);
  if (!address) return false;
  if (origins.includes(address.origin)) return true;
  return address.port === '' && socket.localPort !== 80 && !isLoopback(address.hostname);
}

function addressOf(host: string | undefined): URL | null {
  return URL.parse(`https://${host ?? ''}`);
}
