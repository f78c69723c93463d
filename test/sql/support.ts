import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'better-sqlite3';
import type { SessionStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { query, skipPostgres, startPostgres, type TestPostgres } from '../support/postgres.js';

const program = fileURLToPath(new URL('../../dist/fixtures/store-process.js', import.meta.url));

export const session = {
  agent: 'notes',
  id: 's1',
  owner: 'alice',
  cwd: '/work',
  updatedAt: 1,
  info: '{}',
  data: '{}',
  state: '{}',
  status: 'idle' as const,
  dueAt: null,
  position: 0,
  bytes: 0,
};

/** A megabyte that can't be compressed. */
export const LARGE_STATE = JSON.stringify(randomBytes(750_000).toString('base64'));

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

/** Adds texts to a session's history under a lease of their own, with any other `fields`. */
export async function append(store: SessionStore, key, texts: string[], fields = {}) {
  const { epoch, position } = await store.acquire(key, 'one', 60_000);
  const entries = texts.map((data, index) => ({ position: position + index + 1, data }));
  const change = { entries, position: position + texts.length, ...fields, leaseMs: 0 };
  await store.write(key, { holder: 'one', epoch }, change);
}

/** Runs one statement on a connection of its own, and gives the rows. */
export async function querySqlite(file: string, text: string): Promise<any[]> {
  const database = new Database(file);
  try {
    const statement = database.prepare(text);
    return statement.reader ? statement.all() : [statement.run()];
  } finally {
    database.close();
  }
}

/** Defines the same tests for both databases. */
export function describeDatabases(
  define: (database: {
    kind: string;
    storeAt: typeof sqliteStore;
    newTarget: () => Promise<string>;
    runSql: typeof querySqlite;
  }) => void,
) {
  describe('SQLite', () => {
    const newTarget = async () => join(tempDir(), 'new', 'sessions.db');
    define({ kind: 'SQLite', storeAt: sqliteStore, newTarget, runSql: querySqlite });
  });
  describe.skipIf(skipPostgres)('PostgreSQL', () => {
    let server: TestPostgres;
    beforeAll(async () => void (server = await startPostgres()));
    afterAll(() => server?.close());
    const newTarget = () => server.createDatabase();
    define({ kind: 'PostgreSQL', storeAt: postgresStore, newTarget, runSql: query });
  });
}

/** Starts a process whose store is not open yet, through the command `wrapper` if there is one. */
export async function storeProcess(target: string, wrapper: string[] = []) {
  const [command, ...args] = [...wrapper, process.execPath, program, target];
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
