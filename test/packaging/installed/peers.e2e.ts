import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { skipPostgres, startPostgres, type TestPostgres } from '../../support/postgres.js';
import { readJson } from '../manifest.js';
import { install, outcomeOf, runsTheFirstAgent, scratch, tarball, TYPESCRIPT } from './checks.js';

/** The folder with the programs of Node 22 or later, if the tests run on an older one. */
const { NEWER_NODE } = process.env;
const newerNode = NEWER_NODE
  ? join(NEWER_NODE, 'node')
  : parseInt(process.versions.node) >= 22 && process.execPath;

let postgres: TestPostgres | undefined;
beforeAll(async () => void (postgres = skipPostgres ? undefined : await startPostgres()));
afterAll(() => postgres?.close());

async function expectStoresToWork(app, node) {
  app.copy('test/packaging/apps/store-contract.mjs', 'store-contract.mjs');
  const targets = ['sessions.db', ...(postgres ? [await postgres.createDatabase()] : [])];
  expect(Number(await app.run(node, ['store-contract.mjs', ...targets]))).toBeGreaterThan(40);
}

describe('an app with its own, older versions of the optional peers', () => {
  const app = scratch('older');
  const older = [
    '@a2a-js/sdk@0.3',
    '@opentelemetry/api@1.4',
    'ai@4',
    'better-sqlite3@9',
    'jose@4',
    'kysely@0.26',
    'pg@8.7',
  ];
  beforeAll(async () => {
    await install(app, ['--ignore-scripts', ...older, ...TYPESCRIPT]);
    await app.npm('install', '--ignore-scripts', tarball);
  });

  runsTheFirstAgent(app);

  it.each([
    ['a2a', '@a2a-js/sdk@1'],
    ['ai', 'ai@6'],
  ])('is told which version %s needs', async (feature, wanted) => {
    expect(await outcomeOf(app, feature)).toContain(
      `needs another version of a package. Run: npm install ${wanted}`,
    );
  });
});

it('installs beside gRPC packages that are too old for the A2A SDK', async () => {
  const app = scratch('old-grpc');
  const older = ['@bufbuild/protobuf@1', '@grpc/grpc-js@1.8'];
  await install(app, ['--package-lock-only', ...older]);
  await app.npm('install', '--package-lock-only', tarball);
  expect(readJson(app.path, 'package-lock.json').packages).toHaveProperty([
    'node_modules/nestjs-acp',
  ]);
});

it('keeps the store contract with the oldest peers that the manual names', async () => {
  const app = scratch('oldest-stores');
  // npm may have to compile better-sqlite3.
  const env = { CFLAGS: '-O0', CXXFLAGS: '-O0', JOBS: '2' };
  await install(app, [tarball, 'kysely@0.27.0', 'better-sqlite3@12.8.0', 'pg@8.11.0'], { env });
  await expectStoresToWork(app, process.execPath);
});

it.runIf(newerNode)('keeps the store contract with the newest peers, on a newer Node', async () => {
  const app = scratch('newest-stores');
  const newest = ['kysely@0.29', 'better-sqlite3@13', 'pg@8'];
  await install(app, ['--ignore-scripts', tarball, ...newest]);
  await expectStoresToWork(app, newerNode);
});
