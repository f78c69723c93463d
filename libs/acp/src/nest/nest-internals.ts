// Everything that reaches past Nest's public API. test/nest/enhancers.spec.ts and
// test/agent/stdio.spec.ts fail if these change.
import type { ExecutionContext, Type } from '@nestjs/common';
import {
  type ContextId,
  ModuleRef,
  type ModulesContainer,
  NestApplicationContext,
} from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import type { Injector } from '@nestjs/core/injector/injector.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';

export type { InstanceWrapper, Module };
export type EnhancerSubtype = Parameters<Module['addInjectable']>[1];

function injectorOf(module: Module): Injector {
  return Reflect.get(module.getProviderByKey(ModuleRef).instance, 'injector') as Injector;
}

/** Whether one instance serves everybody. A transient provider claims a static tree, but has none. */
export function isShared(wrapper: InstanceWrapper): boolean {
  return wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
}

/** An enhancer class in its module. Nest registers it only for a class provider's own methods. */
export async function loadEnhancer(
  module: Module,
  type: Type,
  subtype: EnhancerSubtype,
): Promise<InstanceWrapper> {
  const known = module.injectables.get(type);
  if (known) return known;
  const injector = injectorOf(module);
  injector.loadPrototype(
    module.addInjectable(type, subtype) as InstanceWrapper,
    module.injectables,
  );
  // Most versions of Nest have just replaced the wrapper with a copy.
  const wrapper = module.injectables.get(type)!;
  try {
    await injector.loadInjectable(wrapper, module);
  } catch (error) {
    module.injectables.delete(type);
    throw error;
  }
  return wrapper;
}

/** The context that a guard gets on an HTTP route. */
export function httpContext(
  request: object,
  response: object,
  type: Type,
  handler: () => void,
): ExecutionContext {
  return new ExecutionContextHost([request, response], type, handler);
}

/** The instance of a scoped provider or enhancer. `ModuleRef` can't find an enhancer by its token. */
export function loadScoped(wrapper: InstanceWrapper, contextId: ContextId): Promise<unknown> {
  const module = wrapper.host!;
  const collection =
    module.injectables.get(wrapper.token) === wrapper ? module.injectables : module.providers;
  return injectorOf(module).loadPerContext(
    wrapper.instance,
    module,
    collection,
    contextId,
    wrapper,
  );
}

/** Sets when a module's hooks and middleware run. Start hooks run from the highest distance down. */
export function setDistance(modules: ModulesContainer, type: Type, distance: number): void {
  for (const module of modules.values()) if (module.metatype === type) module.distance = distance;
}

/** All that the application's providers, controllers, enhancers and modules have injected. */
export function injectedInstances(modules: ModulesContainer): unknown[] {
  return [...modules.values()]
    .flatMap(({ providers, controllers, injectables, middlewares }) =>
      [providers, controllers, injectables, middlewares].flatMap((it) => [...it.values()]),
    )
    .flatMap((wrapper) => [
      ...(wrapper.getCtorMetadata() ?? []),
      ...(wrapper.getPropertiesMetadata() ?? []).map((property) => property.wrapper),
    ])
    .map((dependency): unknown => dependency?.instance);
}

/** Whether `@nestjs/testing` built the application. */
export function isUnderTest(modules: ModulesContainer): boolean {
  return [...modules.values()].some((module) => module.name === 'RootTestModule');
}

/** Runs the shutdown hooks, as `app.close()` does. The application itself can't be injected. */
export function closeApplication(
  moduleRef: ModuleRef,
  dispose: () => Promise<void>,
): Promise<void> {
  const container = Reflect.get(moduleRef, 'container') as ConstructorParameters<
    typeof NestApplicationContext
  >[0];
  return Object.assign(new NestApplicationContext(container), { dispose }).close();
}
