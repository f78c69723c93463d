import { APP_GUARD } from '@nestjs/core';
import {
  AcpAgent,
  DeleteSession,
  ForkSession,
  ListSessions,
  LoadSession,
  memoryStore,
  NewSession,
  Prompt,
  RequestError,
} from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { agentOf, chunk } from '../agent/support.js';
import { startApp } from '../support/app.js';
import { KeeperAgent, numbers } from '../fixtures/keeper-agent.js';
import { emptyStore, lazyPostgres, startKeeper, STORES, transcript } from './support.js';

const postgres = lazyPostgres();
const where = { cwd: '/work', mcpServers: [] };

describe.each(STORES)('sessions in %s', (kind) => {
  async function start(options?) {
    const store = await emptyStore(kind, postgres);
    const server = await startKeeper(store(), options);
    const peer = await server.connect();
    const restart = async () => (
      await server.close(),
      (await startKeeper(store(), options)).connect()
    );
    return { ...server, store, peer, restart, sessionId: await peer.newSession() };
  }

  it.each(['session/load', 'session/resume'])(
    'shows guards the directory of a %s',
    async (method) => {
      const canActivate = (context) => context.getContext().session?.cwd !== '/etc';
      const { peer, sessionId } = await start({
        providers: [KeeperAgent, { provide: APP_GUARD, useValue: { canActivate } }],
      });
      await expect(
        peer.request(method, { ...where, sessionId, cwd: '/etc' }),
      ).rejects.toMatchObject({ code: 403 });
      expect((await peer.request('session/list')).sessions).toMatchObject([{ cwd: '/work' }]);
      await peer.request(method, { ...where, sessionId });
    },
  );

  it('keeps prompts apart that got no answer', async () => {
    const store = (await emptyStore(kind, postgres))();
    const agents = { silent: agentOf({ onPrompt: () => {} }) };
    const peer = await (await startApp({ acp: { agents, sessions: { store } } })).connect();
    const sessionId = await peer.newSession();
    await peer.prompt(sessionId, [chunk('a').content, chunk('b').content]);
    await peer.prompt(sessionId, 'c');
    await peer.load(sessionId);
    const [a, b, c] = peer.updates('user_message_chunk').map(({ messageId }) => messageId);
    expect([a, b, c]).toEqual([expect.any(String), a, expect.not.stringContaining(a)]);
  });

  it('replays the conversation after a restart, before the answer, with state, mode and config', async () => {
    const { peer, sessionId, restart, agent } = await start();
    const odd = "NUL \0, lone \ud83d, ');DROP TABLE --";
    agent.gate = Promise.resolve();
    await peer.prompt(sessionId, [
      { type: 'text', text: odd },
      { type: 'image', data: 'AA==', mimeType: 'image/png' },
    ]);
    await peer.prompt(sessionId, 'count 300; tool');
    await peer.request('session/set_mode', { sessionId, modeId: 'auto' });
    await peer.request('session/set_config_option', {
      sessionId,
      configId: 'size',
      value: 'large',
    });
    await peer.request('_keeper/remember', { sessionId, note: odd });
    await peer.request('_keeper/say', { sessionId, text: 'Later' });

    const next = await restart();
    const loaded = await next.load(sessionId);
    expect(transcript(next)).toEqual([
      `user: ${odd}`,
      'user: image',
      `agent: Echo: ${odd}`,
      'user: count 300; tool',
      `agent: ${numbers(300)}`,
      'tool: in_progress',
      'tool: completed',
      'agent: Later',
    ]);
    expect(next.updates('agent_message_chunk')).toHaveLength(3);
    expect(loaded).toMatchObject({
      modes: { currentModeId: 'auto' },
      configOptions: [{ currentValue: 'large' }, { category: 'mode', currentValue: 'auto' }],
    });
    expect(JSON.parse(await next.ask(sessionId, 'show'))).toEqual({
      modeId: 'auto',
      config: { size: 'large' },
      cwd: '/work',
      state: { born: true, turns: 3, note: odd },
    });
    expect(next.outline.slice(-5, -2)).toEqual([
      'agent_message_chunk',
      'answer',
      'available_commands_update',
    ]);
  });

  it("treats another owner's session as a missing one", async () => {
    const { connect, peer, sessionId } = await start();
    const other = await connect({ as: 'bob' });
    for (const method of ['load', 'resume', 'fork']) {
      const errorFor = (id) =>
        other
          .request(`session/${method}`, { sessionId: id, ...where })
          .catch(({ code, message }) => ({ code, message }));
      expect(await errorFor(sessionId)).toEqual({ code: -32002, message: 'Resource not found' });
      expect(await errorFor('missing')).toEqual(await errorFor(sessionId));
    }
    expect(await other.request('session/list')).toEqual({ sessions: [] });
    expect(await other.request('session/delete', { sessionId })).toEqual({});
    expect(await other.request('session/close', { sessionId })).toEqual({});
    expect(await peer.ask(sessionId, 'still here')).toBe('Echo: still here');
  });

  it('lists in pages, by cwd, with titles and times, and refuses a cursor that it never gave', async () => {
    const { peer, sessionId, connect } = await start();
    const others = [];
    for (let i = 0; i < 60; i++)
      others.push(await peer.newSession({ cwd: '/other', additionalDirectories: ['/more'] }));
    await peer.prompt(sessionId, '  A title\r\nand more');
    const first = await peer.request('session/list');
    const second = await peer.request('session/list', { cursor: first.nextCursor });
    const all = [...first.sessions, ...second.sessions];
    expect(all).toHaveLength(61);
    expect(new Set(all.map((it) => it.sessionId))).toEqual(new Set([sessionId, ...others]));
    expect(second.nextCursor).toBeUndefined();
    expect(all.at(-1)).toMatchObject({ cwd: '/other', additionalDirectories: ['/more'] });
    const { sessions } = await peer.request('session/list', { cwd: '/work' });
    expect(sessions).toEqual([
      { sessionId, cwd: '/work', title: 'A title', updatedAt: expect.stringMatching(/Z$/) },
    ]);
    for (const params of [
      { cursor: 'x' },
      { cursor: `${first.nextCursor}x` },
      { cwd: 'relative' },
    ]) {
      await expect(peer.request('session/list', params)).rejects.toMatchObject({ code: -32602 });
    }
    const other = await connect({ as: 'bob' });
    await expect(other.request('session/list', { cursor: first.nextCursor })).rejects.toMatchObject(
      { code: -32602 },
    );
  });

  it('resumes with no history, closes without deleting, and deletes a running session', async () => {
    const { peer, sessionId, connect } = await start();
    await peer.prompt(sessionId, 'one');
    await peer.request('session/close', { sessionId });
    await expect(peer.prompt(sessionId, 'two')).rejects.toMatchObject({ code: -32002 });

    const next = await connect();
    await next.request('session/resume', { sessionId, cwd: '/moved' });
    expect(transcript(next)).toEqual([]);
    expect(JSON.parse(await next.ask(sessionId, 'show'))).toMatchObject({
      cwd: '/moved',
      state: { turns: 2 },
    });
    const running = next.prompt(sessionId, 'tool');
    await expect.poll(() => next.updates('tool_call')).toHaveLength(1);
    expect(await peer.request('session/delete', { sessionId })).toEqual({});
    expect(await running).toEqual({ stopReason: 'cancelled' });
    await expect(next.prompt(sessionId, 'three')).rejects.toMatchObject({ code: -32002 });
    expect(await peer.request('session/list')).toEqual({ sessions: [] });
  });

  it('forks the history and the state, also in mid-turn, and the two then part', async () => {
    const { peer, sessionId, connect, agent } = await start();
    await peer.request('session/set_mode', { sessionId, modeId: 'auto' });
    await peer.prompt(sessionId, 'flood 2500');
    const running = peer.prompt(sessionId, 'tool');
    await expect.poll(() => peer.updates('tool_call')).toHaveLength(1);
    const fork = await peer.request('session/fork', { sessionId, ...where });
    expect(fork.modes.currentModeId).toBe('auto');
    await peer.cancel(sessionId);
    await running;
    await peer.prompt(fork.sessionId, 'only in the fork');

    const [a, b] = [await connect(), await connect()];
    await a.load(sessionId);
    await b.load(fork.sessionId);
    expect(transcript(b).slice(0, 5)).toEqual(transcript(a).with(4, 'tool: failed'));
    expect(transcript(b).slice(5)).toEqual([
      'user: only in the fork',
      'agent: Echo: only in the fork',
    ]);
    expect(agent.prompts).toHaveLength(3);
  });

  it('stores no secret of an MCP server', async () => {
    const { peer, store } = await start();
    const mcpServers = [
      { name: 'a', command: '/a', args: [], env: [{ name: 'KEY', value: 's3cret' }] },
      {
        type: 'http',
        name: 'b',
        url: 'https://b.test',
        headers: [{ name: 'Authorization', value: 's3cret' }],
      },
    ];
    const id = await peer.newSession({ mcpServers });
    await peer.prompt(id, 'hi');
    const reader = store();
    await reader.open?.();
    const key = { agent: 'keeper', id };
    const stored = JSON.stringify([await reader.get(key), await reader.read(key, 0)]);
    await reader.close?.();
    expect(stored).toContain('Echo: hi');
    expect(stored).not.toContain('s3cret');
  });

  it('fails the turn that passes maxBytes, and keeps what came before', async () => {
    const { peer, sessionId, connect } = await start({ sessions: { maxBytes: 50_000 } });
    await expect(peer.prompt(sessionId, 'flood 100')).rejects.toThrow('sessions.maxBytes (50000)');
    await expect(peer.prompt(sessionId, 'x'.repeat(2000))).rejects.toThrow('sessions.maxBytes');
    const next = await connect();
    await next.load(sessionId);
    expect(next.text()).toBe(peer.text());
    expect(next.text()).toHaveLength(49_000);
  });

  it('deletes idle sessions after the retention, but not one with a running turn', async () => {
    const { peer, sessionId } = await start({ sessions: { retention: 1500 } });
    void peer.prompt(sessionId, 'wait');
    const idle = await peer.newSession();
    await expect
      .poll(async () => (await peer.request('session/list')).sessions)
      .toMatchObject([{ sessionId }]);
    await expect(peer.prompt(idle, 'hi')).rejects.toMatchObject({ code: -32002 });
    await peer.cancel(sessionId);
  });
});

