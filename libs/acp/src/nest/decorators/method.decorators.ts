import {
  type CustomMethod,
  HANDLER_NAMES,
  handlerKey,
  type MethodName,
  type AgentHandlers,
} from '../../agent/definition/handlers.js';
import type { PromptOptions } from '../../agent/api/options.js';
import type { StandardSchema } from '../../protocol/extensions.js';
import { type HandlerMetadata, HANDLERS_METADATA, ownHandlersOf } from './metadata.js';
import { versionsOf, watchDecorators } from './method-versions.js';

/** A decorator for a method that returns `Result`. */
export type HandlerDecorator<Result> = <Method extends (...args: never[]) => Result>(
  target: object,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Runs a turn. Every agent has one such method. */
export function Prompt(
  options?: PromptOptions,
): HandlerDecorator<ReturnType<AgentHandlers['session/prompt']>> {
  return builtIn('session/prompt', options);
}

/** Adds to the `initialize` answer that is derived from the class. */
export function Initialize(): HandlerDecorator<ReturnType<AgentHandlers['initialize']>> {
  return builtIn('initialize');
}

/** Signs a user in, by setting `context.user`. Throw to refuse. */
export function Authenticate(): HandlerDecorator<ReturnType<AgentHandlers['authenticate']>> {
  return builtIn('authenticate');
}

/** Advertises `logout`, and runs before the connection's user is cleared. */
export function Logout(): HandlerDecorator<ReturnType<AgentHandlers['logout']>> {
  return builtIn('logout');
}

/** Sets a session up. It may return modes, config options and an id of its own. */
export function NewSession(): HandlerDecorator<ReturnType<AgentHandlers['session/new']>> {
  return builtIn('session/new');
}

/** Advertises `session/load`. Without a store, replay through `context.session.update()`. */
export function LoadSession(): HandlerDecorator<ReturnType<AgentHandlers['session/load']>> {
  return builtIn('session/load');
}

/** Advertises `session/resume`: taking a session up again, with no replay. */
export function ResumeSession(): HandlerDecorator<ReturnType<AgentHandlers['session/resume']>> {
  return builtIn('session/resume');
}

/**
 * Advertises `session/fork`. `context.session` is the new session.
 * @experimental Unstable in the protocol.
 */
export function ForkSession(): HandlerDecorator<ReturnType<AgentHandlers['session/fork']>> {
  return builtIn('session/fork');
}

/** Advertises `session/list`. Without a store, return only what this user may see. */
export function ListSessions(): HandlerDecorator<ReturnType<AgentHandlers['session/list']>> {
  return builtIn('session/list');
}

/** Advertises `session/close`, and runs once the session's turn has been cancelled. */
export function CloseSession(): HandlerDecorator<ReturnType<AgentHandlers['session/close']>> {
  return builtIn('session/close');
}

/** Advertises `session/delete`. An active session is closed first. */
export function DeleteSession(): HandlerDecorator<ReturnType<AgentHandlers['session/delete']>> {
  return builtIn('session/delete');
}

/** Runs when the client picks an offered mode. Throw to refuse it. */
export function SetSessionMode(): HandlerDecorator<ReturnType<AgentHandlers['session/set_mode']>> {
  return builtIn('session/set_mode');
}

/** Runs when the client picks an offered value. It may return a new list of options. */
export function SetSessionConfigOption(): HandlerDecorator<
  ReturnType<AgentHandlers['session/set_config_option']>
> {
  return builtIn('session/set_config_option');
}

/** Runs when the client cancels. The turn is cancelled with or without it. */
export function Cancel(): HandlerDecorator<ReturnType<AgentHandlers['session/cancel']>> {
  return builtIn('session/cancel');
}

/** Runs once when a connection ends. */
export function Disconnect(): HandlerDecorator<ReturnType<AgentHandlers['disconnect']>> {
  return builtIn('disconnect');
}

/** Answers a custom request. Params that `schema` refuses get -32602. */
export function ExtRequest(name: CustomMethod, schema?: StandardSchema): HandlerDecorator<unknown> {
  return record({ method: name, key: name, name: 'ExtRequest', schema });
}

/** Takes a custom notification. One whose params `schema` refuses is dropped. */
export function ExtNotification(
  name: CustomMethod,
  schema?: StandardSchema,
): HandlerDecorator<unknown> {
  return record({ method: name, key: handlerKey(name, true), name: 'ExtNotification', schema });
}

function builtIn(method: MethodName, prompt?: PromptOptions): HandlerDecorator<unknown> {
  return record({ method, key: method, name: HANDLER_NAMES[method], prompt });
}

function record(
  declaration: Omit<HandlerMetadata, 'property' | 'functions'>,
): HandlerDecorator<unknown> {
  watchDecorators();
  return (target, property, descriptor) => {
    const functions = versionsOf(target, property, descriptor?.value);
    const handlers = [...ownHandlersOf(target), { ...declaration, property, functions }];
    Reflect.defineMetadata(HANDLERS_METADATA, handlers, target);
  };
}
