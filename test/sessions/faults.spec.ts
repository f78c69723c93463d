import { memoryStore } from 'nestjs-acp';
import { sqliteStore } from 'nestjs-acp/sql';
import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { numbers } from '../fixtures/keeper-agent.js';
import { expireLeases } from '../support/leases.js';
import { Peer, streamTo } from '../support/peer.js';
import { skipPostgres } from '../support/postgres.js';
import { built, scratchFolder, startProcess } from '../support/process.js';
import { lazyPostgres, startKeeper, transcript } from './support.js';

const SERVER = built('fixtures/durable-server.js');
const postgres = lazyPostgres();

async function replica(place) {
  const server = startProcess([SERVER, place]);
  const url = `ws://${await server.address()}/acp`;
  return { ...server, connect: () => Peer.open(streamTo(url)) };
}

/** Starts a turn that stops in a tool call, and waits until a second client has seen that stored. */
async function stuckTurn(peer, other) {
  const sessionId = await peer.newSession();
  await peer.prompt(sessionId, 'first');
  const running = peer.prompt(sessionId, 'count 50; tool');
  await expect.poll(() => peer.updates('tool_call')).toHaveLength(1);
  await other.load(sessionId);
  await expect.poll(() => other.updates('tool_call')).toHaveLength(1);
  return { sessionId, running };
}

const CUT_OFF = [
  'user: first',
  'agent: Echo: first',
  'user: count 50; tool',
  `agent: ${numbers(50)}`,
  'tool: in_progress',
  'tool: failed',
];

describe('stdio processes that share a SQLite file', () => {
  const editor = (path) => startProcess([SERVER, path, '--stdio']);

  it('load what a killed one stored, with its tool calls failed, and prompt again', async () => {
    const path = join(scratchFolder(), 'sessions.db');
    const [doomed, watcher, next] = [editor(path), editor(path), editor(path)];
    const watching = await watcher.connect();
    const { sessionId } = await stuckTurn(await doomed.connect(), watching);
    watcher.child.kill('SIGKILL');
    doomed.child.kill('SIGKILL');
    await Promise.all([watcher, doomed].map(({ child }) => once(child, 'exit')));
    expireLeases(path);

    const peer = await next.connect();
    await peer.load(sessionId);
    expect(transcript(peer)).toEqual(CUT_OFF);
    expect(await peer.ask(sessionId, 'again')).toBe('Echo: again');
  });

  it("stream at once, and see each other's sessions", async () => {
    const path = join(scratchFolder(), 'sessions.db');
    const peers = await Promise.all([1, 2, 3].map(() => editor(path).connect()));
    const ids = await Promise.all(peers.map((peer) => peer.newSession()));
    await Promise.all(peers.map((peer, index) => peer.prompt(ids[index], 'count 300 1')));
    await peers[0].load(ids[2]);
    expect(peers[0].text(ids[2])).toBe(numbers(300));
    expect((await peers[1].request('session/list')).sessions).toHaveLength(3);
  });
});

