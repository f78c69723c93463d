import type { Socket } from 'node:net';
import { WebSocket } from 'ws';
import { noop, untilAborted } from '../../protocol/async.js';
import { webSocketStream } from '../../transport/websocket.js';
import { AcpConnectionError } from '../api/errors.js';
import type { ClientSettings } from '../api/settings.js';
import { type Channel, connectionEnded, endStream } from './channel.js';
import { describeNetworkError, type Endpoint } from './endpoint.js';

const HANDSHAKE_MS = 10_000;
const TOO_LARGE = 1009;
/** `ws` takes its limit as a 32-bit integer. */
const LARGEST_PAYLOAD = 2 ** 31 - 1;

export async function connect(
  endpoint: Endpoint,
  settings: ClientSettings,
  signal: AbortSignal,
): Promise<Channel> {
  const { url, headers, cookies, mask } = endpoint;
  cookies.apply(headers);
  const ws = new WebSocket(url, {
    headers: Object.fromEntries(headers),
    handshakeTimeout: Math.min(HANDSHAKE_MS, settings.requestTimeout),
    maxPayload: Math.min(settings.limits.messageBytes, LARGEST_PAYLOAD),
    perMessageDeflate: false,
  });
  const opened = new Promise<Channel>((resolve, reject) => {
    ws.once('error', (error) => reject(new AcpConnectionError(mask(describeNetworkError(error)))));
    ws.once('unexpected-response', (_request, { statusCode: status, statusMessage = '' }) => {
      const message = mask(`the server answered ${status} ${statusMessage}`.trim());
      reject(new AcpConnectionError(message, { status }));
    });
    ws.once('upgrade', (response) => {
      const received = response.headers['set-cookie'] ?? [];
      cookies.store(new Headers(received.map((cookie) => ['set-cookie', cookie])));
      // The first message may follow in the same tick.
      ws.once('open', () => resolve(toChannel(ws, response.socket, endpoint, settings)));
    });
  });
  try {
    return await untilAborted(opened, signal);
  } catch (error) {
    ws.on('error', noop).terminate();
    throw error;
  }
}

function toChannel(
  ws: WebSocket,
  socket: Socket,
  { label, mask }: Endpoint,
  { limits }: ClientSettings,
): Channel {
  let wasOverloaded = false;
  ws.on('error', ({ code }: NodeJS.ErrnoException) => {
    wasOverloaded ||= code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH';
  });
  const closed = new Promise<void>((resolve) => {
    ws.once('close', (code) => {
      wasOverloaded ||= code === TOO_LARGE;
      resolve();
    });
  });
  const stream = webSocketStream(ws, socket, limits);
  return {
    stream,
    mask,
    get wasOverloaded() {
      return wasOverloaded;
    },
    explain: (reason) => Promise.resolve(connectionEnded(label, mask(reason))),
    close: () => endStream(stream).then(() => closed),
  };
}
