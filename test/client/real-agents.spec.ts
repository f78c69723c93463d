import { AcpClient, AcpClientFactory, AcpModule, localFiles, localTerminals } from 'nestjs-acp';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import {
  ask,
  chunk,
  connect,
  cwd,
  failureOf,
  never,
  open,
  rawAgent,
  scratch,
  script,
  selected,
  start,
  textOf,
  unruly,
} from './support.js';

const END = { stopReason: 'end_turn' };
const optionsOf = (...kinds) => kinds.map((kind) => ({ optionId: kind, name: kind, kind }));

describe('one odd part', () => {
  it.each([
    [true, ['allow_once', 'allow_persistent', 'reject_once'], 'allow_once'],
    [true, ['allow_persistent', 'allow_always'], 'allow_always'],
    [true, ['ask_later', 'allow_persistent'], 'allow_persistent'],
    [true, ['ask_later', 'reject_once'], 'reject_once'],
    [false, ['allow_persistent', 'deny'], 'deny'],
    ['ask_later', ['ask_later', 'allow_once'], 'ask_later'],
  ])('of a permission request leaves %j to choose among %j', async (answer, kinds, chosen) => {
    const seen = [];
    const onPermission = ({ options }) => (seen.push(options), answer);
    const { client, run } = await open('websocket', { onPermission });
    const step = ask({}, optionsOf(...kinds));
    expect(await run(step, step)).toEqual([selected(chosen), selected(chosen)]);
    expect(seen[0]).toEqual(optionsOf(...kinds));
    expect(client.logs).toEqual([expect.stringContaining('other kinds of option')]);
  });

  it('may be an option without a name or an id, or a missing tool call', async () => {
    const { run } = await open('websocket', { onPermission: ({ options }) => options[0].name });
    const options = [{ name: 'No id' }, null, { optionId: 'go', kind: 'allow_once' }];
    const method = 'session/request_permission';
    expect(await run(['call', method, { options }], ['call', method, {}])).toMatchObject([
      selected('go'),
      { code: -32602, message: expect.stringContaining('options') },
    ]);
  });

  it("may be a terminal's escape sequences around a message", async () => {
    const client = await connect(unruly('escapes'));
    expect((await (await client.newSession({ cwd })).prompt('x')).text).toBe('abc\x1b[1m');
    expect(client.logs).toEqual([expect.stringContaining('escape sequences')]);
  });

  it('may be a tool call without a title, or a mode under another name', async () => {
    const { client, session } = await open('websocket');
    const { toolCalls } = await session.prompt(
      script(
        ['update', { sessionUpdate: 'tool_call', toolCallId: 't', kind: 'read' }],
        ['update', { sessionUpdate: 'current_mode_update', modeId: 'code' }],
      ),
    );
    expect(toolCalls).toEqual([{ toolCallId: 't', title: '', kind: 'read', status: 'pending' }]);
    expect([session.modes.currentModeId, client.logs.length]).toEqual(['code', 2]);
  });

  it('may be a null "error" beside the result, or the other way round', async () => {
    const error = { code: 429, message: 'Quota' };
    const answers = [
      { result: END, error: null },
      { result: null, error },
    ];
    const { transport } = await rawAgent({
      'session/prompt': (_, { id, send }) => send({ id, ...answers.shift() }).then(never),
    });
    const session = await (await connect(transport)).newSession({ cwd });
    expect(await session.prompt('x')).toMatchObject(END);
    await expect(session.prompt('x')).rejects.toMatchObject(error);
  });

  it("may be a relative path, which starts at the session's cwd and can't leave it", async () => {
    const directory = join(scratch(), 'work');
    mkdirSync(join(directory, 'sub'), { recursive: true });
    writeFileSync(join(directory, 'todo.txt'), 'milk');
    writeFileSync(join(directory, '../other.txt'), 'secret');
    const handlers = { files: localFiles(), terminals: localTerminals() };
    const { client, run } = await open('websocket', { directory, ...handlers });
    const results = await run(
      ['call', 'fs/read_text_file', { path: 'todo.txt' }],
      ['call', 'fs/read_text_file', { path: '../other.txt' }],
      ['call', 'fs/write_text_file', { path: './sub/new.txt', content: 'new' }],
      ['call', 'fs/write_text_file', { path: '~/new.txt', content: 'new' }],
      [
        'call',
        'terminal/create',
        { command: 'cat new.txt; echo " $A"', cwd: 'sub', env: { A: 'b' } },
      ],
      ['call', 'terminal/wait_for_exit'],
      ['call', 'terminal/output'],
    );
    expect(results).toMatchObject([
      { content: 'milk' },
      { message: expect.stringContaining("outside the session's directories") },
      {},
      { code: -32602 },
      {},
      { exitCode: 0 },
      { output: 'new b\n' },
    ]);
    expect(existsSync(join(directory, '~'))).toBe(false);
    expect(client.logs.filter((line) => line.includes('relative paths'))).toHaveLength(1);
  });
});

