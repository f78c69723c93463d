import { AcpClient } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { BehaviourAgent } from '../fixtures/behaviour-agent.js';
import { PLATFORMS, startApp } from '../support/app.js';
import {
  call,
  handshake,
  INITIALIZE,
  knock,
  NEW_SESSION,
  promptOf,
  RawClient,
  rpc,
} from './support.js';

describe.each(PLATFORMS)('the wire on %s', (platform) => {
  const start = (acp?) => startApp({ platform, acp, providers: [BehaviourAgent] });

  it('answers initialize with a connection id, other POSTs with an empty 202, and ends on DELETE', async () => {
    const { address } = await start();
    const opening = await call(address);
    expect(opening.status).toBe(200);
    expect(opening.headers['acp-connection-id']).toMatch(/^[\da-f-]{36}$/);
    expect(JSON.parse(opening.text)).toMatchObject({ id: 0, result: { protocolVersion: 1 } });

    const client = await RawClient.open('http', address);
    const accepted = { status: 202, text: '' };
    expect(await client.send(rpc(1, 'session/new', NEW_SESSION))).toMatchObject(accepted);
    expect(await call(address, { ...client.on(), method: 'DELETE' })).toMatchObject(accepted);
    await client.closed;
    expect((await client.send(rpc(2, 'session/new', NEW_SESSION))).status).toBe(404);
  });

  it("keeps a session's messages for its own stream, and wants its id on an answer", async () => {
    const { address } = await start();
    const client = await RawClient.open('http', address);
    const { sessionId } = (await client.request('session/new', NEW_SESSION)).result;
    const turn = await client.prompt(sessionId, 'ask');
    await client.request('session/new', NEW_SESSION);
    expect(client.messages.filter(({ method }) => method)).toEqual([]);

    await client.follow(sessionId);
    const question = () => client.messages.find(({ params }) => params?.options);
    await expect.poll(question).toBeDefined();
    const result = { outcome: { outcome: 'cancelled' } };
    const answer = { jsonrpc: '2.0', id: question().id, result };
    expect((await client.send(answer)).status).toBe(400);
    expect((await client.send(answer, 'another')).status).toBe(400);
    expect((await client.send(answer, sessionId)).status).toBe(202);
    expect((await client.answer(turn)).result).toEqual({ stopReason: 'end_turn' });
  });

  it('refuses each wrong request with its status, and keeps the connection', async () => {
    const { address } = await start();
    const client = await RawClient.open('http', address);
    const events = { accept: 'text/event-stream' };
    const prompt = rpc(9, 'session/prompt', promptOf('a', 'echo a'));
    const cases = [
      [415, { headers: { 'content-type': 'text/plain' } }],
      [415, { headers: { 'content-type': 'application/x-www-form-urlencoded' } }],
      [415, { headers: { 'content-encoding': 'gzip' } }],
      [406, { ...client.on(), method: 'GET' }],
      [400, { method: 'GET', headers: events }],
      [400, { method: 'DELETE' }],
      [400, { body: prompt }],
      [400, { body: { ...INITIALIZE, id: undefined } }],
      [404, { headers: { 'acp-connection-id': 'unknown' }, body: prompt }],
      [400, { ...client.on(), body: INITIALIZE }],
      [400, { ...client.on(), body: prompt }],
      [400, { ...client.on('b'), body: prompt }],
      [400, { ...client.on(), body: [prompt] }],
      [400, { ...client.on(), body: '{"jsonrpc":' }],
      [400, { ...client.on(), body: '' }],
      [409, { ...client.on(undefined, events), method: 'GET' }],
      ...['PUT', 'PATCH', 'HEAD', 'OPTIONS'].map((method) => [405, { method }]),
    ];
    const statuses = [];
    for (const [, options] of cases) statuses.push((await call(address, options)).status);
    expect(statuses).toEqual(cases.map(([status]) => status));
    expect(await client.newSession()).toEqual(expect.any(String));
  });

  it('takes a BOM, CRLF, a charset and a chunked body', async () => {
    const { address } = await start();
    const headers = {
      'content-type': 'Application/JSON; charset=utf-8',
      'transfer-encoding': 'chunked',
    };
    const body = `\ufeff ${JSON.stringify(INITIALIZE, null, 1).replaceAll('\n', '\r\n')}\r\n`;
    expect(await knock('http', address, { headers, body })).toBe('accepted');
  });

  it('gives a WebSocket its id, ignores binary frames, and wants initialize first', async () => {
    const { address } = await start();
    const { ws, headers, frames } = await handshake(address);
    expect(headers['acp-connection-id']).toMatch(/^[\da-f-]{36}$/);
    ws.send(Buffer.from(JSON.stringify(rpc('binary', 'initialize', INITIALIZE.params))));
    ws.send('not JSON');
    ws.send(JSON.stringify(rpc('early', 'session/new', NEW_SESSION)));
    await expect.poll(() => frames.length).toBe(2);
    ws.send(JSON.stringify(INITIALIZE));
    await expect.poll(() => frames.length).toBe(3);
    expect(frames.map(JSON.parse).map(({ id, error }) => [id, error?.code])).toEqual([
      [null, -32700],
      ['early', -32600],
      [0, undefined],
    ]);
  });

  it('says which transport it takes when the other is off', async () => {
    const sockets = await start({ http: false });
    expect(await call(sockets.address)).toMatchObject({ status: 426, text: /only WebSocket/ });
    expect(await knock('ws', sockets.address)).toBe('accepted');
    const posts = await start({ websocket: false });
    expect(await handshake(posts.address)).toMatchObject({ status: 400, text: /only Streamable/ });
    expect(await knock('http', posts.address)).toBe('accepted');
  });

  it('marks the end of a replay, so that our own client has all of it when a load resolves', async () => {
    const { address } = await start();
    let replayed = 0;
    const client = await AcpClient.builder()
      .withTransport({ url: `http://${address}/acp` })
      .addConsumer(() => {
        replayed++;
      })
      .build();
    onTestFinished(() => client.close());
    await client.loadSession({ sessionId: 'earlier', cwd: '/work' });
    expect(replayed).toBe(3000);
  });
});
