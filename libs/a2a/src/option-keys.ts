import { checkOptionNames } from '#internal';
import { type Log, stderrLog } from '#portable';

/** What is wrong with the first key that isn't `known`, such as a misspelt one. */
export function unknownKey(
  subject: string,
  options: object | undefined,
  known: readonly string[],
): string | undefined {
  const key = Object.keys(options ?? {}).find((name) => !known.includes(name));
  return key && `${subject} has no option "${key}". It has: ${known.join(', ')}.`;
}

/** Throws for a misspelt option. Another unknown key may be the program's own, and is only logged. */
export function checkKeys(
  subject: string,
  options: object | undefined,
  known: readonly string[],
  log: Log = stderrLog,
): void {
  checkOptionNames(subject, options ?? {}, Object.fromEntries(known.map((name) => [name, true])));
  const problem = unknownKey(subject, options, known);
  if (problem) log.warn(problem);
}