describe('methods outside the schema', () => {
  it('reach a handler by name or by *, and those of the schema reach neither', async () => {
    const notes = [];
    const { transport } = await rawAgent({
      'session/prompt': async (_, { request, send }) => {
        await send({ method: 'cursor/update_todos', params: { n: 1 } });
        const methods = ['cursor/create_plan', 'cursor/ask', 'constructor', 'fs/read_text_file'];
        return { ...END, _meta: await Promise.all(methods.map((method) => request(method))) };
      },
    });
    const client = await AcpClient.builder()
      .withTransport(transport)
      .onExtRequest('cursor/create_plan', () => ({ outcome: 'accepted' }))
      .onExtRequest('*', (_params, { method }) => ({ method }))
      .onExtNotification('cursor/update_todos', (params) => notes.push(params))
      .build();
    onTestFinished(() => client.close());
    expect((await (await client.newSession({ cwd })).prompt('x'))._meta).toMatchObject([
      { outcome: 'accepted' },
      { method: 'cursor/ask' },
      { method: 'constructor' },
      { code: -32601 },
    ]);
    expect(notes).toEqual([{ n: 1 }]);
  });

  it('are sent when the caller says that the name is meant', async () => {
    const agent = await rawAgent({ 'session/set_model': (params) => params });
    const client = await connect(agent.transport);
    const meant = { nonstandard: true } as const;
    await client.extNotification('cursor/note', { a: 1 }, meant);
    expect(await client.extRequest('session/set_model', { b: 2 }, meant)).toEqual({ b: 2 });
    expect(agent.calls('cursor/note')).toEqual([{ a: 1 }]);
    await expect(client.extNotification('cursor/note' as any)).rejects.toThrow('nonstandard: true');
    await expect(client.extRequest('session/prompt', {}, meant)).rejects.toThrow('its own call');
  });

  it("can't take the place of the client's own handlers", async () => {
    const builder = AcpClient.builder().withTransport(unruly('odd'));
    await expect(builder.onExtRequest('fs/read_text_file', never).build()).rejects.toThrow(
      'fs/read_text_file is no custom method',
    );
  });
});

describe('nothing is damaged or repeated', () => {
  it('a file that is not UTF-8 is not read, and one with a BOM is read as it is', async () => {
    const directory = scratch();
    const long = `\ufeff${'€'.repeat(50_000)}\r\n`;
    const files = {
      latin1: Buffer.from('; Gr\xfc\xdfe\nretries=3\n', 'latin1'),
      utf16: Buffer.from('\ufeffhi', 'utf16le'),
      cut: Buffer.from('a€').subarray(0, -1),
      long,
    };
    for (const [name, bytes] of Object.entries(files)) writeFileSync(join(directory, name), bytes);
    const { run } = await open('websocket', { directory, files: localFiles({ missing: 'empty' }) });
    const refused = { code: -32602, message: expect.stringContaining('it is not UTF-8 text') };
    expect(
      await run(...Object.keys(files).map((path) => ['call', 'fs/read_text_file', { path }])),
    ).toMatchObject([refused, refused, refused, { content: long }]);
    expect(readFileSync(join(directory, 'latin1'))).toEqual(files.latin1);
  });

  it.each([
    ['session/resume', 'before'],
    ['session/resume', 'behind'],
    ['session/load', 'behind'],
  ])('history that %s sends %s its answer is left out of a restore', async (method, when) => {
    const agentCapabilities =
      method === 'session/load' ? { loadSession: true } : { sessionCapabilities: { resume: {} } };
    const { transport, cut } = await rawAgent(
      {
        'session/prompt': ({ prompt }, { update }) => update(chunk(prompt[0].text)).then(() => END),
        [method]: (_, { id, send, update }) => {
          if (when === 'behind') void send({ id, result: {} });
          void update(chunk('one'));
          void update({ sessionUpdate: 'session_info_update', title: 'Kept' });
        },
      },
      { agentCapabilities },
    );
    const seen = [];
    const client = await connect(transport, { consumers: [(it) => seen.push(textOf(it.update))] });
    const session = await client.newSession({ cwd });
    await session.prompt('one');
    cut();
    await expect.poll(() => client.state).toBe('disconnected');
    expect((await session.prompt('two')).text).toBe('two');
    expect([seen.filter(Boolean), session.title]).toEqual([['one', 'two'], 'Kept']);
  });

  it("a turn's messages are given apart", async () => {
    const { session } = await open('websocket');
    const say = (text, messageId) => ['update', chunk(text, { messageId })];
    const tool = ['update', { sessionUpdate: 'tool_call', toolCallId: 't', title: 'Count' }];
    const counted = script(say('Let me ', null), ['say', 'count'], tool, ['say', '42 files']);
    expect(await session.prompt(counted)).toMatchObject({
      text: 'Let me count42 files',
      messages: ['Let me count', '42 files'],
    });
    const mixed = script(say('a', '1'), say('b', '2'), ['think', 'Hm'], say('c', '1'));
    expect(await session.prompt(mixed)).toMatchObject({ text: 'abc', messages: ['ac', 'b'] });
    expect((await session.prompt(script())).messages).toEqual([]);
  });
});

