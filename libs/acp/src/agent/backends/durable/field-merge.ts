// Merges two processes' changes to one field of a session, so that those to different keys all survive.
import { isObject } from '../../../protocol/json.js';
import type { Offer } from '../../core/settings.js';

type Keyed = Record<string, unknown>;

/** One field as JSON: before either process changed it, and after each did. */
export interface Versions {
  base: string;
  ours: string;
  theirs: string;
  /** Whose value stands where both have changed the same key. */
  keepsOurs: boolean;
}

/**
 * The field's new JSON, unless it stays. The state's keys are instead changed in `state` itself,
 * since a running handler may have that object.
 */
export function mergedField(name: string, versions: Versions, state: unknown): string | undefined {
  const { keepsOurs } = versions;
  const [base, ours, theirs] = [versions.base, versions.ours, versions.theirs].map((json) =>
    keysOf(name, JSON.parse(json)),
  );
  const target = name === 'state' ? state : { ...ours };
  if (!base || !ours || !theirs || !isObject(target))
    return keepsOurs && versions.ours !== versions.base ? undefined : versions.theirs;

  for (const key of new Set([...Object.keys(base), ...Object.keys(theirs)])) {
    const before = jsonAt(base, key);
    if (jsonAt(theirs, key) === before || (keepsOurs && jsonAt(ours, key) !== before)) continue;
    const property = { value: theirs[key], writable: true, enumerable: true, configurable: true };
    if (Object.hasOwn(theirs, key)) Reflect.defineProperty(target, key, property);
    else Reflect.deleteProperty(target, key);
  }
  if (name === 'state') return undefined;
  return JSON.stringify(name === 'settings' ? settingsOf(target) : target);
}

/** A field's parts that change apart from each other. Each config option is one. */
function keysOf(name: string, value: unknown): Keyed | undefined {
  if (!isObject(value) || name === 'workspace') return undefined;
  if (name !== 'settings') return value;
  const { modes, configOptions } = value as Offer;
  const options = configOptions?.map((option) => [`option ${option.id}`, option] as const) ?? [];
  return { modes, order: configOptions?.map(({ id }) => id), ...Object.fromEntries(options) };
}

function settingsOf(keys: Keyed): object {
  const order = keys.order as string[] | undefined;
  return { modes: keys.modes, configOptions: order?.flatMap((id) => keys[`option ${id}`] ?? []) };
}

function jsonAt(keys: Keyed, key: string): string | undefined {
  return Object.hasOwn(keys, key) ? JSON.stringify(keys[key]) : undefined;
}
