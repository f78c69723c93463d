import { ENCODED_TOKEN, encodeToken } from '#portable';
import { TOO_LARGE } from './codes.js';
import { AcpConnectionError } from './errors.js';
import type { ConnectOptions } from './options.js';

/** What the browser's WebSocket and that of the package `ws` have in common. */
export interface Socket {
  onopen: () => void;
  onerror: (event: { message?: string }) => void;
  onmessage: (event: { data: unknown }) => void;
  onclose: (event: { code: number; reason: string }) => void;
  readonly bufferedAmount: number;
  send(text: string): void;
  close(): void;
}

export interface Endpoint {
  url: string;
  open(token: string): Socket;
}

interface Page {
  location?: { href: string };
  WebSocket?: ConnectOptions['WebSocket'];
}

/** Throws for options with which no attempt could succeed. */
export function endpointOf(options: ConnectOptions): Endpoint {
  const page = globalThis as Page;
  const { WebSocket = page.WebSocket } = options;
  if (!WebSocket) {
    throw new TypeError('There is no global WebSocket. Pass one as the option `WebSocket`.');
  }
  const url = options.url ? addressOf(options.url, page.location?.href) : undefined;
  if (!url || !/^wss?:/.test(url)) {
    throw new TypeError(
      `\`url\` must be a ws, wss, http or https address, not ${String(options.url)}.`,
    );
  }
  return { url, open: (token) => new WebSocket(url, protocolsFor(token)) as Socket };
}

function addressOf(url: string | URL, base: string | undefined): string | undefined {
  if (!URL.canParse(String(url), base)) return undefined;
  return new URL(url, base).href.replace(/^http/, 'ws').replace(/#.*/, '');
}

/** A browser can't set a header on a WebSocket, so the token travels as a subprotocol. */
function protocolsFor(token: string): string[] {
  if (!token) return ['acp'];
  const encoded = encodeToken(token);
  return ['acp', `bearer.${encoded}`, ...(encoded === token ? [] : [ENCODED_TOKEN])];
}

export function closeError({ code, reason }: { code: number; reason: string }): AcpConnectionError {
  const cause = reason || (code === TOO_LARGE && 'a message was too large');
  const message = cause ? `The server closed the connection: ${cause}` : 'The connection was lost.';
  return new AcpConnectionError(message, code);
}

/** Only `ws` gives a `cause`. A browser doesn't tell a page why a WebSocket failed. */
export function openError(cause: string | undefined): AcpConnectionError {
  const guess = 'The server may be down, or may have refused the token or the page’s origin.';
  return new AcpConnectionError(`Could not connect to the agent. ${cause || guess}`);
}
