import { execFile } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { session, tempDir } from './support.js';

const root = fileURLToPath(new URL('../..', import.meta.url));

/** A copy of the package, with links to its dependencies. */
let cwd: string;
const link = (name) =>
  symlinkSync(join(root, 'node_modules', name), join(cwd, 'node_modules', name));

beforeAll(() => {
  cwd = mkdtempSync(join(tmpdir(), 'nestjs-acp-'));
  const paths = [
    'dist/libs/acp',
    'dist/libs/sql',
    'libs/acp/otel-api.cjs',
    'libs/sql/driver-path.cjs',
  ];
  const filter = (path) => !path.endsWith('.d.ts');
  for (const path of ['package.json', ...paths]) {
    cpSync(join(root, path), join(cwd, path), { recursive: true, filter });
  }
  mkdirSync(join(cwd, 'node_modules'));
  readdirSync(join(root, 'node_modules')).forEach(link);
  return () => rmSync(cwd, { recursive: true });
});

async function openWithout(missing: string, store: string) {
  unlinkSync(join(cwd, 'node_modules', missing));
  onTestFinished(() => link(missing));
  const script = `require('nestjs-acp/sql').${store}.open().then(() => 'open', (e) => e.message).then(console.log)`;
  return (await promisify(execFile)(process.execPath, ['-e', script], { cwd })).stdout;
}

it.each([
  ['kysely', "sqliteStore('s.db')", 'npm install kysely@0.28 better-sqlite3@12'],
  ['better-sqlite3', "sqliteStore('s.db')", 'npm install kysely@0.28 better-sqlite3@12'],
  ['pg', "postgresStore('postgres://127.0.0.1/db')", 'npm install kysely@0.28 pg'],
])('without %s, %s says what to install', async (missing, store, line) => {
  expect(await openWithout(missing, store)).toContain(line);
});

it('needs no pg for SQLite', async () => {
  expect(await openWithout('pg', "sqliteStore('s.db')")).toBe('open\n');
});

it.each(['cjs', 'esm'] as const)(
  'works in a minified %s bundle, which ends without closing the store',
  async (format) => {
    const dir = tempDir();
    symlinkSync(join(root, 'node_modules'), join(dir, 'node_modules'));
    const outfile = join(dir, format === 'esm' ? 'app.mjs' : 'app.cjs');
    const contents = `import { sqliteStore } from './dist/libs/sql/index.js';
      const store = sqliteStore(${JSON.stringify(join(dir, 's.db'))});
      store.open().then(() => store.create(${JSON.stringify(session)})).then(console.log)`;
    await build({
      stdin: { contents, resolveDir: root },
      bundle: true,
      minify: true,
      keepNames: true,
      platform: 'node',
      external: ['better-sqlite3', 'kysely', 'pg', '@nestjs/*', '@agentclientprotocol/*', 'zod'],
      tsconfigRaw: {},
      format,
      outfile,
    });
    expect((await promisify(execFile)(process.execPath, [outfile])).stdout).toBe('true\n');
  },
);
