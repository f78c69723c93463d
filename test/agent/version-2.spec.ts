import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { memoryStore, RequestError } from 'nestjs-acp';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { pausable } from '../sessions/pausable-store.js';
import { startKeeper, transcript } from '../sessions/support.js';
import { gate, memoryStream, startApp } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { scratchFolder } from '../support/process.js';
import { agentOf, chunk, modesOf, select, serve } from './support.js';

const BOTH = { protocolVersions: [1, 2] };
const V2 = { version: 2 };

async function serveV2(handlers, acp = {}) {
  const started = await serve(handlers, { ...BOTH, client: V2, ...acp });
  return { ...started, id: await started.peer.newSession() };
}

const keeper = (store = memoryStore()) => startKeeper(store, { acp: BOTH });

describe('choosing the version', () => {
  /** Gives a function that initializes with a version, or else sends a request, and tells the outcome. */
  async function unconnected(protocolVersions, handlers = {}) {
    const agents = { test: agentOf(handlers) };
    const { app } = await startApp({ acp: { agents, protocolVersions } });
    const { readable, writable } = await memoryStream(app);
    const [reader, writer] = [readable.getReader(), writable.getWriter()];
    return async (step, id: any = 1) => {
      const [method, params] =
        typeof step === 'number'
          ? ['initialize', { protocolVersion: step, info: { name: 'a', version: '1' } }]
          : step;
      await writer.write({ jsonrpc: '2.0', id, method, params });
      const { result, error } = ((await reader.read()) as any).value;
      return error?.code ?? result.protocolVersion ?? 'ok';
    };
  }

  const LIST = ['session/list', {}];
  const invalid = (protocolVersion) => ['initialize', { protocolVersion }];

  it.each<any>([
    [undefined, [LIST, 2], [-32600, 1]],
    [undefined, [0], [1]],
    [
      [1, 2],
      [LIST, 1, LIST],
      [-32600, 1, -32601],
    ],
    [
      [1, 2],
      [2, LIST],
      [2, 'ok'],
    ],
    [[1, 2], [65535], [2]],
    [
      [1, 2],
      [0, 2],
      [-32022, 2],
    ],
    [[2], [1, 2], [-32022, 2]],
    // A failed one settles nothing.
    [
      [1, 2],
      [invalid('one'), LIST, 2],
      [-32602, -32600, 2],
    ],
    [
      [1, 2],
      [invalid(2), 1],
      [-32602, 1],
    ],
    [
      [1, 2],
      [2, invalid('one'), LIST],
      [2, -32602, 'ok'],
    ],
    // It can be repeated, until another request has come.
    [
      [1, 2],
      [2, 2, 1, LIST],
      [2, 2, 1, -32601],
    ],
    [
      [1, 2],
      [2, LIST, 2],
      [2, 'ok', -32600],
    ],
  ])('an agent with %j answers %j with %j', async (versions, steps, answers) => {
    const ask = await unconnected(versions);
    const given = [];
    for (const step of steps) given.push(await ask(step));
    expect(given).toEqual(answers);
  });

  it('is not fixed or changed by an initialize whose handler fails', async () => {
    const ask = await unconnected([1, 2], {
      onInitialize({ protocolVersion }) {
        if (protocolVersion === 1) throw RequestError.authRequired();
      },
      '_test/notices': (_, { capabilities }) => ({ protocolVersion: capabilities.notices }),
    });
    expect([await ask(1), await ask(2), await ask(1)]).toEqual([-32000, 2, -32000]);
    expect([await ask(LIST), await ask(['_test/notices'])]).toEqual(['ok', true]);
    expect(await ask(LIST, 1.5)).toBe(-32600);
  });

  it('refuses a version that there is not', async () => {
    await expect(serve({}, { protocolVersions: [3] })).rejects.toThrow('protocolVersions');
  });
});

