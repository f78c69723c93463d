import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { storeFor } from '../examples/storage-stores.js';
import { session, tempDir } from './support.js';

it('picks a store from a setting', async () => {
  for (const setting of ['memory', join(tempDir(), 's.db')]) {
    const store = storeFor(setting);
    await store.open?.();
    expect(await store.create(session)).toBe(true);
    await store.close?.();
  }
  expect(storeFor('postgres://127.0.0.1/db').relay).toBeDefined();
});

it("runs the contract under Node's own test runner", async () => {
  const source = readFileSync(new URL('../examples/storage-contract.ts', import.meta.url), 'utf8');
  const args = ['--test-reporter=tap', '--input-type=module', '--eval', source];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(stdout).toMatch(/^# pass [1-9]\d+\n# fail 0$/m);
});
