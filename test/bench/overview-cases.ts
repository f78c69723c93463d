// An operator's listings, among few sessions and among many.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule, AcpSessions } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { query, startPostgres } from '../support/postgres.js';
import { median, timeOf, times, withDatabase } from './measures.js';

const DAY = 86_400_000;

/** Ten users share the sessions. One in five waits on a question, and half of those are for managers. */
async function fill(store, count) {
  let next = 0;
  await times(64, async () => {
    for (let index; (index = next++) < count;) {
      const [key, at] = [{ agent: 'bench', id: `${index}` }, Date.now() - count + index];
      const texts = { cwd: '/work', info: '{}', data: '{}', state: '{}' };
      const rest = { updatedAt: at, status: 'idle', dueAt: null, position: 0, bytes: 0 };
      await store.create({ ...key, owner: `user:${index % 10}`, ...texts, ...rest });
      if (index % 5 > 0) continue;
      const asked = { id: randomUUID(), at, approver: index % 10 ? 'managers' : 'auditors' };
      const params = { sessionId: key.id, toolCall: { toolCallId: 'refund' }, options: [] };
      const method = 'session/request_permission';
      const data = JSON.stringify({ ...asked, method, params, expiresAt: at + DAY });
      const change = { status: 'waiting', dueAt: at + DAY, questions: [{ ...asked, data }] };
      const { epoch } = await store.acquire(key, 'bench', DAY);
      await store.write(key, { holder: 'bench', epoch }, { ...change, leaseMs: 0 });
    }
  });
}

const STORES = {
  sqlite: (measure) => withDatabase((path) => measure(sqliteStore(path))),
  async postgres(measure) {
    const server = await startPostgres();
    try {
      // As autovacuum does within a minute.
      return await measure(postgresStore(server.url), () => query(server.url, 'analyze'));
    } finally {
      await server.close();
    }
  },
};

const LISTINGS = {
  all: [{}, { status: 'waiting' }, { owner: '3' }],
  questions: [{}, { approver: 'managers' }],
};

/** The mean time of a page, over the first two of each filter. */
const pageTime = (kind, method, count) =>
  STORES[kind](async (store, analyze) => {
    const agents = { bench: new AcpAgentBuilder({ name: 'bench' }).onPrompt(() => '').build() };
    const module = AcpModule.forRoot({ agents, sessions: { store } });
    const app = await NestFactory.createApplicationContext(module, { logger: false });
    await fill(store, count);
    await analyze?.();
    const sessions = app.get(AcpSessions);
    const readPages = async () => {
      for (const filter of LISTINGS[method]) {
        const { nextCursor: cursor } = await sessions[method](filter);
        const page = await sessions[method]({ ...filter, cursor });
        assert.equal((page.sessions ?? page.questions).length, 50);
      }
    };
    const runs = [];
    for (let i = 0; i < 300; i++) runs.push(await timeOf(readPages));
    await app.close();
    return median(runs.slice(100)) / (2 * LISTINGS[method].length);
  });

export const OVERVIEW_CASES = Object.keys(LISTINGS).flatMap((method) =>
  Object.keys(STORES).map((kind) => ({
    name: `${method}-${kind}`,
    unit: 'ms',
    sides: {
      '100,000': () => pageTime(kind, method, 100_000),
      '1,000': () => pageTime(kind, method, 1000),
    },
    targets: { '1,000': 1.5 },
    rounds: 3,
  })),
);
