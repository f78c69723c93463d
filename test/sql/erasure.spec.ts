import { execFile } from 'node:child_process';
import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Database from 'better-sqlite3';
import fc from 'fast-check';
import { sqliteStore } from 'nestjs-acp/sql';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  append,
  historyOf,
  opened,
  querySqlite,
  session,
  storeProcess,
  tempDir,
} from './support.js';

/** The bytes of the database, its WAL and whatever else lies beside it. */
const bytesAround = (file) =>
  readdirSync(dirname(file))
    .filter((name) => !/-(shm|reserve)$/.test(name))
    .map((name) => readFileSync(join(dirname(file), name), 'latin1'))
    .join();

/** In a process of its own, since closing a file drops the locks that this process has on it. */
const hasSecret = (file) =>
  new Promise((resolve) =>
    execFile('grep', ['-rq', 'SECRET', dirname(file)], (error) => resolve(error?.code !== 1)),
  );

async function storeWithSecret() {
  const file = join(tempDir(), 's.db');
  const store = await opened(sqliteStore(file));
  const text = JSON.stringify('SECRET '.repeat(2000));
  const secret = { ...session, id: 'SECRET', owner: 'SECRET', cwd: '/SECRET' };
  await store.create({ ...secret, info: '"SECRET"', data: text, state: text });
  const questions = ['1', '2'].map((id) => ({ id, at: 1, approver: 'SECRET', data: text }));
  await append(store, secret, [], { questions, events: [{ id: 'delivered', data: text }] });
  await store.settleEvent((await store.takeEvents([secret.agent], 1, 1000))[0].id);
  const fields = { data: '"SECRET"', state: '"SECRET"', questions: questions.slice(1) };
  await append(store, secret, [text, '"SECRET"'], fields);
  return { file, store, secret };
}

const CLOCKS: any = ['setInterval', 'clearInterval', 'performance'];
afterEach(() => void vi.useRealTimers());

function hasSecretAfter(ms, file) {
  vi.advanceTimersByTime(ms);
  return hasSecret(file);
}

