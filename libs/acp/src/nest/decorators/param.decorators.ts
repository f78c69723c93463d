import type { PipeTransform, Type } from '@nestjs/common';
import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import type { PromptContext } from '../../agent/api/prompt-context.js';
import type { ParamMarker } from './metadata.js';

/** Nest's number for a body parameter. Validation pipes skip the custom kind. */
const BODY = 3;

/** The request's params, or one of them, after the pipes. */
export function AcpParams(
  key?: string,
  ...pipes: (PipeTransform | Type<PipeTransform>)[]
): ParameterDecorator;
export function AcpParams(...pipes: (PipeTransform | Type<PipeTransform>)[]): ParameterDecorator;
export function AcpParams(
  first?: string | PipeTransform | Type<PipeTransform>,
  ...pipes: (PipeTransform | Type<PipeTransform>)[]
): ParameterDecorator {
  return first === undefined || typeof first === 'string'
    ? record({ source: 'AcpParams' }, first, pipes)
    : record({ source: 'AcpParams' }, undefined, [first, ...pipes]);
}

/** The call's context, or one of its members. */
export function AcpCtx(key?: keyof PromptContext): ParameterDecorator {
  return record({ source: 'AcpCtx' }, key);
}

/** The id of the session that the request names. */
export function SessionId(): ParameterDecorator {
  return record({ source: 'SessionId' }, 'sessionId');
}

/** In a `@SetSessionConfigOption()` method, the option's id. */
export function ConfigId(): ParameterDecorator {
  return record({ source: 'ConfigId' }, 'configId');
}

/**
 * In a `@SetSessionConfigOption()` method, the new value. One of another kind is -32602. `kind`
 * defaults to the parameter's emitted type, else to either.
 */
export function ConfigValue(kind?: 'string' | 'boolean'): ParameterDecorator {
  return record({ source: 'ConfigValue', kind }, 'value');
}

// Among Nest's own records, where it looks for pipe classes and where tests can override them.
function record(
  acp: ParamMarker,
  data?: string,
  pipes: (PipeTransform | Type<PipeTransform>)[] = [],
): ParameterDecorator {
  return ({ constructor }, property, index) => {
    const others = Reflect.getOwnMetadata(ROUTE_ARGS_METADATA, constructor, property!) as object;
    const all = { ...others, [`${BODY}:${index}`]: { index, data, pipes, acp } };
    Reflect.defineMetadata(ROUTE_ARGS_METADATA, all, constructor, property!);
  };
}
