import { execFile } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { AcpContext } from 'nestjs-acp';
import { CallContext } from '#internal';
import { noop } from '#portable';

// The workspace's own folders. No user's name begins with a dot.
const HOMES = '.homes';
const RECORDS = '.sessions';
const MIRRORS = '.mirrors';
export const POLICY_COPIES = '.policies';

/** Begins the name of a folder that is being removed. No user's name has a tilde. */
const DISCARDED = '.erased~';

/** The name of an owner's folder. No two owners get the same, also where file names ignore case. */
export function folderNameOf(owner: string | undefined): string {
  if (owner === undefined) return '_anonymous';
  if (/^[a-z\d][a-z\d_-]{0,63}$/.test(owner)) return owner;
  const digest = createHash('sha256').update(owner).digest('hex').slice(0, 16);
  return `${owner.replace(/\W/g, '_').slice(0, 40)}.${digest}`;
}

export function userNameOf(context: AcpContext): string {
  return folderNameOf(CallContext.ownerOf(context));
}

/** A user's folder, their `HOME` in a sandbox, and where their sessions' folders are made and recorded. */
export function foldersOf(
  workspace: string,
  name: string,
): Record<'folder' | 'home' | 'records', string> {
  const below = (parent: string): string => join(workspace, parent, name);
  return { folder: below('.'), home: below(HOMES), records: below(RECORDS) };
}

export async function usersWithRecords(workspace: string): Promise<string[]> {
  const names = await readdir(join(workspace, RECORDS)).catch(unlessMissing);
  return names?.filter((name) => !name.startsWith(DISCARDED)) ?? [];
}

export function mirrorOf(workspace: string, agent: string, repository: string): string {
  return join(workspace, MIRRORS, folderNameOf(`${agent} ${repository}`));
}

export async function makeFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}

/** Moves a user's folders to where no new process of theirs can reach them. */
export async function discardFolders(workspace: string, name: string): Promise<void> {
  for (const path of Object.values(foldersOf(workspace, name)))
    await discard(path, dirname(path), name);
}

/** Moves a session's folder out of the agent's reach, with its link or what was made of it so far. */
export async function discardSessionFolder(
  workspace: string,
  user: string,
  name: string,
): Promise<void> {
  const { folder, records } = foldersOf(workspace, user);
  await discard(join(folder, name), workspace, user);
  await discard(join(records, name), dirname(records), user);
}

async function discard(path: string, parent: string, user: string): Promise<void> {
  await rename(path, join(parent, `${DISCARDED}${user}~${randomUUID()}`)).catch(unlessMissing);
}

/** Removes the discarded folders of one user, or of all. It includes what an earlier try left. */
export async function removeDiscarded(workspace: string, name?: string): Promise<void> {
  const prefix = name === undefined ? DISCARDED : `${DISCARDED}${name}~`;
  for (const parent of [workspace, join(workspace, HOMES), join(workspace, RECORDS)]) {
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