describe('stored sessions', () => {
  it('need a user on the network, unless they are anonymous; stdio has one local owner', async () => {
    const acp = { sessions: { store: memoryStore() } };
    const strict = await startApp({ platform: 'express', providers: [KeeperAgent], acp });
    const stranger = await strict.connect();
    await expect(stranger.newSession()).rejects.toMatchObject({ code: -32000 });
    await expect(stranger.request('session/list')).rejects.toMatchObject({ code: -32000 });
    const local = await (await strict.connect({ over: 'memory' })).newSession();
    await (await strict.connect({ over: 'memory' })).load(local);
    const namedLocal = await strict.connect({ over: 'memory', user: { id: 'local' } });
    await expect(namedLocal.load(local)).rejects.toMatchObject({ code: -32002 });

    const open = await startApp({
      platform: 'express',
      providers: [KeeperAgent],
      acp: { sessions: { ...acp.sessions, anonymous: true } },
    });
    const id = await (await open.connect()).newSession();
    expect((await (await open.connect()).request('session/list')).sessions).toMatchObject([
      { sessionId: id },
    ]);
  });

  it('give the agent its history, and undo a state that is no JSON', async () => {
    const { connect } = await startKeeper(memoryStore());
    const peer = await connect();
    const id = await peer.newSession();
    await peer.prompt(id, 'count 3 50');
    const history = JSON.parse(await peer.ask(id, 'history'));
    expect(history.map(({ content }) => content.text)).toEqual(['count 3 50', '0 1 2 ', 'history']);
    await expect(peer.prompt(id, 'bigint')).rejects.toThrow(
      "session.state can't be turned into JSON",
    );
    expect(JSON.parse(await peer.ask(id, 'show')).state).toEqual({ born: true, turns: 4 });
  });

  it("run the class's own handlers after the ownership check, and lay their results over", async () => {
    const seen = [];
    @AcpAgent({ name: 'own' })
    class Own {
      @NewSession() create({ _meta }) {
        if (_meta?.refuse) throw new RequestError(1, 'No');
        return { sessionId: _meta?.id };
      }
      @LoadSession() load(_, { session }) {
        seen.push(`load ${session.id}`);
        return { _meta: { own: true } };
      }
      @ForkSession() async fork(_, { session }) {
        seen.push(`fork ${(await session.history()).length}`);
        return { sessionId: 'copy' };
      }
      @ListSessions() list() {
        return { _meta: { own: true } };
      }
      @DeleteSession() remove({ sessionId }) {
        if (sessionId === 'copy') throw new RequestError(2, 'Keep it');
      }
      @Prompt() prompt() {
        return 'Hi';
      }
    }
    const { connect } = await startKeeper(memoryStore(), { providers: [Own] });
    const [ada, bob] = [await connect(), await connect({ as: 'bob' })];
    await ada.prompt(await ada.newSession({ _meta: { id: 'mine' } }), 'Hello');
    await expect(ada.newSession({ _meta: { refuse: true } })).rejects.toThrow('No');
    await expect(bob.newSession({ _meta: { id: 'mine' } })).rejects.toMatchObject({ code: -32603 });
    await expect(bob.load('mine')).rejects.toMatchObject({ code: -32002 });
    expect(await ada.load('mine')).toEqual({ _meta: { own: true } });
    await ada.request('session/fork', { sessionId: 'mine', ...where });
    await expect(ada.request('session/delete', { sessionId: 'copy' })).rejects.toThrow('Keep it');
    await ada.request('session/delete', { sessionId: 'mine' });
    expect(await ada.request('session/list')).toMatchObject({
      sessions: [{ sessionId: 'copy' }],
      _meta: { own: true },
    });
    expect(seen).toEqual(['load mine', 'fork 2']);
  });

  it('take updates between turns in order, also after every client has gone, but none from a cancelled turn', async () => {
    let kept;
    const agent = agentOf({
      onPrompt: (_, turn) => {
        kept = turn.session;
        return turn.text === 'wait' ? new Promise((resolve) => turn.onCancel(resolve)) : 'Hi. ';
      },
    });
    const { connect } = await startApp({
      acp: { agents: { agent }, sessions: { store: memoryStore() } },
    });
    const first = await connect();
    const id = await first.newSession();
    const waiting = first.prompt(id, 'wait');
    await expect.poll(() => kept).toBeDefined();
    await Promise.all([first.cancel(id), waiting]);
    await kept.update(chunk('straggler'));
    await first.prompt(id, 'hi');
    await first.request('session/close', { sessionId: id });
    await Promise.all(Array.from({ length: 5000 }, (_, i) => kept.update(chunk(`${i} `))));

    const second = await connect();
    await second.load(id);
    await kept.update(chunk('live'));
    await expect.poll(() => second.text()).toBe(`Hi. ${numbers(5000)}live`);
  });

  it('run a turn where its own client loaded the session, and show guards that place', async () => {
    const seen = [];
    const canActivate = (context) => seen.push(context.getArgByIndex(1).session?.cwd) > 0;
    const { connect } = await startKeeper(memoryStore(), {
      providers: [KeeperAgent, { provide: APP_GUARD, useValue: { canActivate } }],
    });
    const [first, second] = [await connect(), await connect()];
    const id = await first.newSession({ cwd: '/first' });
    await second.load(id, { cwd: '/second' });
    expect([JSON.parse(await first.ask(id, 'show')).cwd, seen.at(-1)]).toEqual([
      '/first',
      '/first',
    ]);
  });

  it('count detached turns against limits.turns, for their owner alone', async () => {
    const { connect, agent } = await startKeeper(memoryStore(), {
      acp: { limits: { turns: 1 }, shutdownTimeout: 0 },
    });
    const first = await connect();
    void first.prompt(await first.newSession(), 'wait');
    await expect.poll(() => agent.prompts).toHaveLength(1);
    first.close();
    const [second, bob] = [await connect(), await connect({ as: 'bob' })];
    await expect(second.prompt(await second.newSession(), 'hi')).rejects.toThrow(
      'limits.turns (1)',
    );
    expect(await bob.ask(await bob.newSession(), 'hi')).toBe('Echo: hi');
  });
});
