import { getHeapStatistics } from 'node:v8';

const MiB = 1024 * 1024;

/** Bounds on what one peer can make the process hold. `Infinity` turns a limit off. */
export interface AcpLimits {
  /** The size of one incoming message. Default: 32 MiB. */
  messageBytes: number;
  /** How deeply one incoming message may nest. Default: 256. */
  depth: number;
  /** Open network connections; one more gets 503. Default: 20,000. */
  connections: number;
  /** Active sessions on one connection; one more closes the longest idle. Default: 1,000. */
  sessions: number;
  /**
   * Requests in flight on one connection; one more gets 429. A Streamable HTTP connection may have twice
   * as many HTTP requests open, and one for each of `sessions`. Default: 1,000.
   */
  requests: number;
  /** Running turns of one owner in this process; one more gets 429. Default: 256. */
  turns: number;
  /** Prompts that wait in one session; one more gets 429. Default: 32. */
  queue: number;
  /** The size of `initialize`, and of a session's id, directories and MCP servers. Default: 256 KiB. */
  setupBytes: number;
  /**
   * Large prompts and session setups that the process holds, of all owners together. One owner gets
   * half of what the others have left. Default: a quarter of the heap's limit.
   */
  heldBytes: number;
  /** Unsent output on one connection before senders wait. Default: 8 MiB. */
  bufferedBytes: number;
  /**
   * Milliseconds after which a reader that is stuck on a full buffer is dropped. An HTTP connection's
   * event streams share one buffer, so one that is never read holds up the others until then. Default: 60 s.
   */
  stall: number;
  /** Milliseconds that `identify` may take, and that a network connection then has to send `initialize`. Default: 30 s. */
  initialize: number;
  /** Milliseconds between SSE keep-alives and WebSocket pings. A socket that misses one is dropped. Default: 30 s. */
  ping: number;
  /**
   * Milliseconds after which an HTTP connection with no open request is ended. The requests of a client
   * that vanishes stay open until TCP gives up. Default: 5 min.
   */
  httpIdle: number;
  /** Milliseconds after which `identify` runs again on an open connection. Default: 5 min. */
  reidentify: number;
}

export const DEFAULT_LIMITS: Readonly<AcpLimits> = {
  messageBytes: 32 * MiB,
  depth: 256,
  connections: 20_000,
  sessions: 1000,
  requests: 1000,
  turns: 256,
  queue: 32,
  setupBytes: 256 * 1024,
  heldBytes: Math.floor(getHeapStatistics().heap_size_limit / 4),
  bufferedBytes: 8 * MiB,
  stall: 60_000,
  initialize: 30_000,
  ping: 30_000,
  httpIdle: 300_000,
  reidentify: 300_000,
};

export const DEFAULT_REQUEST_TIMEOUT = 60_000;

/** A limit as messages name it: `limits.depth (256)`. */
export function nameLimit<K extends keyof AcpLimits>(limits: Pick<AcpLimits, K>, key: K): string {
  return `limits.${key} (${limits[key]})`;
}
