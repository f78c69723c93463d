// Release 0.1.0 wrote the sessions in /old and /cut, and 0.2.0 then the one in /busy, with three
// prompts waiting. Each was killed in a tool call. Format 3 has a turn that is parked for an approver,
// with a prompt behind it and an event that has failed.
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sqliteStore } from 'nestjs-acp/sql';
import { describe, expect, it } from 'vitest';
import { linesOf, replica } from '../resumable/support.js';
import { startKeeper, transcript } from '../sessions/support.js';
import { append, describeDatabases, opened, storeProcess, tempDir } from './support.js';

const fixture = (name) => new URL(`../fixtures/sessions-format-${name}`, import.meta.url);
/** For each database: SQL that makes the upgrade's third batch hang, and SQL that undoes that. */
const STALLS = {
  SQLite: [
    `create trigger stall before update of data on acp_sessions when new.ref = 500 begin
       select sum(a.ref) from acp_sessions a, acp_sessions b, acp_sessions c, acp_sessions d; end`,
    'drop trigger stall',
  ],
  PostgreSQL: [
    `create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(600); end';
     create trigger stall before update on acp_sessions for each row when (new.ref = 500)
       execute function stall()`,
    `select pg_terminate_backend(pid) from pg_stat_activity
       where datname = current_database() and pid <> pg_backend_pid();
     drop function stall cascade`,
  ],
};
const scope = { agent: 'keeper', owner: 'local', limit: 100 };

describeDatabases(({ kind, storeAt, newTarget, runSql }) => {
  async function released(format) {
    if (kind === 'SQLite') return copyOfFormat(format === 2 ? '1-and-2' : format);
    const url = await newTarget();
    await runSql(url, readFileSync(fixture(`${format}.sql`), 'utf8'));
    return url;
  }

  it.each([1, 2])('leaves every session of format %i in format 3', async (format) => {
    const target = await released(format);
    const before = await runSql(target, 'select id, data from acp_sessions');
    const store = await opened(storeAt(target));
    expect(before).toHaveLength(format + 1);
    for (const row of before) {
      const { agent, owner, cwd, id, info, data, state, status, dueAt } = await store.get({
        agent: 'keeper',
        id: JSON.parse(row.id),
      });
      const { settings, outcomes, state: oldState } = JSON.parse(row.data);
      expect(JSON.parse(data)).toMatchObject({ settings, outcomes, isRenamed: false });
      expect(data).not.toMatch(/"state"|openTools/);
      expect(JSON.parse(state)).toEqual(oldState ?? { born: true, turns: 2 });
      expect([status, dueAt, JSON.parse(info).status]).toEqual(['idle', null, undefined]);
      expect(JSON.parse(info).uid).toHaveLength(36);
      const listed = await store.list({ agent, owner, directory: `${cwd}/.`, limit: 9 });
      expect(listed.map((it) => it.id)).toContain(id);
    }
    await expect(runSql(target, 'update acp_sessions set expires_at = 1')).rejects.toThrow(
      'expires_at',
    );
  });

  it.each([1, 2])(
    'keeps questions, events and due turns in a database of format %i',
    async (format) => {
      const store = await opened(storeAt(await released(format)));
      const agents = ['keeper'];
      const [{ agent, id, owner }] = await store.listAll({ agents, limit: 1 });
      expect(await store.takeDue(agents, 9, 1000)).toEqual([]);
      const [questions, events] = [[{ id: 'q', at: 1, data: '{}' }], [{ id: 'e', data: '{}' }]];
      await append(store, { agent, id }, [], { status: 'waiting', dueAt: 0, questions, events });
      expect(await store.listAll({ agents, status: 'waiting', limit: 9 })).toMatchObject([{ id }]);
      expect(await store.questions({ agents, limit: 9 })).toMatchObject(questions);
      expect(await store.takeEvents(agents, 9, 1000)).toMatchObject(events);
      expect(await store.takeDue(agents, 9, 1000)).toEqual([{ agent, id, owner }]);
    },
  );

  it('goes on with the sessions of both releases', async () => {
    const { connect } = await startKeeper(storeAt(await released(2)));
    const load = async (cwd) => {
      const peer = await connect({ over: 'memory' });
      const [{ sessionId }] = (await peer.request('session/list', { cwd })).sessions;
      await peer.load(sessionId);
      return { seen: transcript(peer), shown: JSON.parse(await peer.ask(sessionId, 'show')) };
    };
    expect(await load('/old')).toMatchObject({
      seen: ['user: NUL \0 and 😀', 'agent: Echo: NUL \0 and 😀'],
      shown: { modeId: 'auto', state: { born: true, turns: 2, note: 'kept \0 \ud83d' } },
    });
    const cutTool = ['tool: in_progress', 'tool: failed'];
    expect((await load('/cut')).seen).toEqual(['user: count 2; tool', 'agent: 0 1 ', ...cutTool]);
    expect((await load('/busy')).seen).toEqual([
      'user: first',
      'agent: Echo: first',
      'user: tool',
      ...cutTool,
      'user: steered é',
      'user: also steered',
    ]);
  });

  it('goes on with the parked turn, the prompt and the event of format 3', async () => {
    const events: string[] = [];
    const handler = async (turn) => {
      if (turn.text !== 'refund') return turn.text;
      const { total } = await turn.step('look up', () => ({ total: 'looked up again' }));
      await turn.sendMessage(`Found ${total}. `);
      return `${await turn.askPermission({ title: 'Refund', approver: 'managers' })}`;
    };
    const onEvent = ({ type }) => void events.push(type);
    const target = await released(3);
    // Whatever this machine's clock says.
    await runSql(target, 'update acp_events set due_at = 0');
    const app = await replica(storeAt(target), handler, { onEvent });
    const [{ id, sessionId }] = (await app.sessions.questions({ approver: 'managers' })).questions;
    await app.sessions.answer(id, true, { by: 'boss' });
    await expect.poll(() => events).toEqual(['question', 'answer', 'turnEnd', 'turnEnd']);
    expect(await linesOf(app, sessionId)).toEqual([
      'user: refund',
      'agent: Found 42. ',
      'Refund: completed',
      'agent: true',
      'end: end_turn',
      'user: thanks é',
      'agent: thanks é',
      'end: end_turn',
    ]);
  });

  describe('a large database', () => {
    const COPIES = 600;

    async function large() {
      const target = await released(2);
      await runSql(
        target,
        `with recursive copy (n) as (select 1 union all select n + 1 from copy where n < ${COPIES})
         insert into acp_sessions (key_hash, owner_hash, directory_hash, updated_at, position,
           bytes, epoch, expires_at, agent, id, owner, cwd, info, data)
         select n, 'copy', '', 0, position, 0, 0, 0, agent, id, owner, cwd, info,
           case when n = 7 then 'damaged' else data end
         from copy, acp_sessions where ref = 1 + n % 3`,
      );
      return target;
    }

    const count = async (target, where) =>
      Number((await runSql(target, `select count(*) as n from acp_sessions where ${where}`))[0].n);

    async function expectUpgraded(target) {
      expect(await count(target, `data like '%"state"%' or data like '%openTools%'`)).toBe(0);
      expect(await count(target, `info like '%"uid"%'`)).toBe(COPIES + 2);
      expect(await count(target, `data = 'damaged'`)).toBe(1);
      const table = kind === 'SQLite' ? 'acp_states' : 'acp_sessions';
      const kept = await runSql(target, `select 1 from ${table} where state like '%kept%'`);
      expect(kept).toHaveLength(COPIES / 3 + 1);
    }

    it('is upgraded by replicas that start at once', async () => {
      const target = await large();
      const stores = await Promise.all([1, 2, 3].map(() => opened(storeAt(target))));
      for (const store of stores) expect(await store.list(scope)).toHaveLength(3);
      await expectUpgraded(target);
    });

    it('is upgraded to the end after a kill', async () => {
      const target = await large();
      const [stall, unstall] = STALLS[kind];
      await runSql(target, stall);
      const { child, kill } = await storeProcess(target);
      child.send({ method: 'open', args: [] });
      const progress = async () =>
        Number(
          (await runSql(target, 'select * from acp_format where version = 3'))[0]?.upgraded_to,
        );
      await expect.poll(progress).toBe(400);
      await kill();
      await runSql(target, unstall);
      await opened(storeAt(target));
      await expectUpgraded(target);
    });
  });
});

