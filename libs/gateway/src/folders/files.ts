// Reads a folder that an agent can change at any moment.
import { constants, type Stats } from 'node:fs';
import { type FileHandle, lstat, open, opendir, readlink, realpath } from 'node:fs/promises';
import { join, resolve, sep } from 'node:path';
import { ErrorCode, RequestError } from 'nestjs-acp';
import { type FilePart, type FolderListing, invalidParams, noop } from '#portable';

const MOST_ENTRIES = 5000;
const PART_BYTES = 1024 * 1024;

/** `root` has no links in it, unless the agent has put one there. */
export function listFolder(root: string, path: string): Promise<Omit<FolderListing, 'root'>> {
  return withOpen(root, path, async (_, stats, opened) => {
    if (!stats.isDirectory()) throw invalidParams(`${path} is not a folder`);
    const names: string[] = [];
    for await (const { name } of await opendir(opened)) {
      if (name !== '.git' && names.push(name) > MOST_ENTRIES) break;
    }
    const entries: FolderListing['entries'] = [];
    for (const name of names.slice(0, MOST_ENTRIES).sort()) {
      const entry = await lstat(join(opened, name)).catch(noop);
      if (entry) entries.push({ name, type: typeOf(entry), size: entry.isFile() ? entry.size : 0 });
    }
    return { entries, truncated: names.length > MOST_ENTRIES };
  });
}

export function readPart(root: string, path: string, offset: number): Promise<FilePart> {
  return withOpen(root, path, async (file, stats) => {
    if (!stats.isFile()) throw invalidParams(`${path} is not a file`);
    const length = Math.max(0, Math.min(PART_BYTES, stats.size - offset));
    const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, offset);
    return { data: buffer.toString('base64', 0, bytesRead), size: stats.size };
  });
}

/** `use` also gets a path that leads to what was opened, whatever has been moved since. */
async function withOpen<T>(
  root: string,
  path: string,
  use: (file: FileHandle, stats: Stats, opened: string) => Promise<T>,
): Promise<T> {
  // One answer for both, so that a link can't ask what exists outside.
  const missing = new RequestError(ErrorCode.notFound, `The session's folder has no ${path}.`);
  const isInside = (real: string): boolean => (real + sep).startsWith(root + sep);
  const real = await realpath(resolve(root, path)).catch(noop);
  if (!real || !isInside(real)) throw missing;
  // A named pipe would otherwise block until somebody writes to it.
  const { O_RDONLY, O_NONBLOCK, O_NOFOLLOW, O_NOCTTY } = constants;
  const file = await open(real, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY).catch(noop);
  if (!file) throw missing;
  try {
    const opened = process.platform === 'linux' ? `/proc/self/fd/${file.fd}` : real;
    // A folder on the way may have become a link since the first look.
    if (opened !== real && !isInside(await readlink(opened))) throw missing;
    return await use(file, await file.stat(), opened);
  } finally {
    await file.close();
  }
}

function typeOf(stats: Stats): FolderListing['entries'][number]['type'] {
  if (stats.isFile()) return 'file';
  if (stats.isDirectory()) return 'directory';
  return stats.isSymbolicLink() ? 'link' : 'other';
}
