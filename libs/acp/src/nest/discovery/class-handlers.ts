import type { Type } from '@nestjs/common';
import { PARAMTYPES_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import type { HandlerDeclaration } from '../../agent/definition/definition.js';
import { ownHandlersOf, prototypesOf } from '../decorators/metadata.js';
import { carrierNamed } from '../pipeline/agent-pipeline.js';
import { ENHANCERS } from '../pipeline/enhancer-loader.js';
import type { ParamRecord, Signature } from '../pipeline/params.js';

export interface ClassHandler extends HandlerDeclaration {
  property: string | symbol;
  carrier: () => void;
  signature: Signature;
}

const ENHANCER_KEYS = new Set<unknown>(Object.values(ENHANCERS).map(({ key }) => key));

/** The handlers of a class, inherited ones too. An override without a decorator stays a handler. */
export function handlersOf(type: Type): ClassHandler[] {
  const chain = prototypesOf(type);
  const declaring = new Map<string | symbol, object>();
  for (const prototype of chain.toReversed()) {
    for (const { property } of ownHandlersOf(prototype)) declaring.set(property, prototype);
  }
  return [...declaring].flatMap(([property, prototype]) => {
    const label = `${type.name}.${String(property)}`;
    const carrier = carrierOf(chain, property);
    const declared = ownHandlersOf(prototype).filter((handler) => handler.property === property);
    return declared.map(({ functions, ...declaration }) => {
      const params = writtenParams(
        chain.slice(0, chain.indexOf(prototype) + 1),
        property,
        functions,
      );
      return {
        ...declaration,
        label,
        carrier,
        signature: { label, method: declaration.method, ...params },
      };
    });
  });
}

/**
 * A function with the metadata of every function that was ever the method. An override or a wrapper
 * has none of its own, and must not lose the method its guards.
 */
function carrierOf(chain: object[], property: string | symbol): () => void {
  const carrier = carrierNamed(property);
  const functions = chain
    .toReversed()
    .flatMap((prototype): unknown[] => [
      ...ownHandlersOf(prototype).flatMap((it) => (it.property === property ? it.functions : [])),
      Object.getOwnPropertyDescriptor(prototype, property)?.value,
    ]);
  for (const source of new Set(functions)) {
    if (typeof source !== 'function') continue;
    for (const key of Reflect.getOwnMetadataKeys(source) as unknown[]) {
      const value: unknown = Reflect.getOwnMetadata(key, source);
      const earlier = (Reflect.getOwnMetadata(key, carrier) as unknown[]) ?? [];
      const merged = ENHANCER_KEYS.has(key)
        ? [...new Set([...earlier, ...(value as unknown[])])]
        : value;
      Reflect.defineMetadata(key, merged, carrier);
    }
  }
  return carrier;
}

/** The parameters of the nearest method in `chain` that has decorators on them, or else of its last. */
function writtenParams(
  chain: object[],
  property: string | symbol,
  functions: object[],
): Pick<Signature, 'records' | 'types' | 'count'> {
  const recordsOn = ({ constructor }: object): Record<string, ParamRecord> | undefined =>
    Reflect.getOwnMetadata(ROUTE_ARGS_METADATA, constructor, property) as Record<
      string,
      ParamRecord
    >;
  const prototype = chain.find(recordsOn) ?? chain.at(-1)!;
  const records = Object.values(recordsOn(prototype) ?? {});
  const types = (Reflect.getOwnMetadata(PARAMTYPES_METADATA, prototype, property) as Type[]) ?? [];
  const written = prototype === chain.at(-1) ? ((functions[0] as () => void)?.length ?? 0) : 0;
  const count = Math.max(
    written,
    records.length > 0 ? types.length : 0,
    ...records.map(({ index }) => index + 1),
  );
  return { records, types, count };
}
