import type { Type } from '@nestjs/common';
import {
  EXCEPTION_FILTERS_METADATA,
  GUARDS_METADATA,
  INTERCEPTORS_METADATA,
  PIPES_METADATA,
} from '@nestjs/common/constants.js';
import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { messageOf } from '../../protocol/errors.js';
import type { EnhancerKind } from '../acp.options.js';
import { type InstanceWrapper, isShared, loadEnhancer, type Module } from '../nest-internals.js';
import type { Enhancers } from './route.js';

export const ENHANCERS = {
  guards: { key: GUARDS_METADATA, subtype: 'guard', method: 'canActivate' },
  pipes: { key: PIPES_METADATA, subtype: 'pipe', method: 'transform' },
  interceptors: { key: INTERCEPTORS_METADATA, subtype: 'interceptor', method: 'intercept' },
  filters: { key: EXCEPTION_FILTERS_METADATA, subtype: 'filter', method: 'catch' },
} as const;

export const ENHANCER_KINDS = Object.keys(ENHANCERS) as EnhancerKind[];

/** Stands for a provider or an enhancer of which each connection has its own. */
export class Scoped {
  constructor(readonly wrapper: InstanceWrapper) {}
}

export function instanceOrScoped(wrapper: InstanceWrapper): unknown {
  return isShared(wrapper) ? wrapper.instance : new Scoped(wrapper);
}

export function eachKind(list: (kind: EnhancerKind) => unknown[]): Enhancers {
  return Object.fromEntries(
    ENHANCER_KINDS.map((kind) => [kind, list(kind)]),
  ) as unknown as Enhancers;
}

/** Turns the classes in `@UseGuards()` and its kin into instances. One that can't run is a problem. */
export class EnhancerLoader {
  constructor(
    private readonly module: Module,
    private readonly problems: string[],
  ) {}

  /** The enhancers on a class or a method. */
  async on(target: object, label: string): Promise<Enhancers> {
    const loaded = new Map<EnhancerKind, unknown[]>();
    for (const kind of ENHANCER_KINDS) {
      const declared = (Reflect.getMetadata(ENHANCERS[kind].key, target) as unknown[]) ?? [];
      loaded.set(kind, await this.load(kind, declared, label));
    }
    return eachKind((kind) => loaded.get(kind)!);
  }

  async load<T>(
    kind: EnhancerKind,
    declared: readonly (T | Type<T>)[],
    label: string,
  ): Promise<T[]> {
    const { subtype, method } = ENHANCERS[kind];
    const loaded: T[] = [];
    for (const given of declared) {
      try {
        const isClass = typeof given === 'function' && !(method in given);
        const enhancer = isClass
          ? instanceOrScoped(await loadEnhancer(this.module, given as Type, subtype))
          : given;
        if (!(enhancer instanceof Scoped) && !(method in Object(enhancer)))
          throw new Error(`It has no ${method}().`);
        loaded.push(enhancer as T);
      } catch (error) {
        const name = (given as Partial<Type> | undefined)?.name ?? String(given);
        this.problems.push(
          `${label}: the ${subtype} ${name} can't run. ${messageOf(error).split('\n')[0]} ` +
            `Make it and its dependencies available in ${this.module.name}.`,
        );
      }
    }
    return loaded;
  }
}

/** The application's global enhancers, of the kinds that apply to agents. */
export class GlobalEnhancers {
  private cached: { count: number; enhancers: Enhancers } | undefined;

  constructor(
    private readonly config: ApplicationConfig,
    private readonly modules: ModulesContainer,
    private readonly kinds: readonly EnhancerKind[] = ['guards', 'pipes'],
  ) {}

  /** The same object until the application adds one, which it may do after it has started. */
  get current(): Enhancers {
    const count = this.kinds.reduce((sum, kind) => sum + this.shared(kind).length, 0);
    if (this.cached?.count !== count) {
      this.cached = {
        count,
        enhancers: eachKind((kind) => (this.kinds.includes(kind) ? this.all(kind) : [])),
      };
    }
    return this.cached.enhancers;
  }

  private shared(kind: EnhancerKind): unknown[] {
    return this.config[`getGlobal${capitalized(kind)}`]();
  }

  private all(kind: EnhancerKind): unknown[] {
    // Nest 11 lists one that is scoped only through a dependency as an object that it never constructed.
    const unbuilt = [...this.modules.values()]
      .flatMap((module) => [...module.providers.values()])
      .filter((wrapper) => !isShared(wrapper));
    const scoped: InstanceWrapper[] = this.config[`getGlobalRequest${capitalized(kind)}`]();
    const shared = this.shared(kind).map((enhancer) => {
      const wrapper = unbuilt.find(({ instance }) => instance === enhancer);
      return wrapper ? new Scoped(wrapper) : enhancer;
    });
    return [...shared, ...scoped.map(instanceOrScoped)];
  }
}

function capitalized<T extends string>(word: T): Capitalize<T> {
  return (word[0]!.toUpperCase() + word.slice(1)) as Capitalize<T>;
}
