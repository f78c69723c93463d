import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { postgresStore } from 'nestjs-acp/sql';
import { sessionStoreContract } from 'nestjs-acp/testing';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import {
  freePort,
  query,
  skipPostgres,
  startPostgres,
  type TestPostgres,
} from '../support/postgres.js';
import { opened, session } from './support.js';

// Debian keeps it in a folder that only root has on its PATH.
const pgbouncer = ['pgbouncer', '/usr/sbin/pgbouncer'].find((it) => !spawnSync(it, ['-V']).error);

const FORMAT_1 = readFileSync(
  new URL('../fixtures/sessions-format-1.sql', import.meta.url),
  'utf8',
);

const failureOf = (url) =>
  postgresStore(url)
    .open()
    .catch((error) => error.message);

async function expectToWork(url) {
  const store = await opened(postgresStore(url));
  await store.create(session);
  expect(await store.get(session)).toMatchObject(session);
  return store;
}

describe.skipIf(skipPostgres)('a PostgreSQL URL', () => {
  let plain: TestPostgres;
  let secure: TestPostgres;

  beforeAll(async () => {
    [plain, secure] = await Promise.all([startPostgres(), startPostgres()]);
    await secure.stop();
    const key = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout server.key';
    const args = `req -x509 ${key} -out server.crt -subj /CN=db.example`.split(' ');
    execFileSync('openssl', args, { ...secure.user, cwd: secure.dir, stdio: 'ignore' });
    const rules = 'hostssl all all 127.0.0.1/32 trust\n';
    writeFileSync(join(secure.dir, 'pg_hba.conf'), rules);
    await secure.start(['ssl=on']);
  });
  afterAll(() => Promise.all([plain?.close(), secure?.close()]));

  describe('for a server with a self-signed certificate', () => {
    const withCa = () => `${secure.url}?sslrootcert=${join(secure.dir, 'server.crt')}`;

    it('names two remedies for sslmode=require, and each leads to a working store', async () => {
      expect(await failureOf(`${secure.url}?sslmode=require&channel_binding=require`)).toMatch(
        /self.signed certificate\. .*sslrootcert=FILE.*sslmode=no-verify/,
      );
      await expectToWork(`${secure.url}?sslmode=no-verify`);
      expect(await failureOf(`${withCa()}&sslmode=require`)).toContain(
        'uselibpqcompat=true&sslmode=verify-ca',
      );
      await expectToWork(`${withCa()}&uselibpqcompat=true&sslmode=verify-ca`);
    });

    it.each([
      ['', 'add sslmode=verify-full'],
      ['?sslmode=verify-full&sslrootcert=system', 'Remove sslrootcert=system'],
    ])('says what is wrong with "%s"', async (settings, remedy) => {
      expect(await failureOf(secure.url + settings)).toContain(remedy);
    });
  });

  it('says what to do when the server has no TLS', async () => {
    expect(await failureOf(`${plain.url}?sslmode=prefer`)).toContain('sslmode=disable');
  });

  it.each(['se#cret', 'se/cret'])(
    'says to encode the password %s, and leaves it out',
    async (it) => {
      const message = await failureOf(`postgres://me:${it}@127.0.0.1:${plain.port}/postgres`);
      expect(message).toContain('Percent-encode');
      expect(message).not.toContain('cret');
    },
  );

  describe('with several hosts', () => {
    const urlOf = (ports, database = 'postgres') =>
      `postgres://postgres:a,b@${ports.map((port) => `127.0.0.1:${port}`).join()}/${database}?target_session_attrs=read-write`;
    const setReadOnly = (server, value) =>
      query(server.url, `alter database pair set default_transaction_read_only = ${value}`);

    it('uses the one that takes writes, and follows a failover', async () => {
      const standby = await startPostgres();
      try {
        for (const { url } of [standby, plain]) await query(url, 'create database pair');
        await (await expectToWork(urlOf([standby.port], 'pair'))).close();
        await setReadOnly(standby, 'on');
        const url = urlOf([await freePort(), standby.port, plain.port], 'pair');
        const store = await expectToWork(url);
        expect(await store.create({ ...session, id: 'before' })).toBe(true);
        const heard = [];
        store.relay.listen((topic) => heard.push(topic));

        await setReadOnly(standby, 'off');
        await plain.stop();
        await expect.poll(() => heard).toEqual([undefined]);
        expect(await store.create({ ...session, id: 'before' })).toBe(true);
        await store.relay.wake('moved');
        await expect.poll(() => heard).toEqual([undefined, 'moved']);
        await store.close();
      } finally {
        await Promise.all([standby.close(), plain.restart()]);
      }
    });

    it('says why each one failed', async () => {
      const down = await freePort();
      expect(await failureOf(urlOf([down, secure.port]))).toMatch(
        new RegExp(`host 1: connect ECONNREFUSED 127.0.0.1:${down}; host 2: .*add sslmode`),
      );
    });
  });

  describe('with a search_path', () => {
    const schemasOf = async (url) =>
      (await query(url, "select schemaname from pg_tables where tablename = 'acp_sessions'")).map(
        (row) => row.schemaname,
      );

    it('puts the tables in that schema, once it exists', async () => {
      const url = await plain.createDatabase();
      const inSchema = `${url}?options=-c%20search_path%3Dacp`;
      expect(await failureOf(inSchema)).toContain('Create the schema that search_path names');
      await query(url, 'create schema acp');
      await expectToWork(inSchema);
      expect(await schemasOf(url)).toEqual(['acp']);
    });

    it('upgrades the tables that a later schema of the path already has', async () => {
      const url = await plain.createDatabase();
      await query(url, `${FORMAT_1} create schema acp`);
      const store = await opened(postgresStore(`${url}?options=-c%20search_path%3Dacp,public`));
      expect(await store.list({ agent: 'keeper', owner: 'local', limit: 9 })).toHaveLength(2);
      expect(await schemasOf(url)).toEqual(['public']);
    });
  });

  it('says that an upgrade needs the owner, and needs no new grant after it', async () => {
    const url = await plain.createDatabase();
    await query(
      url,
      `${FORMAT_1} create role app login;
       grant select, insert, update, delete on all tables in schema public to app`,
    );
    const limited = url.replace('postgres@', 'app@');
    expect(await failureOf(limited)).toContain('Run `nestjs-acp migrate` as a role that owns them');
    await expectToWork(url);
    const store = await expectToWork(limited);
    expect(await store.create({ ...session, id: 'new', state: '1' })).toBe(true);
  });

  describe.skipIf(!pgbouncer && !process.env.REQUIRE_POSTGRES)('through PgBouncer', () => {
    let child;
    let port;
    const urlOf = (mode) => `postgres://postgres@127.0.0.1:${port}/${mode}`;

    beforeAll(async () => {
      port = await freePort();
      const settings = ['[databases]'];
      for (const mode of ['session', 'transaction', 'statement']) {
        await query(plain.url, `create database "${mode}"`);
        settings.push(
          `${mode} = host=127.0.0.1 port=${plain.port} user=postgres pool_mode=${mode}`,
        );
      }
      settings.push('[pgbouncer]', 'listen_addr = 127.0.0.1', `listen_port = ${port}`);
      settings.push('unix_socket_dir =', 'auth_type = any');
      writeFileSync(join(plain.dir, 'pgbouncer.ini'), settings.join('\n'));
      child = spawn(pgbouncer, ['-q', 'pgbouncer.ini'], { ...plain.user, cwd: plain.dir });
      await vi.waitFor(() => query(urlOf('session'), 'select 1'), { timeout: 20_000 });
    });
    afterAll(() => child?.kill() && once(child, 'exit'));

    it('works in session mode, with wake-ups', async () => {
      const { relay } = await expectToWork(urlOf('session'));
      const heard = new Promise((resolve) => relay.listen(resolve));
      await relay.wake('topic');
      expect(await heard).toBe('topic');
    });

    it('keeps the rules of leases and the relay in transaction mode', async () => {
      const url = `${urlOf('transaction')}?pgbouncer=true`;
      await Promise.all([expectToWork(url), expectToWork(url)]);
      const checks = sessionStoreContract(() => postgresStore(url));
      for (const { name, run } of checks) if (/lease|holder|relays/.test(name)) await run();
    });

    it.each([
      ['statement', "Set PgBouncer's pool_mode to transaction or session"],
      ['transaction?options=-c%20search_path%3Dacp', 'ALTER ROLE app SET search_path = acp'],
    ])('says what is wrong with /%s', async (rest, remedy) => {
      expect(await failureOf(urlOf(rest))).toContain(remedy);
    });
  });
});