describe.skipIf(skipPostgres)('replicas on PostgreSQL', () => {
  async function pair() {
    const url = await (await postgres()).createDatabase();
    const [first, second] = await Promise.all([replica(url), replica(url)]);
    const [peer, other] = [await first.connect(), await second.connect()];
    return { first, second, peer, other, ...(await stuckTurn(peer, other)) };
  }

  it("take over a killed one's session, and tell those who were following", async () => {
    const { first, other, sessionId } = await pair();
    first.child.kill('SIGKILL');
    await expect.poll(() => transcript(other), { timeout: 30_000 }).toEqual(CUT_OFF);
    expect(await other.ask(sessionId, 'again')).toBe('Echo: again');
  });

  it('let a paused one write nothing once its session is taken', async () => {
    const { first, second, other, sessionId, running } = await pair();
    first.child.kill('SIGSTOP');
    await expect.poll(() => transcript(other), { timeout: 30_000 }).toEqual(CUT_OFF);
    await other.prompt(sessionId, 'again');
    first.child.kill('SIGCONT');
    await expect(running).rejects.toThrow('another process has taken it over');

    for (const server of [first, second]) {
      const reader = await server.connect();
      await reader.load(sessionId);
      expect(transcript(reader)).toEqual([...CUT_OFF, 'user: again', 'agent: Echo: again']);
    }
  });

  it('fail the turn while the database is down, and recover with it', async () => {
    const { first, peer, other, sessionId, running } = await pair();
    const database = await postgres();
    await database.stop('immediate');
    const error = await running.catch((failure) => failure);
    expect(error).toMatchObject({
      code: -32603,
      message: expect.stringContaining('the session store failed'),
    });
    expect(error.message).not.toContain('127.0.0.1');
    await expect(peer.newSession()).rejects.toThrow('the session store failed');
    await database.start();

    await expect
      .poll(() => peer.prompt(sessionId, 'again').catch(() => {}))
      .toEqual({ stopReason: 'end_turn' });
    await expect
      .poll(() => transcript(other))
      .toEqual([...CUT_OFF, 'user: again', 'agent: Echo: again']);
    expect(first.child.exitCode).toBeNull();
  });
});

describe('a store whose disk fills up', () => {
  it('fails the turn with the cause, and the session goes on once there is room', async () => {
    const store = memoryStore();
    const write = store.write.bind(store);
    let isFull = false;
    store.write = (...args) =>
      isFull
        ? Promise.reject(Object.assign(new Error('/secret/path'), { code: 'ENOSPC' }))
        : write(...args);
    const { connect, logs } = await startKeeper(store);
    const peer = await connect();
    const sessionId = await peer.newSession();
    const running = peer.prompt(sessionId, 'count 100000 1');
    await expect.poll(() => peer.text().length).toBeGreaterThan(200);
    isFull = true;
    await expect(running).rejects.toThrow(
      /^Internal error: the session store failed: the disk is full$/,
    );
    await expect(peer.prompt(sessionId, 'lost')).rejects.toThrow('the disk is full');
    await expect(peer.request('session/set_mode', { sessionId, modeId: 'auto' })).rejects.toThrow(
      'the disk is full',
    );
    expect(logs.join()).toContain('/secret/path');

    isFull = false;
    expect(JSON.parse(await peer.ask(sessionId, 'show')).modeId).toBe('ask');
    const reader = await connect();
    await reader.load(sessionId);
    const [, cutOff, ...rest] = transcript(reader);
    expect(`agent: ${numbers(100_000)}`.startsWith(cutOff)).toBe(true);
    expect(rest).toEqual(['user: show', expect.stringContaining('modeId')]);
  });
});

describe('a database of format 1', () => {
  it('opens whole', async () => {
    const path = join(scratchFolder(), 'sessions.db');
    copyFileSync(new URL('../fixtures/sessions-format-1.sqlite', import.meta.url), path);
    const { connect } = await startKeeper(sqliteStore(path));
    const [local, ada] = [await connect({ over: 'memory' }), await connect()];

    const [finished] = (await ada.request('session/list')).sessions;
    expect(finished).toMatchObject({
      cwd: '/work',
      title: 'NUL \0 lone \ud83d',
      additionalDirectories: ['/more'],
    });
    await ada.load(finished.sessionId);
    expect(transcript(ada)).toEqual([
      'user: NUL \0 lone \ud83d',
      'user: image',
      'agent: Echo: NUL \0 lone \ud83d',
      'user: count 20; tool',
      `agent: ${numbers(20)}`,
      'tool: in_progress',
      'tool: completed',
    ]);
    expect(JSON.parse(await ada.ask(finished.sessionId, 'show'))).toEqual({
      modeId: 'auto',
      config: { size: 'large' },
      cwd: '/work',
      state: { born: true, turns: 3, note: 'kept' },
    });
    expect(ada.updates('available_commands_update')).toHaveLength(1);

    const [killed] = (await local.request('session/list')).sessions;
    await local.load(killed.sessionId);
    expect(transcript(local)).toEqual(CUT_OFF);
  });
});