describe('a version 2 turn', () => {
  it('is echoed, runs, waits for a question, and ends', async () => {
    const { connect } = await keeper();
    const peer = await connect(V2);
    const id = await peer.newSession();
    peer.wire.length = 0;
    expect(await peer.ask(id, 'hi; ask')).toBe('Echo: hi[true]');
    expect(peer.states()).toEqual(['running', 'requires_action', 'running', 'end_turn']);
    const { messageId } = peer.wire.find(({ result }) => result).result;
    expect(peer.updates('user_message_chunk')).toMatchObject([{ messageId }]);
    expect(peer.calls('session/request_permission')).toMatchObject([
      { title: 'Go on?', subject: { type: 'tool_call', toolCall: { title: 'Go on?' } } },
    ]);
  });

  it('queues a busy session, and a cancel or a close answers what is not inserted', async () => {
    const { connect, agent } = await keeper();
    const peer = await connect(V2);
    const sessionId = await peer.newSession();
    const answers = await Promise.all(['a', 'b'].map((text) => peer.prompt(sessionId, text)));
    expect(answers).toEqual([{ stopReason: 'end_turn' }, { stopReason: 'end_turn' }]);
    for (const stop of [
      () => peer.cancel(sessionId),
      () => peer.request('session/close', { sessionId }),
    ]) {
      await peer.submit(sessionId, 'wait');
      const held = peer.submit(sessionId, 'held').catch(({ code }) => code);
      await stop();
      expect(await held).toBe(-32800);
    }
    // The close's answer has come behind it.
    expect(peer.states().slice(-2)).toEqual(['running', 'cancelled']);
    expect(agent.prompts).toEqual(['a', 'b', 'wait', 'wait']);
  });

  it('gives a held prompt back on $/cancel_request, and leaves the turn alone', async () => {
    const release = gate();
    const { peer, id } = await serveV2({ onPrompt: (_, turn) => release.then(() => turn.text) });
    const running = peer.prompt(id, 'first');
    const stop = new AbortController();
    const held = peer.submit(id, 'held', {}, { cancellationSignal: stop.signal });
    stop.abort();
    await expect(held).rejects.toMatchObject({ code: -32800 });
    release.open();
    await running;
    expect(await peer.ask(id, 'last')).toBe('last');
    expect(peer.text()).toBe('firstlast');
  });

  it('is refused by a guard before it is inserted, and can be answered by an interceptor', async () => {
    const textOf = (context) => context.getParams().prompt?.[0].text;
    const { connect } = await startApp({
      acp: { ...BOTH, agents: { test: agentOf({}) }, globalEnhancers: ['guards', 'interceptors'] },
      providers: [
        { provide: APP_GUARD, useValue: { canActivate: (context) => textOf(context) !== 'no' } },
        {
          provide: APP_INTERCEPTOR,
          useValue: {
            intercept: (context, next) => (textOf(context) ? of('Cached') : next.handle()),
          },
        },
      ],
    });
    const peer = await connect(V2);
    const id = await peer.newSession();
    await expect(peer.submit(id, 'no')).rejects.toMatchObject({ code: 403 });
    expect(peer.updates()).toEqual([]);
    expect(await peer.ask(id, 'yes')).toBe('Cached');
    expect(peer.states()).toEqual(['running', 'end_turn']);
  });

  it('ends with an error when its store fails, and goes on afterwards', async () => {
    const link = pausable(memoryStore());
    const peer = await (await keeper(link.store)).connect(V2);
    const id = await peer.newSession();
    const running = peer.prompt(id, 'count 100000 1');
    await expect.poll(() => peer.text()).not.toBe('');
    link.before = () => Promise.reject(new Error('down'));
    await expect(running).rejects.toThrow('the session store failed');
    link.before = undefined;
    await peer.prompt(id, 'again');
    expect(peer.states()).toEqual(['running', 'error', 'running', 'end_turn']);
  });

  it.each([
    [[]],
    [[{ type: '_hologram' }]],
    [[{ type: 'audio', data: '', mimeType: 'audio/wav' }]],
  ])('is refused with the content %j', async (content) => {
    const { peer, id } = await serveV2({});
    await expect(peer.submit(id, content)).rejects.toMatchObject({ code: -32602 });
  });
});

describe('an idempotency key', () => {
  it.each(['no store', 'a store'])('holds beyond the last few turns, with %s', async (kind) => {
    const [ran, store] = [[], kind === 'a store' ? memoryStore() : undefined];
    const start = async () =>
      (
        await serve(
          { onPrompt: (_, turn) => void ran.push(turn.text) },
          { ...BOTH, client: V2, sessions: store && { store } },
        )
      ).peer;
    let peer = await start();
    const id = await peer.newSession();
    const send = (text) => peer.submit(id, text, { idempotencyKey: `key ${text}` });
    const [first, twin] = await Promise.all([send('first'), send('first')]);
    expect(twin).toBe(first);
    expect(first).not.toContain('key');
    for (let i = 0; i < 20; i++) await peer.prompt(id, `${i}`);
    if (store) await (peer = await start()).resume(id);
    peer.wire.length = 0;
    expect(await send('first')).toBe(first);
    await peer.prompt(id, 'last');
    expect(ran.filter((text) => text === 'first')).toHaveLength(1);
    expect(peer.states()).toEqual(['running', 'end_turn']);
    for (const idempotencyKey of ['', 'x'.repeat(256)]) {
      await expect(peer.submit(id, 'a', { idempotencyKey })).rejects.toMatchObject({
        code: -32602,
      });
    }
  });
});