describe("a command's output", () => {
  it.each(['terminal_output', 'terminal_output_delta'])('is read from _meta.%s', async (key) => {
    const { session } = await open('websocket');
    const terminal_id = 'c';
    const call = (sessionUpdate, fields) => [
      'update',
      { sessionUpdate, toolCallId: 'c', ...fields },
    ];
    const { toolCalls } = await session.prompt(
      script(
        call('tool_call', { title: 'ls', _meta: { terminal_info: { terminal_id } } }),
        call('tool_call_update', { _meta: { [key]: { terminal_id, data: 'a\n' } } }),
        call('tool_call_update', { _meta: { [key]: { terminal_id, data: 'b\n' } } }),
        call('tool_call_update', { _meta: { terminal_exit: { terminal_id, exit_code: 0 } } }),
      ),
    );
    expect(toolCalls[0].terminals).toEqual([
      { terminalId: 'c', output: 'a\nb\n', exitStatus: { exitCode: 0, signal: null } },
    ]);
  });

  it.skipIf(!existsSync('/bin/bash'))('is that of bash for a shell line', async () => {
    const { run } = await open('websocket', { terminals: localTerminals() });
    const results = await run(
      ['call', 'terminal/create', { command: '[[ -d . ]] && echo {a,b}' }],
      ['call', 'terminal/wait_for_exit'],
      ['call', 'terminal/output'],
    );
    expect(results[2].output).toBe('a b\n');
  });
});

describe('a slip of the user', () => {
  it.skipIf(process.platform === 'win32').each([
    ['#!/bin/sh\r\nexec agent\r\n', 'has Windows line ends (CRLF)'],
    ['#!/usr/bin/env node\r\n', 'has Windows line ends (CRLF)'],
    ['#!/no/python -u\n', 'its interpreter /no/python was not found'],
  ])('in the wrapper script %j is named', async (text, cause) => {
    const directory = scratch();
    writeFileSync(join(directory, 'wrapper'), text, { mode: 0o755 });
    const env = { PATH: `${directory}:${process.env.PATH}` };
    for (const transport of [
      { command: './wrapper', cwd: directory },
      { command: 'wrapper', env },
    ])
      await expect(connect(transport)).rejects.toThrow(cause);
  });

  it("in an option's name is refused, and a foreign key is logged", async () => {
    const factory = (await start({ imports: [AcpModule] })).get(AcpClientFactory);
    const logs = [];
    const logger = { warn: (line) => logs.push(line), error() {} };
    const create = (options) =>
      factory.create({ transports: [unruly('odd')], lazy: true, name: 'a', logger, ...options });
    const slips = {
      onPermission: { onPermissions: never },
      requestTimeout: { request_timeout: 1 },
      cancelGrace: { cancelGarce: 1 },
      messageBytes: { limits: { messageByte: 1 } },
      inheritEnv: { transports: [{ command: 'a', inheritenv: true }] },
    };
    for (const [meant, options] of Object.entries(slips)) {
      await expect(create(options)).rejects.toThrow(`Did you mean "${meant}"?`);
    }
    await create({ timeout: 5, limits: { turns: 1, size: 2 } });
    expect(logs).toEqual(['Unknown client options are ignored: timeout, limits.size.']);
    expect(() => localFiles({ readonly: true } as any)).toThrow('Did you mean "readOnly"?');
    expect(() => localTerminals({ maxTerminal: 1 } as any)).toThrow('"maxTerminals"');
  });

  it("in a session's or a prompt's option is refused", async () => {
    const { agent, client, session } = await open('websocket');
    const errors = await Promise.all([
      failureOf(client.newSession({ cwd, mcpServer: [] } as any)),
      failureOf(session.prompt('x', { onpermission: never } as any)),
      failureOf(session.prompt('x', { whenBusy: 'steer' } as any)),
    ]);
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringContaining('"mcpServers"'),
      expect.stringContaining('"onPermission"'),
      expect.stringContaining('call session.steer()'),
    ]);
    expect(agent.methods()).toEqual(['initialize', 'session/new']);
  });
});
