// Sees a server's requests before its listeners do. Other WebSocket servers destroy the upgrades
// that they don't know, so a listener of our own would not be enough.
import { type IncomingMessage, type Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { after, noop } from '../../protocol/async.js';
import type { AgentPaths } from './agent-paths.js';

/** Set on a request that is a WebSocket upgrade: the bytes that came behind its headers. */
export const UPGRADE_HEAD = Symbol('upgrade head');
const CONTENT_TYPE = Symbol('content type');

export type HookedRequest = IncomingMessage & { [UPGRADE_HEAD]?: Buffer; [CONTENT_TYPE]?: string };

interface Hooks {
  /** Where ACP is served, if it is. */
  paths: AgentPaths | undefined;
  /** Whether a URL is an `Endpoint`'s. */
  isEndpoint(this: void, url: string): boolean;
  takesWebSockets: boolean;
  /** Milliseconds that middleware may take over an upgrade. */
  upgradeTimeout: number;
  /** Whether the platform's body parser has to be kept off our requests. */
  hidesBodies: boolean;
}

/** Gives the function that takes the hooks off again. */
export function hookServer(
  server: Server,
  { paths, isEndpoint, takesWebSockets, upgradeTimeout, hidesBodies }: Hooks,
): () => void {
  const earlier = Object.getOwnPropertyDescriptor(server, 'emit');
  const emit = server.emit.bind(server) as (event: string, ...args: unknown[]) => boolean;

  const onRequest = (request: HookedRequest): void => {
    const url = paths?.canonical(request.url!);
    if (url !== undefined) request.url = url;
    else if (!isEndpoint(request.url!)) return;
    if (!hidesBodies || request.method !== 'POST') return;
    request[CONTENT_TYPE] = request.headers['content-type'];
    delete request.headers['content-type'];
  };

  const onUpgrade = (request: HookedRequest, socket: Socket, head: Buffer): boolean => {
    const isOurs = paths?.covers(request.url!);
    if (isOurs && takesWebSockets && request.headers.upgrade?.toLowerCase() === 'websocket') {
      request[UPGRADE_HEAD] = head;
      takeBearerProtocol(request);
      onRequest(request);
      return emit('request', request, responseOn(request, socket, upgradeTimeout));
    }
    const hasOtherListeners = server.listeners('upgrade').some((listener) => listener !== noop);
    if (hasOtherListeners && !isOurs && !isEndpoint(request.url!))
      return emit('upgrade', request, socket, head);
    // With no listener, Node treats an upgrade such as `h2c` as a plain request. Ours must not change that.
    socket.unshift(Buffer.concat([headersWithoutUpgrade(request), head]));
    return emit(server instanceof TlsServer ? 'secureConnection' : 'connection', socket);
  };

  server.emit = (event: string, ...args: unknown[]): boolean => {
    if (event === 'request') onRequest(args[0] as HookedRequest);
    if (event !== 'upgrade') return emit(event, ...args);
    return onUpgrade(...(args as Parameters<typeof onUpgrade>));
  };
  if (takesWebSockets) server.on('upgrade', noop);

  return () => {
    server.off('upgrade', noop);
    if (earlier) Object.defineProperty(server, 'emit', earlier);
    else Reflect.deleteProperty(server, 'emit');
  };
}

export function restoreContentType(request: HookedRequest): void {
  if (request[CONTENT_TYPE]) request.headers['content-type'] = request[CONTENT_TYPE];
}

/** Lets an upgrade pass through middleware, which may refuse it as it would any request. */
function responseOn(request: IncomingMessage, socket: Socket, timeout: number): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket);
  response.once('finish', () => response.socket?.destroySoon());
  socket.on('error', noop);
  // For middleware that never answers. It comes after our own deadline, which says why.
  const timer = after(timeout * 2, () => socket.destroy());
  response.once('close', () => clearTimeout(timer));
  return response;
}

/** Browsers can't set headers on a WebSocket, so the subprotocol `bearer.<token>` stands for one. */
function takeBearerProtocol({ headers }: IncomingMessage): void {
  const protocols = headers['sec-websocket-protocol']?.split(',').map((name) => name.trim()) ?? [];
  const bearer = protocols.find((name) => name.startsWith('bearer.'));
  if (!bearer) return;
  headers.authorization ??= `Bearer ${bearer.slice('bearer.'.length)}`;
  // Request loggers redact `authorization`, but not this header.
  const others = protocols.filter((name) => !name.startsWith('bearer.'));
  if (others.length > 0) headers['sec-websocket-protocol'] = others.join(', ');
  else delete headers['sec-websocket-protocol'];
}

function headersWithoutUpgrade({ method, url, httpVersion, rawHeaders }: IncomingMessage): Buffer {
  const lines = rawHeaders.flatMap((name, index) =>
    index % 2 === 1 || name.toLowerCase() === 'upgrade'
      ? []
      : `${name}: ${rawHeaders[index + 1]}\r\n`,
  );
  return Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1');
}
