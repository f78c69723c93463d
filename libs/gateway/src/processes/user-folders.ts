import { execFile } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { noop } from '#portable';
import type { UserFolders } from '../sandbox/sandbox.js';

/** The folder of the sandboxed users' homes, in the workspace. No user's name begins with a dot. */
const HOMES = '.homes';

/** Begins the name of a folder that is being removed. No user's name has a tilde. */
const DISCARDED = '.erased~';

/** The name of an owner's folder. No two owners get the same, also where file names ignore case. */
export function folderNameOf(owner: string | undefined): string {
  if (owner === undefined) return '_anonymous';
  if (/^[a-z\d][a-z\d_-]{0,63}$/.test(owner)) return owner;
  const digest = createHash('sha256').update(owner).digest('hex').slice(0, 16);
  return `${owner.replace(/\W/g, '_').slice(0, 40)}.${digest}`;
}

export function foldersOf(workspace: string, name: string): UserFolders {
  return { folder: join(workspace, name), home: join(workspace, HOMES, name) };
}

export async function makeFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}

/** Moves a user's folders to where no new process of theirs can reach them. */
export async function discardFolders(workspace: string, name: string): Promise<void> {
  for (const path of Object.values(foldersOf(workspace, name)) as string[]) {
    const discarded = join(dirname(path), `${DISCARDED}${basename(path)}~${randomUUID()}`);
    await rename(path, discarded).catch(unlessMissing);
  }
}

/** Removes the discarded folders of one user, or of all. It includes what an earlier try left. */
export async function removeDiscarded(workspace: string, name?: string): Promise<void> {
  const prefix = name === undefined ? DISCARDED : `${DISCARDED}${name}~`;
  for (const parent of [workspace, join(workspace, HOMES)]) {
    for (const entry of (await readdir(parent).catch(unlessMissing)) ?? [])
      if (entry.startsWith(prefix)) await removeTree(join(parent, entry));
  }
}

/**
 * Node's `rm` stops at a read-only folder, such as Go's module cache, and at a path that is too long.
 * Neither command follows a link inside the tree, and if `path` is itself one, the first `rm` succeeds.
 */
async function removeTree(path: string): Promise<void> {
  if (process.platform === 'win32')
    return rm(path, { recursive: true, force: true, maxRetries: 5 });
  const run = promisify(execFile);
  await run('rm', ['-rf', path]).catch(async () => {
    await run('chmod', ['-R', 'u+rwX', path]).catch(noop);
    await run('rm', ['-rf', path]);
  });
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}
