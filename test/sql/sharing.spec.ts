import { expect, it } from 'vitest';
import { append, describeDatabases, historyOf, opened, session, storeProcess } from './support.js';

describeDatabases(({ storeAt, newTarget, runSql }) => {
  it('lets processes start at once on an empty database, and take turns at a session', async () => {
    const target = await newTarget();
    const all = await Promise.all([1, 2, 3, 4].map(() => storeProcess(target)));
    await Promise.all(all.map(({ call }) => call('open')));
    const created = await Promise.all(all.map(({ call }) => call('create', session)));
    expect(created.filter(Boolean)).toHaveLength(1);
    await Promise.all(all.map(({ call }) => call('append', session, 25)));

    const history = await historyOf(await opened(storeAt(target)));
    expect(history).toHaveLength(100);
    for (const { child } of all) {
      expect(history.filter((entry) => entry.data === String(child.pid))).toHaveLength(25);
    }
  });

  it('gives each due turn and each event to one of several processes', async () => {
    const target = await newTarget();
    const store = await opened(storeAt(target));
    const ids = Array.from({ length: 60 }, (_, index) => `${index}`);
    for (const id of ids) {
      await store.create({ ...session, id });
      await append(store, { ...session, id }, [], { dueAt: 0, events: [{ id, data: '{}' }] });
    }
    const takers = await Promise.all([1, 2].map(() => storeProcess(target)));
    await Promise.all(takers.map(({ call }) => call('open')));
    for (const method of ['takeDue', 'takeEvents']) {
      const taken: string[] = [];
      for (let round = 0; round < 20; round++) {
        const calls = takers.map(({ call }) => call(method, [session.agent], 3, 60_000));
        taken.push(...(await Promise.all(calls)).flat().map(({ id }) => id));
      }
      expect(taken.sort()).toEqual(ids.toSorted());
    }
  });

  it('has only whole writes after a kill -9', async () => {
    const target = await newTarget();
    const store = await opened(storeAt(target));
    await store.create(session);
    const { call, kill } = await storeProcess(target);
    await call('open');
    void call('append', session, 1e9, 1, 20_000);
    await expect.poll(async () => (await store.get(session))!.position).toBeGreaterThan(10);
    await kill();

    await expect.poll(() => store.acquire(session, 'heir', 60_000)).toBeDefined();
    expect(await historyOf(store)).toHaveLength((await store.get(session))!.position);
  });

  it('stores nothing of a write that fails part-way', async () => {
    const store = await opened(storeAt(await newTarget()));
    await store.create(session);
    const before = await store.acquire(session, 'one', 60_000);
    const entries = Array.from({ length: 200 }, (_, n) => ({ position: n + 1, data: '1' }));
    entries.push({ position: null as never, data: '1' });
    const write = store.write(session, { holder: 'one', epoch: 1 }, { entries, leaseMs: 0 });
    await expect(write).rejects.toThrow(/^The session store failed: .*null/i);
    expect(await store.get(session)).toEqual(before);
    expect(await historyOf(store)).toEqual([]);
  });

  it('fences each of many writes at once, and fails only the one that is at fault', async () => {
    const store = await opened(storeAt(await newTarget()));
    const keys = Array.from({ length: 300 }, (_, n) => ({ ...session, id: `${n}` }));
    await Promise.all(
      keys.map((key) => store.create(key).then(() => store.acquire(key, 'one', 60_000))),
    );
    const outcomeOf = (n) => (n === 7 ? 'failed' : n % 10 !== 3);
    const outcomes = keys.map((key, n) => {
      const entries = [{ position: n === 7 ? (null as never) : 1, data: key.id }];
      const lease = { holder: 'one', epoch: outcomeOf(n) ? 1 : 0 };
      const change = { entries, state: key.id, leaseMs: n % 2 ? 0 : 60_000 };
      return store.write(key, lease, change).catch(() => 'failed');
    });
    expect(await Promise.all(outcomes)).toEqual(keys.map((_, n) => outcomeOf(n)));
    for (const [n, key] of keys.entries()) {
      const { state, lease } = await store.get(key);
      const found = [state, lease !== null, await store.read(key, 0)];
      const written = [key.id, n % 2 === 0, [{ position: 1, data: key.id }]];
      expect(found).toEqual(outcomeOf(n) === true ? written : ['{}', true, []]);
    }
  });

  it('takes a write again whose answer was lost, without doubling it', async () => {
    const store = await opened(storeAt(await newTarget()));
    await store.create(session);
    await store.acquire(session, 'one', 60_000);
    const entries = [1, 2].map((position) => ({ position, data: '1' }));
    const lease = { holder: 'one', epoch: 1 };
    await store.write(session, lease, { entries: entries.slice(0, 1), leaseMs: 60_000 });
    expect(await store.write(session, lease, { entries, leaseMs: 0 })).toBe(true);
    expect(await historyOf(store)).toEqual(entries);
  });

  it('refuses a newer format, and opens once that is put right', async () => {
    const target = await newTarget();
    const store = await opened(storeAt(target));
    await store.close();
    await runSql(target, 'insert into acp_format (version) values (4)');
    await expect(store.open()).rejects.toThrow(/newer release .* format 4.* Upgrade nestjs-acp/);
    await runSql(target, 'delete from acp_format where version = 4');
    await store.open();
    expect(await store.create(session)).toBe(true);
  });

  it('finishes its calls before it closes, and has their work when it opens again', async () => {
    const store = await opened(storeAt(await newTarget()));
    const calls = Array.from({ length: 30 }, (_, n) => store.create({ ...session, id: `${n}` }));
    const closed = store.close();
    await expect(store.get(session)).rejects.toThrow('The session store is not open.');
    await Promise.all([closed, store.open(), store.open(), ...calls]);
    expect(await store.list({ agent: 'notes', owner: 'alice', limit: 100 })).toHaveLength(30);
  });

  it('takes times and durations that are fractions or infinite', async () => {
    const store = await opened(storeAt(await newTarget()));
    await store.create(session);
    await store.prune('notes', -Infinity);
    const after = { id: '', updatedAt: 1e300 };
    expect(await store.list({ agent: 'notes', owner: 'alice', after, limit: 1 })).toHaveLength(1);
    expect(await store.acquire(session, 'one', 10_000 / 3)).toBeDefined();
    expect(await store.acquire(session, 'one', Infinity)).toBeDefined();
    await store.prune('notes', Infinity);
    expect(await store.get(session)).toBeDefined();
  });

  it('carries mail between stores in the order sent, awaited or not', async () => {
    const target = await newTarget();
    const [one, two] = await Promise.all([opened(storeAt(target)), opened(storeAt(target))]);
    const messages = Array.from({ length: 50 }, (_, n) => `${n}`);
    await Promise.all(messages.map((message) => one.relay.send('two', message)));
    expect(await two.relay.receive('two')).toEqual(messages);
  });

  it('drops only the mail that nobody took for a minute', async () => {
    const target = await newTarget();
    const one = await opened(storeAt(target));
    await one.relay.send('gone', '1');
    await runSql(target, 'update acp_mail set sent_at = sent_at - 61000');
    await one.relay.send('gone', '2');
    await (await opened(storeAt(target))).relay.send('gone', '3');
    expect(await one.relay.receive('gone')).toEqual(['2', '3']);
  });
});
