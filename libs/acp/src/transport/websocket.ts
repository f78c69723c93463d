import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { after, every } from '../protocol/async.js';
import { type AcpLimits, nameLimit } from '../protocol/limits.js';
import { type CloseReason, type Link, PIECE_BYTES } from './link.js';
import { MessageStream, type StreamLimits } from './message-stream.js';

type SocketLimits = StreamLimits & Pick<AcpLimits, 'ping'>;

const CLOSE_CODES = { normal: 1000, shutdown: 1001, refused: 1008 } as const;
/** A browser says 1001 when its page is closed, and 1005 stands for a close frame with no code. */
const GOODBYES: Partial<Record<number, CloseReason['kind']>> = {
  1000: 'normal',
  1001: 'normal',
  1005: 'normal',
  1008: 'refused',
};
const TOO_LARGE = 1009;
const LONGEST_CLOSE_REASON = 123;
/** How long a peer has to answer our close frame. */
const CLOSE_HANDSHAKE_MS = 1000;

/**
 * Messages as text frames, over an open WebSocket whose `maxPayload` is `limits.messageBytes`.
 * `socket` is the connection under it, corked so that a batch of frames takes one system call.
 */
export function webSocketStream(
  ws: WebSocket,
  socket: Duplex,
  limits: SocketLimits,
): MessageStream {
  return new WebSocketLink(ws, socket, limits).stream;
}

class WebSocketLink implements Link {
  readonly stream: MessageStream;
  private readonly pinger: NodeJS.Timeout | undefined;
  private heard = true;

  constructor(
    private readonly ws: WebSocket,
    private readonly socket: Duplex,
    private readonly limits: SocketLimits,
  ) {
    this.stream = new MessageStream(this, limits);
    this.pinger = every(limits.ping, () => this.ping());
    socket.on('data', () => (this.heard = true));
    ws.on('message', (data: Buffer, isBinary) => isBinary || this.stream.receive(data));
    ws.on('error', (error) => this.stream.abort(this.describe(error)));
    ws.on('close', (code, reason) =>
      this.stream.abort(
        `the socket closed with ${code} ${reason.toString()}`.trim(),
        GOODBYES[code],
      ),
    );
    // ws closes on an oversized message by itself, and gives the peer no reason.
    const close = ws.close.bind(ws);
    ws.close = (code, reason) => close(code, code === TOO_LARGE ? reason || this.tooLarge : reason);
  }

  write(messages: readonly string[], done: () => void): void {
    // A batch ends with its first large message.
    const last = messages.at(-1)!;
    this.socket.cork();
    for (let i = 0; i < messages.length - 1; i++) this.ws.send(messages[i]!);
    if (last.length > PIECE_BYTES) this.sendPieces(Buffer.from(last), done);
    else this.sendFrame(last, true, done);
  }

  pause(): void {
    this.ws.pause();
  }

  resume(): void {
    this.ws.resume();
  }

  close({ kind, message }: CloseReason): void {
    clearInterval(this.pinger);
    if (this.ws.readyState === this.ws.CLOSED) return;
    if (this.ws.readyState === this.ws.OPEN) {
      if (kind === 'lost') return this.ws.terminate();
      const ascii = message.replaceAll(/[^ -~]/g, '?');
      this.ws.close(CLOSE_CODES[kind], ascii.slice(0, LONGEST_CLOSE_REASON));
    }
    const timer = after(CLOSE_HANDSHAKE_MS, () => this.ws.terminate());
    this.ws.once('close', () => clearTimeout(timer));
  }

  private sendPieces(bytes: Buffer, done: () => void): void {
    if (bytes.length <= PIECE_BYTES) return this.sendFrame(bytes, true, done);
    this.sendFrame(bytes.subarray(0, PIECE_BYTES), false, (error) => {
      if (error) return done();
      this.stream.progressed();
      this.sendPieces(bytes.subarray(PIECE_BYTES), done);
    });
  }

  private sendFrame(data: string | Buffer, fin: boolean, done: (error?: Error) => void): void {
    this.ws.send(data, { binary: false, fin }, (error) => {
      // A write that had to wait shows a live reader, whose pong may be stuck behind our output.
      this.heard ||= waited;
      done(error);
    });
    this.socket.uncork();
    const waited = this.socket.writableLength > 0;
  }

  private get tooLarge(): string {
    return `a message was larger than ${nameLimit(this.limits, 'messageBytes')}`;
  }

  private describe(error: NodeJS.ErrnoException): string {
    return error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH' ? this.tooLarge : error.message;
  }

  private ping(): void {
    // A pong can't be heard while we aren't reading, and a full buffer is `limits.stall`'s to judge.
    if (!this.heard && !this.ws.isPaused && !this.stream.backlog) {
      return this.stream.abort(`the peer answered no ping in ${nameLimit(this.limits, 'ping')}`);
    }
    this.heard = false;
    this.ws.ping();
  }
}
