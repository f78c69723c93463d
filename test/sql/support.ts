import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { SessionStore } from 'nestjs-acp';
import { onTestFinished } from 'vitest';

const program = fileURLToPath(new URL('../../dist/fixtures/store-process.js', import.meta.url));

export const session = {
  agent: 'notes',
  id: 's1',
  owner: 'alice',
  cwd: '/work',
  updatedAt: 1,
  info: '{}',
  data: '{}',
  position: 0,
  bytes: 0,
};

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'nestjs-acp-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

export async function opened(store: Required<SessionStore>) {
  onTestFinished(() => store.close());
  await store.open();
  return store;
}

export async function historyOf(store: SessionStore) {
  const entries = await store.read(session, 0);
  for (let page = entries; page.length > 0; entries.push(...page)) {
    page = await store.read(session, entries.at(-1)!.position);
  }
  return entries;
}

/** Starts a process whose store is not open yet. `maxFileBlocks` is its `ulimit -f`. */
export async function storeProcess(target: string, maxFileBlocks?: number) {
  const limit = maxFileBlocks ? ['sh', '-c', `ulimit -f ${maxFileBlocks} && exec "$@"`, 'sh'] : [];
  const [command, ...args] = [...limit, process.execPath, program, target];
  const child = spawn(command!, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
  const kill = async () => {
    if (child.kill('SIGKILL')) await once(child, 'exit');
  };
  onTestFinished(kill);
  await once(child, 'message');
  const call = async (method: string, ...args: unknown[]) => {
    child.send({ method, args });
    const [{ value, error }] = await once(child, 'message');
    if (error) throw new Error(error);
    return value;
  };
  return { child, call, kill };
}
