import assert from 'node:assert/strict';
import { type Checks, LONG, same } from './subject.js';

/** Turns that wait for a process. */
export const dueChecks: Checks = {
  async 'keeps a status and a dueAt until a write gives others'(t) {
    const session = await t.add({ status: 'waiting', dueAt: 2 ** 50 });
    let expected = { status: session.status, dueAt: session.dueAt };
    const changes = [
      {},
      { dueAt: 0 },
      { status: 'running' },
      { dueAt: null },
      { status: 'idle' },
    ] as const;
    for (const change of changes) {
      await t.change(session, { dueAt: undefined, ...change });
      expected = { ...expected, ...change };
      for (const read of [await t.store.get(session), await t.store.acquire(session, 'one', LONG)])
        same({ status: read?.status, dueAt: read?.dueAt }, expected);
    }
  },

  async 'takes the sessions that are due and not leased, the longest due first'(t) {
    const other = `${t.agent}x`;
    await t.add({ id: 'third', dueAt: 100 });
    await t.add({ id: 'second', dueAt: 20, agent: other, owner: 'bob' });
    await t.expiredLease(await t.add({ id: 'first', dueAt: 0 }));
    await t.lease(await t.add({ dueAt: 0 }));
    await t.add({ dueAt: 2 ** 50 });
    await t.add({ dueAt: 0, agent: `${t.agent}y` });
    await t.add();
    same(await t.store.takeDue([], 10, LONG), []);
    same(await t.store.takeDue([t.agent, other], 2, LONG), [
      { agent: t.agent, id: 'first', owner: 'alice' },
      { agent: other, id: 'second', owner: 'bob' },
    ]);
    same(await t.store.takeDue([t.agent, other], 10, LONG), [
      { agent: t.agent, id: 'third', owner: 'alice' },
    ]);
  },

  async 'gives a due session again when its taker has done nothing'(t) {
    const session = await t.add({ dueAt: 0 });
    same((await t.store.takeDue([t.agent], 1, 1)).length, 1);
    await t.soon('a session that was taken for 1 ms never came again', async () =>
      (await t.store.takeDue([t.agent], 1, LONG)).at(0),
    );
    const moved = await t.store.get(session);
    assert.ok(Number(moved?.dueAt) > Date.now(), 'takeDue() did not move the dueAt');
    same({ ...moved, dueAt: 0 }, { ...session, epoch: 0, lease: null });
  },

  async 'gives each due session to one of many takers'(t) {
    const sessions = await Promise.all(Array.from({ length: 30 }, () => t.add({ dueAt: 0 })));
    const taken = await t.race(() => t.store.takeDue([t.agent], 4, LONG));
    same(taken.map(({ id }) => id).sort(), sessions.map(({ id }) => id).sort());
  },

  async 'never prunes a session that has a dueAt'(t) {
    await t.add({ id: 'parked', updatedAt: 2, dueAt: 2 ** 50 });
    await t.add({ id: 'cut', updatedAt: 1, dueAt: 0 });
    await t.change(await t.add({ updatedAt: 1, dueAt: 0 }), { dueAt: null });
    await t.store.prune(t.agent, 3);
    same(await t.listed(), ['parked', 'cut']);
  },
};
