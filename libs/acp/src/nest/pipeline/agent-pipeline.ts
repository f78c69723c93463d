import type { Type } from '@nestjs/common';
import { ContextIdFactory, type ModuleRef } from '@nestjs/core';
import type { Core, Invocation, Invoker } from '../../agent/definition/definition.js';
import { FRAMEWORK_METHODS } from '../../agent/definition/handlers.js';
import type { ConnectionRequest } from '../../agent/api/context.js';
import { loadScoped } from '../nest-internals.js';
import { eachKind, ENHANCER_KINDS, type GlobalEnhancers, Scoped } from './enhancer-loader.js';
import { connectionRequest } from './request-view.js';
import type { Enhancers, Route } from './route.js';
import { runRoute } from './run-route.js';

/** Global and class guards skip these, or nobody could sign in. */
const BEFORE_SIGN_IN = new Set(['initialize', 'authenticate', 'logout']);

/** An agent's own routes: with their methods' enhancers, and not yet the class's or the global ones. */
export interface AgentRoutes {
  type: Type;
  /** The provider, or a `Scoped`. */
  instance: object;
  classEnhancers: Enhancers;
  routes: ReadonlyMap<string, Route>;
}

/** Joins an agent's routes with the global enhancers, and gives each connection its invoker. */
export class AgentPipeline {
  private cached: { globals: Enhancers; invoker: BoundRoutes; scoped: Scoped[] } | undefined;

  constructor(
    private readonly agent: AgentRoutes,
    private readonly globals: GlobalEnhancers,
    private readonly moduleRef: ModuleRef,
  ) {}

  bind(): Invoker {
    const globals = this.globals.current;
    if (this.cached?.globals !== globals) {
      const invoker = new BoundRoutes(this.agent.instance, this.join(globals));
      this.cached = { globals, invoker, scoped: invoker.scoped() };
    }
    const { invoker, scoped } = this.cached;
    if (scoped.length === 0) return invoker;

    // Resolving costs as much as several prompts, so it is done once, with the first call.
    let bound: BoundRoutes | undefined;
    let binding: Promise<BoundRoutes> | undefined;
    return {
      invoke: (call, core) => {
        if (bound) return bound.invoke(call, core);
        binding ??= resolveScoped(this.moduleRef, connectionRequest(call.caller), scoped).then(
          (instances) => (bound = invoker.with(instances)),
        );
        return binding.then((ready) => ready.invoke(call, core));
      },
    };
  }

  private join(globals: Enhancers): Map<string, Route> {
    const { type, classEnhancers, routes } = this.agent;
    const joined = new Map<string, Route>();
    for (const key of new Set([...FRAMEWORK_METHODS, ...routes.keys()])) {
      const own = routes.get(key) ?? {
        type,
        carrier: carrierNamed(key),
        params: [],
        ...eachKind(() => []),
      };
      const enhancers = eachKind((kind) =>
        kind === 'guards' && BEFORE_SIGN_IN.has(key)
          ? own.guards
          : [...globals[kind], ...classEnhancers[kind], ...own[kind]],
      );
      joined.set(key, { ...own, ...enhancers });
    }
    return joined;
  }
}

class BoundRoutes implements Invoker {
  constructor(
    private readonly instance: object,
    private readonly routes: ReadonlyMap<string, Route>,
  ) {}

  invoke(call: Invocation, core: Core): Promise<unknown> {
    return runRoute(this.routes.get(call.key)!, this.instance, call, core);
  }

  scoped(): Scoped[] {
    const used = [...this.routes.values()].flatMap((route): unknown[] => [
      ...ENHANCER_KINDS.flatMap((kind): unknown[] => route[kind]),
      ...route.params.flatMap((param) => param.pipes),
    ]);
    return [...new Set([this.instance, ...used])].filter((it) => it instanceof Scoped);
  }

  with(instances: ReadonlyMap<unknown, unknown>): BoundRoutes {
    const real = <T>(it: T): T => (instances.get(it) ?? it) as T;
    const routes = [...this.routes].map(([key, route]): [string, Route] => {
      const params = route.params.map((param) => ({ ...param, pipes: param.pipes.map(real) }));
      return [key, { ...route, params, ...eachKind((kind) => route[kind].map(real)) }];
    });
    return new BoundRoutes(real(this.instance), new Map(routes));
  }
}

/** The instances for one request, in the context that the request's middleware used. */
export async function resolveScoped(
  moduleRef: ModuleRef,
  request: ConnectionRequest,
  scoped: readonly Scoped[],
): Promise<Map<Scoped, unknown>> {
  const contextId = ContextIdFactory.getByRequest(request);
  const isDurable = scoped.every(({ wrapper }) => wrapper.isDependencyTreeDurable());
  const provided =
    isDurable && contextId.payload ? contextId.payload : Object.assign(request, contextId.payload);
  moduleRef.registerRequestByContextId(provided, contextId);
  const instances = new Map<Scoped, unknown>();
  for (const it of scoped) instances.set(it, await loadScoped(it.wrapper, contextId));
  return instances;
}

export function carrierNamed(name: string | symbol): () => void {
  return Object.defineProperty(() => undefined, 'name', { value: String(name) });
}
