/* oxlint-disable typescript/no-explicit-any -- Until the application names its own type. */
import type { StandardSchema } from '../protocol/extensions.js';
import { type BuiltAgent, type BuiltHandler, FunctionAgent } from './built-agent.js';
import type { AcpContext } from './api/context.js';
import type { EraseHandler, HandlerDeclaration } from './definition/definition.js';
import {
  ANY_EXTENSION,
  type CustomMethod,
  type AgentHandlers,
  HANDLER_NAMES,
  handlerKey,
  type MethodName,
} from './definition/handlers.js';
import { checkedRequest } from './methods/mistaken-parameter.js';
import { throwProblems, wiringProblems } from './definition/wiring.js';
import type { AgentOptions, PromptOptions } from './api/options.js';

/** Makes an agent from functions, where a decorated class doesn't fit. */
export class AcpAgentBuilder {
  private readonly handlers = new Map<string, BuiltHandler>();
  private erase: EraseHandler | undefined;

  constructor(private readonly options: AgentOptions = {}) {}

  /** Runs a turn. Every agent needs it. */
  onPrompt(handler: AgentHandlers['session/prompt'], options?: PromptOptions): this {
    return this.on('session/prompt', handler, options);
  }

  /** Answers `initialize`. Its result replaces the derived one, apart from what a store advertises. */
  onInitialize(handler: AgentHandlers['initialize']): this {
    return this.on('initialize', handler);
  }

  /** Signs a user in, by setting `context.user`. */
  onAuthenticate(handler: AgentHandlers['authenticate']): this {
    return this.on('authenticate', handler);
  }

  /** Runs before the user is cleared. */
  onLogout(handler: AgentHandlers['logout']): this {
    return this.on('logout', handler);
  }

  /** Sets a session up, and may offer modes and config options. */
  onNewSession(handler: AgentHandlers['session/new']): this {
    return this.on('session/new', handler);
  }

  /** Without a store, replays the conversation through `context.session.update()`. */
  onLoadSession(handler: AgentHandlers['session/load']): this {
    return this.on('session/load', handler);
  }

  /** Takes a session up again, with no replay. */
  onResumeSession(handler: AgentHandlers['session/resume']): this {
    return this.on('session/resume', handler);
  }

  /** Starts a session from another one. @experimental Unstable in the protocol. */
  onForkSession(handler: AgentHandlers['session/fork']): this {
    return this.on('session/fork', handler);
  }

  /** Lists sessions. */
  onListSessions(handler: AgentHandlers['session/list']): this {
    return this.on('session/list', handler);
  }

  /** Frees what a session holds, after its turn has been cancelled. */
  onCloseSession(handler: AgentHandlers['session/close']): this {
    return this.on('session/close', handler);
  }

  /** Deletes a session. */
  onDeleteSession(handler: AgentHandlers['session/delete']): this {
    return this.on('session/delete', handler);
  }

  /** Runs when the client picks an offered mode. Throwing refuses it. */
  onSetSessionMode(handler: AgentHandlers['session/set_mode']): this {
    return this.on('session/set_mode', handler);
  }

  /** Runs when the client picks an offered value. Throwing refuses it. */
  onSetSessionConfigOption(handler: AgentHandlers['session/set_config_option']): this {
    return this.on('session/set_config_option', handler);
  }

  /** Runs when the client cancels. The turn is cancelled either way. */
  onCancel(handler: AgentHandlers['session/cancel']): this {
    return this.on('session/cancel', handler);
  }

  /** Runs once when a connection ends. */
  onDisconnect(handler: AgentHandlers['disconnect']): this {
    return this.on('disconnect', handler);
  }

  /** Removes what the agent keeps for an owner, once `AcpSessions.erase()` has deleted their sessions. */
  onErase(handler: (owner: string | undefined) => unknown): this {
    if (this.erase) throw new Error(`${this.label}.onErase was called twice. Remove one of them.`);
    this.erase = handler;
    return this;
  }

  /** Answers a custom request, or with `'*'` all others. Params that `schema` refuses get -32602. */
  onExtRequest<Params = any>(
    method: CustomMethod | '*',
    handler: (params: Params, context: AcpContext) => unknown,
    schema?: StandardSchema<Params>,
  ): this {
    const name = method === '*' ? ANY_EXTENSION : method;
    return this.add({ method: name, key: name, name: 'ExtRequest', schema }, handler);
  }

  /** Takes a custom notification, or with `'*'` all others. */
  onExtNotification<Params = any>(
    method: CustomMethod | '*',
    handler: (params: Params, context: AcpContext) => unknown,
    schema?: StandardSchema<Params>,
  ): this {
    const name = method === '*' ? ANY_EXTENSION : method;
    const key = handlerKey(name, true);
    return this.add({ method: name, key, name: 'ExtNotification', schema }, handler);
  }

  /** Checks the wiring, and throws an error that lists everything that is wrong. */
  build(): BuiltAgent {
    const wording = { declaration: (name: string) => `on${name}()`, noun: 'handler' };
    throwProblems(wiringProblems(this.label, this.options, [...this.handlers.values()], wording));
    return new FunctionAgent({ ...this.options }, new Map(this.handlers), this.erase);
  }

  private get label(): string {
    return this.options.name ?? 'AcpAgentBuilder';
  }

  private on(method: MethodName, handler: unknown, prompt?: PromptOptions): this {
    return this.add({ method, key: method, name: HANDLER_NAMES[method], prompt }, handler);
  }

  private add(declaration: Omit<HandlerDeclaration, 'label'>, handler: unknown): this {
    const { name, key, method } = declaration;
    const label = `${this.label}.on${name}`;
    if (typeof handler !== 'function')
      throw new TypeError(`${label}: the handler must be a function.`);
    if (this.handlers.has(key)) {
      throw new Error(
        `${label} was called twice: ${method} already has a handler. Remove one of them.`,
      );
    }
    const given = handler as BuiltHandler['handler'];
    const check =
      handler.length === 1 && !name.startsWith('Ext') ? checkedRequest(label) : undefined;
    const checked: typeof given = check
      ? (request, context) => given(check(request), context)
      : given;
    this.handlers.set(key, { ...declaration, label, handler: checked });
    return this;
  }
}
