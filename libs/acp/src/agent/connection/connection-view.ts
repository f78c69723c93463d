import type * as Acp from '@agentclientprotocol/sdk';
import { handled, noop } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { NegotiatedCapabilities } from '../capabilities.js';
import type { AcpConnection } from '../context.js';
import type { ConnectionRequest } from '../options.js';
import type { Connection } from './connection.js';

/** What handlers see of a connection. */
export class ConnectionView implements AcpConnection {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  get id(): string {
    return this.#connection.id;
  }

  get user(): unknown {
    return this.#connection.user;
  }

  get httpRequest(): ConnectionRequest {
    return this.#connection.request;
  }

  get clientInfo(): Acp.Implementation | undefined {
    return this.#connection.clientInfo;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.#connection.capabilities;
  }

  get closed(): Promise<void> {
    return this.#connection.stream.closed.then(noop);
  }

  request<Result>(method: string, params: unknown = {}, options?: CallOptions): Promise<Result> {
    return handled(this.#connection.client.request(method, params, options));
  }

  forward(notification: Acp.SessionNotification): Promise<void> {
    return handled(this.#connection.client.send('session/update', notification));
  }

  notify(method: string, params: unknown = {}): Promise<void> {
    if (method !== 'session/update') return handled(this.#connection.client.notify(method, params));
    const { sessionId, update } = params as Acp.SessionNotification;
    const session = this.#connection.sessions.get(sessionId);
    return (
      session?.view.update(update) ??
      handled(Promise.reject(RequestError.sessionNotFound(sessionId)))
    );
  }
}
