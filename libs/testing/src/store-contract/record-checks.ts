import { randomBytes } from 'node:crypto';
import type { SessionSummary } from 'nestjs-acp';
import { AWKWARD, type Checks, jsonOf, LONG, same } from './subject.js';

const FRESH = { epoch: 0, lease: null };

export const recordChecks: Checks = {
  async 'gives a new session back, with no lease and no history'(t) {
    const session = await t.add({ position: Number.MAX_SAFE_INTEGER, bytes: 2 ** 40 });
    same(await t.store.get(session), { ...session, ...FRESH });
    same(await t.history(session), []);
  },

  async 'finds nothing under a missing key, and makes nothing there'(t) {
    const key = t.record();
    same(await t.store.acquire(key, 'one', LONG), undefined);
    same(await t.store.write(key, { holder: 'one', epoch: 1 }, { leaseMs: LONG }), false);
    await t.store.delete(key);
    same(await t.store.get(key), undefined);
    same(await t.history(key), []);
  },

  async 'lets one of many callers create a key, whoever the owners are'(t) {
    const rivals = ['a', 'b', 'c', 'd', 'e'].map((owner) => t.record({ id: 'wanted', owner }));
    const created = await Promise.all(rivals.map((rival) => t.store.create(rival)));
    same(created.filter(Boolean).length, 1);
    same(await t.store.get(rivals[0]!), { ...rivals[created.indexOf(true)], ...FRESH });
  },

  async 'keeps agents apart'(t) {
    const mine = await t.add({ id: 'xy' });
    const theirs = await t.add({ id: 'xy', agent: `${t.agent}x` });
    await t.add({ id: 'y', agent: theirs.agent });
    await t.append(theirs, [{ position: 1, data: '1' }]);
    same(await t.history(mine), []);
    same(await t.listed(), ['xy']);
    await t.store.delete(theirs);
    same(await t.store.get(mine), { ...mine, ...FRESH });
  },

  async 'keeps any string as it was sent, and tells similar ones apart'(t) {
    for (const text of AWKWARD) {
      const json = jsonOf(text);
      await t.add({ id: text, cwd: text });
      const agent = `${t.agent}/${text}`;
      const session = await t.add({ agent, owner: text, cwd: text, info: json, data: json });
      same(await t.store.get(session), { ...session, ...FRESH });
      await t.add({ id: `of ${text}`, owner: text });
    }
    for (const text of AWKWARD) {
      same(await t.listed({ cwd: text }), [text]);
      same(await t.listed({ owner: text }), [`of ${text}`]);
    }
  },

  async 'takes a very long id, owner and cwd'(t) {
    const long = randomBytes(50_000).toString('hex');
    const session = await t.add({ id: long, owner: long, cwd: `${long}a` });
    await t.add({ owner: long, cwd: `${long}b` });
    same(await t.store.get(session), { ...session, ...FRESH });
    same(await t.listed({ owner: long, cwd: session.cwd }), [long]);
  },

  async "lists an owner's summaries, the latest first"(t) {
    await t.add({ id: 'middle', updatedAt: 20 });
    const { agent, id, owner, cwd, updatedAt, info } = await t.add({ id: 'new', updatedAt: 100 });
    await t.add({ id: 'old', updatedAt: 3, cwd: '/work/sub' });
    await t.add({ owner: 'bob' });
    same(await t.listed(), ['new', 'middle', 'old']);
    same(await t.listed({ cwd: '/work' }), ['new', 'middle']);
    const page = await t.store.list({ agent, owner, limit: 1 });
    same(
      page.map(({ isLeased: _isLeased, ...summary }) => summary),
      [{ agent, id, owner, cwd, updatedAt, info, status: 'idle' }],
    );
  },

  async 'pages through ties, even when the last session of a page is deleted'(t) {
    for (const [index, id] of AWKWARD.entries()) await t.add({ id, updatedAt: index % 3 });
    const all = await t.listed();
    same(all.toSorted(), AWKWARD.toSorted());
    const seen: SessionSummary[] = [];
    while (seen.length < all.length) {
      const after = seen.at(-1);
      const page = await t.store.list({ agent: t.agent, owner: 'alice', after, limit: 4 });
      same(
        page.map((session) => session.id),
        all.slice(seen.length, seen.length + 4),
      );
      seen.push(...page);
      await t.store.delete(page.at(-1)!);
    }
    same(await t.listed({ after: seen.at(-1) }), []);
  },

  async 'lists a session by its latest time and cwd'(t) {
    const moved = await t.add({ id: 'moved', updatedAt: 1 });
    await t.add({ id: 'still', updatedAt: 2 });
    await t.store.write(moved, await t.lease(moved), { cwd: '/b\0', updatedAt: 3, leaseMs: 0 });
    same(await t.listed(), ['moved', 'still']);
    same(await t.listed({ cwd: '/work' }), ['still']);
    same(await t.listed({ cwd: '/b\0' }), ['moved']);
  },

  async 'deletes a leased session with its history, and frees its key'(t) {
    const session = await t.add();
    await t.append(session, [{ position: 1, data: '1' }]);
    const lease = await t.lease(session);
    await t.store.delete(session);
    same(await t.store.get(session), undefined);
    same(await t.listed(), []);
    same(await t.store.write(session, lease, { leaseMs: LONG }), false);
    await t.add(session);
    same(await t.store.write(session, lease, { leaseMs: LONG }), false);
    same(await t.history(session), []);
  },

  async "prunes only the agent's old sessions that nobody holds"(t) {
    const old = await t.add({ updatedAt: 99 });
    await t.append(old, [{ position: 1, data: '1' }]);
    await t.add({ updatedAt: 99, owner: 'bob' });
    await t.expiredLease(await t.add({ updatedAt: 99 }));
    await t.lease(await t.add({ id: 'held', updatedAt: 99 }));
    await t.add({ id: 'recent', updatedAt: 100 });
    const other = await t.add({ id: 'other', agent: `${t.agent}x`, updatedAt: 99 });
    await t.store.prune(t.agent, 100);
    same(await t.listed(), ['recent', 'held']);
    same(await t.listed({ owner: 'bob' }), []);
    same(await t.listed({ agent: other.agent }), ['other']);
    same(await t.history(await t.add(old)), []);
  },

  async 'prunes a backlog in one call'(t) {
    await Promise.all(Array.from({ length: 250 }, () => t.add({ updatedAt: 1 })));
    await t.store.prune(t.agent, 2);
    same(await t.listed(), []);
  },

  async 'opens again after it was closed'(t) {
    await t.store.close?.();
    await t.store.open?.();
    const session = await t.add();
    same(await t.listed(), [session.id]);
  },
};
