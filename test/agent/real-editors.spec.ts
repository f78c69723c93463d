import { AcpAgentBuilder, memoryStore, upgradeSessionRecord } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/app.js';
import { choose } from '../support/peer.js';
import { agentOf, chunk, modesOf, select, serve, withPrompt } from './support.js';

const STORED = () => ({ sessions: { store: memoryStore() } });

describe.each([
  ['no store', () => ({})],
  ['a store', STORED],
])('with %s', (_, options) => {
  it("leaves out the MCP servers that the agent didn't advertise, with one warning", async () => {
    const seen = [];
    const note = ({ mcpServers }, { session }) =>
      void seen.push([...mcpServers, ...session.mcpServers].map(({ name }) => name).join());
    const { peer, logs } = await serve(
      {
        options: { mcpSse: true },
        onNewSession: note,
        onLoadSession: note,
        onResumeSession: note,
        onForkSession: note,
      },
      options(),
    );
    const remote = (type) => ({ type, name: type, url: 'https://m.test', headers: [] });
    const mcpServers = [
      remote('http'),
      remote('sse'),
      { name: 'io', command: '/m', args: [], env: [] },
    ];
    const sessionId = await peer.newSession({ mcpServers });
    for (const method of ['load', 'resume', 'fork']) {
      await peer.request(`session/${method}`, { sessionId, cwd: '/work', mcpServers });
    }
    expect(seen).toEqual(Array(4).fill('sse,io,sse,io'));
    expect(logs).toEqual([expect.stringContaining('MCP server over http')]);
  });

  it('never sends half a character', async () => {
    const { peer, sessionId } = await withPrompt(async (_, turn) => {
      for (const unit of 'a😀😀'.split('')) await turn.sendMessage(unit);
      await turn.sendMessage('b\ud83d');
      await turn.sendThought('\ud83e');
      await turn.sendUpdate({ ...chunk('\ude00c\ud83d'), messageId: 'm' });
      await turn.sendThought('\udd14');
    }, options());
    await peer.prompt(sessionId, 'go');
    const texts = peer.updates().map(({ content }) => content.text);
    expect(texts).toEqual(['a', '😀', '😀', 'b', '😀c', '🤔', '\uFFFD']);
  });

  it('finds a session by any spelling of its directory', async () => {
    const sessions = ['/srv/shop', 'C:\\code'].map((cwd) => ({ sessionId: cwd, cwd }));
    const acp = options();
    const { peer } = await serve(
      'sessions' in acp ? {} : { onListSessions: () => ({ sessions }) },
      acp,
    );
    for (const { cwd } of sessions) await peer.newSession({ cwd });
    const found = async (cwd) =>
      (await peer.request('session/list', { cwd })).sessions.map((it) => it.cwd);
    for (const cwd of ['/srv/shop/', '/srv/shop/.', '/srv//shop']) {
      expect(await found(cwd)).toEqual(['/srv/shop']);
    }
    for (const cwd of ['c:\\code', 'C:/code/']) expect(await found(cwd)).toEqual(['C:\\code']);
    expect(await found('/srv/Shop')).toEqual([]);
  });

  it('offers modes as a select beside other options, and keeps the two in step', async () => {
    const chosen = [];
    const { peer } = await serve(
      {
        onNewSession: () => ({
          modes: modesOf('ask', 'auto'),
          configOptions: [select('size', ['s'])],
        }),
        onSetSessionMode: ({ modeId }) => void chosen.push(modeId),
        onSetSessionConfigOption: () => void chosen.push('an option'),
        async onPrompt(_, turn) {
          await turn.sendUpdate({ sessionUpdate: 'current_mode_update', currentModeId: 'auto' });
          return JSON.stringify(turn.session.config);
        },
      },
      options(),
    );
    const { sessionId, configOptions } = await peer.request('session/new', {
      cwd: '/',
      mcpServers: [],
    });
    expect(configOptions[1]).toEqual(
      select('mode', ['ask', 'auto'], { name: 'Mode', category: 'mode' }),
    );
    const set = (value) =>
      peer.request('session/set_config_option', { sessionId, configId: 'mode', value });
    const shown = () => peer.updates('config_option_update').at(-1).configOptions[1].currentValue;

    expect((await set('auto')).configOptions[1].currentValue).toBe('auto');
    expect(peer.updates('current_mode_update')).toMatchObject([{ currentModeId: 'auto' }]);
    await expect(set('other')).rejects.toMatchObject({ code: -32602 });
    await peer.request('session/set_mode', { sessionId, modeId: 'ask' });
    expect(shown()).toBe('ask');
    expect(await peer.ask(sessionId, 'go')).toBe('{"size":"s"}');
    expect(shown()).toBe('auto');
    expect(chosen).toEqual(['auto', 'ask']);
  });
});

it('omits a list of options that is empty, or that is empty for this client', async () => {
  const flag = { id: 'fast', name: 'Fast', type: 'boolean', currentValue: true };
  for (const configOptions of [[], [flag]]) {
    const { peer } = await serve({
      onNewSession: () => ({ modes: modesOf('ask'), configOptions }),
    });
    const answer = await peer.request('session/new', { cwd: '/', mcpServers: [] });
    expect(Object.keys(answer)).toEqual(['sessionId', 'modes']);
  }
});

