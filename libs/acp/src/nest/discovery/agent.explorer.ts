import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { agentOptionsOf, ownHandlersOf, prototypesOf } from '../decorators/metadata.js';
import { type InstanceWrapper, isShared } from '../nest-internals.js';

export interface AgentProvider {
  type: Type;
  wrapper: InstanceWrapper;
}

/** The providers that are agents, whether a class, a factory or a value provides them. */
export function findAgents(modules: ModulesContainer, problems: string[]): AgentProvider[] {
  const found = new Map<unknown, AgentProvider>();
  for (const module of modules.values()) {
    for (const wrapper of module.providers.values()) {
      if (wrapper.isAlias) continue;
      const classes = classesOf(wrapper);
      const type = classes.find(agentOptionsOf);
      if (!type) problems.push(...strayHandlers(classes[0]));
      // A factory may hand on another provider's instance, which makes no second agent.
      const key: unknown = isShared(wrapper) ? wrapper.instance : wrapper;
      if (type && key && (!found.has(key) || wrapper.metatype === type))
        found.set(key, { type, wrapper });
    }
    for (const { metatype } of module.controllers.values()) {
      if (!agentOptionsOf(metatype)) continue;
      problems.push(
        `${metatype!.name}: an agent is a provider. Move it from \`controllers\` to \`providers\`.`,
      );
    }
  }
  return [...found.values()];
}

/** What a provider may be an instance of. A proxy may bind `constructor`, and a scoped factory has no instance. */
export function classesOf({ instance, metatype, inject, token }: InstanceWrapper): Type[] {
  const prototype =
    typeof instance === 'object' && instance && (Object.getPrototypeOf(instance) as object | null);
  const candidates = [prototype && prototype.constructor, !inject && metatype, token];
  return candidates.filter((it): it is Type => typeof it === 'function' && Boolean(it.prototype));
}

function strayHandlers(type: Type | undefined): string[] {
  const [handler] = type ? prototypesOf(type).flatMap(ownHandlersOf) : [];
  if (!type || !handler) return [];
  return [
    `${type.name}.${String(handler.property)}: @${handler.name}() is on a class that is no agent. ` +
      'Add @AcpAgent() to the class.',
  ];
}
