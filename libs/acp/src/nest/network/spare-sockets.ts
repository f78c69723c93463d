import type { Server } from 'node:http';
import type { Http2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { every } from '../../protocol/async.js';

const SWEEP_MS = 50;

/**
 * The sockets that HTTP clients keep for later. Node's `close()` waits for one that has sent
 * nothing yet, as `fetch` opens after each event stream, and for one that falls idle too late.
 * It also waits for every HTTP/2 session.
 */
export class SpareSockets {
  private readonly sockets = new Set<Socket>();
  private readonly sessions = new Set<Http2Session>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly server: Server) {
    server
      .on('connection', this.add)
      .on('secureConnection', this.add)
      .on('session', this.addSession);
  }

  /** Closes them from when the server stops listening. */
  sweep(): void {
    this.timer ??= every(SWEEP_MS, () => {
      if (this.server.listening) return;
      for (const socket of this.sockets) if (socket.bytesRead === 0) socket.destroy();
      // Their open streams may finish.
      for (const session of this.sessions) session.close();
      // An HTTP/2 server has no such method.
      this.server.closeIdleConnections?.();
    });
  }

  stop(): void {
    clearInterval(this.timer);
    this.server
      .off('connection', this.add)
      .off('secureConnection', this.add)
      .off('session', this.addSession);
  }

  private readonly addSession = (session: Http2Session): void => {
    this.sessions.add(session.once('close', () => this.sessions.delete(session)));
  };

  private readonly add = (socket: Socket): void => {
    if (this.sockets.has(socket)) return;
    this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
  };
}
