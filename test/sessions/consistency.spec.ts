import { ForbiddenException } from '@nestjs/common';
import { memoryStore } from 'nestjs-acp';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { chunk, serve } from '../agent/support.js';
import { gate } from '../support/app.js';
import { choose } from '../support/peer.js';
import { lazyPostgres, STORES } from './support.js';
import { MB, pair, replica } from './replicas.js';

const postgres = lazyPostgres();
const pairIn = (kind, handlers, acp = {}) => pair(kind, handlers, acp, postgres);

describe.each(STORES)('replicas in %s', (kind) => {
  it.each(['prompts', 'loads'])(
    'never store what a fenced turn did, when its client then %s',
    async (action) => {
      const [woken, done] = [gate(), gate()];
      const [a, b] = await pairIn(kind, {
        async onPrompt(_, { text, session }) {
          if (text === 'show') return JSON.stringify(session.state);
          const log = (session.state.log ??= []);
          log.push(text);
          if (text !== 'cut') return;
          await woken;
          // The handler knows nothing of the takeover, and goes on.
          log.push('late');
          session.state.late = true;
          await session.update(chunk('late'));
          await done;
        },
      });
      const [peer, other] = [await a.as('ada'), await b.as('ada')];
      const id = await peer.newSession();
      await peer.prompt(id, 'first');
      const cut = peer.prompt(id, 'cut');
      await expect.poll(async () => (await b.mine.list()).sessions[0].status).toBe('running');
      a.link.pause();
      await a.link.expire();
      await other.load(id);
      for (const text of ['b1', 'b2']) await other.prompt(id, text);
      a.link.resume();
      await expect(cut).rejects.toThrow('another process has taken it over');
      woken.open();

      if (action === 'loads') await peer.load(id);
      else await peer.prompt(id, 'show');
      done.open();
      for (const client of [peer, other]) {
        expect(await client.ask(id, 'show')).toMatch(/\{"log":\["first","b1","b2"\]\}$/);
      }
      const entries = await (await b.mine.get(id)).transcript();
      expect(JSON.stringify(entries)).not.toContain('late');
      expect(entries[3]).toMatchObject({ error: { message: expect.stringContaining('cut off') } });
    },
  );

  it.each(['bob', 'ada'])(
    "keep an old connection out of %s's new session with the same id",
    async (user) => {
      const [a, b] = await pairIn(kind, {
        onNewSession: () => ({ sessionId: 'ticket-7' }),
        onPrompt: async (_, { session }) => JSON.stringify(await session.history()),
        _read: (_, { session }) => session.history(),
      });
      const old = await a.as('ada');
      const sessionId = await old.newSession();
      a.link.pause();
      await (await b.as('ada')).request('session/delete', { sessionId });
      const newcomer = await b.as(user);
      await newcomer.prompt(await newcomer.newSession(), 'secret');
      a.link.resume();

      await expect(old.prompt(sessionId, 'hi')).rejects.toMatchObject({ code: -32002 });
      await expect(old.request('_read', { sessionId })).rejects.toMatchObject({ code: -32002 });
      expect(JSON.stringify(old.wire)).not.toContain('secret');
      expect(await newcomer.prompt(sessionId, 'on')).toEqual({ stopReason: 'end_turn' });
    },
  );

  it("store a load handler's chunk while the other runs a turn", async () => {
    const [a, b] = await pairIn(kind, {
      onLoadSession: (_, { session }) => session.update(chunk('Welcome back')),
      onPrompt: (_, turn) =>
        turn.sendThought('…').then(() => new Promise((it) => turn.onCancel(it))),
    });
    const [peer, other] = [await a.as('ada'), await b.as('ada')];
    const id = await peer.newSession();
    const running = peer.prompt(id, 'go');
    await expect.poll(() => peer.updates()).toHaveLength(1);
    await other.load(id);
    expect(other.text()).toBe('Welcome back');
    await other.cancel(id);
    expect(await running).toEqual({ stopReason: 'cancelled' });
  });

  it("don't let a handler change a state that the other has replaced", async () => {
    const count = (_, { session }) => void (session.state.count = (session.state.count ?? 0) + 1);
    const [a, b] = await pairIn(kind, {
      onCloseSession: count,
      _count: count,
      _get: (_, it) => it.session.state,
    });
    const [peer, other] = [await a.as('ada'), await b.as('ada')];
    const sessionId = await peer.newSession();
    await other.load(sessionId);
    a.link.pause();
    await other.request('_count', { sessionId });
    a.link.resume();
    await peer.request('session/close', { sessionId });
    expect(await other.request('_get', { sessionId })).toEqual({ count: 2 });
  });
});

