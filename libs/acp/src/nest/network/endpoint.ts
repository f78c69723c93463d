import type { IncomingHttpHeaders } from 'node:http';
import type { AgentServer } from '../agent-server.js';
import type { ConnectionAdmitter } from './connection-admitter.js';
import type { Exchange } from './exchange.js';

/** The token under which any module may provide an `Endpoint`. */
export const ENDPOINT = Symbol('endpoint');

/** What an endpoint shares with the ACP transports. */
export interface NetworkServices {
  server: AgentServer;
  admitter: ConnectionAdmitter;
  /** Throws a 403 for a page whose origin is not allowed. */
  checkOrigin(this: void, headers: IncomingHttpHeaders): void;
}

/** A request at one of an endpoint's routes. */
export interface EndpointExchange extends Omit<Exchange, 'agent'> {
  /** The endpoint's path as the caller has to write it, with the global prefix and no closing slash. */
  base: string;
  /** The rest of the path, still percent-encoded, with no closing slash. */
  route: string;
}

/** Another protocol's way to an agent, on the application's own server. */
export interface Endpoint {
  /** Where it is, under the global prefix. */
  readonly path: string;
  /** The routes that are also at the server's root, if there is no other endpoint. */
  readonly rootRoutes: readonly string[];
  /** Runs once the agents are known. It adds what is miswired to `server.problems`. */
  start(services: NetworkServices): Promise<void>;
  /** Whether a route below `path` is its own. The others stay the application's. */
  takes(route: string): boolean;
  /** Answers a request, failures included. */
  serve(exchange: EndpointExchange): Promise<void>;
  /** Runs once the turns have ended, and leaves nothing that holds the server open. */
  drain(): Promise<void>;
}
