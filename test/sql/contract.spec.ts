import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { memoryStore, type SessionStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { sessionStoreContract } from 'nestjs-acp/testing';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { skipPostgres, startPostgres, type TestPostgres } from '../support/postgres.js';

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
  const faults: Record<string, (real: SessionStore) => Partial<SessionStore>> = {
    'ignores the epoch': (real) => ({
      write: async (key, lease, change) =>
        real.write(key, { ...lease, epoch: (await real.get(key))?.epoch ?? 0 }, change),
    }),
    'mends lone surrogates': (real) => ({
      create: (session) => real.create({ ...session, cwd: Buffer.from(session.cwd).toString() }),
    }),
    'rewrites JSON': (real) => ({
      create: (session) =>
        real.create({ ...session, data: JSON.stringify(JSON.parse(session.data)) }),
    }),
    'skips ties between pages': (real) => ({
      list: ({ after, ...query }) => real.list({ ...query, after: after && { ...after, id: '' } }),
    }),
    'reads a history whole': (real) => ({
      read: async function all(key, position) {
        const page = await real.read(key, position);
        return page.length ? [...page, ...(await all(key, page.at(-1)!.position))] : [];
      },
    }),
  };

  it.each(Object.keys(faults))('fails a store that %s', async (fault) => {
    const checks = sessionStoreContract(() => {
      const real = memoryStore();
      return Object.assign(Object.create(real), faults[fault]!(real));
    });
    const runAll = async () => {
      for (const check of checks) await check.run();
    };
    await expect(runAll()).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
  });
});