function copyOfFormat(version) {
  const path = join(tempDir(), 'sessions.db');
  copyFileSync(fixture(`${version}.sqlite`), path);
  return path;
}

const listed = async (peer, cwd) => (await peer.request('session/list', { cwd })).sessions;

describe('a session of format 1', () => {
  it('is found under any spelling of its directory, and keeps its state over a restart', async () => {
    const path = copyOfFormat(1);
    for (const turns of [3, 4]) {
      const { app, connect } = await startKeeper(sqliteStore(path));
      const peer = await connect();
      const [{ sessionId }] = await listed(peer, '/work/.');
      await peer.load(sessionId);
      const { state } = JSON.parse(await peer.ask(sessionId, 'show'));
      expect(state).toEqual({ born: true, turns, note: 'kept' });
      await app.close();
    }
  });
});

describe('a database of format 2', () => {
  it('opens whole', async () => {
    const { connect } = await startKeeper(sqliteStore(copyOfFormat(2)));
    const peer = await connect({ over: 'memory' });
    const [finished] = await listed(peer, '/work');
    expect(finished).toMatchObject({
      cwd: '/work/',
      title: 'Renamed',
      additionalDirectories: ['/more'],
    });
    await peer.load(finished.sessionId);
    expect(transcript(peer)).toEqual([
      'user: NUL \0 and 😀',
      'agent: Echo: NUL \0 and 😀',
      'user: count 3; fail',
      'agent: 0 1 2 ',
    ]);
    expect(JSON.parse(await peer.ask(finished.sessionId, 'show'))).toMatchObject({
      modeId: 'auto',
      config: { size: 'large' },
      state: { born: true, turns: 3, note: 'kept' },
    });
  });

  it('goes on with a session whose process was killed in a turn', async () => {
    const { connect } = await startKeeper(sqliteStore(copyOfFormat(2)));
    const peer = await connect({ over: 'memory' });
    const [{ sessionId }] = await listed(peer, '/other');
    await peer.load(sessionId);
    await peer.prompt(sessionId, 'again');
    expect(transcript(peer)).toEqual([
      'user: first',
      'agent: Echo: first',
      'user: count 5; tool',
      'agent: 0 1 2 3 4 ',
      'tool: in_progress',
      'tool: failed',
      'agent: Echo: again',
    ]);
  });
});
