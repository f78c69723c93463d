import assert from 'node:assert/strict';
import type { SessionStatus, SessionSummary } from 'nestjs-acp';
import { AWKWARD, type Checks, jsonOf, LONG, same } from './subject.js';

const SPELLINGS = [
  ['/srv/shop', '/srv/shop/', '/srv//shop/.', '/srv/shop/src/..'],
  ['C:\\code', 'c:\\code\\', 'C:/Code', '\\\\?\\C:\\code'],
];

/** Listings, states, quotas and owners. */
export const queryChecks: Checks = {
  async 'leaves out no spelling of the directory that a listing asks for'(t) {
    for (const [index, cwd] of SPELLINGS.flat().entries()) {
      const session = await t.add({ id: cwd, cwd: index % 2 ? cwd : '/elsewhere' });
      await t.store.write(session, await t.lease(session), { cwd, updatedAt: -index, leaseMs: 0 });
      await t.add({ owner: 'bob', cwd });
    }
    for (const spellings of SPELLINGS) {
      for (const directory of spellings) {
        const listed = await t.listed({ directory });
        const others = SPELLINGS.filter((it) => it !== spellings).flat();
        same(
          listed.filter((id) => !others.includes(id)),
          spellings,
        );
        same(await t.listed({ cwd: directory }), [directory]);
      }
    }
  },

  async 'says in a listing which sessions are leased'(t) {
    await t.lease(await t.add({ updatedAt: 4 }));
    await t.expiredLease(await t.add({ updatedAt: 3 }));
    await t.append(await t.add({ updatedAt: 2 }), []);
    await t.add({ updatedAt: 1 });
    const page = await t.store.list({ agent: t.agent, owner: 'alice', limit: 4 });
    const flags = page.map((session) => session.isLeased);
    same(flags, [true, false, false, false]);
  },

  async 'lists a session as idle once it is neither leased nor due'(t) {
    await t.lease(await t.add({ id: 'asking', updatedAt: 5, status: 'waiting' }));
    await t.add({ id: 'parked', updatedAt: 4, status: 'waiting', dueAt: 2 ** 50 });
    await t.add({ id: 'handed over', updatedAt: 3, status: 'running', dueAt: 0 });
    await t.expiredLease(await t.add({ id: 'dead', updatedAt: 2, status: 'running' }));
    await t.lease(await t.add({ id: 'open', updatedAt: 1 }));
    const page = await t.store.list({ agent: t.agent, owner: 'alice', limit: 5 });
    same(
      page.map(({ status }) => status),
      ['waiting', 'waiting', 'running', 'idle', 'idle'],
    );
    for (const status of ['idle', 'running', 'waiting'] satisfies SessionStatus[]) {
      const expected = page.filter((session) => session.status === status);
      for (const owner of [undefined, 'alice'])
        same(await t.store.listAll({ agents: [t.agent], owner, status, limit: 5 }), expected);
    }
  },

  async "pages through every owner's sessions of several agents"(t) {
    const agents = [t.agent, `${t.agent}x`];
    for (const agent of [...agents, `${t.agent}y`]) {
      for (const [index, id] of ['a', 'b', 'c', 'd', 'e'].entries())
        await t.add({ agent, id, owner: id, updatedAt: index % 2 });
    }
    const all = await t.store.listAll({ agents, limit: 100 });
    same(
      all.map(({ updatedAt }) => updatedAt),
      [1, 1, 1, 1, 0, 0, 0, 0, 0, 0],
    );
    let after: SessionSummary | undefined;
    for (let start = 0; start < all.length; start += 3) {
      const page = await t.store.listAll({ agents, after, limit: 3 });
      same(page, all.slice(start, start + 3));
      after = page.at(-1);
    }
    same(
      await t.store.listAll({ agents, owner: 'b', limit: 100 }),
      all.filter(({ owner }) => owner === 'b'),
    );
    same(await t.store.listAll({ agents: [], limit: 100 }), []);
  },

  async 'reads a history back from any position, the latest entry first'(t) {
    const session = await t.add();
    const entries = [2, 9, 10, 2 ** 40].map((position) => ({ position, data: `${position}` }));
    await t.append(session, entries);
    for (const from of [0, 2, 5, 10, Number.MAX_SAFE_INTEGER]) {
      const expected = entries.filter((entry) => entry.position <= from).reverse();
      for (const limit of [1, 2, 100]) {
        const pages = await t.pagesBack(session, from, limit);
        same(pages.flat(), expected);
        assert.ok(
          pages.every((page) => page.length <= limit),
          'readBack() gave more than its limit',
        );
      }
    }
    same(await t.store.readBack(t.record(), 10, 10), []);
  },

  async 'keeps a state apart, as it was sent, until a write gives another'(t) {
    const [first, second] = [jsonOf(AWKWARD.join()), jsonOf('x'.repeat(100_000))];
    const session = await t.add({ state: first });
    same((await t.store.get(session))?.state, session.state);
    const lease = await t.lease(session);
    await t.store.write(session, lease, { state: second, leaseMs: LONG });
    await t.store.write(session, lease, { state: undefined, data: '1', leaseMs: 0 });
    await t.store.write(session, lease, { state: '"late"', leaseMs: 0 });
    same((await t.store.acquire(session, 'two', LONG))?.state, second);
    await t.store.delete(session);
    same((await t.store.get(await t.add({ id: session.id })))?.state, '{}');
    await t.add({ owner: 'bob', data: '1', info: '1', state: '"é"' });
    same(await t.store.usage(t.agent, 'bob'), { sessions: 1, bytes: 6 });
  },

  async "adds up an owner's sessions as they are now"(t) {
    same(await t.store.usage(t.agent, 'alice'), { sessions: 0, bytes: 0 });
    const first = await t.add({ bytes: 2 ** 40, data: '"é😀"', info: '{}' });
    const second = await t.add({ bytes: 1, data: '1', info: '1' });
    await t.add({ owner: 'bob' });
    await t.add({ agent: `${t.agent}x` });
    same(await t.store.usage(t.agent, 'alice'), { sessions: 2, bytes: 2 ** 40 + 17 });
    const change = { bytes: 100, data: '"abc"', info: '"é"', leaseMs: LONG };
    await t.store.write(second, await t.lease(second), change);
    await t.store.delete(first);
    same(await t.store.usage(t.agent, 'alice'), { sessions: 1, bytes: 111 });
  },

  async 'deletes a session for its owner, and for nobody else'(t) {
    const session = await t.add({ owner: 'a' });
    const entries = [{ position: 1, data: '1' }];
    await t.append(session, entries);
    await t.lease(session);
    for (const owner of AWKWARD) if (owner !== 'a') await t.store.deleteOwned(session, owner);
    same(await t.history(session), entries);
    await t.store.deleteOwned(session, 'a');
    same(await t.store.get(session), undefined);
    await t.store.deleteOwned(session, 'a');
    same(await t.history(await t.add(session)), []);
  },

  async "spares another owner's session that takes the id during a deletion"(t) {
    for (let round = 0; round < 10; round++) {
      const session = await t.add();
      const deleting = t.store.delete(session);
      const late = t.store.deleteOwned(session, 'alice');
      const creating = deleting.then(() => t.add({ id: session.id, owner: 'bob' }));
      await Promise.all([late, creating]);
      same((await t.store.get(session))?.owner, 'bob');
    }
  },
};