describe('one history for both versions', () => {
  it('goes on in either, and both follow one live turn', async () => {
    const { connect, agent } = await keeper();
    const [old, peer] = [await connect(), await connect(V2)];
    const id = await old.newSession();
    await old.prompt(id, 'count 3');
    await peer.load(id);
    expect(peer.outline.slice(1, 9)).toEqual([
      'user_message',
      'user_message_chunk',
      'agent_message',
      'agent_message_chunk',
      'session_info_update',
      'replay_complete',
      'state_update',
      'answer',
    ]);
    const release = (agent.gate = gate());
    const running = peer.prompt(id, 'tool; bye');
    await expect.poll(() => old.updates('tool_call')).toHaveLength(1);
    await expect(old.prompt(id, 'busy')).rejects.toMatchObject({ code: -32600 });
    const late = await connect(V2);
    await late.resume(id);
    expect(late.outline.slice(1, 4)).toEqual(['session_info_update', 'state_update', 'answer']);
    release.open();
    await running;
    await expect.poll(() => late.states()).toEqual(['running', 'end_turn']);

    const idsIn = (it) => [
      ...new Set(it.updates('agent_message_chunk').map(({ messageId }) => messageId)),
    ];
    const [again, reader] = [await connect(V2), await connect()];
    await Promise.all([again.load(id), reader.load(id)]);
    expect(idsIn(again)).toEqual(idsIn(peer));
    expect(transcript(reader)).toEqual([
      'user: count 3',
      'agent: 0 1 2 ',
      'user: tool; bye',
      'tool: in_progress',
      'tool: completed',
      'agent: Echo: bye',
    ]);
  });

  it('asks clients of both, and withdraws the question from the slower', async () => {
    const { connect } = await keeper();
    const old = await connect({
      handlers: { 'session/request_permission': choose('reject_once') },
    });
    const peer = await connect({ ...V2, handlers: { 'session/request_permission': never } });
    const id = await peer.newSession();
    await old.load(id);
    expect(await peer.ask(id, 'ask')).toBe('[false]');
    expect(peer.calls('$/cancel_request')).toHaveLength(1);
  });
});

describe('version 2 with no store', () => {
  it("lists, resumes and closes the connection's own sessions", async () => {
    const { peer, id } = await serveV2({});
    expect(await peer.request('session/list')).toEqual({
      sessions: [{ sessionId: id, cwd: '/work' }],
    });
    await peer.load(id);
    expect(peer.outline.slice(-3)).toEqual(['replay_complete', 'state_update', 'answer']);
    await expect(peer.resume(id, { replayFrom: { type: '_later' } })).rejects.toMatchObject({
      code: -32602,
    });
    expect(await peer.request('session/close', { sessionId: id })).toEqual({});
    await expect(peer.resume(id)).rejects.toMatchObject({ code: -32002 });
  });

  it('resumes through a load handler, without its replay', async () => {
    const { peer } = await serveV2({
      onLoadSession: (_, { session }) => session.update(chunk('old')),
    });
    await peer.resume('earlier');
    expect(await peer.ask('earlier', 'hi')).toBe('Hi');
    expect(peer.text()).toBe('Hi');
  });
});