it('joins the halves of a character that the released format stored apart', async () => {
  const store = memoryStore();
  const key = { agent: 'test', id: 'old' };
  const data = JSON.stringify({
    state: {},
    settings: {},
    workspace: { cwd: '/work', additionalDirectories: [] },
    title: null,
    latest: {},
    running: null,
    outcomes: [],
  });
  const record = {
    owner: 'local',
    cwd: '/work',
    updatedAt: 1,
    info: '{}',
    status: 'idle',
    dueAt: null,
    position: 0,
    bytes: 0,
  };
  await store.create({ ...key, ...record, ...upgradeSessionRecord({ ...record, data }) });
  // Each is too long to be merged, and the last is on another page.
  const texts = [
    `${'a'.repeat(70_000)}\ud83d`,
    `\ude00${'b'.repeat(900_000)}\ud83d`,
    `\ude00${'c'.repeat(200_000)}`,
  ];
  let position = 0;
  const entries = texts.map((text) => ({
    position: (position += text.length),
    data: JSON.stringify({ update: chunk(text) }),
  }));
  const { epoch } = await store.acquire(key, 'test', 1000);
  await store.write(key, { holder: 'test', epoch }, { entries, position, leaseMs: 0 });

  const { peer } = await serve({}, { sessions: { store } });
  await peer.load('old');
  expect(peer.text()).toBe(texts.join(''));
  expect(peer.updates().every(({ content }) => content.text.isWellFormed())).toBe(true);
});

describe('methods outside the schema', () => {
  it('reach a handler of their name, and the client if the call says so', async () => {
    const noted = [];
    const test = new AcpAgentBuilder()
      .onPrompt(async (_, { connection }) => {
        await connection.notify('editor/ping', {}, { nonstandard: true });
        return (
          (await connection.request<any>('editor/open', { a: 1 }, { nonstandard: true })).a + ''
        );
      })
      .onExtRequest('cursor/create_plan', ({ name }) => ({ name }))
      .onExtNotification('cursor/update_todos', ({ todos }) => noted.push(todos))
      .build();
    const { connect } = await startApp({ acp: { agents: { test } } });
    const peer = await connect({ handlers: { 'editor/open': (params) => params } });
    await peer.notify('cursor/update_todos', { todos: 1 });
    expect(await peer.request('cursor/create_plan', { name: 'A' })).toEqual({ name: 'A' });
    await expect(peer.request('cursor/other')).rejects.toMatchObject({ code: -32601 });
    expect(await peer.ask(await peer.newSession(), 'go')).toBe('1');
    expect([noted, peer.calls('editor/ping')]).toEqual([[1], [{}]]);
  });

  it("can't take the place of the protocol's own", () => {
    const builder = new AcpAgentBuilder().onPrompt(() => {});
    expect(() => builder.onExtRequest('session/new', () => {}).build()).toThrow(
      'which the protocol defines',
    );
  });
});

describe('turn.tool() for another framework', () => {
  it("reports a call's name, id, result and reason", async () => {
    const { peer, sessionId } = await withPrompt(async (_, turn) => {
      await turn.sendUpdate({ sessionUpdate: 'tool_call', toolCallId: 'a', title: 'Soon' });
      const details = {
        title: 'Count',
        name: 'count',
        result: (it) => `${it} files`,
        reason: String,
      };
      await turn.tool({ ...details, toolCallId: 'a' }, () => 42);
      await turn
        .tool({ ...details, toolCallId: 'b' }, () => Promise.reject('No disk'))
        .catch(() => {});
    });
    await peer.prompt(sessionId, 'go');
    const text = (it) => [{ type: 'content', content: { type: 'text', text: it } }];
    expect(peer.updates().slice(1)).toMatchObject([
      { sessionUpdate: 'tool_call_update', toolCallId: 'a', name: 'count', status: 'in_progress' },
      { toolCallId: 'a', status: 'completed', content: text('42 files') },
      { sessionUpdate: 'tool_call', toolCallId: 'b', name: 'count' },
      { toolCallId: 'b', status: 'failed', content: text('No disk') },
    ]);
  });

  it("doesn't repeat a large diff for each step of progress, and ends on the last", async () => {
    const diff = { path: 'a', newText: 'x'.repeat(100_000) };
    const { peer, sessionId } = await withPrompt((_, turn) =>
      turn.tool({ title: 'Edit', diff }, async (call) => {
        for (let i = 0; i < 1000; i++) await call.progress(`Step ${i}`);
      }),
    );
    await peer.prompt(sessionId, 'go');
    expect(peer.updates().length).toBeLessThan(100);
    expect(peer.updates().at(-1)).toMatchObject({
      status: 'completed',
      content: [{ type: 'diff' }, { content: { text: 'Step 999' } }],
    });
  });

  it('marks a call that was refused', async () => {
    const { peer, sessionId } = await withPrompt(
      (_, turn) => turn.tool({ title: 'Delete', permission: true }, () => {}),
      { client: { handlers: { 'session/request_permission': choose('reject_once') } } },
    );
    await peer.prompt(sessionId, 'go');
    expect(peer.updates().at(-1)).toMatchObject({
      status: 'failed',
      _meta: { 'nestjs-acp/refused': true },
    });
  });
});

it("shows a delegate's made-up permission kinds as the schema's", async () => {
  const options = ['allow_persistent', 'deny_once'].map((kind) => ({
    optionId: kind,
    name: kind,
    kind,
  }));
  const target = {
    async prompt(_, { onPermission, onUpdate }) {
      const { outcome } = await onPermission({
        sessionId: 'x',
        toolCall: { toolCallId: 't' },
        options,
      });
      await onUpdate(chunk(outcome.optionId));
      return { stopReason: 'end_turn' };
    },
  };
  const test = agentOf({ onPrompt: (_, turn) => turn.delegate(target) });
  const { connect } = await startApp({ acp: { agents: { test } } });
  const peer = await connect({
    handlers: { 'session/request_permission': choose('allow_always') },
  });
  expect(await peer.ask(await peer.newSession(), 'go')).toBe('allow_persistent');
});
