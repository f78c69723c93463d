import type { NegotiatedCapabilities } from '../api/capabilities.js';
import type { AcpConnection, AcpContext, AgentSession } from '../api/context.js';
import type { InvokingCaller } from '../definition/definition.js';

/** What a context reads of its call. */
export interface ContextSource {
  readonly method: string;
  readonly signal: AbortSignal;
  readonly caller: InvokingCaller & {
    readonly capabilities: NegotiatedCapabilities;
    readonly view: AcpConnection;
    readonly owner: string | undefined;
  };
  readonly sessionView: AgentSession | undefined;
}

/** What a handler sees of its call. */
export class CallContext implements AcpContext {
  readonly #call: ContextSource;

  constructor(call: ContextSource) {
    this.#call = call;
  }

  /** What `ownerOf` made of the caller's user. Nothing for a caller who never had one. */
  static ownerOf(context: AcpContext): string | undefined {
    return (context as CallContext).#call.caller.owner;
  }

  /** The name under which the agent's sessions are filed. */
  static agentOf(context: AcpContext): string {
    return (context as CallContext).#call.caller.agent.name;
  }

  get method(): string {
    return this.#call.method;
  }

  get signal(): AbortSignal {
    return this.#call.signal;
  }

  get capabilities(): NegotiatedCapabilities {
    return this.#call.caller.capabilities;
  }

  get user(): unknown {
    return this.#call.caller.user;
  }

  set user(user: unknown) {
    this.#call.caller.setUser(user, this.#call);
  }

  get connection(): AcpConnection {
    return this.#call.caller.view;
  }

  get session(): AgentSession | undefined {
    return this.#call.sessionView;
  }
}
