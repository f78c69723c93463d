import { EventEmitter } from 'node:events';
import type { WsAdapter } from '@nestjs/platform-ws';
import type { WebSocketServer } from 'ws';
import type { AcpLimits } from '../../protocol/limits.js';
import { peerError } from '../../protocol/optional-peer.js';
import { webSocketStream } from '../../transport/websocket.js';
import type { ConnectionAdmitter } from './connection-admitter.js';
import type { Exchange } from './exchange.js';

/** Turns the upgrades at our paths into connections. */
export class WebSocketGateway {
  private constructor(
    private readonly server: WebSocketServer,
    private readonly admitter: ConnectionAdmitter,
    private readonly limits: AcpLimits,
  ) {}

  static async create(admitter: ConnectionAdmitter, limits: AcpLimits): Promise<WebSocketGateway> {
    const Adapter = await loadAdapter();
    // A private adapter on a dummy server: a global one would replace the application's socket.io.
    const server = new Adapter(new EventEmitter()).create(0, {
      path: '/',
      clientTracking: false,
      maxPayload: limits.messageBytes < 2 ** 31 ? limits.messageBytes : 0,
      handleProtocols: (offered: Set<string>) => offered.has('acp') && 'acp',
    }) as WebSocketServer;
    return new WebSocketGateway(server, admitter, limits);
  }

  async accept(exchange: Exchange, head: Buffer): Promise<void> {
    const { raw, response } = exchange;
    const { socket } = raw;
    const entry = await this.admitter.enter(exchange);
    const addHeaders = (headers: string[]): void => {
      // Session middleware sets its cookie only now.
      const cookies = [response.writeHead(101).getHeader('set-cookie') ?? []].flat();
      headers.push(`Acp-Connection-Id: ${entry.id}`, ...cookies.map((it) => `Set-Cookie: ${it}`));
    };
    response.detachSocket(socket);
    response.statusCode = 400;
    this.server.on('headers', addHeaders);
    try {
      // It calls back at once, unless the handshake is invalid or the client has gone.
      this.server.handleUpgrade(raw, socket, head, (ws) =>
        entry.serve(webSocketStream(ws, socket, this.limits)),
      );
    } catch (error) {
      socket.destroy();
      throw error;
    } finally {
      this.server.off('headers', addHeaders);
      entry.leave();
      // For middleware that waits for a request's end, to log it or to count it out.
      response.end();
      response.emit('finish');
      response.emit('close');
      // The connection keeps its request, which need not keep the state of Express's router.
      if ('next' in raw) raw.next = undefined;
    }
  }
}

async function loadAdapter(): Promise<typeof WsAdapter> {
  try {
    return (await import('@nestjs/platform-ws')).WsAdapter;
  } catch (error) {
    const packages = '@nestjs/platform-ws @nestjs/websockets (on Nest 11, add @11 to each)';
    throw peerError('The `websocket` option', packages, error);
  }
}
