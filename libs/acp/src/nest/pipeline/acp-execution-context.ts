/* oxlint-disable typescript/no-explicit-any -- Until the application names its own type. */
import type { ArgumentsHost, ContextType, ExecutionContext, Type } from '@nestjs/common';
import type { Invocation } from '../../agent/definition/definition.js';
import type { AcpContext, ConnectionRequest } from '../../agent/api/context.js';
import { callRequest, INERT_RESPONSE } from './request-view.js';

/** What guards, interceptors, filters and parameter decorators get. Its type is `'acp'`. */
export abstract class AcpExecutionContext implements ExecutionContext {
  /** Typed access to a context whose `getType()` is `'acp'`. */
  static create(context: ArgumentsHost): AcpExecutionContext {
    if (context instanceof AcpExecutionContext) return context;
    throw new TypeError(
      `This is a context of the type "${context.getType()}". Check that getType() is "acp" first.`,
    );
  }

  /** The protocol's name for the call, such as `session/prompt`; `disconnect` when a connection ends. */
  abstract getMethod(): string;
  /** The name of the agent that is called. */
  abstract getAgentName(): string;
  abstract getParams<Params = any>(): Params;
  /** The handler's context. For a prompt it is a `PromptContext`. */
  abstract getContext<Context extends AcpContext<any, any> = AcpContext>(): Context;
  /** This call's view of the request that opened the connection. */
  abstract getRequest<Request = ConnectionRequest>(): Request;
  abstract getClass<T = any>(): Type<T>;
  abstract getHandler(): ReturnType<ExecutionContext['getHandler']>;

  getType<T extends string = ContextType | 'acp'>(): T {
    return 'acp' as T;
  }

  /** The params and the context. */
  getArgs<T extends unknown[] = any[]>(): T {
    return [this.getParams(), this.getContext()] as T;
  }

  getArgByIndex<T = any>(index: number): T {
    return this.getArgs()[index] as T;
  }

  /** The request, and a response that does nothing. */
  switchToHttp(): ReturnType<ArgumentsHost['switchToHttp']> {
    return {
      getRequest: () => this.getRequest(),
      getResponse: <T>() => INERT_RESPONSE as T,
      getNext: <T>() => undefined as T,
    };
  }

  switchToRpc(): ReturnType<ArgumentsHost['switchToRpc']> {
    return { getData: () => this.getParams(), getContext: <T>() => this.getContext() as T };
  }

  switchToWs(): ReturnType<ArgumentsHost['switchToWs']> {
    return {
      getData: () => this.getParams(),
      getClient: <T>() => this.getContext().connection as T,
      getPattern: () => this.getMethod(),
    };
  }
}

export class CallExecutionContext extends AcpExecutionContext {
  readonly #call: Invocation;
  readonly #type: Type;
  readonly #handler: ReturnType<ExecutionContext['getHandler']>;
  #request: ConnectionRequest | undefined;

  constructor(call: Invocation, type: Type, handler: ReturnType<ExecutionContext['getHandler']>) {
    super();
    this.#call = call;
    this.#type = type;
    this.#handler = handler;
  }

  getMethod(): string {
    return this.#call.method;
  }

  getAgentName(): string {
    return this.#call.caller.agent.name;
  }

  getParams<Params>(): Params {
    return this.#call.params as Params;
  }

  getContext<Context>(): Context {
    return this.#call.context as Context;
  }

  getRequest<Request>(): Request {
    return (this.#request ??= callRequest(this.#call)) as Request;
  }

  getClass<T>(): Type<T> {
    return this.#type as Type<T>;
  }

  getHandler(): ReturnType<ExecutionContext['getHandler']> {
    return this.#handler;
  }
}
