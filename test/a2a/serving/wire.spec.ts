import { ClientFactory as LegacyFactory } from 'a2a-sdk-0.3/client';
import { describe, expect, it } from 'vitest';
import { rpc } from '../../network/support.js';
import { collect } from '../support/server.js';
import { message, startServer } from './support.js';

const send = (fields = {}, parts: any = 'hi') => ({ message: message(parts, fields) });

describe('what is refused', () => {
  const hook = { url: 'https://hook.test/' };
  /** A JSON-RPC method, the same call in REST, its params, and the error's code and reason. */
  const CASES: [string, string, any, number, string][] = [
    ...[
      {},
      { message: 'hi' },
      send({ messageId: undefined }),
      send({ role: 'ROLE_AGENT' }),
      send({ contextId: 'x'.repeat(201) }),
      send({ contextId: 'a\0' }),
      ...[
        [],
        [null],
        [{}],
        [{ text: {} }],
        [{ text: 'a', url: 'b:' }],
        [{ raw: 'data:;base64,AA' }],
        Array(1001).fill('x'),
      ].map((parts) => send({}, parts)),
      { ...send(), configuration: { historyLength: -1 } },
    ].flatMap((params): any => [
      ['SendMessage', 'POST /message:send', params, -32602, 'INVALID_PARAMS'],
      ['SendStreamingMessage', 'POST /message:stream', params, -32602, 'INVALID_PARAMS'],
    ]),
    ...[
      { pageSize: 0 },
      { pageSize: 101 },
      { pageSize: 'x' },
      { pageToken: 'x' },
      { status: 'x' },
      { historyLength: -1 },
      { statusTimestampAfter: 'x' },
    ].map((params): any => ['ListTasks', 'GET /tasks', params, -32602, 'INVALID_PARAMS']),
    ['GetTask', 'GET /tasks/t', { id: 't', historyLength: 1.5 }, -32602, 'INVALID_PARAMS'],
    ['GetTask', 'GET /tasks/t%2F', { id: 't' }, -32001, 'TASK_NOT_FOUND'],
    ['GetExtendedAgentCard', 'GET /extendedAgentCard', {}, -32004, 'UNSUPPORTED_OPERATION'],
    ...[
      [
        'SendMessage',
        'POST /message:send',
        { ...send(), configuration: { taskPushNotificationConfig: hook } },
      ],
      ['CreateTaskPushNotificationConfig', 'POST /tasks/t/pushNotificationConfigs', hook],
      ['ListTaskPushNotificationConfigs', 'GET /tasks/t/pushNotificationConfigs', {}],
      ['GetTaskPushNotificationConfig', 'GET /tasks/t/pushNotificationConfigs/c', {}],
      ['DeleteTaskPushNotificationConfig', 'DELETE /tasks/t/pushNotificationConfigs/c', {}],
    ].map((call): any => [...call, -32003, 'PUSH_NOTIFICATION_NOT_SUPPORTED']),
  ];

  it("has the protocol's error on both bindings, and runs nothing", async () => {
    const { http, turns, logs } = await startServer();
    for (const [method, route, params, code, reason] of CASES) {
      const [verb, path] = route.split(' ');
      const overRpc = await http('', rpc('a', method, params));
      const overRest = await (verb === 'POST'
        ? http(path, params)
        : http(`${path}?${new URLSearchParams(params).toString()}`, undefined, {}, verb));
      const status = code === -32001 ? 404 : 400;
      const details = [{ reason, domain: 'a2a-protocol.org' }];
      const label = `${method} ${JSON.stringify(params).slice(0, 200)}`;
      expect(overRpc, label).toMatchObject({
        status: 200,
        body: { id: 'a', error: { code, data: details } },
      });
      expect(overRest, label).toMatchObject({ status, body: { error: { code: status, details } } });
    }
    expect([turns, logs]).toEqual([[], []]);
  });

  it.each(['express', 'fastify'])('names what is wrong with a request on %s', async (platform) => {
    const { http } = await startServer({
      platform,
      acp: { limits: { messageBytes: 300_000, depth: 10 } },
    });
    const codeOf = async (body, headers?) => (await http('', body, headers)).body.error?.code;
    const valid = () => rpc(1, 'SendMessage', send({}, 'x'.repeat(200_000)));

    expect(await codeOf('{')).toBe(-32700);
    for (const body of [
      '[]',
      'null',
      { id: 1 },
      { ...valid(), jsonrpc: '1.0' },
      { ...valid(), id: {} },
    ]) {
      expect(await codeOf(body)).toBe(-32600);
    }
    expect(await codeOf(rpc(1, 'constructor'))).toBe(-32601);
    expect(await codeOf(rpc(1, 'GetTask', []))).toBe(-32602);
    expect(await codeOf(rpc(1, 'GetTask'))).toBe(-32602);
    expect(await codeOf(valid(), { 'content-type': 'text/plain' })).toBe(-32005);
    expect(
      await codeOf(`\uFEFF${JSON.stringify(valid())}\r\n`, {
        'content-type': 'application/a2a+json; charset=utf-8',
      }),
    ).toBeUndefined();
    expect((await http('', `${'['.repeat(11)}${']'.repeat(11)}`)).body.error.message).toContain(
      'limits.depth (10)',
    );
    expect(await http('/message:send', send({}, 'x'.repeat(300_000)))).toMatchObject({
      status: 413,
      body: { error: { message: expect.stringContaining('limits.messageBytes (300000)') } },
    });
    expect(await http('/message:send', '{')).toMatchObject({
      status: 400,
      body: { error: { status: 'INVALID_ARGUMENT' } },
    });
    expect(await http('/message:send')).toMatchObject({ status: 405, headers: { allow: 'POST' } });
    expect(await http('')).toMatchObject({ status: 405 });
    expect(await http('/other')).toMatchObject({ status: 404 });
  });
});