describe("a deleted session's text is gone from SQLite's file and WAL", () => {
  it.each([
    ['delete', (store, key) => store.delete(key)],
    ['deleteOwned', (store, key) => store.deleteOwned(key, key.owner)],
    ['prune', (store, key) => store.prune(key.agent, Infinity)],
  ])('when %s resolves', async (_name, remove) => {
    const { file, store, secret } = await storeWithSecret();
    expect(bytesAround(file)).toContain('SECRET');
    await remove(store, secret);
    expect(bytesAround(file).includes('SECRET')).toBe(false);
  });

  it('soon after its last event is delivered, also if its id has been taken again', async () => {
    vi.useFakeTimers({ toFake: CLOCKS });
    const file = join(tempDir(), 's.db');
    const store = await opened(sqliteStore(file));
    const event = (id, data = '"SECRET"') => ({ id, data });
    await store.create(session);
    await append(store, session, [], { events: [event('asked')] });
    await store.deleteOwned(session, session.owner, event('deleted'));
    await store.create(session);
    await append(store, session, [], { events: [event('later', '{}')] });
    const marks = () => querySqlite(file, 'select * from acp_vacuum_due');
    await querySqlite(file, 'delete from acp_vacuum_due');
    await store.settleEvent('asked');
    expect([await hasSecret(file), await marks()]).toEqual([true, []]);
    await store.settleEvent('deleted');
    expect(await marks()).toHaveLength(1);
    await querySqlite(file, 'delete from acp_vacuum_due');
    await expect.poll(() => hasSecretAfter(1000, file)).toBe(false);
    expect(await store.takeEvents([session.agent], 1, 1)).toMatchObject([{ id: 'later' }]);
  });

  it('soon after, whatever the sessions beside it did', async () => {
    vi.useFakeTimers({ toFake: CLOCKS });
    const step = fc.record({
      id: fc.nat(11),
      isDelete: fc.nat(14).map((it) => it === 0),
      sizes: fc.array(fc.oneof(fc.nat(10), fc.nat(60), fc.nat(600)), { maxLength: 8 }),
    });
    const steps = fc.array(step, { minLength: 300, maxLength: 300 });
    const runs = fc.sample(steps, { seed: 7, numRuns: 3 }).map(async (all) => {
      const file = join(tempDir(), 's.db');
      const store = await opened(sqliteStore(file));
      for (const { id, isDelete, sizes } of all) {
        const [key, mark] = [{ ...session, id: `${id}` }, `<text ${id}>`];
        if (isDelete) {
          await store.delete(key);
          const isThere = () => bytesAround(file).includes(mark);
          await expect.poll(() => isThere() && Boolean(vi.advanceTimersByTime(5000))).toBe(false);
          continue;
        }
        const texts = sizes.map((size) => JSON.stringify(mark.repeat(size)));
        await store.create(key);
        await append(store, key, texts, { data: texts[0], state: texts[1] });
      }
    });
    await Promise.all(runs);
  });

  it('from the rows of a large file, when delete resolves', async () => {
    const { file, store, secret } = await storeWithSecret();
    await store.create(session);
    await append(store, session, [JSON.stringify('x'.repeat(9_000_000))]);
    await store.delete(secret);
    expect(bytesAround(file).includes('SECRET')).toBe(false);
  });

  describe('with the fragments that only a rewrite clears', () => {
    /** Deletes a session that has a copy in a page's unused space, as SQLite leaves now and then. */
    async function leaveFragment(store, file, size = 1000) {
      const secret = { ...session, id: 'SECRET' };
      for (const key of [session, secret]) await store.create(key);
      await append(store, session, [JSON.stringify('x'.repeat(size))]);
      new Database(file)
        .exec(`pragma secure_delete = off; insert into acp_mail values (1, '', 0, 'SECRET')`)
        .exec('delete from acp_mail where ref = 1')
        .close();
      await store.delete(secret);
      expect(await hasSecret(file)).toBe(true);
    }

    it('some seconds later, also during a turn', async () => {
      vi.useFakeTimers({ toFake: CLOCKS });
      const file = join(tempDir(), 's.db');
      const store = await opened(sqliteStore(file));
      await leaveFragment(store, file);
      await store.acquire(session, 'one', 60_000);
      await expect.poll(() => hasSecretAfter(1000, file)).toBe(false);
      await append(store, session, ['"later"']);
      expect((await historyOf(store)).map(({ data }) => data.length)).toEqual([1002, 7]);
    });

    it('when the store closes', async () => {
      const file = join(tempDir(), 's.db');
      const store = await opened(sqliteStore(file));
      await leaveFragment(store, file);
      await store.close();
      expect(await hasSecret(file)).toBe(false);
    });

    it('when another process closes, if the one that deleted it was killed', async () => {
      const file = join(tempDir(), 's.db');
      const other = await storeProcess(file);
      await other.call('open');
      const remote = new Proxy({}, { get: (_, name) => other.call.bind(null, name) });
      await leaveFragment(remote, file);
      await other.kill();
      await (await opened(sqliteStore(file))).close();
      expect(await hasSecret(file)).toBe(false);
    });

    it("but in a large file not at the cost of another process's turn", async () => {
      const file = join(tempDir(), 's.db');
      const [store, other] = [await opened(sqliteStore(file)), await opened(sqliteStore(file))];
      await leaveFragment(store, file, 17_000_000);
      const { epoch } = await other.acquire(session, 'other', 60_000);
      await store.close();
      expect(await hasSecret(file)).toBe(true);
      await other.write(session, { holder: 'other', epoch }, { leaseMs: 0 });
      await other.close();
      expect(await hasSecret(file)).toBe(false);
    });
  });

  it('once a reader that held on to the WAL has finished', async () => {
    vi.useFakeTimers({ toFake: CLOCKS });
    const { file, store, secret } = await storeWithSecret();
    const reader = new Database(file).exec('begin; select count(*) from acp_history');
    onTestFinished(() => void reader.close());
    await store.delete(secret);
    expect(await store.get(secret)).toBeUndefined();
    expect(bytesAround(file)).toContain('SECRET');
    reader.exec('commit');
    await expect.poll(() => hasSecretAfter(1000, file)).toBe(false);
  });

  it('at the next start, if the deletion was cut short', async () => {
    const { file, store, secret } = await storeWithSecret();
    const other = new Database(file);
    other.exec(
      `create trigger cut before delete on acp_history begin select raise(abort, 'cut'); end`,
    );
    await expect(store.delete(secret)).rejects.toThrow('cut');
    expect(await store.get(secret)).toBeUndefined();
    expect(await store.usage(secret.agent, secret.owner)).toEqual({ sessions: 0, bytes: 0 });
    await store.close();
    other.exec('drop trigger cut').close();
    await store.open();
    expect(bytesAround(file).includes('SECRET')).toBe(false);
  });

  it('after the upgrade, if format 1 deleted it', async () => {
    const file = join(tempDir(), 's.db');
    copyFileSync(new URL('../fixtures/sessions-format-1.sqlite', import.meta.url), file);
    new Database(file).exec('delete from acp_sessions').close();
    expect(bytesAround(file)).toContain('count 20; tool');
    await (await opened(sqliteStore(file))).close();
    expect(bytesAround(file).includes('count 20; tool')).toBe(false);
    expect(await querySqlite(file, 'pragma auto_vacuum')).toEqual([{ auto_vacuum: 1 }]);
  });
});

it('reads and deletes a large SQLite history in steps, and serves others in between', async () => {
  const store = await opened(sqliteStore(join(tempDir(), 's.db')));
  await store.create(session);
  await append(store, session, Array(400).fill(JSON.stringify('x'.repeat(100_000))));
  let turns = 0;
  let next = setImmediate(function count() {
    turns++;
    next = setImmediate(count);
  });
  onTestFinished(() => clearImmediate(next));

  expect(await historyOf(store)).toHaveLength(400);
  expect(turns).toBeGreaterThan(2);

  turns = 0;
  const order = [];
  const deleting = store.delete(session).then(() => order.push('deleted'));
  expect(await store.create({ ...session, owner: 'bob' })).toBe(true);
  await append(store, session, ['"new"']);
  order.push('created');
  await deleting;
  expect(order).toEqual(['created', 'deleted']);
  expect(turns).toBeGreaterThan(2);
  expect(await historyOf(store)).toEqual([{ position: 1, data: '"new"' }]);
});
