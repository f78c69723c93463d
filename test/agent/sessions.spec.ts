import { NotFoundException } from '@nestjs/common';
import { RequestError } from 'nestjs-acp';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { chunk, modesOf, select, serve } from './support.js';

const commands = { sessionUpdate: 'available_commands_update', availableCommands: [] };

describe('opening a session', () => {
  it('makes the id before the handler, whose updates follow the answer', async () => {
    let seen;
    const { peer } = await serve({
      options: { additionalDirectories: true },
      async onNewSession(_, { session }) {
        seen = {
          id: session.id,
          cwd: session.cwd,
          more: session.additionalDirectories,
          servers: session.mcpServers,
        };
        await session.update(commands);
        return of({ extra: 1, _meta: { a: 1 } });
      },
    });
    const servers = [{ name: 'm', command: '/m', args: [], env: [] }];
    const answer = await peer.request('session/new', {
      cwd: 'C:\\work',
      additionalDirectories: ['/b'],
      mcpServers: servers,
    });
    expect(answer).toEqual({ sessionId: seen.id, _meta: { a: 1 } });
    expect(seen).toMatchObject({ cwd: 'C:\\work', more: ['/b'], servers });
    await expect
      .poll(() => peer.outline)
      .toEqual(['answer', 'answer', 'available_commands_update']);
  });

  it("takes the handler's own id, once, and activates nothing after an error", async () => {
    const { peer, connect } = await serve({
      onNewSession({ _meta }, { session }) {
        void session.update(commands);
        if (_meta.id === 'refused') throw new RequestError(1, 'No');
        return { sessionId: _meta.id };
      },
    });
    const open = (id, on = peer) => on.newSession({ _meta: { id } });
    expect(await open('mine')).toBe('mine');
    for (const id of ['mine', '', 7])
      await expect(open(id)).rejects.toMatchObject({ code: -32603 });
    await expect(open('refused')).rejects.toThrow('No');
    expect(peer.calls('session/update').map(({ sessionId }) => sessionId)).toEqual(['mine']);

    const other = await connect();
    await expect(other.prompt('mine', 'hi')).rejects.toMatchObject({
      code: -32002,
      data: { sessionId: 'mine' },
    });
    peer.close();
    await expect.poll(() => open('mine', other).catch(() => {})).toBe('mine');
  });

  it.each([
    [{ cwd: 'relative' }, 'cwd must be an absolute path'],
    [{ additionalDirectories: ['/a'] }, 'additionalDirectories'],
    [{ systemPrompt: { mode: 'override', content: [] } }, 'mode of system prompt'],
    [
      {
        systemPrompt: { mode: 'append', content: [{ type: 'resource_link', uri: 'a', name: 'a' }] },
      },
      'other blocks than text',
    ],
  ])('refuses %j', async (params, cause) => {
    const { peer } = await serve({ options: { systemPrompt: true } });
    await expect(peer.newSession(params)).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining(cause),
    });
    expect(
      await peer.newSession({
        systemPrompt: { mode: 'append', content: [{ type: 'text', text: 'Be brief' }] },
      }),
    ).toBeTruthy();
  });

  it('lets history through before a load is answered and not after, and never before a resume is', async () => {
    let kept;
    const replay = (_, { session }) => {
      kept = session;
      if (session.id === 'missing') throw new NotFoundException('No such session');
      void session.update(chunk('old'));
      void session.update(commands);
    };
    const { peer } = await serve({ onLoadSession: replay, onResumeSession: replay });
    expect(await peer.load('a')).toEqual({});
    await kept.update(chunk('straggler'));
    await peer.request('session/resume', { sessionId: 'b', cwd: '/work' });
    await peer.prompt('b', 'hi');
    expect(peer.outline.slice(1)).toEqual([
      'agent_message_chunk',
      'available_commands_update',
      'answer',
      'answer',
      'available_commands_update',
      'agent_message_chunk',
      'answer',
    ]);
    await expect(peer.load('missing')).rejects.toMatchObject({ code: -32002 });
    await expect(peer.prompt('missing', 'hi')).rejects.toMatchObject({ code: -32002 });
  });

  it('forks into a new session, filters a list by cwd, and needs a list to have a result', async () => {
    const sessions = [
      { sessionId: 'a', cwd: '/a', secret: 1 },
      { sessionId: 'b', cwd: '/b' },
    ];
    const { peer } = await serve({
      onForkSession() {},
      onListSessions: ({ cursor }) => (cursor ? undefined : { sessions }),
    });
    const { sessionId } = await peer.request('session/fork', { sessionId: 'a', cwd: '/a' });
    expect(await peer.ask(sessionId, 'hi')).toBe('Hi');
    expect(await peer.request('session/list', { cwd: '/a' })).toEqual({
      sessions: [{ sessionId: 'a', cwd: '/a' }],
    });
    await expect(peer.request('session/list', { cursor: 'x' })).rejects.toMatchObject({
      code: -32603,
    });
  });
});

