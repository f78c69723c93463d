import type { Type } from '@nestjs/common';
import type { HandlerDeclaration } from '../../agent/definition/definition.js';
import type { SessionEventType } from '../../agent/api/events.js';
import type { AgentOptions } from '../../agent/api/options.js';

export const AGENT_METADATA = 'nestjs-acp:agent';
export const HANDLERS_METADATA = 'nestjs-acp:handlers';
export const EVENTS_METADATA = 'nestjs-acp:events';

/** What a method decorator records, on the prototype that has the method. */
export interface HandlerMetadata extends Omit<HandlerDeclaration, 'label'> {
  property: string | symbol;
  /** The method as it was written and as the decorator saw it. A wrapper would hide their metadata. */
  functions: object[];
}

/** What `@OnSessionEvent()` records, on the prototype that has the method. */
export interface EventMetadata {
  property: string | symbol;
  types: SessionEventType[];
}

/** What our parameter decorators add to Nest's record of a parameter. */
export interface ParamMarker {
  source: 'AcpParams' | 'AcpCtx' | 'SessionId' | 'ConfigId' | 'ConfigValue';
  kind?: 'string' | 'boolean';
}

export function agentOptionsOf(type: unknown): AgentOptions | undefined {
  if (typeof type !== 'function') return undefined;
  return Reflect.getMetadata(AGENT_METADATA, type) as AgentOptions | undefined;
}

export function ownHandlersOf(prototype: object): HandlerMetadata[] {
  return (Reflect.getOwnMetadata(HANDLERS_METADATA, prototype) as HandlerMetadata[]) ?? [];
}

export function ownEventHandlersOf(prototype: object): EventMetadata[] {
  return (Reflect.getOwnMetadata(EVENTS_METADATA, prototype) as EventMetadata[]) ?? [];
}

/** The prototypes of a class, its own first. */
export function prototypesOf(type: Type): object[] {
  const chain: object[] = [];
  let next = type.prototype as object | null;
  for (; next && next !== Object.prototype; next = Object.getPrototypeOf(next) as object | null) {
    chain.push(next);
  }
  return chain;
}
