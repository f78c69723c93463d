/** What is wrong with the first key that isn't `known`, such as a misspelt one. */
export function unknownKey(
  subject: string,
  options: object | undefined,
  known: readonly string[],
): string | undefined {
  const key = Object.keys(options ?? {}).find((name) => !known.includes(name));
  return key && `${subject} has no option "${key}". It has: ${known.join(', ')}.`;
}

export function checkKeys(
  subject: string,
  options: object | undefined,
  known: readonly string[],
): void {
  const problem = unknownKey(subject, options, known);
  if (problem) throw new TypeError(problem);
}
