import { agent as sdkApp } from '@agentclientprotocol/sdk/unstable';
import {
  AcpCapabilityError,
  AcpClient,
  localFiles,
  localTerminals,
  RequestError,
} from 'nestjs-acp';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import {
  connect,
  cwd,
  failureOf,
  KINDS,
  open,
  script,
  sdkAgent,
  serve,
  textOf,
} from './support.js';

describe.each(KINDS)('an SDK agent over %s', (kind) => {
  it('initializes, and runs a turn', async () => {
    const { client, session } = await open(kind);
    expect(client).toMatchObject({ transport: kind, state: 'connected' });
    expect(client.agent.agentInfo).toEqual({ name: 'scripted', version: '1.0.0' });
    expect(await session.prompt('héllo')).toMatchObject({
      text: 'Echo: héllo',
      stopReason: 'end_turn',
    });
    expect(client.logs).toEqual([]);
  });

  it('lists over all pages, forks, closes and deletes', async () => {
    const { agent, client, session } = await open(kind);
    const others = await Promise.all([1, 2, 3].map(() => client.newSession({ cwd: '/other' })));
    const fork = await client.forkSession({ sessionId: session.id, cwd });
    expect((await fork.prompt('x')).text).toBe('Echo: x');
    expect(await client.listSessions()).toHaveLength(5);
    await others[0].close();
    await client.deleteSession(others[1].id);
    const listed = await client.listSessions({ cwd: '/other' });
    expect(listed.map(({ sessionId }) => sessionId).sort()).toEqual(
      [others[0].id, others[2].id].sort(),
    );
    expect(agent.calls('session/close')).toHaveLength(2);
    await expect(others[0].prompt('x')).rejects.toThrow('has been closed');
  });

  it('has the whole replay when a load resolves, and none after a resume', async () => {
    const { client, session } = await open(kind);
    await session.close();
    const seen = [];
    const options = { sessionId: session.id, cwd, onUpdate: (each) => seen.push(textOf(each)) };
    const loaded = await client.loadSession({ ...options, _meta: { replay: 3000 } });
    expect(seen).toEqual(Array.from({ length: 3000 }, (_, i) => `old ${i}`));
    expect((await loaded.prompt('new')).text).toBe('Echo: new');
    await loaded.close();
    const resumed = await client.resumeSession(options);
    expect(seen).toHaveLength(3001);
    expect(resumed.modes.currentModeId).toBe('ask');
    await expect(client.loadSession({ sessionId: 'x', cwd })).rejects.toMatchObject({
      code: -32002,
    });
  });

  it('keeps modes, config options, commands and the title current', async () => {
    const { session, run } = await open(kind);
    await session.setMode('code');
    await session.setConfigOption('model', 'large');
    await session.setConfigOption('fast', true);
    expect(session.modes.currentModeId).toBe('code');
    expect(session.configOptions.map(({ currentValue }) => currentValue)).toEqual(['large', true]);
    const availableCommands = [{ name: 'test', description: 'Runs the tests' }];
    await run(
      ['update', { sessionUpdate: 'current_mode_update', currentModeId: 'ask' }],
      ['update', { sessionUpdate: 'config_option_update', configOptions: [] }],
      ['update', { sessionUpdate: 'available_commands_update', availableCommands }],
      ['update', { sessionUpdate: 'session_info_update', title: 'Tests' }],
    );
    expect(session.modes.currentModeId).toBe('ask');
    expect([session.configOptions, session.commands, session.title]).toEqual([
      [],
      availableCommands,
      'Tests',
    ]);
  });

  it('signs in once when the agent demands it', async () => {
    const agent = await sdkAgent(kind, { needsAuth: true });
    const client = await connect(agent.transport, { auth: (methods) => methods[0].id });
    await Promise.all([client.newSession({ cwd }), client.newSession({ cwd })]);
    expect(agent.calls('authenticate')).toMatchObject([{ params: { methodId: 'key' } }]);
  });

  it('signs in and out by hand', async () => {
    const client = await connect((await sdkAgent(kind, { needsAuth: true })).transport);
    await expect(client.newSession({ cwd })).rejects.toMatchObject({ code: -32000 });
    await expect(client.authenticate('oauth')).rejects.toThrow('Its auth methods are: key.');
    await client.authenticate('key');
    await client.newSession({ cwd });
    await client.logout();
    await expect(client.newSession({ cwd })).rejects.toBeInstanceOf(RequestError);
  });

  it('makes and answers extension calls', async () => {
    const agent = await sdkAgent(kind);
    const [notes, errors] = [[], []];
    const client = await AcpClient.builder()
      .withTransport(agent.transport)
      .onExtRequest('_app/double', ({ n }) => ({ n: n * 2 }), z.object({ n: z.number() }))
      .onExtRequest('_app/broken', () => Promise.reject(new Error('the password is swordfish')))
      .onExtNotification('*', (params, { method }) => notes.push([method, params]))
      .streamingErrorHandler((error) => errors.push(error.message))
      .build();
    onTestFinished(() => client.close());
    const session = await client.newSession({ cwd });
    const { _meta } = await session.prompt(
      script(
        ['notify', '_app/note', { a: 1 }],
        ['call', '_app/double', { n: 2 }],
        ['call', '_app/double', { n: 'two' }],
        ['call', '_app/broken'],
        ['call', '_app/unknown'],
      ),
    );
    expect(_meta.results).toMatchObject([
      { n: 4 },
      { code: -32602 },
      { code: -32603, message: 'Internal error' },
      { code: -32601 },
    ]);
    expect(errors).toEqual(['the password is swordfish']);
    await expect.poll(() => notes).toEqual([['_app/note', { a: 1 }]]);
    expect(await client.extRequest('_test/echo', { a: 1 })).toEqual({ a: 1 });
    await client.extNotification('_test/note', { b: 2 });
    await expect.poll(() => agent.calls('_test/note')).toMatchObject([{ params: { b: 2 } }]);
    await expect(client.extRequest('echo' as any)).rejects.toThrow('must begin with "_"');
  });

  it('answers elicitations in the modes that it advertised', async () => {
    const accept = { action: 'accept', content: { name: 'Ada' } };
    const { run } = await open(kind, { onElicitation: () => accept });
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
    const url = { mode: 'url', url: 'https://example.com', elicitationId: 'e' };
    expect(
      await run(
        ['call', 'elicitation/create', { mode: 'form', message: 'Who?', requestedSchema }],
        ['call', 'elicitation/create', { ...url, message: 'Sign in' }],
      ),
    ).toMatchObject([accept, { code: -32602 }]);
  });

  it('gives up on a call after its timeout or signal, and carries on', async () => {
    const { client } = await open(kind);
    await expect(client.extRequest('_test/hang', {}, { timeout: 20 })).rejects.toThrow(
      'no answer to _test/hang in its timeout (20 ms)',
    );
    const abort = new AbortController();
    const call = client.extRequest('_test/hang', {}, { signal: abort.signal });
    abort.abort(new Error('enough'));
    await expect(call).rejects.toThrow('enough');
    await expect(client.extRequest('_test/echo', { n: 1n })).rejects.toThrow('not JSON');
    expect(await client.extRequest('_test/echo', { n: 1 })).toEqual({ n: 1 });
  });
});

