import { readlink, realpath } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { invalidParams } from '../../protocol/errors.js';
import { isAbsolutePath } from '../../protocol/paths.js';
import type { AcpSessionContext } from '../api/handlers.js';

/** As many links as Linux follows in one path. */
const MOST_LINKS = 40;

/**
 * Where `path` really leads from the session's `cwd`, which need not exist yet. It is refused unless
 * that is inside the session's directories.
 */
export async function resolveInRoots(
  path: string,
  { cwd, additionalDirectories }: AcpSessionContext,
): Promise<string> {
  // A path of another system, such as one with a drive letter, is not relative.
  if (path.includes('\0') || (isAbsolutePath(path) && !isAbsolute(path))) {
    throw invalidParams(`${JSON.stringify(path)} is not an absolute path`);
  }
  // What can't be resolved is refused alike, so that an error says nothing about what is outside.
  const [target, ...roots] = await Promise.all(
    [isAbsolute(path) ? path : cwd + sep + path, cwd, ...additionalDirectories].map((each) =>
      follow(each, { links: MOST_LINKS }).catch(() => undefined),
    ),
  );
  if (target && roots.some((root) => root && contains(root, target))) return target;
  throw invalidParams(`${path} is outside the session's directories`);
}

/** `realpath` for a path whose end may be missing, or a link to something that is. */
async function follow(path: string, budget: { links: number }): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if (!isMissing(error) || dirname(path) === path) throw error;
  }
  const parent = await follow(dirname(path), budget);
  const entry = join(parent, basename(path));
  const target = await readlink(entry).catch(() => undefined);
  if (target === undefined) return entry;
  if (budget.links-- === 0) throw new Error('too many links');
  // Not `resolve`, which would drop `link/..` without looking where the link leads.
  return follow(isAbsolute(target) ? target : parent + sep + target, budget);
}

function contains(root: string, path: string): boolean {
  const way = relative(root, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

export function isMissing(error: unknown): boolean {
  const { code } = error as NodeJS.ErrnoException;
  return code === 'ENOENT' || code === 'ENOTDIR';
}
