import { beforeAll, describe, expect, it } from 'vitest';
import { entries, optionalPeers } from '../manifest.js';
import {
  compileTypings,
  expectEcho,
  install,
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
    ['bundled', ['--external:@nestjs/*']],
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

  it('leads to a working gRPC transport, one install line at a time', async () => {
    for (const line of [
      'npm install @a2a-js/sdk',
      'npm install @grpc/grpc-js @bufbuild/protobuf',
    ]) {
      expect(await lineFor('grpc')).toBe(line);
      await app.npm(...line.split(' ').slice(1));
    }
    expect(await lineFor('grpc')).toBe('It works.');
  });
});
