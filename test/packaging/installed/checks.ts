import { join } from 'node:path';
import { expect, inject, it } from 'vitest';
import { startProcess } from '../../support/process.js';
import { entries, manifest } from '../manifest.js';
import { Folder } from './folder.js';

export const tarball: string = inject('tarball' as never);
export const repository: string = inject('repository' as never);
export const scratch = (name) => new Folder(join(inject('scratch' as never), name));
export const TYPESCRIPT = ['typescript', '@types/node'].map(
  (name) => `${name}@${manifest.devDependencies[name]}`,
);

/** What esbuild needs for any Nest app: Nest's own optional imports, where they are not installed. */
export const NEST_EXTERNALS = [
  '@nestjs/microservices',
  '@nestjs/platform-express',
  '@nestjs/websockets',
  'class-transformer',
  'class-validator',
].map((name) => `--external:${name}`);

/** Installs packages into an empty ESM project. */
export async function install(app: Folder, packages: string[], options?) {
  app.write('package.json', { name: 'app', version: '3.1.4', type: 'module' });
  await app.run('npm', ['install', ...packages], options);
}

/** Compiles files into `out`, checking every library's typings too. Errors reject. */
export function compile(app: Folder, files: string[], options = {}) {
  const compilerOptions = {
    target: 'ES2023',
    module: 'nodenext',
    types: ['node'],
    strict: true,
    skipLibCheck: false,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    rootDir: '.',
    outDir: 'out',
    ...options,
  };
  app.write('tsconfig.check.json', { files, compilerOptions });
  return app.bin('tsc', ['-p', 'tsconfig.check.json']);
}

/** Compiles a file that imports every entry, and whose mistakes compile only if a type is `any`. */
export function compileTypings(app: Folder, file: string, options = {}) {
  app.copy('test/packaging/apps/typings.ts', file);
  app.write(`all-${file}`, entries.map(({ name }) => `export type {} from '${name}';\n`).join(''));
  return compile(app, [file, `all-${file}`], { noEmit: true, ...options });
}

/** What the installed client hears from an agent at a URL, or from a script. */
export function ask(app: Folder, target: string) {
  app.copy('test/packaging/apps/ask.mjs', 'ask.mjs');
  return app.node('ask.mjs', target, 'hello');
}

/** `It works.`, or the error that using one feature gives. */
export async function outcomeOf(app: Folder, feature: string, ...args: string[]) {
  app.copy('test/packaging/apps/feature.mjs', 'feature.mjs');
  return (await app.node('feature.mjs', feature, ...args)).trim();
}

/** A feature asks for each of `lines` in turn, and works once all have been run. */
export async function expectInstallsToHelp(
  app: Folder,
  lines: string[],
  ...feature: [string, string?]
) {
  for (const line of lines) {
    expect((await outcomeOf(app, ...feature)).replace(/.*Run: /s, '')).toBe(line);
    await app.npm(...line.split(' ').slice(1));
  }
  expect(await outcomeOf(app, ...feature)).toBe('It works.');
}

/** A script on stdio answers the official SDK's client and the installed one, and then exits. */
export async function expectEcho(app: Folder, script: string) {
  const agent = startProcess([script], { cwd: app.path });
  const peer = await agent.connect();
  expect(await peer.ask(await peer.newSession(), 'hello')).toBe('Echo: hello');
  agent.child.stdin.end();
  expect(await agent.exited).toMatchObject({ code: 0 });
  expect(await ask(app, script)).toBe('Echo: hello\n');
}

export function runsTheFirstAgent(app: Folder) {
  it("runs the README's first agent, and a client", async () => {
    app.copy('examples/first-agent.ts', 'first-agent.ts');
    await compile(app, ['first-agent.ts']);
    await expectEcho(app, 'out/first-agent.js');
  });

  it('has a working nestjs-acp command', async () => {
    expect(await app.bin('nestjs-acp', ['--version'])).toBe(`${manifest.version}\n`);
    const chat = ['chat', '--', process.execPath, 'out/first-agent.js'];
    expect(await app.bin('nestjs-acp', chat, { input: 'hello' })).toBe('Echo: hello\n');
  });
}

/** Checks a build of apps/server. */
export function servesOnTheNetwork(app: Folder, main: string) {
  const start = () => startProcess([main], { cwd: app.path }).address();

  it('serves a guarded agent over WebSocket and HTTP, beside its own route', async () => {
    const address = await start();
    expect(await ask(app, `ws://${address}/acp`)).toBe('Echo: hello\n');
    expect(await ask(app, `http://${address}/acp`)).toBe('Echo: hello\n');
    await expect(app.node('ask.mjs', `ws://${address}/acp`, 'secret')).rejects.toThrow(/Forbidden/);
    expect(await (await fetch(`http://${address}/ask/there`)).text()).toBe('Echo: there');
  });

  it('serves the console', async () => {
    const page = await fetch(`http://${await start()}/acp`, { headers: { accept: 'text/html' } });
    expect(page.headers.get('content-security-policy')).toContain("script-src 'sha256-");
    expect(await page.text()).toMatch(/^<!doctype html>.*<script>.{10000}/is);
  });
}
