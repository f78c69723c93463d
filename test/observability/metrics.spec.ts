import { AcpClientFactory, memoryStore } from 'nestjs-acp';
import { expect, it } from 'vitest';
import { ask, connect, listen, never, open } from '../client/support.js';
import { gate, startApp } from '../support/app.js';
import { agentOf, converse, startSdk } from './support.js';

const values = (series) => series.map(({ value }) => value);

it.each(['memory', 'ws', 'http'])('counts connections and turns over %s', async (over) => {
  const { series } = startSdk({ tracing: false });
  const [started, finish] = [gate(), gate()];
  const { client, session } = await converse(
    (_, turn) => turn.tool('Wait', () => (started.open(), finish)),
    { over },
  );
  const turn = session.prompt('Hi');
  await started;
  expect(values(await series('acp.connection.active'))).toEqual([1, 1]);
  expect(values(await series('acp.turn.active'))).toEqual([1, 1]);

  finish.open();
  await turn;
  await client.close();
  await expect.poll(async () => values(await series('acp.connection.active'))).toEqual([0, 0]);
  expect(values(await series('acp.turn.active'))).toEqual([0, 0]);
  const closed = { value: 1, 'acp.close.reason': 'normal' };
  expect(await series('acp.connection.duration')).toMatchObject([closed, closed]);
  expect(values(await series('gen_ai.execute_tool.duration'))).toEqual([1, 1]);
  const labels = {
    'acp.stop_reason': 'end_turn',
    'gen_ai.agent.name': 'notes',
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.provider.name': 'acp',
    value: 1,
  };
  expect(await series('gen_ai.invoke_agent.duration')).toEqual([
    { ...labels, 'acp.side': 'agent' },
  ]);
  expect(await series('gen_ai.client.operation.duration')).toEqual([
    { ...labels, 'acp.side': 'client' },
  ]);
  for (const name of ['rpc.server.call.duration', 'rpc.client.call.duration']) {
    expect((await series(name)).map((it) => it['rpc.method'])).toEqual([
      'initialize',
      'session/new',
      'session/prompt',
    ]);
  }
});

it('counts each error once, wherever it was refused, and no health check', async () => {
  const { app, connect } = await startApp({
    acp: { agents: { notes: agentOf('notes', () => 'Hi').build() } },
  });
  const peer = await connect();
  const client = await app.get(AcpClientFactory).create({ transports: [{ agent: 'notes' }] });
  // An SDK may start after the application.
  const { series, span } = startSdk();
  await client.ping();
  for (const method of ['session/new', 'made/up', '_made_up'])
    await peer.request(method).catch(() => {});
  await peer.prompt('missing', 'Hi').catch(() => {});

  const served = await series('rpc.server.call.duration');
  expect(served.map((it) => [it['rpc.method'], it['error.type'], it.value])).toEqual([
    ['session/new', '-32602', 1],
    ['_OTHER', '-32601', 2],
    ['session/prompt', '-32002', 1],
  ]);
  expect(span('agent: jsonrpc').attributes['rpc.method_original']).toBe('_made_up');
  expect(await series('rpc.client.call.duration')).toEqual([]);
});

it('bounds the series that names from a peer can make', async () => {
  const { series } = startSdk();
  const names = Array.from({ length: 150 }, (_, index) => `_name${index}`);
  const { client, session } = await converse(async function* () {
    for (const name of names) {
      yield { sessionUpdate: 'tool_call', toolCallId: name, title: '', name, status: 'completed' };
    }
  });
  await session.prompt('Hi');
  for (const name of names) await client.extRequest(name).catch(() => {});
  const distinct = async (metric, key) => new Set((await series(metric)).map((it) => it[key])).size;

  expect(await distinct('gen_ai.execute_tool.duration', 'gen_ai.tool.name')).toBe(100 + 1);
  expect(await distinct('rpc.client.call.duration', 'rpc.method')).toBe(3 + 100 + 1);
  expect(await distinct('rpc.server.call.duration', 'rpc.method')).toBe(3 + 1);
});

it('counts failed attempts to connect', async () => {
  const { series } = startSdk();
  const { address } = await listen((_, response) => response.writeHead(503).end());
  await expect(connect({ url: `ws://${address}` })).rejects.toThrow('503');

  expect(await series('acp.connection.failures')).toEqual([
    { 'acp.side': 'client', 'acp.transport': 'websocket', value: 1 },
  ]);
});

it('ends the turn and the connection of an agent that is cut off', async () => {
  const { series } = startSdk();
  const { agent, run } = await open('websocket', { onPermission: () => (agent.cut(), never()) });
  await expect(run(ask())).rejects.toThrow('ended');

  expect(await series('gen_ai.client.operation.duration')).toMatchObject([
    { 'error.type': 'AcpConnectionError', value: 1 },
  ]);
  expect(values(await series('acp.turn.active'))).toEqual([0]);
  await expect.poll(async () => values(await series('acp.connection.active'))).toEqual([0]);
});

it('counts a stored turn until it ends, after its client has left', async () => {
  const { series } = startSdk();
  const [started, finish] = [gate(), gate()];
  const notes = agentOf('notes', () => (started.open(), finish)).build();
  const { connect } = await startApp({
    acp: { agents: { notes }, sessions: { store: memoryStore() } },
  });
  const peer = await connect();
  void peer.prompt(await peer.newSession(), 'Hi');
  await started;
  peer.close();
  await expect.poll(async () => values(await series('acp.connection.active'))).toEqual([0]);
  expect(values(await series('acp.turn.active'))).toEqual([1]);

  finish.open();
  await expect
    .poll(() => series('gen_ai.invoke_agent.duration'))
    .toMatchObject([{ 'acp.stop_reason': 'end_turn' }]);
});
