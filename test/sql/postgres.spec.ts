import { postgresStore } from 'nestjs-acp/sql';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { query, skipPostgres, startPostgres, type TestPostgres } from '../support/postgres.js';
import { append, historyOf, LARGE_STATE, opened, session, storeProcess } from './support.js';

it.each([undefined, '', 'mysql://me:secret@127.0.0.1/db', {}, new pg.Client()])(
  'postgresStore refuses what is no URL or pool (%#)',
  (target) => {
    expect(() => postgresStore(target as never)).toThrow(
      new TypeError('postgresStore() needs a postgres:// URL or a pg Pool.'),
    );
  },
);

describe.skipIf(skipPostgres)('postgresStore', () => {
  let server: TestPostgres;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server?.close());

  const backends = async (url: string, where = 'true') =>
    query(
      url,
      `select pid from pg_stat_activity where datname = current_database()
        and backend_type = 'client backend' and pid <> pg_backend_pid() and ${where}`,
    );

  async function transaction(url: string, text: string) {
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    onTestFinished(() => client.end());
    await client.query(`begin; ${text}`);
    return client;
  }

  it('wakes the listeners of every store, its own too', async () => {
    const url = await server.createDatabase();
    const stores = [await opened(postgresStore(url)), await opened(postgresStore(` ${url}\r\n`))];
    const heard: unknown[] = [];
    for (const { relay } of stores) relay.listen((topic) => heard.push(topic));
    await stores[0]!.relay.wake("it's");
    await expect.poll(() => heard).toEqual(["it's", "it's"]);
  });

  it.each([
    ['fast', 'URL'],
    ['immediate', 'URL'],
    ['fast', 'pool'],
  ] as const)('outlives a restart (%s) mid-write, given a %s', async (mode, given) => {
    const url = await server.createDatabase();
    const pool = new pg.Pool({ connectionString: url });
    // The next test stops the server while these connections are still closing.
    onTestFinished(() => pool.on('error', () => {}).end());
    const store = await opened(postgresStore(given === 'pool' ? pool : url));
    const heard: unknown[] = [];
    store.relay.listen((topic) => heard.push(topic));
    await store.create(session);
    await store.acquire(session, 'one', 60_000);
    const entries = [{ position: 1, data: '1' }];
    const write = () => store.write(session, { holder: 'one', epoch: 1 }, { entries, leaseMs: 1 });

    // Not a lock, whose holder the shutdown might end first.
    await query(
      url,
      `create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(600); end';
        create trigger stall before insert on acp_history execute function stall()`,
    );
    const cut = write().catch((error) => error.message);
    await expect.poll(() => backends(url, "wait_event = 'PgSleep'")).toHaveLength(1);
    await store.get(session);
    await server.stop(mode);
    expect(await cut).toMatch(/^The session store failed: /);
    await expect(store.get(session)).rejects.toThrow(/^The session store failed: /);
    await server.start();
    await query(url, 'drop function stall cascade');

    await expect.poll(() => heard).toEqual([undefined]);
    expect(await write()).toBe(true);
    expect(await historyOf(store)).toEqual(entries);
    await store.relay.wake('back');
    await expect.poll(() => heard).toEqual([undefined, 'back']);
  });

  it('says why it cannot open, without the password, and opens later', async () => {
    const store = postgresStore(server.url.replace('@', ':secret@'));
    await server.stop();
    const message = await store.open().catch((error) => error.message);
    await server.start();
    expect(message).toBe(
      `Could not open the PostgreSQL session store: connect ECONNREFUSED 127.0.0.1:${server.port}`,
    );
    expect(await (await opened(store)).get(session)).toBeUndefined();
  });

  it('leaves no connection behind', async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    expect(await backends(url)).toHaveLength(2);
    await store.close();
    await expect.poll(() => backends(url)).toEqual([]);
  });

  it('works in a pool of one with its own schema, and leaves that pool as it was', async () => {
    const url = await server.createDatabase();
    await query(url, 'create schema acp');
    const pool = new pg.Pool({ connectionString: url, max: 1, options: '-c search_path=acp' });
    onTestFinished(() => pool.end());
    const store = await opened(postgresStore(pool));
    await store.create(session);
    await store.close();
    expect(pool.listenerCount('error')).toBe(0);
    expect((await pool.query('select id from acp.acp_sessions')).rows).toEqual([{ id: '"s1"' }]);
  });

  it('needs no right to create tables once they exist', async () => {
    const url = await server.createDatabase();
    await opened(postgresStore(url));
    await query(
      url,
      `create role app login;
       grant select, insert, update, delete on all tables in schema public to app`,
    );
    const store = await opened(postgresStore(url.replace('postgres@', 'app@')));
    expect(await store.create(session)).toBe(true);
  });

  it('adds nothing to a newer database', async () => {
    const url = await server.createDatabase();
    await query(url, 'create table acp_format as select 7 as version');
    await expect(postgresStore(url).open()).rejects.toThrow('in format 7');
    const tables = await query(url, "select tablename from pg_tables where schemaname = 'public'");
    expect(tables).toEqual([{ tablename: 'acp_format' }]);
    await expect.poll(() => backends(url)).toEqual([]);
  });

  it('refuses an encoding that cannot hold every text', async () => {
    const url = await server.createDatabase("encoding 'LATIN1' template template0");
    await expect(postgresStore(url).open()).rejects.toThrow(/LATIN1.*Use a UTF8 database/);
  });

  it("times leases by the database's clock", async () => {
    const store = await opened(postgresStore(await server.createDatabase()));
    await store.create(session);
    const taken = await store.acquire(session, 'one', 60_000);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 3_600_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect(await store.acquire(session, 'two', 60_000)).toBeUndefined();
    expect(await store.get(session)).toEqual(taken);
  });

  it('is not held up by a replica that is paused while it writes', async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    await store.create(session);
    const { call, child } = await storeProcess(url);
    await call('open');
    await call('acquire', session, 'paused', 1);
    const lease = { holder: 'paused', epoch: 1 };
    const change = (position: number) => ({ entries: [{ position, data: '1' }], leaseMs: 1 });

    const gate = await transaction(url, 'select from acp_sessions for update');
    const written = call('write', session, lease, change(1));
    await expect.poll(() => backends(url, "wait_event_type = 'Lock'")).toHaveLength(1);
    child.kill('SIGSTOP');
    await gate.query('commit');
    await expect.poll(() => historyOf(store)).toHaveLength(1);
    await expect.poll(() => store.acquire(session, 'heir', 60_000)).toBeDefined();

    child.kill('SIGCONT');
    expect(await written).toBe(true);
    expect(await call('write', session, lease, change(2))).toBe(false);
  });

  it("writes the other sessions while one's row is locked, in one transaction", async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    const keys = ['locked', 'a', 'b', 'c'].map((id) => ({ ...session, id }));
    for (const key of keys) await store.create(key).then(() => store.acquire(key, 'one', 60_000));
    const gate = await transaction(
      url,
      `select from acp_sessions where id = '"locked"' for update`,
    );
    const change = { entries: [{ position: 1, data: '1' }], leaseMs: 60_000 };
    const [locked, ...others] = keys.map((key) =>
      store.write(key, { holder: 'one', epoch: 1 }, change),
    );
    expect(await Promise.all(others)).toEqual([true, true, true]);
    expect(await query(url, 'select distinct xmin::text from acp_history')).toHaveLength(1);
    await gate.query('commit');
    expect(await locked).toBe(true);
  });

  it("leases the other sessions while one's row is locked, each with its whole record", async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    const states = ['"locked"', '"small"', LARGE_STATE, JSON.stringify('x'.repeat(40_000))];
    const keys = [...states, states[3], '"held"'].map((state, id) => ({
      ...session,
      id: `${id}`,
      state,
    }));
    for (const key of keys) await store.create(key);
    await store.acquire(keys[5], 'other', 60_000);
    const gate = await transaction(url, `select from acp_sessions where id = '"0"' for update`);
    const [locked, ...others] = keys.map((key) => store.acquire(key, 'one', 60_000));
    const lease = { holder: 'one', expiresAt: expect.any(Number) };
    const leased = keys.map((key) => ({ ...key, epoch: 1, lease }));
    expect(await Promise.all(others)).toEqual([...leased.slice(1, 5), undefined]);
    await gate.query('commit');
    expect(await locked).toEqual(leased[0]);
  });

  it('is not held up by a replica that is paused while it leases a large session', async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    await store.create({ ...session, state: JSON.stringify('x'.repeat(30_000_000)) });
    const { call, child } = await storeProcess(url);
    await call('open');
    const gate = await transaction(url, 'select from acp_sessions for update');
    void call('acquire', session, 'paused', 1);
    await expect.poll(() => backends(url, "wait_event_type = 'Lock'")).toHaveLength(1);
    child.kill('SIGSTOP');
    await gate.query('commit');
    await expect
      .poll(() => query(url, 'select epoch::int from acp_sessions'))
      .toEqual([{ epoch: 1 }]);
  });

  it('strands no event that is added while the one before is being removed', async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    const add = (id) => append(store, session, [], { events: [{ id, data: '{}' }] });
    await store.create(session);
    await add('first');
    await query(
      url,
      `create function stall() returns trigger language plpgsql as
         'begin perform pg_advisory_xact_lock(1); return null; end';
       create trigger stall after insert on acp_events execute function stall()`,
    );
    const blocker = await transaction(url, 'select pg_advisory_xact_lock(1)');
    const waiting = () => backends(url, "wait_event_type = 'Lock'");
    const adding = add('second');
    await expect.poll(waiting).toHaveLength(1);
    const settling = store.settleEvent('first');
    await expect.poll(waiting).toHaveLength(2);
    await blocker.query('commit');
    await Promise.all([adding, settling]);
    expect(await store.takeEvents([session.agent], 9, 1000)).toMatchObject([{ id: 'second' }]);
  });

  it('writes none of a large state again with the rest of its session', async () => {
    const url = await server.createDatabase();
    const store = await opened(postgresStore(url));
    await store.create({ ...session, state: LARGE_STATE });
    const [{ lsn }] = await query(url, 'select pg_current_wal_insert_lsn() as lsn');
    await append(store, session, ['1'], { data: '"changed"', updatedAt: 2 });
    const [{ bytes }] = await query(url, 'select pg_current_wal_insert_lsn() - $1 as bytes', [lsn]);
    expect(Number(bytes)).toBeLessThan(LARGE_STATE.length / 4);
  });

  it('delivers more wake-ups at once than one notification holds', async () => {
    const { relay } = await opened(postgresStore(await server.createDatabase()));
    const heard: unknown[] = [];
    relay.listen((topic) => heard.push(topic));
    const topics = Array.from({ length: 500 }, (_, n) => `${n}`.padEnd(43, '-'));
    await Promise.all(topics.map((topic) => relay.wake(topic)));
    await expect.poll(() => heard).toEqual(topics);
  });

  it('starts although a replica is paused while it migrates', async () => {
    const url = await server.createDatabase();
    const gate = await transaction(url, 'create table acp_mail ()');
    const { call, child } = await storeProcess(url);
    const interrupted = call('open').catch((error) => error.message);
    await expect.poll(() => backends(url, "wait_event_type = 'Lock'")).toHaveLength(1);
    child.kill('SIGSTOP');
    await gate.query('rollback');

    expect(await (await opened(postgresStore(url))).create(session)).toBe(true);
    child.kill('SIGCONT');
    expect(await interrupted).toMatch(/^Could not open the PostgreSQL session store/);
    await call('open');
    expect(await call('get', session)).toMatchObject(session);
  });
});
