import { isObject } from '#portable';

export type JsonObject = Record<string, unknown>;

/** The objects in what should be a list of them. */
export function objectsOf(list: unknown): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
