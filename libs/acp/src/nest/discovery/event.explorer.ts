import type { ModulesContainer } from '@nestjs/core';
import type { SessionEventType } from '../../agent/api/events.js';
import type { AppEvent, EventHandlers } from '../../agent/core/event-handlers.js';
import { ownEventHandlersOf, prototypesOf } from '../decorators/metadata.js';
import { type InstanceWrapper, isShared } from '../nest-internals.js';
import { classesOf } from './agent.explorer.js';

type Methods = Record<string | symbol, (event: AppEvent) => unknown>;

const TYPES: readonly SessionEventType[] = ['question', 'answer', 'turnEnd', 'delete'];

/** Adds the application's `@OnSessionEvent()` methods to `handlers`. */
export function findEventHandlers(
  modules: ModulesContainer,
  handlers: EventHandlers,
  problems: string[],
): void {
  const wrappers = [...modules.values()].flatMap(({ providers, controllers }) => [
    ...providers.values(),
    ...controllers.values(),
  ]);
  // A factory or an alias may hand on another provider's instance.
  const distinct = new Map(wrappers.map((it) => [isShared(it) ? it.instance : it, it]));
  for (const wrapper of distinct.values()) {
    for (const { label, property, types } of methodsOf(wrapper)) {
      const problem = problemOf(wrapper, types);
      if (problem) problems.push(`${label}: @OnSessionEvent() ${problem}`);
      const handle = (event: AppEvent): unknown => (wrapper.instance as Methods)[property]!(event);
      for (const type of new Set(types)) handlers.add(type, { label, handle });
    }
  }
}

/** A method that a class decorates again, or more than once, has all those types. */
function methodsOf(
  wrapper: InstanceWrapper,
): { label: string; property: string | symbol; types: SessionEventType[] }[] {
  const [type] = classesOf(wrapper);
  const declared = type ? prototypesOf(type).flatMap(ownEventHandlersOf) : [];
  return [...new Set(declared.map(({ property }) => property))].map((property) => ({
    label: `${type?.name}.${String(property)}`,
    property,
    types: declared.flatMap((it) => (it.property === property ? it.types : [])),
  }));
}

function problemOf(wrapper: InstanceWrapper, types: SessionEventType[]): string | undefined {
  if (types.length === 0 || !types.every((type) => TYPES.includes(type)))
    return `takes one or more of: ${TYPES.join(', ')}.`;
  if (isShared(wrapper)) return undefined;
  return 'is on a request-scoped or transient provider, but an event has no request. Move the method to a provider with the default scope.';
}
