import type * as Acp from '@agentclientprotocol/sdk';
import type { ListenedSession, SessionListener } from '../core/participant.js';
import type { Call } from '../methods/call.js';
import type { Method } from '../methods/method.js';

/** What the SDK gives a connection for sending requests. */
export interface SdkConnection {
  readonly client: Acp.AgentContext;
  close(): void;
}

/** One version of the protocol on one connection. The core's own vocabulary is that of version 1. */
export interface Dialect {
  readonly sdk: SdkConnection;
  /** The method for a request or for `session/cancel`, if this version has it. */
  methodFor(name: string): Method | undefined;
  /** Sees a request that is about to go to the SDK, and tells whether it has run it itself. */
  takeRequest?(call: Call, params: unknown): boolean;
  listen(session: ListenedSession): SessionListener;
  /** A request to the client, in this version's form. */
  requestParams(method: string, params: object): object;
  /** Sends an update that is no part of any session here, as a proxy does. */
  forward(notification: Acp.SessionNotification): Promise<void>;
}