describe('capabilities', () => {
  const advertised = async (options) =>
    (await open('websocket', options)).agent.calls('initialize')[0].params;

  it('follow from the handlers', async () => {
    const bare = await advertised({});
    expect(bare.clientCapabilities).toMatchObject({
      fs: { readTextFile: false, writeTextFile: false },
      terminal: false,
    });
    expect(bare.clientCapabilities.elicitation).toBeUndefined();
    const { name, version } = JSON.parse(readFileSync('package.json', 'utf8'));
    expect(bare.clientInfo).toEqual({ name, version });

    const full = await advertised({
      files: localFiles({ readOnly: true }),
      terminals: localTerminals(),
      onElicitation: () => ({ action: 'decline' }),
      clientCapabilities: { auth: { terminal: true } },
    });
    expect(full.clientCapabilities).toMatchObject({
      fs: { readTextFile: true, writeTextFile: false },
      terminal: true,
      elicitation: { form: {} },
      auth: { terminal: true },
    });
  });

  it('are all that the client serves', async () => {
    const { run } = await open('websocket', {
      files: localFiles(),
      clientCapabilities: { fs: { readTextFile: false } },
    });
    expect(
      await run(
        ['call', 'fs/read_text_file', { path: join(cwd, 'package.json') }],
        ['call', 'terminal/create', { command: 'true' }],
      ),
    ).toMatchObject([{ code: -32601 }, { code: -32601 }]);
  });

  it("of the agent's are checked before anything is sent", async () => {
    const { agent, client, session } = await open('websocket', { agent: { capabilities: {} } });
    const existing = { sessionId: 'x', cwd };
    const mcpServers: any = [{ type: 'http', name: 'm', url: 'https://example.com', headers: [] }];
    const calls = {
      loadSession: () => client.loadSession(existing),
      'sessionCapabilities.resume': () => client.resumeSession(existing),
      'sessionCapabilities.fork': () => client.forkSession(existing),
      'sessionCapabilities.list': () => client.listSessions(),
      'sessionCapabilities.delete': () => client.deleteSession('x'),
      'sessionCapabilities.additionalDirectories': () =>
        client.newSession({ cwd, additionalDirectories: ['/x'] }),
      'mcpCapabilities.http': () => client.newSession({ cwd, mcpServers }),
      'auth.logout': () => client.logout(),
      'promptCapabilities.image': () =>
        session.prompt({ type: 'image', data: '', mimeType: 'image/png' }),
    };
    for (const [capability, call] of Object.entries(calls)) {
      const error = await failureOf(call());
      expect(error).toBeInstanceOf(AcpCapabilityError);
      expect(error.capability).toBe(capability);
    }
    await session.close();
    expect(agent.methods()).toEqual(['initialize', 'session/new']);
  });
});

