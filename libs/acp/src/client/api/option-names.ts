/** The names of an options type. The compiler then reports one that is missing from the list. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>;

/**
 * Throws for a key that is one slip away from an option's name. Gives the other unknown keys, since
 * a program may pass an object that also holds settings of its own.
 */
export function checkOptionNames(what: string, given: object, known: object): string[] {
  const unknown = Object.keys({ ...given }).filter((key) => !Object.hasOwn(known, key));
  for (const key of unknown) {
    const meant = Object.keys(known).find((name) => !(name in given) && isSlip(key, name));
    if (meant) throw new TypeError(`${what} has no option "${key}". Did you mean "${meant}"?`);
  }
  return unknown;
}

/** Whether two names differ only in case, separators, and one added, changed or swapped letter. */
function isSlip(given: string, name: string): boolean {
  const [a = '', b = ''] = [given, name].map((each) => each.toLowerCase().replaceAll(/[-_]/g, ''));
  // Short words, such as `meta` and `args`, are a letter away from many others.
  if (b.length < 5) return a === b && !name.startsWith('_');
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const [x, y] = [a.slice(at), b.slice(at)];
  const isSwap = x[0] === y[1] && x[1] === y[0] && x.slice(2) === y.slice(2);
  return isSwap || x.slice(1) === y.slice(1) || x === y.slice(1) || x.slice(1) === y;
}
