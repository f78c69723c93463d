import type * as Acp from '@agentclientprotocol/sdk';
import { handled } from '../../protocol/async.js';
import { RequestError } from '../../protocol/sdk.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { NegotiatedCapabilities } from '../api/capabilities.js';
import type { AcpConnection, ConnectionRequest } from '../api/context.js';
import type { Caller } from '../methods/caller.js';

export type SendOptions = CallOptions & { nonstandard?: boolean };

/** How a view reaches the other side. */
export interface PeerLink {
  closed(): Promise<void>;
  request<Result>(method: string, params: unknown, options?: SendOptions): Promise<Result>;
  notify(method: string, params: unknown, options?: SendOptions): Promise<void>;
  forward(notification: Acp.SessionNotification): Promise<void>;
}

/** What handlers see of their caller. */
export class ConnectionView implements AcpConnection {
  readonly #caller: Caller;
  readonly #link: PeerLink;

  constructor(caller: Caller, link: PeerLink) {
    this.#caller = caller;
    this.#link = link;
  }

  get id(): string {
    return this.#caller.id;
  }

  get user(): unknown {
    return this.#caller.user;
  }

  get httpRequest(): ConnectionRequest {
    return this.#caller.httpRequest;
  }

  get clientInfo(): Acp.Implementation | undefined {
    return this.#caller.terms.clientInfo;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.#caller.capabilities;
  }

  get closed(): Promise<void> {
    return this.#link.closed();
  }

  request<Result>(method: string, params: unknown = {}, options?: SendOptions): Promise<Result> {
    return handled(this.#link.request(method, params, options));
  }

  forward(notification: Acp.SessionNotification): Promise<void> {
    return handled(this.#link.forward(notification));
  }

  notify(method: string, params: unknown = {}, options?: SendOptions): Promise<void> {
    if (method !== 'session/update') return handled(this.#link.notify(method, params, options));
    const { sessionId, update } = params as Acp.SessionNotification;
    return (
      this.#caller.sessions.get(sessionId)?.session.update(update) ??
      handled(Promise.reject(RequestError.sessionNotFound(sessionId)))
    );
  }
}
