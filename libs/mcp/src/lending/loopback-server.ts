import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';

type Handler = (request: Request) => Promise<Response>;

/** A handler's place on the loopback server. */
export interface Route {
  url: string;
  /** The value of the `Authorization` header that leads to the handler. */
  authorization: string;
  remove(): Promise<void>;
}

/** The handlers by the digest of their secret, so that a lookup's duration says nothing of one. */
const handlers = new Map<string, Handler>();
let listening: Promise<Server> | undefined;

/** All sessions of a process share one port, which is open while any of them lends tools. */
export async function serveOnLoopback(handler: Handler): Promise<Route> {
  const authorization = `Bearer ${randomBytes(32).toString('base64url')}`;
  const key = digestOf(authorization);
  handlers.set(key, handler);
  const starting = (listening ??= listen());
  const remove = async (): Promise<void> => {
    if (!handlers.delete(key) || handlers.size > 0) return;
    listening = undefined;
    const server = await starting;
    const closed = once(server.close(), 'close');
    server.closeAllConnections();
    await closed;
  };
  try {
    const { port } = (await starting).address() as AddressInfo;
    return { url: `http://127.0.0.1:${port}/mcp`, authorization, remove };
  } catch (error) {
    handlers.delete(key);
    listening = undefined;
    throw error;
  }
}

async function listen(): Promise<Server> {
  const server = createServer((request, response) => {
    answer(request, response).catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return server;
}

async function answer(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  const { method, headers } = incoming;
  const handler = handlers.get(digestOf(headers.authorization ?? ''));
  // MCP asks servers to refuse web pages, which send an origin.
  if (!handler || headers.origin) {
    outgoing.writeHead(handler ? 403 : 401, { connection: 'close' }).end();
    return;
  }
  const gone = new AbortController();
  outgoing.once('close', () => gone.abort());
  const response = await handler(
    new Request('http://127.0.0.1/mcp', {
      method,
      headers: headers as Record<string, string>,
      body: method === 'POST' ? Readable.toWeb(incoming) : undefined,
      duplex: 'half',
      signal: gone.signal,
    }),
  );
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
  await pipeline(response.body ? Readable.fromWeb(response.body) : [], outgoing);
}

function digestOf(secret: string): string {
  return createHash('sha256').update(secret).digest('base64');
}
