import type { ModuleRef } from '@nestjs/core';
import type { FunctionAgent } from '../../agent/built-agent.js';
import type { AcpContext } from '../../agent/api/context.js';
import type { AgentDefinition } from '../../agent/definition/definition.js';
import { checkedRequest } from '../../agent/methods/mistaken-parameter.js';
import { wiringProblems } from '../../agent/definition/wiring.js';
import { agentOptionsOf } from '../decorators/metadata.js';
import { AgentPipeline, type AgentRoutes, carrierNamed } from '../pipeline/agent-pipeline.js';
import {
  eachKind,
  EnhancerLoader,
  type GlobalEnhancers,
  instanceOrScoped,
} from '../pipeline/enhancer-loader.js';
import { paramProblems, paramsOf } from '../pipeline/params.js';
import type { Route } from '../pipeline/route.js';
import type { AgentProvider } from './agent.explorer.js';
import { type ClassHandler, handlersOf } from './class-handlers.js';

type Methods = Record<string | symbol, (...args: unknown[]) => unknown>;

const WORDING = { declaration: (name: string) => `@${name}()`, noun: 'method' };

/** Makes agent definitions whose calls pass through Nest's pipeline. */
export class AgentBinder {
  constructor(
    private readonly globals: GlobalEnhancers,
    private readonly moduleRef: ModuleRef,
  ) {}

  async fromProvider(
    { type, wrapper }: AgentProvider,
    problems: string[],
  ): Promise<AgentDefinition> {
    const options = agentOptionsOf(type)!;
    const handlers = handlersOf(type);
    problems.push(
      ...wiringProblems(type.name, options, handlers, WORDING),
      ...methodProblems(handlers),
    );

    const loader = new EnhancerLoader(wrapper.host!, problems);
    const classEnhancers = await loader.on(type, type.name);
    const routes = new Map<string, Route>();
    for (const { key, name, label, property, carrier, signature } of handlers) {
      const params = paramsOf(signature);
      for (const param of params) param.pipes = await loader.load('pipes', param.pipes, label);
      const isOneOfTwo =
        signature.records.length === 0 && signature.count === 1 && !name.startsWith('Ext');
      const check = isOneOfTwo ? checkedRequest(label) : undefined;
      // Through the instance, so that a proxy around it sees the call.
      const call: Route['call'] = (instance, args) =>
        (instance as Methods)[property]!(...(check ? args.with(0, check(args[0])) : args));
      routes.set(key, { type, carrier, params, call, ...(await loader.on(carrier, label)) });
    }
    const instance = instanceOrScoped(wrapper) as object;
    return {
      name: options.name ?? type.name,
      options,
      handlers: new Map(handlers.map((handler) => [handler.key, handler])),
      replacesInitialize: false,
      bind: this.binder({ type, instance, classEnhancers, routes }),
    };
  }

  /** A built agent has no enhancers of its own, but the global ones guard it too. */
  fromBuilt(name: string, agent: FunctionAgent): AgentDefinition {
    const type = Object.defineProperty(class {}, 'name', { value: name });
    const none = eachKind(() => []);
    const params = paramsOf({ records: [], types: [], count: 2 });
    const routes = new Map<string, Route>();
    for (const [key, { handler }] of agent.handlers) {
      const call: Route['call'] = (_, [request, context]) =>
        handler(request, context as AcpContext);
      routes.set(key, { type, carrier: carrierNamed(key), params, call, ...none });
    }
    return {
      ...agent.define(name),
      bind: this.binder({ type, instance: agent, classEnhancers: none, routes }),
    };
  }

  private binder(routes: AgentRoutes): AgentDefinition['bind'] {
    const pipeline = new AgentPipeline(routes, this.globals, this.moduleRef);
    return () => pipeline.bind();
  }
}

function methodProblems(handlers: ClassHandler[]): string[] {
  return handlers.flatMap((handler) => {
    const first = handlers.find(({ property }) => property === handler.property)!;
    if (first === handler) return paramProblems(handler.signature);
    return `${handler.label}: it has both @${handler.name}() and @${first.name}(). Give each its own method.`;
  });
}
