import { lstatSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '#internal';

/** As many as Linux follows. */
const MOST_LINKS = 40;

/** Whether `path` is `folder`, or lies in it. Both are absolute and normal. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder === '/' ? folder : `${folder}/`);
}

export function isLink(path: string): boolean {
  return attempt(() => lstatSync(path).isSymbolicLink(), false);
}

/** Where an absolute path leads, which need not exist, and the symbolic links on the way there. */
export function follow(path: string): { real: string; links: string[] } {
  const links: string[] = [];
  const names = path.split('/');
  let real = '/';
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    real = join(real, name);
    if (!isLink(real) || links.length >= MOST_LINKS) continue;
    links.push(real);
    const target = readlinkSync(real);
    real = target.startsWith('/') ? '/' : dirname(real);
    names.unshift(...target.split('/'));
  }
  return { real, links };
}

/** The folders above `path`, the nearest first. */
export function foldersAbove(path: string): string[] {
  return path === '/' ? [] : [dirname(path), ...foldersAbove(dirname(path))];
}

/** An argument without the `--flag=` that it may begin with. */
export function valueOf(argument: string): string {
  return argument.replace(/^--[\w-]+=/, '');
}
