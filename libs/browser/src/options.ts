import type * as Acp from '@agentclientprotocol/sdk';
import type { AcpConnectionError } from './errors.js';

export interface ConnectOptions {
  /** The agent's address, with `ws`, `wss`, `http` or `https`. In a page it may be relative. */
  url: string | URL;
  /** Reaches the server as a bearer token. A function is asked before each attempt to connect. */
  token?: string | null | (() => string | null | undefined | Promise<string | null | undefined>);
  /** Default: the global one. Node 20 has none, so pass that of the package `ws`. */
  WebSocket?: new (url: string, protocols: string[]) => object;
  /** Keeps undelivered prompts across a reload. Default: `sessionStorage`. `null` keeps none. */
  storage?: PromptStorage | null;
  /**
   * Asked after each failed attempt and each lost connection. `false` closes the agent. By default
   * only the first attempt is never repeated.
   */
  retry?(this: void, error: AcpConnectionError): boolean | Promise<boolean>;
  /** Closes the agent when it aborts, also while `connect()` is waiting. */
  signal?: AbortSignal;
  /** Milliseconds of silence before a ping. As many again end the connection. Default: 20 s. */
  heartbeat?: number;
  /** The name and version that the agent is told. */
  clientInfo?: Acp.Implementation;
  /** Laid over the default ones: forms, links, notices, compactions and boolean options. */
  capabilities?: Acp.ClientCapabilities;
  /**
   * Answers the agent's other requests by method, such as `fs/read_text_file`. The agent sees any
   * error but a `RequestError` as "Internal error".
   */
  onRequest?: Record<string, (params: never) => unknown>;
  /** Sees each JSON-RPC message, as text and parsed. */
  onMessage?(this: void, direction: 'sent' | 'received', text: string, message: object): void;
}

/** The part of the Web Storage interface that is used. */
export interface PromptStorage {
  getItem(key: string): string | null;
  setItem(key: string, value: string): void;
  removeItem(key: string): void;
}
