import type * as Acp from '@agentclientprotocol/sdk';
import type { ListenedSession, SessionListener } from '../core/participant.js';
import type { Method } from '../methods/method.js';

/** One version of the protocol on one connection. The core's own vocabulary is that of version 1. */
export interface Dialect {
  readonly version: number;
  /** The method for a request, if this version has it. */
  methodFor(name: string): Method | undefined;
  /** The params of a request that has a method, as the SDK's validator gives them. Invalid ones are -32602. */
  parse(name: string, params: unknown): unknown;
  listen(session: ListenedSession): SessionListener;
  /** A request to the client, in this version's form. */
  requestParams(method: string, params: object): object;
  /** Sends an update that is no part of any session here, as a proxy does. */
  forward(notification: Acp.SessionNotification): Promise<void>;
}
