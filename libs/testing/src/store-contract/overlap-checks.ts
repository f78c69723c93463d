import assert from 'node:assert/strict';
import { type Checks, LONG, same } from './subject.js';

const ROUNDS = 10;

/** Calls that overlap, and ids that are used again after a deletion. */
export const overlapChecks: Checks = {
  async "gives an id's next session nothing of the deleted one"(t) {
    const first = await t.add({ cwd: '/alice', data: '"private"', info: '"private"' });
    await t.append(first, [{ position: 1, data: '"private"' }]);
    await t.lease(first);
    // A store that caches now has the first session in its cache.
    await Promise.all([t.store.get(first), t.history(first), t.listed()]);
    await t.store.delete(first);
    const next = await t.add({ id: first.id, owner: 'bob' });
    same({ ...(await t.store.get(next)), epoch: 0 }, { ...next, epoch: 0, lease: null });
    same(await t.history(next), []);
    same(await t.listed(), []);
    same(await t.listed({ owner: 'bob' }), [next.id]);
  },

  async "refuses a deleted session's holder when another has leased the id's next session"(t) {
    const first = await t.add();
    const stale = await t.lease(first);
    await t.store.write(first, stale, { leaseMs: LONG });
    await t.store.delete(first);
    const next = await t.add({ id: first.id, owner: 'bob' });
    await t.lease(next, 'two');
    await t.refuses(next, stale);
  },

  async 'leaves nothing of a write that overlaps the deletion'(t) {
    for (let round = 0; round < ROUNDS; round++) {
      const session = await t.add();
      const lease = await t.lease(session);
      const change = { entries: [{ position: 1, data: '"private"' }], position: 1, leaseMs: LONG };
      const writing = t.store.write(session, lease, change);
      const replacing = t.store.delete(session).then(() => t.add({ id: session.id, owner: 'bob' }));
      await Promise.all([writing, replacing]);
      same([(await t.store.get(session))?.position, await t.history(session)], [0, []]);
    }
  },

  async 'shows a write whole or not at all'(t) {
    const session = await t.add();
    const lease = await t.lease(session);
    for (let start = 0; start < ROUNDS * 20; start += 20) {
      const entries = Array.from({ length: 20 }, (_, n) => ({
        position: start + n + 1,
        data: '1',
      }));
      const writing = t.store.write(session, lease, {
        entries,
        position: start + 20,
        leaseMs: LONG,
      });
      const reading = async (): Promise<void> => {
        for (let looks = 0; looks < 3; looks++) {
          const claimed = (await t.store.get(session))!.position;
          const end = (await t.history(session, start)).at(-1)?.position ?? start;
          assert.ok(end >= claimed, 'get() gave a position that the history has not reached');
          assert.ok(end <= (await t.store.get(session))!.position, 'read() ran ahead of get()');
        }
      };
      await Promise.all([writing, reading()]);
    }
  },

  async 'fences each of many writes at once by its own lease'(t) {
    const sessions = await Promise.all(Array.from({ length: 20 }, () => t.add()));
    const leases = await Promise.all(sessions.map((session) => t.lease(session)));
    const isLatest = sessions.map((_, n) => n % 3 !== 1);
    for (const [n, session] of sessions.entries()) if (!isLatest[n]) await t.lease(session);
    const entries = [{ position: 1, data: '1' }];
    const writes = sessions.map((it, n) => t.store.write(it, leases[n]!, { entries, leaseMs: 0 }));
    same(await Promise.all(writes), isLatest);
    same(
      await Promise.all(sessions.map((session) => t.history(session))),
      isLatest.map((isWritten) => (isWritten ? entries : [])),
    );
  },

  async 'never prunes a session that is leased meanwhile'(t) {
    for (let round = 0; round < ROUNDS; round++) {
      const session = await t.add({ updatedAt: 1 });
      const [, taken] = await Promise.all([
        t.store.prune(t.agent, 2),
        t.store.acquire(session, 'one', LONG),
      ]);
      if (taken) assert.ok(await t.store.get(session), 'prune() removed a leased session');
    }
  },
};
