import type { MaybePromise } from '../../protocol/async.js';
import type { StandardSchema } from '../../protocol/extensions.js';
import type { Call } from '../connection/call.js';
import type { AgentOptions, PromptOptions } from '../options.js';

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
export type Invoke = () => unknown;

/** The framework's part of a call. It gets the agent's handler, if there is one. */
export type Core = (call: Call, handler: Invoke | undefined) => unknown;

/** Runs one connection's calls, with whatever wraps them. */
export interface Invoker {
  invoke(call: Call, core: Core): MaybePromise<unknown>;
}

/** An agent, whether decorators or the builder described it. */
export interface AgentDefinition {
  /** What its sessions are filed under. */
  readonly name: string;
  readonly options: AgentOptions;
  readonly handlers: ReadonlyMap<string, HandlerDeclaration>;
  /** Whether its `initialize` handler's result replaces the derived one, or is laid over it. */
  readonly replacesInitialize: boolean;
  /** Gives the invoker for one connection. */
  bind(): Invoker;
}
