import type { CloseReason, Link } from './link.js';
import { MessageStream, type StreamLimits } from './message-stream.js';

/** Two streams joined in memory. Messages cross as JSON, so the sides share no objects. */
export function memoryStreams(
  limits: StreamLimits,
  peerLimits: StreamLimits = limits,
): [MessageStream, MessageStream] {
  const left = new MemoryLink(limits);
  const right = new MemoryLink(peerLimits);
  left.peer = right;
  right.peer = left;
  return [left.stream, right.stream];
}

class MemoryLink implements Link {
  readonly stream: MessageStream;
  peer!: MemoryLink;
  paused = false;
  /** Completes the peer's write that paused this side. */
  private blockedWrite: (() => void) | undefined;

  constructor(limits: StreamLimits) {
    this.stream = new MessageStream(this, limits);
  }

  write(messages: readonly string[], done: () => void): void {
    queueMicrotask(() => {
      for (const message of messages) this.peer.stream.receive(Buffer.from(message));
      if (this.peer.paused) this.peer.blockedWrite = done;
      else done();
    });
  }

  pause(): void {
    this.paused = true;
  }

  resume(): void {
    this.paused = false;
    if (this.blockedWrite) queueMicrotask(this.blockedWrite);
    this.blockedWrite = undefined;
  }

  close({ kind, message }: CloseReason): void {
    queueMicrotask(() => this.peer.stream.abort(message, kind));
  }
}