it('goes by the version header, without its patch number, and takes none for 0.3', async () => {
  const { http } = await startServer();
  const list = async (version, path = '') =>
    (await http(path, { jsonrpc: '2.0', id: 1, method: 'ListTasks' }, { 'a2a-version': version }))
      .body;
  const empty = { tasks: [], nextPageToken: '', pageSize: 50, totalSize: 0 };

  expect([(await list('1.0')).result, (await list('1.0.2')).result]).toEqual([empty, empty]);
  for (const version of ['1.1', '2.0', '0.2', 'x'])
    expect((await list(version)).error.code).toBe(-32009);
  expect((await list('')).error).toMatchObject({
    code: -32601,
    message: expect.stringContaining('A2A-Version: 1.0'),
  });
  expect(
    (await http('/tasks', undefined, { 'a2a-version': '2.0' })).body.error.details[0].reason,
  ).toBe('VERSION_NOT_SUPPORTED');
  expect((await http('/tasks?A2A-Version=1.0', undefined, { 'a2a-version': '' })).body).toEqual(
    empty,
  );
});

it('wants the extensions that its card requires', async () => {
  const extensions = [{ uri: 'urn:a', required: true }, { uri: 'urn:b' }];
  const { http } = await startServer({ serve: { card: { capabilities: { extensions } } } });

  expect((await http('', rpc(1, 'ListTasks'))).body.error.code).toBe(-32008);
  expect((await http('/tasks', undefined, { 'a2a-extensions': 'urn:c, urn:a' })).status).toBe(200);
});

it.each([
  [undefined, 'completed'],
  [{ acceptedOutputModes: ['text/plain'] }, 'completed'],
  [{ blocking: null }, 'completed'],
  [{ blocking: true }, 'completed'],
  [{ blocking: false }, 'working'],
])(
  'answers a 0.3 send with the configuration %j when its task is %s',
  async (configuration, state) => {
    const { http, scripts } = await startServer();
    scripts.pause = () =>
      new Promise((resolve) => state === 'completed' && setTimeout(resolve, 100));
    const sent = { ...message({ kind: 'text', text: 'pause' }), kind: 'message', role: 'user' };
    const call = rpc(1, 'message/send', { message: sent, configuration });
    expect((await http('', call, { 'a2a-version': '' })).body.result.status.state).toBe(state);
  },
);

it('serves the official client of A2A 0.3', async () => {
  const { origin } = await startServer({
    acp: { identify: undefined },
    sessions: { anonymous: true },
  });
  const client = await new LegacyFactory().createFromUrl(origin);
  const say = (text, fields = {}): any => ({
    message: { ...message({ kind: 'text', text }, fields), kind: 'message', role: 'user' },
  });
  const events: any[] = await collect(client.sendMessageStream(say('ask')));
  const taskId = events[0].id;

  expect(events.at(-1)).toMatchObject({
    kind: 'status-update',
    final: true,
    status: { state: 'input-required' },
  });
  expect(await client.sendMessage(say('allow', { taskId }))).toMatchObject({
    status: { state: 'completed' },
    artifacts: [{ parts: [{ kind: 'text', text: 'true' }] }],
  });
  expect((await client.getTask({ id: taskId, historyLength: 1 })).history).toMatchObject([
    { role: 'user' },
  ]);
  const { artifacts }: any = await client.sendMessage(say('data'));
  expect(artifacts[1].parts).toEqual([{ kind: 'data', data: { total: 42 } }]);
  await expect(client.cancelTask({ id: taskId })).rejects.toThrow(/completed|cancel/);
});
