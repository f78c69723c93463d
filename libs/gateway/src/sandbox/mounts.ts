import { existsSync, readdirSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '#internal';
import { follow, isLink, isWithin } from './paths.js';

/** What the SQLite store and editors add to a file's name, for other files that belong to it. */
const COMPANION = /^(-wal|-shm|-journal|-reserve|~|\.(bak|old|tmp))$/;

/** Tells whether a real path is among `hidden`, or holds the content of one of them. */
export function hiddenBy(hidden: readonly string[]): (path: string) => boolean {
  const secrets = hidden.map((path) => follow(path).real);
  return (path) =>
    secrets.some(
      (secret) =>
        isWithin(secret, path) ||
        (path.startsWith(secret) && COMPANION.test(path.slice(secret.length))),
    );
}

/**
 * bubblewrap's arguments for a read-only view of `readable`, without `hidden`.
 *
 * A folder that holds something hidden is mounted entry by entry. A mask over the hidden file would
 * fall off when the file is replaced, and would miss a journal that is made later.
 */
export function readOnlyMounts(readable: readonly string[], hidden: readonly string[]): string[] {
  const secrets = hidden.map((path) => follow(path).real);
  const isHidden = hiddenBy(hidden);

  const mount = (path: string): string[] => {
    if (isHidden(path)) return [];
    if (isLink(path)) return ['--symlink', readlinkSync(path), path];
    if (!secrets.some((secret) => isWithin(path, secret))) return ['--ro-bind-try', path, path];
    const entries = attempt(() => readdirSync(path), []);
    return ['--dir', path, ...entries.flatMap((name) => mount(join(path, name)))];
  };

  // Links stay links, since programs find their other files by their real path.
  const paths = new Set(
    readable
      .filter((path) => existsSync(path))
      .map(follow)
      .flatMap(({ real, links }) => [...links, real]),
  );
  const isInside = (path: string): boolean =>
    path !== '/' && (paths.has(dirname(path)) || isInside(dirname(path)));
  return [...paths].filter((path) => !isInside(path)).flatMap(mount);
}
