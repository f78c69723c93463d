/** Why a connection ends. */
export interface CloseReason {
  /** `lost` ends the link at once; the others let it write what it was given first. */
  kind: 'normal' | 'shutdown' | 'refused' | 'lost';
  message: string;
  /** Why the peer ended a link that is `lost` to this side, if it said goodbye. */
  peerKind?: CloseReason['kind'];
}

/** A larger message is written in pieces, so that a slow reader's progress shows. */
export const PIECE_BYTES = 128 * 1024;

/** What carries a message stream's JSON texts: a pair of pipes, a socket, or memory. */
export interface Link {
  /** Whether it has a buffer of its own, so that any write that waits is waiting on a full one. */
  readonly isBuffered?: boolean;
  /** Sends the messages, and calls `done` once they have left the process. */
  write(messages: readonly string[], done: () => void): void;
  /** Stops delivering input, so that the peer has to wait. */
  pause(): void;
  resume(): void;
  close(reason: CloseReason): void;
}