describe("version 2's shapes", () => {
  it('are refused where an MCP server has a transport that was not advertised', async () => {
    const { peer } = await serveV2({});
    const mcpServers = [{ type: 'http', name: 'b', url: 'https://b.test' }];
    await expect(peer.newSession({ mcpServers })).rejects.toThrow('of the type "http"');
  });

  it('are given to the agent as in version 1', async () => {
    const seen = [];
    const terminal = { id: 'tui', name: 'TUI', type: 'terminal', env: { A: 'b' } };
    const { connect } = await serve(
      {
        options: {
          mcpHttp: true,
          requireAuth: true,
          authMethods: [{ id: 'key', name: 'Key' }, terminal],
        },
        promptOptions: { image: true },
        onAuthenticate: (_, context) => void (context.user = 'ada'),
        onNewSession: ({ mcpServers }, { capabilities }) =>
          void seen.push(mcpServers, capabilities),
      },
      BOTH,
    );
    const peer = await connect({ ...V2, capabilities: { auth: { terminal: {} } } });
    expect(peer.initialized.capabilities).toEqual({
      session: { prompt: { image: {} }, mcp: { stdio: {}, http: {} } },
    });
    expect(peer.initialized.authMethods).toEqual([
      { type: 'agent', methodId: 'key', name: 'Key' },
      { type: 'terminal', methodId: 'tui', name: 'TUI', env: [{ name: 'A', value: 'b' }] },
    ]);
    await peer.request('auth/login', { methodId: 'key' });
    const stdio = { name: 'a', command: '/a' };
    const mcpServers = [
      { type: 'stdio', ...stdio },
      { type: 'http', name: 'b', url: 'https://b.test' },
    ];
    await expect(peer.newSession({ mcpServers: [{ type: '_pigeon' }] })).rejects.toMatchObject({
      code: -32602,
    });
    await peer.newSession({ mcpServers });
    expect(seen).toMatchObject([
      [
        { ...stdio, args: [], env: [] },
        { type: 'http', headers: [] },
      ],
      { readTextFile: false, terminal: false, elicitationForm: false, notices: true },
    ]);
    await expect(peer.newSession({ mcpServers: [mcpServers[0], mcpServers[0]] })).rejects.toThrow(
      'same name',
    );
    await peer.request('auth/logout');
    await expect(peer.newSession()).rejects.toMatchObject({ code: -32000 });
  });

  it('have modes as an option, and plans, commands and terminals in their own form', async () => {
    const grouped = {
      ...select('model', ['s']),
      options: [{ group: 'g', name: 'G', options: [{ value: 's', name: 'S' }] }],
    };
    const { peer, id } = await serveV2({
      onNewSession: () => ({ modes: modesOf('ask', 'auto'), configOptions: [grouped] }),
      async *onPrompt(_, turn) {
        await turn.sendPlan(['Look']);
        yield { sessionUpdate: 'current_mode_update', currentModeId: 'auto' };
        const availableCommands = [{ name: 'go', description: 'Go', input: { hint: 'where' } }];
        yield { sessionUpdate: 'available_commands_update', availableCommands };
        const content = ['own', 'clients'].map((terminalId) => ({ type: 'terminal', terminalId }));
        const _meta = { terminal_output: { terminal_id: 'own', data: 'hi' } };
        yield { sessionUpdate: 'tool_call', toolCallId: 't', title: 'Run', content, _meta };
        yield {
          sessionUpdate: 'tool_call_update',
          toolCallId: 't',
          title: null,
          status: 'completed',
        };
      },
    });
    await peer.prompt(id, 'go');
    expect(peer.updates().slice(2, -1)).toEqual([
      {
        sessionUpdate: 'plan_update',
        plan: { type: 'items', planId: 'plan', entries: [expect.anything()] },
      },
      {
        sessionUpdate: 'config_option_update',
        configOptions: [
          expect.objectContaining({
            configId: 'model',
            options: [expect.objectContaining({ groupId: 'g' })],
          }),
          expect.objectContaining({ configId: 'mode', currentValue: 'auto' }),
        ],
      },
      expect.objectContaining({
        availableCommands: [
          {
            type: 'command',
            name: 'go',
            description: 'Go',
            input: { type: 'text', hint: 'where' },
          },
        ],
      }),
      { sessionUpdate: 'terminal_update', terminalId: 'own' },
      { sessionUpdate: 'terminal_output_chunk', terminalId: 'own', data: btoa('hi') },
      {
        sessionUpdate: 'tool_call_update',
        toolCallId: 't',
        title: 'Run',
        content: [{ type: 'terminal', terminalId: 'own' }],
      },
      { sessionUpdate: 'tool_call_update', toolCallId: 't', status: 'completed' },
    ]);
    await expect(peer.setMode(id, 'other')).rejects.toMatchObject({ code: -32602 });
  });

  const lines = (word, count) => Array.from({ length: count }, (_, i) => `${word} ${i}\n`).join('');

  it.each([
    [
      'two distant changes',
      'a.txt',
      lines('a', 40),
      lines('a', 40).replace('a 2', 'b').replace('a 30', 'c'),
    ],
    ['a new file', 'with space.txt', null, 'one\ntwo'],
    ['an emptied file', 'grüße "x".txt', 'one\r\ntwo\r\n', ''],
    ['a last line with no end', 'a.txt', 'one\ntwo', 'one\ntwo\n'],
    ['a whole rewrite', 'a.txt', `${lines('a', 900)}end`, lines('b', 900)],
  ])('have a patch that git applies, for %s', async (_, name, oldText, newText) => {
    const folder = scratchFolder();
    const path = join(folder, name);
    const { peer, id } = await serveV2({
      onPrompt: (_, turn) =>
        turn.tool({ title: 'Edit', diff: { path, oldText, newText } }, () => {}),
    });
    await peer.prompt(id, 'go');
    const [{ changes, patch }] = peer.updates('tool_call_update')[0].content;
    expect(changes).toEqual([{ operation: oldText === null ? 'add' : 'modify', path }]);
    if (oldText !== null) writeFileSync(path, oldText);
    // Git takes no absolute paths, so it is told to strip the folder.
    const strip = `-p${folder.split('/').length}`;
    execFileSync('git', ['apply', strip, '--whitespace=nowarn'], {
      cwd: folder,
      input: patch.text,
    });
    expect(readFileSync(path, 'utf8')).toBe(newText);
  });
});
