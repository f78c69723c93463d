// Holds what an agent sends to the protocol's schema.
import { describeIssues } from '../../protocol/errors.js';
import { type Issue, narrow, type Schema, under } from '../../protocol/validation.js';
import { ExposedError } from './failures.js';

/**
 * A copy of `given` without unknown keys, or a fault that names the field. The SDK's schemas are made
 * for reading, and skip a bad item or optional field; a sender has to hear of that.
 */
export function conforming<T>(schema: Schema<T>, given: unknown, what: string): T {
  const parsed = schema.safeParse(given);
  const issues = parsed.success ? skipped(given, parsed.data) : parsed.error.issues.flatMap(narrow);
  if (parsed.success && !issues) return parsed.data;
  throw new ExposedError(`${what} does not fit the protocol: ${describeIssues(issues ?? [])}`);
}

function skipped(given: unknown, kept: unknown): Issue[] | undefined {
  if (given == null || Object.is(given, kept)) return undefined;
  if (typeof given !== 'object' || typeof kept !== 'object' || kept === null) {
    return [{ path: [], message: 'Invalid value' }];
  }
  const isList = Array.isArray(kept);
  if (isList !== Array.isArray(given)) return [{ path: [], message: 'Invalid value' }];
  const isShort = isList && kept.length < (given as unknown[]).length;
  for (const key of Object.keys(isList ? given : kept)) {
    const [before, after] = [Reflect.get(given, key), Reflect.get(kept, key)] as unknown[];
    const inner = skipped(before, after);
    // The items behind a skipped one have moved up, so the first that differs is the bad one.
    if (isShort && (inner || before == null)) return [{ path: [key], message: 'Invalid item' }];
    if (inner) return under([key], inner);
  }
  return undefined;
}