describe('ending a session', () => {
  it.each(['close', 'delete'])(
    'by %s cancels its turn first, releases its terminals, and can be repeated',
    async (verb) => {
      const ended = [];
      const { peer } = await serve({
        async onPrompt(_, turn) {
          await turn.connection.request('terminal/create', {
            sessionId: turn.session.id,
            command: 'watch',
          });
          await new Promise((resolve) => turn.onCancel(resolve));
        },
        onCloseSession: (_, { session }) => void ended.push(session.id),
        onDeleteSession: ({ sessionId }) => {
          if (ended.push(sessionId) > 1) throw new NotFoundException();
        },
      });
      const sessionId = await peer.newSession();
      const order = [];
      void peer.prompt(sessionId, 'hi').then(({ stopReason }) => order.push(stopReason));
      await expect.poll(() => peer.calls('terminal/create')).toHaveLength(1);
      await peer.request(`session/${verb}`, { sessionId }).then(() => order.push(verb));
      expect([order, ended]).toEqual([['cancelled', verb], [sessionId]]);
      await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({ code: -32002 });
      expect(peer.calls('terminal/release')).toHaveLength(1);
      expect(await peer.request(`session/${verb}`, { sessionId })).toEqual({});
    },
  );

  it('by a disconnect aborts its turn, and then runs onDisconnect once', async () => {
    const events = [];
    const started = gate();
    const { peer, close } = await serve({
      onPrompt: (_, turn) =>
        new Promise(
          (resolve) => (turn.onCancel(() => resolve(void events.push('aborted'))), started.open()),
        ),
      onDisconnect: async ({ sessionIds }, { connection }) => {
        await connection.closed;
        events.push(sessionIds);
      },
    });
    const sessionId = await peer.newSession();
    void peer.prompt(sessionId, 'hi');
    await started;
    peer.close();
    await expect.poll(() => events).toHaveLength(2);
    await close();
    expect(events).toEqual(['aborted', [sessionId]]);
  });

  it('past limits.sessions closes the longest idle, and never a busy one', async () => {
    const closed = [];
    const { peer, logs } = await serve(
      {
        onPrompt: (_, turn) => (turn.text === 'hang' ? never() : 'Hi'),
        onCloseSession: ({ sessionId }) => void closed.push(sessionId),
      },
      { limits: { sessions: 2 }, shutdownTimeout: 0, cancelGrace: 0 },
    );
    const [a, b] = [await peer.newSession(), await peer.newSession()];
    await peer.prompt(a, 'hi');
    const c = await peer.newSession();
    expect([closed, logs]).toEqual([[b], [expect.stringContaining('limits.sessions (2)')]]);
    for (const id of [a, c]) void peer.prompt(id, 'hang');
    await expect(peer.newSession()).rejects.toThrow('limits.sessions (2)');
  });
});