it('makes a relative cwd absolute', async () => {
  const { client } = await open('websocket');
  expect((await client.newSession({ cwd: 'docs' })).cwd).toBe(join(cwd, 'docs'));
  await expect(client.newSession({} as any)).rejects.toThrow('cwd');
});

it('tells of the completion of a URL elicitation once, and of no unknown one', async () => {
  const completed = [];
  const { run } = await open('websocket', {
    onElicitation: () => ({ action: 'accept' }),
    elicitationModes: ['url'],
    onElicitationComplete: ({ elicitationId }) => completed.push(elicitationId),
  });
  const request = { mode: 'url', url: 'https://example.com', elicitationId: 'e', message: 'Go' };
  const complete = (elicitationId) => ['notify', 'elicitation/complete', { elicitationId }];
  await run(['call', 'elicitation/create', request], complete('x'), complete('e'), complete('e'));
  await run();
  expect(completed).toEqual(['e']);
});

it('stops following cursors that go in a circle', async () => {
  const agentCapabilities = { sessionCapabilities: { list: {} } };
  const { transport } = await serve('websocket', () =>
    sdkApp()
      .onRequest('initialize', () => ({ protocolVersion: 1, agentCapabilities }))
      .onRequest('session/list', () => ({ sessions: [], nextCursor: 'again' })),
  );
  await expect((await connect(transport)).listSessions()).rejects.toThrow('in a circle');
});

it("tells the agent of a RequestError from the app's own copy of the SDK", async () => {
  const copy = '../../node_modules/@agentclientprotocol/sdk/dist/core/jsonrpc.js?copy';
  const { RequestError: Theirs } = await import(copy);
  const error = new Theirs(429, 'Too many reads', { retry: 1 });
  expect(error).not.toBeInstanceOf(RequestError);
  const { run } = await open('websocket', { files: { readTextFile: () => Promise.reject(error) } });
  expect(await run(['call', 'fs/read_text_file', { path: '/a' }])).toMatchObject([
    { code: 429, message: 'Too many reads' },
  ]);
});
