import { Injectable, type ScopeOptions } from '@nestjs/common';
import { SCOPE_OPTIONS_METADATA } from '@nestjs/common/constants.js';
import type { AgentOptions } from '../../agent/api/options.js';
import { AGENT_METADATA } from './metadata.js';

/** With `Scope.REQUEST` each connection has its own instance, and `REQUEST` is its request. */
export interface AcpAgentOptions extends AgentOptions, ScopeOptions {}

/** Makes a provider an ACP agent. It implies `@Injectable()`. */
export function AcpAgent({ scope, durable, ...options }: AcpAgentOptions = {}): ClassDecorator {
  return (target) => {
    // Without a scope of its own, one that `@Injectable()` or a base class gave stays.
    Injectable(scope === undefined && durable === undefined ? scopeOf(target) : { scope, durable })(
      target,
    );
    Reflect.defineMetadata(AGENT_METADATA, options, target);
  };
}

function scopeOf(target: object): ScopeOptions | undefined {
  return Reflect.getMetadata(SCOPE_OPTIONS_METADATA, target) as ScopeOptions | undefined;
}
