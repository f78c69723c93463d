import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';

const MOST_CONNECTIONS = 256;
const MOST_REQUESTS = 100;

/**
 * Has a server take one request at a time on each of a bounded number of connections, so that its one
 * user can't take all of this process's sockets and memory.
 */
export function serveInTurn(server: Server, listener: RequestListener): Server {
  server.maxConnections = MOST_CONNECTIONS;
  server.maxRequestsPerSocket = MOST_REQUESTS;
  return server.on('request', (request: IncomingMessage, response: ServerResponse) => {
    // An answer gets the socket when those before it have ended.
    if (response.socket) listener(request, response);
    else response.once('socket', () => process.nextTick(listener, request, response));
  });
}
