import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { postgresStore } from 'nestjs-acp/sql';
import pg from 'pg';
import { describe, expect, it, onTestFinished } from 'vitest';
import { session } from '../sql/support.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';
import { scratchFolder } from '../support/process.js';
import { runCli } from './support.js';

describe('nestjs-acp migrate', () => {
  it('upgrades a SQLite file', async () => {
    const file = join(scratchFolder(), 'sessions.db');
    copyFileSync(new URL('../fixtures/sessions-format-1.sqlite', import.meta.url), file);
    expect(await runCli(['migrate', file])).toMatchObject({
      code: 0,
      stdout: `The tables in ${file} are up to date.\n`,
    });
    const database = new Sqlite(file);
    expect(database.prepare('select max(version) from acp_format').pluck().get()).toBe(3);
    database.close();
  });

  it.skipIf(skipPostgres)('makes the tables for a role that may only use them', async () => {
    const server = await startPostgres();
    onTestFinished(() => server.close());
    const owner = new pg.Client(server.url);
    await owner.connect();
    await owner.query(`create role app login; revoke create on schema public from public;
      alter default privileges grant select, insert, update, delete on tables to app`);
    await owner.end();
    const limited = server.url.replace('postgres@', 'app:secret@');
    const refused = await runCli(['migrate'], { env: { ACP_STORE: limited } });
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('as a role that') });
    expect(refused.stderr).not.toContain('secret');

    expect(await runCli(['migrate'], { env: { ACP_STORE: server.url } })).toMatchObject({
      code: 0,
    });
    const store = postgresStore(limited);
    await store.open();
    expect(await store.create(session)).toBe(true);
    await store.close();
  });

  it.each([[[]], [['mysql://me:secret@db/acp']], [['a.db', 'b.db']]])(
    'refuses %j, and makes no file',
    async (args) => {
      const cwd = scratchFolder();
      const { code, stderr } = await runCli(['migrate', ...args], { cwd });
      expect([code, readdirSync(cwd)]).toEqual([2, []]);
      expect(stderr).toMatch(/^nestjs-acp: migrate takes (?!.*secret)/);
    },
  );
});
