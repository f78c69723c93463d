// Holds what an agent sends to the protocol's schema.
import { describeIssues } from '../../protocol/errors.js';
import type { Issue, Schema } from '../../protocol/sdk-internals.js';
import { ExposedError } from './failures.js';

const TAGS: readonly PropertyKey[] = ['sessionUpdate', 'type'];

/**
 * A copy of `given` without unknown keys, or a fault that names the field. The SDK's schemas are made
 * for reading, and skip a bad item or optional field; a sender has to hear of that.
 */
export function conforming<T>(schema: Schema<T>, given: unknown, what: string): T {
  const parsed = schema.safeParse(given);
  const issues = parsed.success ? skipped(given, parsed.data) : parsed.error.issues.flatMap(narrow);
  if (parsed.success && !issues) return parsed.data;
  throw new ExposedError(`${what} does not fit the protocol: ${describeIssues(issues!)}`);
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

/** A union's issue says only "Invalid input". The branch that the value's tag chose says more. */
function narrow(issue: Issue): Issue[] {
  if (issue.code !== 'invalid_union' || !issue.errors?.length) return [issue];
  const tagIssue = (branch: Issue[]): Issue | undefined =>
    branch.find(({ code, path }) => code === 'invalid_value' && TAGS.includes(path[0]!));
  const [chosen] = issue.errors
    .filter((branch) => !tagIssue(branch))
    .toSorted((a, b) => a.length - b.length);
  const issues = chosen?.flatMap(narrow) ?? [
    { path: tagIssue(issue.errors[0]!)!.path, message: 'Unknown kind' },
  ];
  // Both sides of an intersection report the same thing.
  const distinct = new Map(issues.map((it) => [describeIssues([it]), it]));
  return under(issue.path, [...distinct.values()]);
}

function under(path: readonly PropertyKey[], issues: Issue[]): Issue[] {
  return issues.map((issue) => ({ ...issue, path: [...path, ...issue.path] }));
}
