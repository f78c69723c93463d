import { describeIssues, invalidParams } from './errors.js';

export interface Issue {
  code?: string;
  path: PropertyKey[];
  message: string;
  /** Of a union: each branch's issues. */
  errors?: Issue[][];
}

/** One of the SDK's validators. */
export interface Schema<T> {
  safeParse(
    value: unknown,
  ): { success: true; data: T } | { success: false; error: { issues: Issue[] } };
}

const TAGS: readonly unknown[] = ['sessionUpdate', 'type'];
/** An error must not grow with the request. */
const MOST_ISSUES = 10;

/** A request's params as the schema gives them back. Invalid ones are -32602. */
export function parse<T>(schema: Schema<T>, params: unknown): T {
  const parsed = schema.safeParse(params);
  if (parsed.success) return parsed.data;
  throw invalidParams(describeIssues(parsed.error.issues.slice(0, MOST_ISSUES).flatMap(narrow)));
}

/** A union's issue says only "Invalid input". The branch that the value's tag chose says more. */
export function narrow(issue: Issue): Issue[] {
  if (issue.code !== 'invalid_union' || !issue.errors?.length) return [issue];
  const tagIssue = (branch: Issue[]): Issue | undefined =>
    branch.find(({ code, path }) => code === 'invalid_value' && TAGS.includes(path[0]));
  const [chosen] = issue.errors
    .filter((branch) => !tagIssue(branch))
    .toSorted((a, b) => a.length - b.length);
  const issues = chosen?.flatMap(narrow) ?? [
    { path: tagIssue(issue.errors.flat())?.path ?? [], message: 'Unknown kind' },
  ];
  // Both sides of an intersection report the same thing.
  const distinct = new Map(issues.map((it) => [describeIssues([it]), it]));
  return under(issue.path, [...distinct.values()]);
}

export function under(path: readonly PropertyKey[], issues: Issue[]): Issue[] {
  return issues.map((issue) => ({ ...issue, path: [...path, ...issue.path] }));
}
