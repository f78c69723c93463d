import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { startProcess } from '../../support/process.js';
import { readJson, root } from '../manifest.js';
import { NEST_EXTERNALS, scratch, tarball } from './checks.js';

// Nest's CLI runs webpack only for CommonJS, which is what `nest new` makes on Nest 11.
const app = scratch('bundlers');
const SQLITE = ['better-sqlite3', 'bindings', 'file-uri-to-path'];

const BUNDLERS = {
  esbuild: () =>
    app.bin('esbuild', [
      'src/main.ts',
      '--bundle',
      '--platform=node',
      '--outfile=dist/main.js',
      ...NEST_EXTERNALS,
    ]),
  'nest build --webpack': () => app.bin('nest', ['build', '--webpack']),
  'nest build --webpack, with the packages inside': () =>
    app.bin('nest', ['build', '--webpack', '--webpackPath', 'inside.js']),
};

/** Builds `source`, and runs the bundle with only `packages` beside it, unless it takes all from there. */
async function expectToRun(bundler: string, source: string, packages: string[]) {
  app.copy(`test/packaging/apps/${source}`, 'src/main.ts');
  await app.run('rm', ['-rf', 'dist', 'sessions.db']);
  await BUNDLERS[bundler]();
  const place = bundler === 'nest build --webpack' ? app : scratch(`${bundler} ${source}`);
  const parts = ['dist', 'package.json', ...packages.map((name) => `node_modules/${name}`)];
  for (const part of place === app ? [] : parts)
    cpSync(join(app.path, part), join(place.path, part), { recursive: true });
  const agent = startProcess(['dist/main.js'], { cwd: place.path });
  const peer = await agent.connect();
  const sessionId = await peer.newSession();
  expect(await peer.ask(sessionId, 'hello')).toBe('Echo: hello');
  return { ...agent, peer, sessionId, place };
}

beforeAll(async () => {
  const options = ['--directory', '.', '--strict', '--skip-git', '--skip-install', '-p', 'npm'];
  await app.npm('exec', '--yes', '--', '@nestjs/cli@11', 'new', 'app', ...options);
  await app.npm('install', tarball, 'esbuild');
  app.write('inside.js', 'module.exports = (options) => ({ ...options, externals: [] });');
});

it.each(Object.keys(BUNDLERS))('bundles an agent with no optional peer: %s', async (bundler) => {
  const { peer } = await expectToRun(bundler, 'no-metadata.ts', []);
  expect(peer.initialized.agentInfo.version).toBe(readJson(app.path, 'package.json').version);
});

describe('with a SQLite store, and no other optional peer', () => {
  beforeAll(async () => {
    const { version } = readJson(root, 'node_modules/better-sqlite3/package.json');
    await app.npm('install', '--ignore-scripts', 'kysely@0.28', `better-sqlite3@${version}`);
    // Compiling it takes minutes.
    const binary = 'node_modules/better-sqlite3/build/Release/better_sqlite3.node';
    app.copy(binary, binary);
  });

  it.each(Object.keys(BUNDLERS))('bundles an agent: %s', async (bundler) => {
    const { peer, sessionId, place, output } = await expectToRun(bundler, 'stored.ts', SQLITE);
    expect(existsSync(join(place.path, 'sessions.db'))).toBe(true);
    await expect(peer.ask(sessionId, 'model')).rejects.toThrow('Internal error');
    await expect.poll(() => output.stderr).toContain('Run: npm install ai@6');
  });
});
