import type { ArgumentMetadata, ExecutionContext, PipeTransform, Type } from '@nestjs/common';
import { invalidParams } from '../../protocol/errors.js';
import type { ParamMarker } from '../decorators/metadata.js';
import type { AcpExecutionContext } from './acp-execution-context.js';
import type { Param } from './route.js';

/** Nest's record of a decorated parameter. */
export interface ParamRecord {
  index: number;
  data?: string;
  pipes?: PipeTransform[];
  schema?: unknown;
  /** From `createParamDecorator`. */
  factory?(data: unknown, context: ExecutionContext): unknown;
  acp?: ParamMarker;
}

/** A handler's parameters, as they were written. */
export interface Signature {
  label: string;
  method: string;
  records: ParamRecord[];
  /** The emitted types, if there are any. */
  types: Type[];
  count: number;
}

const WITHOUT_SESSION_ID = new Set([
  'initialize',
  'authenticate',
  'logout',
  'session/new',
  'session/list',
  'disconnect',
]);
const SUPPLIERS = '@AcpParams(), @AcpCtx(), @SessionId() or one from createParamDecorator()';

export function paramProblems({ label, method, records, count }: Signature): string[] {
  if (records.length === 0) {
    if (count <= 2) return [];
    return [
      `${label}: nothing supplies parameter #3, since a method gets (request, context). ` +
        `Remove it, or give every parameter a decorator: ${SUPPLIERS}.`,
    ];
  }
  return Array.from({ length: count }, (_, index) => {
    const problem = problemOf(
      method,
      records.findLast((record) => record.index === index),
    );
    return problem ? [`${label}: parameter #${index + 1} ${problem}`] : [];
  }).flat();
}

function problemOf(method: string, record: ParamRecord | undefined): string | undefined {
  if (!record) return `has no decorator, though another has. Give it one: ${SUPPLIERS}.`;
  if (!record.acp) {
    return record.factory ? undefined : `has a decorator of another transport. Use ${SUPPLIERS}.`;
  }
  const { source, kind } = record.acp;
  if (source === 'SessionId' && WITHOUT_SESSION_ID.has(method)) {
    const fix =
      method === 'session/new'
        ? "Take the new id from @AcpCtx('session')."
        : 'Remove the parameter.';
    return `has @SessionId(), but ${method} names no session. ${fix}`;
  }
  if (source.startsWith('Config') && method !== 'session/set_config_option') {
    return `has @${source}(), which only a @SetSessionConfigOption() method can have. Remove the parameter.`;
  }
  if (kind !== undefined && kind !== 'string' && kind !== 'boolean') {
    return `has @ConfigValue() with an unknown kind. Use 'string' or 'boolean'.`;
  }
  return undefined;
}

/** How each argument is supplied. A method with no decorator gets the request and the context. */
export function paramsOf({
  records,
  types,
  count,
}: Pick<Signature, 'records' | 'types' | 'count'>): Param[] {
  const decorated = Array.from({ length: count }, (_, index) =>
    records.findLast((it) => it.index === index),
  );
  const all: (ParamRecord | undefined)[] =
    records.length > 0
      ? decorated
      : [
          { index: 0, acp: { source: 'AcpParams' } },
          { index: 1, acp: { source: 'AcpCtx' } },
        ];
  return all.map((record, index) => paramOf(record ?? { index }, types[index]));
}

function paramOf(record: ParamRecord, metatype: Type | undefined): Param {
  const { acp, data, pipes = [], schema } = record;
  const metadata = {
    type: acp ? 'body' : 'custom',
    metatype,
    data,
    ...(schema ? { schema } : {}),
  } as ArgumentMetadata;
  if (!acp) return { extract: (context) => record.factory?.(data, context), metadata, pipes };
  if (acp.source === 'AcpCtx') return { extract: (context) => memberOf(context, data), pipes };
  if (data === undefined)
    return { extract: (context) => context.getParams(), metadata, pipes, holds: 'request' };

  const emitted = metatype === String ? 'string' : metatype === Boolean ? 'boolean' : undefined;
  const kind = { ConfigValue: acp.kind ?? emitted, SessionId: 'string' }[acp.source as string];
  const extract = (context: AcpExecutionContext): unknown => {
    const params = Object(context.getParams()) as Record<string, unknown>;
    const value =
      data in Object.prototype && !Object.hasOwn(params, data) ? undefined : params[data];
    if (kind && typeof value !== kind) throw invalidParams(`${data} must be a ${kind}`);
    return value;
  };
  return { extract, metadata, pipes, ...(data === 'prompt' && { holds: 'prompt' }) };
}

function memberOf(execution: AcpExecutionContext, key: string | undefined): unknown {
  const context = execution.getContext();
  if (key === undefined) return context;
  const member: unknown = Reflect.get(context, key);
  return typeof member === 'function' ? member.bind(context) : member;
}
