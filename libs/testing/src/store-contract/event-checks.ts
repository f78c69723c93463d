import { randomUUID } from 'node:crypto';
import type { OwnedSessionKey, StoredSessionEvent } from 'nestjs-acp';
import { AWKWARD, type Checks, jsonOf, LONG, same } from './subject.js';

function event(text: string): StoredSessionEvent {
  return { id: randomUUID(), data: jsonOf(text) };
}

export const eventChecks: Checks = {
  async "gives a session's events one at a time, in order and as they were sent"(t) {
    const session = await t.add();
    const events = AWKWARD.map(event);
    await t.change(session, { events: events.slice(0, 10) });
    await t.change(session, { events: events.slice(10) });
    same(await t.store.takeEvents([`${t.agent}x`], 10, LONG), []);
    for (const expected of events) {
      same(await t.store.takeEvents([t.agent], 10, LONG), [{ ...expected, attempts: 1 }]);
      same(await t.store.takeEvents([t.agent], 10, LONG), []);
      await t.store.settleEvent(expected.id);
    }
    for (const { id } of events) await t.store.settleEvent(id, 0);
    for (const id of AWKWARD) await t.store.settleEvent(id);
    same(await t.delivered(), []);
  },

  async 'gives an event again after its time, and counts the attempts'(t) {
    const [failing, behind] = [event('failing'), event('behind')];
    await t.change(await t.add(), { events: [failing, behind] });
    const next = (ms: number): Promise<unknown> =>
      t.soon('an event that was hidden for 1 ms never came again', async () =>
        (await t.store.takeEvents([t.agent], 10, ms)).at(0),
      );
    same(await next(1), { ...failing, attempts: 1 });
    same(await next(LONG), { ...failing, attempts: 2 });
    await t.store.settleEvent(failing.id, 1);
    same(await next(1), { ...failing, attempts: 3 });
    await t.store.settleEvent(failing.id);
    same(await next(1), { ...behind, attempts: 1 });
  },

  async "lets a failing event hold up its own session's, and no other's"(t) {
    const [session, failing, other] = [
      await t.add({ id: 'same' }),
      event('failing'),
      event('other'),
    ];
    await t.change(session, { events: [failing] });
    same((await t.store.takeEvents([t.agent], 1, 1)).length, 1);
    await t.store.settleEvent(failing.id, LONG);
    await t.change(session, { events: AWKWARD.map(event) });
    await t.change(await t.add({ id: 'same', agent: `${t.agent}x` }), { events: [other] });
    same(await t.store.takeEvents([t.agent, `${t.agent}x`], 1, LONG), [{ ...other, attempts: 1 }]);
  },

  async 'gives each event to one of many takers'(t) {
    const events = Array.from({ length: 30 }, () => event(''));
    await Promise.all(events.map(async (it) => t.change(await t.add(), { events: [it] })));
    const taken = await t.race(() => t.store.takeEvents([t.agent], 4, LONG));
    same(taken.map(({ id }) => id).sort(), events.map(({ id }) => id).sort());
  },

  async 'loses no event that is added while the one before is settled'(t) {
    const session = await t.add();
    const lease = await t.lease(session);
    let last = event('');
    await t.store.write(session, lease, { events: [last], leaseMs: LONG });
    for (let round = 0; round < 30; round++) {
      same(await t.store.takeEvents([t.agent], 10, LONG), [{ ...last, attempts: 1 }]);
      const { id } = last;
      last = event('');
      const adding = t.store.write(session, lease, { events: [last], leaseMs: LONG });
      await Promise.all([adding, t.store.settleEvent(id)]);
    }
  },

  async 'stores no event or question of a write that it refuses'(t) {
    const session = await t.add();
    const stale = await t.lease(session);
    await t.lease(session);
    const late = event('late');
    const change = { events: [late], questions: [{ ...late, at: 1 }], leaseMs: LONG };
    same(await t.store.write(session, stale, change), false);
    same([await t.delivered(), await t.store.findQuestion(late.id)], [[], undefined]);
  },

  async "adds a deletion's event only if it deletes, and keeps the session's others"(t) {
    const [session, earlier] = [await t.add(), event('earlier')];
    await t.change(session, { events: [earlier] });
    await t.store.deleteOwned(session, 'bob', event('not his'));
    await Promise.all([1, 2, 3].map(() => t.store.deleteOwned(session, 'alice', event('deleted'))));
    same(await t.delivered(), [earlier.data, jsonOf('deleted')]);
  },

  async 'adds one event for each session that it prunes'(t) {
    const eventOf = ({ agent, id, owner }: OwnedSessionKey): StoredSessionEvent =>
      event(`${agent} ${id} ${owner}`);
    const old = await Promise.all(
      AWKWARD.map((id) => t.add({ id, owner: `${id}!`, updatedAt: 1 })),
    );
    await t.lease(await t.add({ updatedAt: 1 }));
    await Promise.all([t.store.prune(t.agent, 2, eventOf), t.store.prune(t.agent, 2, eventOf)]);
    same((await t.delivered()).sort(), old.map((it) => eventOf(it).data).sort());
  },
};