describe.each(STORES)('a fork in %s', (kind) => {
  /** Starts a fork of 3 MB, and holds it after its first page. */
  async function halfCopied() {
    const [a, b] = await pairIn(kind, {
      onForkSession: () => ({ sessionId: 'fork' }),
      onPrompt: async function* () {
        for (let i = 0; i < 3; i++) yield MB;
      },
    });
    const [peer, other] = [await a.as('ada'), await b.as('ada')];
    const sessionId = await peer.newSession();
    await peer.prompt(sessionId, 'go');
    const [held, goOn] = [gate(), gate()];
    onTestFinished(() => goOn.open());
    a.link.before = (name, _key, position) =>
      name === 'read' && position > 0 && (held.open(), goOn);
    const fork = (client) => client.request('session/fork', { sessionId, cwd: '/work' });
    const forking = fork(peer);
    await held;
    const listed = async () =>
      (await other.request('session/list')).sessions.map((it) => it.sessionId);
    return { a, peer, other, sessionId, forking, fork, goOn, listed };
  }

  it('is absent until it is whole', async () => {
    const { peer, other, sessionId, forking, goOn, listed } = await halfCopied();
    expect(await listed()).toEqual([sessionId]);
    for (const client of [peer, other]) {
      const resuming = client.request('session/resume', { sessionId: 'fork', cwd: '/work' });
      await expect(resuming).rejects.toMatchObject({ code: -32002 });
    }
    goOn.open();
    await forking;
    await other.load('fork');
    expect(other.text().length).toBe(3 * MB.length);
  });

  it('fails, and leaves nothing, if its origin is deleted meanwhile', async () => {
    const { other, sessionId, forking, goOn, listed } = await halfCopied();
    await other.request('session/delete', { sessionId });
    goOn.open();
    await expect(forking).rejects.toMatchObject({ code: -32002 });
    expect(await listed()).toEqual([]);
  });

  it('stays absent if its process dies, and later frees its id', async () => {
    const { a, other, sessionId, fork, listed } = await halfCopied();
    a.link.pause();
    await a.link.expire();
    await expect(other.load('fork')).rejects.toMatchObject({ code: -32002 });
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    await expect.poll(() => fork(other).catch(() => {})).toMatchObject({ sessionId: 'fork' });
    expect((await listed()).sort()).toEqual([sessionId, 'fork'].sort());
  });

  it("doesn't delete a later session with its id, when its process wakes", async () => {
    const { a, other, forking, fork, goOn } = await halfCopied();
    a.link.pause();
    await a.link.expire();
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 10_000);
    onTestFinished(() => clock.mockRestore());
    await expect.poll(() => fork(other).catch(() => {})).toMatchObject({ sessionId: 'fork' });
    a.link.resume();
    goOn.open();
    await expect(forking).rejects.toThrow('another process has taken it over');
    await other.load('fork');
    expect(other.text('fork').length).toBe(3 * MB.length);
  });
});

describe.each([
  ['no store', () => ({})],
  ['a store', () => ({ sessions: { store: memoryStore() } })],
])('with %s', (_, options) => {
  it('loads that overlap see their own cwd, and change nothing if they are refused', async () => {
    const [seen, both] = [[], gate()];
    const { peer } = await serve(
      {
        async onLoadSession(_, { session }) {
          if (seen.push(session) === 2) both.open();
          await both;
          throw new ForbiddenException(session.cwd);
        },
        _where: (_, { session }) => session.cwd,
      },
      options(),
    );
    const sessionId = await peer.newSession();
    const loads = ['/a', '/b'].map((cwd) =>
      peer.load(sessionId, { cwd }).catch((it) => it.message),
    );
    expect(await Promise.all(loads)).toEqual(['/a', '/b']);
    expect(await peer.request('_where', { sessionId })).toBe('/work');
  });

  it("a kept session's updates arrive after a cancelled turn", async () => {
    let kept;
    const { peer } = await serve(
      {
        onNewSession: (_, { session }) => void (kept = session),
        onPrompt: (_, turn) => new Promise((resolve) => turn.onCancel(() => resolve(undefined))),
      },
      options(),
    );
    const id = await peer.newSession();
    await Promise.all([peer.prompt(id, 'wait'), peer.cancel(id)]);
    await kept.update(chunk('The build is done'));
    await expect.poll(() => peer.text()).toBe('The build is done');
  });
});

