import assert from 'node:assert/strict';
import { type Checks, LONG, same } from './subject.js';

export const leaseChecks: Checks = {
  async 'gives the session with its lease, and counts the epoch up'(t) {
    const session = await t.add();
    const taken = await t.store.acquire(session, 'one', LONG);
    const expiresAt = taken?.lease?.expiresAt;
    same(typeof expiresAt, 'number');
    same(taken, { ...session, epoch: 1, lease: { holder: 'one', expiresAt } });
    same(await t.store.get(session), taken);
  },

  async 'gives a lease to one of many holders that ask at once'(t) {
    const session = await t.add();
    const holders = ['a', 'b', 'c', 'd', 'e', 'f'];
    const taken = await Promise.all(holders.map((name) => t.store.acquire(session, name, LONG)));
    same(taken.filter(Boolean), [await t.store.get(session)]);
    same(taken.find(Boolean)?.epoch, 1);
  },

  async 'leaves a lease as it is when another holder asks for it'(t) {
    const session = await t.add();
    const taken = structuredClone(await t.store.acquire(session, 'one', LONG));
    same(await t.store.acquire(session, 'two', LONG), undefined);
    same(await t.store.get(session), taken);
  },

  async 'gives the next holder, and every reader, what was written last'(t) {
    const session = await t.add();
    for (const [index, holder] of ['one', 'two', 'one'].entries()) {
      const before = await t.store.get(session);
      const taken = await t.store.acquire(session, holder, LONG);
      same([before?.position, taken?.position], [index, index]);
      const change = { position: index + 1, leaseMs: 0 };
      await t.store.write(session, { holder, epoch: taken!.epoch }, change);
    }
  },

  async 'lets a holder take its lease again, which ends the earlier one'(t) {
    const session = await t.add();
    const earlier = await t.lease(session);
    same((await t.lease(session)).epoch, 2);
    await t.refuses(session, earlier);
  },

  async 'checks both the holder and the epoch of a write'(t) {
    const session = await t.add();
    await t.refuses(session, { holder: 'one', epoch: 0 });
    const lease = await t.lease(session);
    await t.refuses(session, { ...lease, holder: 'two' });
    await t.refuses(session, { ...lease, epoch: lease.epoch + 1 });
  },

  async 'frees a lease that a write releases'(t) {
    const session = await t.add();
    const lease = await t.lease(session);
    same(await t.store.write(session, lease, { leaseMs: 0 }), true);
    same(await t.store.get(session), { ...session, epoch: 1, lease: null });
    await t.refuses(session, lease);
    same((await t.lease(session, 'two')).epoch, 2);
  },

  async 'renews an expired lease that nobody else has taken'(t) {
    const session = await t.add();
    const lease = await t.expiredLease(session);
    same(await t.store.write(session, lease, { leaseMs: LONG }), true);
    same((await t.store.get(session))?.lease?.holder, 'one');
    same(await t.store.acquire(session, 'two', LONG), undefined);
  },

  async 'hands an expired lease over, and refuses its old holder from then on'(t) {
    const session = await t.add();
    const stale = await t.expiredLease(session);
    const lease = await t.lease(session, 'two');
    await t.refuses(session, stale);
    await t.store.write(session, lease, { leaseMs: 0 });
    await t.refuses(session, stale);
  },

  async 'shows a new holder every write that was accepted before it took over'(t) {
    for (let round = 0; round < 10; round++) {
      const session = await t.add();
      const stale = await t.expiredLease(session);
      const entries = [{ position: 1, data: '1' }];
      const [taken, written] = await Promise.all([
        t.store.acquire(session, 'two', LONG),
        t.store.write(session, stale, { entries, position: 1, leaseMs: LONG }),
      ]);
      assert.notEqual(Boolean(taken), written, 'exactly one of the two holders must win');
      same(await t.history(session), written ? entries : []);
    }
  },

  async 'changes only the fields that a write gives'(t) {
    let expected = await t.add({ position: 5, bytes: 5 });
    const lease = await t.lease(expected);
    const changes = [{ info: '1' }, { data: '2' }, { cwd: '' }, { updatedAt: 0 }, { bytes: 0 }];
    for (const change of [...changes, { position: 2 ** 52 }, {}]) {
      same(
        await t.store.write(expected, lease, { info: undefined, ...change, leaseMs: LONG }),
        true,
      );
      expected = { ...expected, ...change };
      same({ ...(await t.store.get(expected)), lease }, { ...expected, epoch: 1, lease });
    }
  },
};
