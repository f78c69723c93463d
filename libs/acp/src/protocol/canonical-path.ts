/** `\\?\`, which Rust programs put before a Windows path, and `\\?\UNC\` before a share. */
const VERBATIM = /^[\\/]{2}[?.][\\/](?:(?=[a-z]:)|(unc[\\/]))/i;
const WINDOWS_ROOT = /^(?:[a-z]:(?=[\\/]|$)|\\\\[^\\/]+[\\/]+[^\\/]+)/i;

/**
 * One spelling for all the spellings of a directory, to compare paths by. The path's own form says
 * whether it is from Windows, since it may come from another machine.
 *
 * `..` removes the segment before it, as Windows, `cd` and `path.resolve()` do. After a symbolic
 * link that is another directory, so this must never decide what may be accessed.
 *
 * The SQL stores index the result: a change to it needs a migration.
 */
export function canonicalPath(path: string): string {
  const plain = path.replace(VERBATIM, (_, share?: string) => (share ? '\\\\' : ''));
  const root = WINDOWS_ROOT.exec(plain)?.[0];
  if (root === undefined) return (path.startsWith('/') ? '/' : '') + segments(path, '/').join('/');
  const rest = segments(plain.slice(root.length), /[\\/]/).join('\\');
  return `${root.replace(/(?<=[^\\])[\\/]+/, '\\')}\\${rest}`.toLowerCase();
}

/** Node's `normalize()` takes quadratic time on many `..`, and its results differ by version. */
function segments(path: string, separator: string | RegExp): string[] {
  const kept: string[] = [];
  for (const segment of path.split(separator)) {
    if (segment === '..') kept.pop();
    else if (segment !== '' && segment !== '.') kept.push(segment);
  }
  return kept;
}
