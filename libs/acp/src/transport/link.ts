/** Why a connection ends. */
export interface CloseReason {
  /** `lost` ends the link at once; the others let it write what it was given first. */
  kind: 'normal' | 'shutdown' | 'refused' | 'lost';
  message: string;
}

/** What carries a message stream's JSON texts: a pair of pipes, a socket, or memory. */
export interface Link {
  /** Sends the messages, and calls `done` once they have left the process. */
  write(messages: readonly string[], done: () => void): void;
  /** Stops delivering input, so that the peer has to wait. */
  pause(): void;
  resume(): void;
  close(reason: CloseReason): void;
}
