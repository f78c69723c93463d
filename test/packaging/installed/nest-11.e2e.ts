import { expect, it } from 'vitest';
import { readJson } from '../manifest.js';
import { repository, scratch } from './checks.js';

const PLATFORMS = ['express', 'fastify', 'ws', 'socket.io'].map((name) => `platform-${name}`);
const NEST = ['common', 'core', 'testing', 'websockets', ...PLATFORMS];

it('passes the tests that depend on Nest with Nest 11, in a fresh clone', async () => {
  const clone = scratch('clone');
  await clone.run('git', ['clone', repository, '.']);
  const packages = NEST.map((name) => `@nestjs/${name}@11`);
  await clone.npm('install', '--ignore-scripts', '--legacy-peer-deps', ...packages);
  // It was not compiled, which takes minutes.
  clone.copy('node_modules/better-sqlite3', 'node_modules/better-sqlite3');
  expect(clone.versionOf('@nestjs/core')).toMatch(/^11\./);

  const folders = ['test/nest', 'test/testing', 'test/network'];
  const reporters = ['--reporter=default', '--reporter=json', '--outputFile=results.json'];
  await clone.npm('test', '--', ...folders, ...reporters);
  expect(readJson(clone.path, 'results.json').numPassedTests).toBeGreaterThan(0);
});
