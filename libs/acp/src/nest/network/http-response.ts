import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { every, noop, within } from '../../protocol/async.js';
import { PIECE_BYTES } from '../../transport/link.js';

/** How long a client has to close a socket whose stream has ended. */
const HANG_UP_MS = 500;

export async function sendText(source: Response, response: ServerResponse): Promise<void> {
  const type = source.headers.get('content-type');
  if (type) response.setHeader('content-type', type);
  response.statusCode = source.status;
  response.end(await source.text());
}

/** Sends an event stream at its reader's pace, until either side has no more use for it. */
export async function sendEvents(
  source: Response,
  response: ServerResponse,
  ping: number,
  onProgress: () => void,
): Promise<void> {
  const reader = source.body!.getReader() as ReadableStreamDefaultReader<Uint8Array>;
  let isMidEvent = false;
  const keepAlive = (): unknown =>
    !isMidEvent && response.writableLength === 0 && response.write(':\n\n');
  const timer = every(ping, keepAlive);
  const close = (): void => void reader.cancel().catch(noop);
  try {
    if (isGone(response)) return close();
    response.writeHead(200, {
      'content-type': 'text/event-stream',
      // These keep compression middleware and proxies from holding events back.
      'cache-control': 'no-cache, no-store, no-transform',
      'x-accel-buffering': 'no',
    });
    response.on('close', close);
    const write = pacedWriter(response, onProgress);
    response.write(':\n\n');
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      isMidEvent = true;
      await write(next.value);
      isMidEvent = false;
    }
  } catch {
    close();
    response.destroy();
  } finally {
    clearInterval(timer);
  }
}

/** Gives a function that writes at the reader's pace, in pieces so that a slow reader's progress shows. */
export function pacedWriter(
  response: ServerResponse,
  onProgress: () => void,
): (bytes: Uint8Array) => Promise<void> {
  let wake = noop;
  let isClosed = isGone(response);
  response.on('drain', () => wake());
  response.on('close', () => {
    isClosed = true;
    wake();
  });
  return async (bytes) => {
    for (let at = 0; at < bytes.length && !isClosed; at += PIECE_BYTES) {
      if (response.write(bytes.subarray(at, at + PIECE_BYTES))) continue;
      await new Promise<void>((resolve) => (wake = resolve));
      onProgress();
    }
  };
}

/** Ends an event stream, and resolves once its reader has had all of it, or has gone. */
export async function endEvents(response: ServerResponse, socket: Socket): Promise<void> {
  if (isGone(response)) return;
  await new Promise((resolve) => response.once('close', resolve).end());
  // HTTP/2 keeps its streams in order. On HTTP/1 only the client's own close tells.
  if (response.req.httpVersionMajor > 1 || socket.destroyed) return;
  await within(HANG_UP_MS, new Promise((resolve) => socket.once('close', resolve).end()));
  socket.destroy();
}

/** Whether the client has left already, so that no `close` event will come. */
export function isGone(response: ServerResponse): boolean {
  // On HTTP/2 it is the stream that knows.
  const { stream = response } = response as { stream?: { destroyed: boolean } };
  return stream.destroyed;
}
