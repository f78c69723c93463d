import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { memoryStore, type SessionStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { sessionStoreContract } from 'nestjs-acp/testing';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { skipPostgres, startPostgres, type TestPostgres } from '../support/postgres.js';
import { faults } from './broken-stores.js';

function keepsTheContract(createStore: () => SessionStore) {
  for (const { name, run } of sessionStoreContract(createStore)) {
    it(name, async () => expect(await run()).toBeUndefined());
  }
}

describe('memoryStore', () => keepsTheContract(memoryStore));

describe('sqliteStore', () => {
  let dir: string;
  beforeAll(() => void (dir = mkdtempSync(join(tmpdir(), 'nestjs-acp-'))));
  afterAll(() => rmSync(dir, { recursive: true }));
  keepsTheContract(() => sqliteStore(join(dir, 'sessions.db')));
});

describe.skipIf(skipPostgres)('postgresStore', () => {
  let server: TestPostgres;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server?.close());
  keepsTheContract(() => postgresStore(server.url));
});

describe('the contract', () => {
  const namesOf = (checks) => checks.map((check) => check.name).sort();

  it('has a broken store for each check', () => {
    expect(Object.keys(faults).sort()).toEqual(namesOf(sessionStoreContract(memoryStore)));
  });

  it.each(Object.keys(faults))('fails a store that breaks "%s"', async (name) => {
    const checks = sessionStoreContract(() => {
      const real = memoryStore();
      return Object.assign(Object.create(real), faults[name](real));
    });
    const { run } = checks.find((check) => check.name === name);
    await expect(run()).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
  });
});
