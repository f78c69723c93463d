import type { MaybePromise } from '../../protocol/async.js';
import type { StandardSchema } from '../../protocol/extensions.js';
import type { AcpContext, ConnectionRequest } from '../api/context.js';
import type { AgentOptions, PromptOptions } from '../api/options.js';

/** One handler, as a decorator or the builder declared it. */
export interface HandlerDeclaration {
  method: string;
  /** See `handlerKey`. */
  key: string;
  /** The decorator's name, such as `NewSession`. */
  name: string;
  /** Where it is, for messages: `NotesAgent.setMode`. */
  label: string;
  schema?: StandardSchema;
  prompt?: PromptOptions;
}

/** Calls the agent's own handler. */
export interface Invoke {
  (): unknown;
  /**
   * There if it has pipes. Runs the prompt's pipes ahead of the handler, and gives `onPiped` what each
   * made of the request or of its blocks. With `runsAll`, the other parameters' pipes can refuse it too.
   */
  pipePrompt?(
    onPiped: (value: unknown, isRequest: boolean) => void,
    runsAll: boolean,
  ): Promise<void>;
  /** There if it has pipes. Leaves out those that have made the stored prompt. */
  skipPromptPipes?(isReshaped: boolean): void;
}

/** Who makes a call, as far as guards and other enhancers can tell. */
export interface InvokingCaller {
  readonly agent: { readonly name: string };
  readonly httpRequest: ConnectionRequest;
  readonly user: unknown;
  /** Whether the application itself calls. It vouches for the user, so guards don't run. */
  readonly isTrusted: boolean;
  /** Sets the user. One with another owner ends the connection, after `call` is answered. */
  setUser(user: unknown, call?: object, request?: ConnectionRequest): void;
  /** Ends the connection because of who is on it, once `call` has its answer. */
  refuse(message: string, call?: object): void;
}

/** One call, as the pipeline around a handler sees it. */
export interface Invocation {
  /** Whether it only asks the guards, and so has no result to intercept. */
  readonly skipsInterceptors: boolean;
  readonly caller: InvokingCaller;
  readonly method: string;
  /** The key of the handler that takes it. */
  readonly key: string;
  readonly params: unknown;
  readonly context: AcpContext;
  readonly aborted: Error | undefined;
}

/** The framework's part of a call. It gets the agent's handler, if there is one. */
export type Core = (handler: Invoke | undefined) => unknown;

/** Runs one connection's calls, with whatever wraps them. */
export interface Invoker {
  invoke(call: Invocation, core: Core): MaybePromise<unknown>;
}

/** Removes what an agent keeps for an owner. The sessions that have no user have no `owner`. */
export type EraseHandler = (owner: string | undefined) => unknown;

/** An agent, whether decorators or the builder described it. */
export interface AgentDefinition {
  /** What its sessions are filed under. */
  readonly name: string;
  readonly options: AgentOptions;
  readonly handlers: ReadonlyMap<string, HandlerDeclaration>;
  /** Whether its `initialize` handler's result replaces the derived one, or is laid over it. */
  readonly replacesInitialize: boolean;
  readonly erase?: EraseHandler;
  /** Gives the invoker for one connection. */
  bind(): Invoker;
}
