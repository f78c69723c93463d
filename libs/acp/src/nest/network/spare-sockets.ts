import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { every } from '../../protocol/async.js';

const SWEEP_MS = 50;

/**
 * The sockets that HTTP clients keep for later. Node's `close()` waits for one that has sent
 * nothing yet, as `fetch` opens after each event stream, and for one that falls idle too late.
 */
export class SpareSockets {
  private readonly sockets = new Set<Socket>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly server: Server) {
    server.on('connection', this.add).on('secureConnection', this.add);
  }

  /** Closes them from when the server stops listening. */
  sweep(): void {
    this.timer ??= every(SWEEP_MS, () => {
      if (this.server.listening) return;
      for (const socket of this.sockets) if (socket.bytesRead === 0) socket.destroy();
      // An HTTP/2 server has no such method.
      this.server.closeIdleConnections?.();
    });
  }

  stop(): void {
    clearInterval(this.timer);
    this.server.off('connection', this.add).off('secureConnection', this.add);
  }

  private readonly add = (socket: Socket): void => {
    if (this.sockets.has(socket)) return;
    this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
  };
}