describe('modes and config options', () => {
  const OFFER = {
    modes: modesOf('ask', 'auto'),
    configOptions: [
      select('mode', ['ask', 'auto'], { category: 'mode' }),
      {
        ...select('model', ['a']),
        options: [{ group: 'g', name: 'G', options: select('', ['a', 'b']).options }],
      },
      { id: 'fast', name: 'Fast', type: 'boolean', currentValue: false },
    ],
  };
  const withBooleans = {
    client: { capabilities: { session: { configOptions: { boolean: {} } } } },
  };
  const onPrompt = (_, { session }) => JSON.stringify([session.modeId, session.config]);

  async function start(handlers = {}, options?) {
    const { peer } = await serve({ onNewSession: () => OFFER, onPrompt, ...handlers }, options);
    const sessionId = await peer.newSession();
    const set = (configId, value) =>
      peer.request('session/set_config_option', {
        sessionId,
        configId,
        value,
        ...(typeof value === 'boolean' && { type: 'boolean' }),
      });
    const setMode = (modeId) => peer.request('session/set_mode', { sessionId, modeId });
    return {
      peer,
      sessionId,
      set,
      setMode,
      current: async (id = sessionId) => JSON.parse(await peer.ask(id, '?')),
    };
  }

  it('are kept with no handler, per session, with the mode option in step', async () => {
    const { peer, set, setMode, current } = await start({}, withBooleans);
    await setMode('auto');
    await set('fast', true);
    const { configOptions } = await set('model', 'b');
    expect(configOptions.map(({ currentValue }) => currentValue)).toEqual(['auto', 'b', true]);
    expect(await current()).toEqual(['auto', { mode: 'auto', model: 'b', fast: true }]);
    await set('mode', 'ask');
    expect(peer.updates().filter(({ content }) => !content)).toMatchObject([
      { sessionUpdate: 'config_option_update' },
      { sessionUpdate: 'current_mode_update', currentModeId: 'ask' },
    ]);
    expect(await current(await peer.newSession())).toEqual([
      'ask',
      { mode: 'ask', model: 'a', fast: false },
    ]);
  });

  it('refuse what was not offered, and hide boolean options from a client without them', async () => {
    const calls = [];
    const { peer, set, setMode } = await start({
      onSetSessionMode: () => void calls.push(1),
      onSetSessionConfigOption: () => void calls.push(1),
    });
    for (const refused of [
      setMode('other'),
      set('other', 'a'),
      set('model', 'g'),
      set('model', true),
      set('fast', true),
    ]) {
      await expect(refused).rejects.toMatchObject({
        code: -32602,
        message: expect.stringContaining('this session offers'),
      });
    }
    expect(calls).toEqual([]);
    await setMode('auto');
    expect(JSON.stringify(peer.wire)).not.toContain('Fast');
  });

  it('show the handler the choice, which holds only if it agrees', async () => {
    const seen = [];
    const { set, setMode, current } = await start({
      onSetSessionMode(_, { session }) {
        seen.push(session.modeId);
        throw new RequestError(1, 'No');
      },
      onSetSessionConfigOption: (_, { session }) => ({
        configOptions: [select('effort', [session.config.model])],
      }),
    });
    await expect(setMode('auto')).rejects.toThrow('No');
    await set('model', 'b');
    expect([seen, await current()]).toEqual([['auto'], ['ask', { effort: 'b' }]]);
  });

  it("follow the agent's own updates, which must be valid too", async () => {
    const { peer, sessionId, current } = await start({
      _switch: ({ to }, { session }) =>
        session.update({ sessionUpdate: 'current_mode_update', currentModeId: to }),
    });
    await peer.request('_switch', { sessionId, to: 'auto' });
    await expect(peer.request('_switch', { sessionId, to: 'other' })).rejects.toMatchObject({
      code: -32603,
    });
    expect((await current())[1].mode).toBe('auto');
    expect(peer.updates('current_mode_update')).toHaveLength(1);
  });

  it.each([
    { modes: { ...modesOf('a'), currentModeId: 'b' } },
    { configOptions: [{ ...select('x', ['a']), currentValue: 'b' }] },
    { configOptions: [select('x', ['a']), select('x', ['a'])] },
  ])('are not offered as %j', async (offer) => {
    const { peer } = await serve({ onNewSession: () => offer });
    await expect(peer.newSession()).rejects.toMatchObject({
      code: -32603,
      message: expect.stringMatching(/current|two/),
    });
  });
});
