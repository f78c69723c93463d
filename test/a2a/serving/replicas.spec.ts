import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { AcpAgentBuilder } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { describe, expect, it, onTestFinished } from 'vitest';
import { skipPostgres, startPostgres } from '../../support/postgres.js';
import { expireLeases } from '../../support/leases.js';
import { built, scratchFolder, startProcess } from '../../support/process.js';
import {
  BINDINGS,
  brief,
  line,
  lines,
  officialClient,
  scriptedAgent,
  startServer,
  stateOf,
} from './support.js';

describe.each(BINDINGS)('replicas over $binding on $platform', (served) => {
  function cluster() {
    const [file, agent] = [join(scratchFolder(), 'sessions.db'), scriptedAgent()];
    return async (acp = {}) => {
      const server = await startServer({ ...served, agent, store: sqliteStore(file), acp });
      return { ...server, peer: await server.official() };
    };
  }

  it('follows, queues, answers and cancels through another replica', async () => {
    const start = cluster();
    const [{ peer: a, release, turns }, { peer: b }] = [await start(), await start()];
    const { id, contextId } = await a.start('slow', { messageId: 'm' });
    await expect.poll(async () => brief(await b.get(id))).toBe('working: one ');
    const events = b.subscribe(id);
    await events.next();
    const queued = await b.start('twice', { contextId });
    expect([
      stateOf(await a.get(queued.id)),
      (await b.start('slow', { messageId: 'm' })).id,
    ]).toEqual(['submitted', id]);
    release();

    expect(await lines(events)).toEqual(['answer += two', 'answer += |', 'completed']);
    await expect.poll(async () => stateOf(await a.get(queued.id))).toBe('input_required');
    const allow = async (peer) =>
      line({ statusUpdate: await peer.send('allow', { taskId: queued.id, messageId: 'yes' }) });
    expect(await Promise.all([allow(a), allow(b)])).toEqual(
      Array(2).fill(expect.stringContaining('Second?')),
    );
    expect(stateOf(await a.cancel(queued.id))).toBe('canceled');
    expect(turns.map(({ text }) => text)).toEqual(['slow', 'twice']);
  });

  it('ends its tasks and streams at a shutdown, and has them after the restart', async () => {
    const start = cluster();
    const first = await start({ shutdownTimeout: 10 });
    const done = await first.peer.send('count');
    const { contextId } = done;
    const { id } = await first.peer.start('slow', { contextId });
    const queued = await first.peer.start('never', { contextId });
    const events = first.peer.subscribe(id);
    await events.next();
    await first.close();
    expect((await lines(events)).at(-1)).toMatch(/^failed .*shutting down/);

    const { peer } = await start();
    expect(await peer.get(done.id)).toEqual(done);
    expect([stateOf(await peer.get(id)), stateOf(await peer.get(queued.id))]).toEqual([
      'failed',
      'failed',
    ]);
    expect(brief(await peer.send('count', { contextId }))).toBe('completed: 2');
    expect((await peer.list()).totalSize).toBe(4);
  });

  it("lets go of those who follow another replica's task as it shuts down", async () => {
    const start = cluster();
    const [a, b] = [await start(), await start()];
    const { id } = await a.peer.start('slow');
    const events = b.peer.subscribe(id);
    await events.next();
    await b.close();

    await expect(lines(events)).rejects.toThrow('shutting down');
    a.release();
    await expect.poll(async () => brief(await a.peer.get(id))).toBe('completed: one two');
  });
});

it('fails the task of a process that was killed, and keeps what it had said', async () => {
  const file = join(scratchFolder(), 'sessions.db');
  const doomed = startProcess([built('fixtures/a2a-server.js'), file]);
  const { id, contextId } = await (
    await officialClient(`http://${await doomed.address()}/a2a`, 'JSONRPC', 'alice')
  ).send('hi');
  const { official } = await startServer({ store: sqliteStore(file) });
  const peer = await official();
  const events = peer.subscribe(id);
  await events.next();
  doomed.child.kill('SIGKILL');
  await once(doomed.child, 'exit');
  expireLeases(file);

  expect((await lines(events)).at(-1)).toMatch(/^failed .*cut off/);
  expect(brief(await peer.get(id))).toBe('failed: Before');
  expect(brief(await peer.send('again', { contextId }))).toBe('completed: Echo: again');
});

it.skipIf(skipPostgres)(
  'runs a message once that reaches two replicas on PostgreSQL at once',
  async () => {
    const [postgres, agent] = [await startPostgres(), scriptedAgent()];
    onTestFinished(() => postgres.close());
    const start = async (served) =>
      (await startServer({ ...served, agent, store: postgresStore(postgres.url) })).official();
    const peers = [await start(BINDINGS[0]), await start(BINDINGS[1])];
    const everywhere = (text, fields) =>
      Promise.all([...peers, ...peers].map((peer) => peer.send(text, fields)));

    for (let round = 0; round < 5; round++) {
      const asked = await everywhere('ask', { messageId: `m${round}` });
      expect(asked).toEqual(Array(4).fill(asked[0]));
      const answered = await everywhere('allow', { taskId: asked[0].id, messageId: 'yes' });
      expect(answered.map(brief)).toEqual(Array(4).fill('completed: true'));
    }
    expect(agent.turns).toHaveLength(5);
  },
);

it('has the tasks of format 2, and knows a repeat of their messages', async () => {
  const file = join(scratchFolder(), 'sessions.db');
  copyFileSync('test/fixtures/tasks-format-2.sqlite', file);
  const { official, turns } = await startServer({ store: sqliteStore(file) });
  const peer = await official();
  const { tasks } = await peer.list({ includeArtifacts: true });
  const repeats = [
    await peer.send('named', { messageId: '2', contextId: 'c' }),
    await peer.send('unnamed', { messageId: '1' }),
  ];

  expect(tasks.map(brief)).toEqual(['completed: Echo: named', 'completed: Echo: unnamed']);
  expect(repeats).toEqual(tasks);
  expect(turns).toEqual([]);
  expect(brief(await peer.send('new', { messageId: '1' }))).toBe('completed: Echo: new');
});

it('has the turns of a session of format 1 as tasks, and goes on with it', async () => {
  const file = join(scratchFolder(), 'sessions.db');
  copyFileSync('test/fixtures/sessions-format-1.sqlite', file);
  const acp = { agents: { keeper: new AcpAgentBuilder().onPrompt(() => 'New').build() } };
  const peer = await (
    await startServer({ store: sqliteStore(file), acp, providers: [] })
  ).official('ada');
  const contextId = '7b262d32-aeb5-4978-88a2-8cd3a41e34f6';
  await peer.send('hi', { contextId });
  const { tasks } = await peer.list({ contextId, includeArtifacts: true });

  expect(tasks.map((task) => brief(task).slice(0, 20)).sort()).toEqual([
    'completed: 0 1 2 3 4',
    'completed: Echo: NUL',
    'completed: New',
  ]);
});
