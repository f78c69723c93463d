import { beforeAll, describe, expect, it } from 'vitest';
import { entries, optionalPeers, readJson } from '../manifest.js';
import {
  compileTypings,
  expectEcho,
  expectInstallsToHelp,
  install,
  NEST_EXTERNALS,
  outcomeOf,
  runsTheFirstAgent,
  scratch,
  tarball,
  TYPESCRIPT,
} from './checks.js';

const app = scratch('bare');

async function lineFor(feature) {
  return (await outcomeOf(app, feature)).replace(/.*Run: /s, '');
}

describe('the tarball with no optional peer', () => {
  beforeAll(() => install(app, [tarball, ...TYPESCRIPT, 'esbuild']));

  it('brings none along, nor a platform', () => {
    const unwanted = [...optionalPeers, 'express', 'fastify', '@types/ws'];
    expect(unwanted.filter((name) => app.has(name))).toEqual([]);
  });

  runsTheFirstAgent(app);

  it.each([
    ['an ES module', 'typings.mts', {}],
    ['CommonJS', 'typings.cts', {}],
    ['a bundler', 'typings.ts', { module: 'preserve' }],
  ])('has typings that compile without skipLibCheck in %s', async (_kind, file, options) => {
    expect(await compileTypings(app, file, options)).toBe('');
  });

  it.each(entries)('gives require and import the same $name', async ({ name }) => {
    const script = `import('${name}').then((it) => console.log(it === require('${name}')))`;
    expect(await app.node('-e', script)).toBe('true\n');
  });

  it.each(['#internal', 'nestjs-acp/dist/libs/acp/internal.js'])('hides %s', async (name) => {
    await expect(app.node('-e', `import('${name}')`)).rejects.toThrow(/ERR_PACKAGE_/);
  });

  it.each([
    ['decorators', 'test/examples/installing-javascript.mjs', 'agent.mjs'],
    ['the builder, in CommonJS', 'test/packaging/apps/builder.cjs', 'agent.cjs'],
  ])('runs plain JavaScript with %s', async (_how, source, script) => {
    app.copy(source, script);
    await expectEcho(app, script);
  });

  it.each([
    ['compiled', ['--packages=external']],
    ['bundled', NEST_EXTERNALS],
  ])('runs a guarded agent that esbuild has %s', async (_how, flags) => {
    app.copy('test/packaging/apps/no-metadata.ts', 'esbuild/agent.ts');
    app.write('esbuild/tsconfig.json', { compilerOptions: { experimentalDecorators: true } });
    const output = ['--bundle', '--platform=node', '--outfile=esbuild/agent.cjs'];
    await app.bin('esbuild', ['esbuild/agent.ts', ...output, ...flags]);
    await expectEcho(app, 'esbuild/agent.cjs');
    await expect(app.node('ask.mjs', 'esbuild/agent.cjs', 'secret')).rejects.toThrow(/Forbidden/);
  });

  it.each([
    ['sqlite', 'npm install kysely@0.28 better-sqlite3@12'],
    ['postgres', 'npm install kysely@0.28 pg'],
    ['a2a', 'npm install @a2a-js/sdk'],
  ])('gives %s an install line that npm can resolve', async (feature, line) => {
    expect(await lineFor(feature)).toBe(line);
    await app.npm(...line.split(' ').slice(1), '--dry-run');
  });

  it('hosts an agent with nestjs-acp/gateway', async () => {
    app.copy('test/packaging/apps/builder.cjs', 'agent.cjs');
    expect(await outcomeOf(app, 'gateway')).toBe('It works.');
  });

  it('bundles nestjs-acp/browser for a web page, from no other package', async () => {
    app.write('page.js', "export * from 'nestjs-acp/browser';");
    const flags = [
      '--bundle',
      '--platform=browser',
      '--outfile=page.out.js',
      '--metafile=page.json',
    ];
    await app.bin('esbuild', ['page.js', ...flags]);
    const inputs = Object.keys(readJson(app.path, 'page.json').inputs);
    expect(inputs.filter((file) => !file.includes('/dist/libs/browser/'))).toEqual(['page.js']);
  });

  it.each([
    ['grpc', ['@a2a-js/sdk', '@grpc/grpc-js @bufbuild/protobuf']],
    ['ai', ['ai@6']],
    ['mcp', ['@modelcontextprotocol/server', '@modelcontextprotocol/client']],
  ])('leads to a working %s, one install line at a time', (feature, packages) => {
    const lines = packages.map((names) => `npm install ${names}`);
    return expectInstallsToHelp(app, lines, feature);
  });
});