it("a kept session's state stays current across a reconnect and a load", async () => {
  let kept;
  const { peer, connect } = await serve(
    {
      onNewSession: (_, { session }) => void (kept = session),
      onPrompt: (_, { text, session }) => JSON.stringify(Object.assign(session.state, { text })),
      onDisconnect: () => left.open(),
    },
    { sessions: { store: memoryStore() } },
  );
  const left = gate();
  const id = await peer.newSession();
  await peer.prompt(id, 'one');
  peer.close();
  await left;
  const next = await connect();
  await next.load(id);
  await next.prompt(id, 'two');
  expect(kept.state).toEqual({ text: 'two' });
  kept.state.mine = true;
  expect(await next.ask(id, 'three')).toBe('{"text":"three","mine":true}');
});

it('forgets "always" and the MCP servers when a kept session closes', async () => {
  const kept = [];
  const { peer } = await serve(
    {
      onPrompt: (_, turn) => {
        kept.push(turn.session);
        return turn.tool({ title: 'Run', permission: { remember: 'run' } }, () => {});
      },
    },
    {
      sessions: { store: memoryStore() },
      client: { handlers: { 'session/request_permission': choose('allow_always') } },
    },
  );
  const sessionId = await peer.newSession({
    mcpServers: [{ name: 'm', command: '/m', args: [], env: [] }],
  });
  for (const text of ['asks', 'remembers']) await peer.prompt(sessionId, text);
  await peer.request('session/close', { sessionId });
  await expect.poll(() => kept[0].mcpServers).toEqual([]);
  await peer.load(sessionId);
  await peer.prompt(sessionId, 'asks again');
  expect(peer.calls('session/request_permission')).toHaveLength(2);
});

it('reads the store once for a flood of cancels', async () => {
  const store = memoryStore();
  const { link, as } = await replica(store, {});
  const peer = await as('ada');
  const id = await peer.newSession();
  const get = vi.spyOn(store, 'get');
  link.pause();
  for (let i = 0; i < 100; i++) await peer.cancel(id);
  await peer.request('_sync').catch(() => {});
  link.resume();
  await peer.prompt(id, 'hi');
  expect(get).toHaveBeenCalledTimes(1);
});

it("merges a load's state into that of the other replica's running turn", async () => {
  const release = gate();
  const [a, b] = await pair('memory', {
    onLoadSession: (_, { session }) => void (session.state.opened = true),
    async onPrompt(_, turn) {
      const { state } = turn.session;
      state.before = 1;
      await turn.sendThought('…');
      await release;
      state.after = 2;
      return JSON.stringify(turn.session.state);
    },
  });
  const session = await a.mine.create({ cwd: '/work' });
  const turn = session.prompt('go');
  await turn[Symbol.asyncIterator]().next();
  await (await b.as('ada')).load(session.id);
  release.open();
  expect(JSON.parse((await turn).text)).toEqual({ before: 1, opened: true, after: 2 });
});

it('loads a session whose close has no answer yet', async () => {
  const a = await replica(memoryStore(), {
    onPrompt: (_, turn) => (turn.text === 'big' ? MB + MB : new Promise((it) => turn.onCancel(it))),
  });
  const peer = await a.as('ada');
  const sessionId = await peer.newSession();
  await peer.prompt(sessionId, 'big');
  const steps = [peer.prompt(sessionId, 'wait'), peer.request('session/close', { sessionId })];
  await Promise.all([...steps, peer.load(sessionId)]);
  expect(await peer.prompt(sessionId, 'big')).toEqual({ stopReason: 'end_turn' });
});
