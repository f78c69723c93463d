import type { ServerResponse } from 'node:http';
import { every, noop } from '../../protocol/async.js';

/** Sends one of the SDK's responses. An event stream goes at its reader's pace, until either side ends it. */
export async function sendResponse(
  source: Response,
  response: ServerResponse,
  ping: number,
): Promise<void> {
  const type = source.headers.get('content-type');
  if (type) response.setHeader('content-type', type);
  response.statusCode = source.status;
  if (type !== 'text/event-stream') return void response.end(await source.text());

  const reader = source.body!.getReader() as ReadableStreamDefaultReader<Uint8Array>;
  // These keep compression middleware and proxies from holding events back.
  response.writeHead(200, {
    'cache-control': 'no-cache, no-store, no-transform',
    'x-accel-buffering': 'no',
  });
  const keepAlive = (): unknown => response.writableLength === 0 && response.write(':\n\n');
  const timer = every(ping, keepAlive);
  let wake = noop;
  let isClosed = false;
  const close = (): void => {
    isClosed = true;
    wake();
    reader.cancel().catch(noop);
  };
  response.on('drain', () => wake()).on('close', close);
  try {
    if (isGone(response)) return close();
    response.write(':\n\n');
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      if (!response.write(next.value) && !isClosed)
        await new Promise<void>((resolve) => (wake = resolve));
    }
    response.end();
  } catch {
    response.destroy();
  } finally {
    clearInterval(timer);
  }
}

/** Whether the client has left already, so that no `close` event will come. */
export function isGone(response: ServerResponse): boolean {
  // On HTTP/2 it is the stream that knows.
  const { stream = response } = response as { stream?: { destroyed: boolean } };
  return stream.destroyed;
}
