import type { NegotiatedCapabilities } from '../capabilities.js';
import type { AcpConnection, AcpContext, AgentSession } from '../context.js';
import { SessionView } from '../session/session-view.js';
import type { Call } from './call.js';

/** What a handler sees of its call. */
export class CallContext implements AcpContext {
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
  }

  get method(): string {
    return this.#call.method;
  }

  get signal(): AbortSignal {
    return this.#call.signal;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.#call.connection.capabilities;
  }

  get user(): unknown {
    return this.#call.connection.user;
  }

  set user(user: unknown) {
    this.#call.connection.setUser(user, this.#call);
  }

  get connection(): AcpConnection {
    return this.#call.connection.view;
  }

  get session(): AgentSession | undefined {
    const { claimed, session = claimed, preview } = this.#call;
    return session && preview ? new SessionView(session, preview) : session?.view;
  }
}
