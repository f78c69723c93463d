import { once } from 'node:events';
import { AcpAgent, Disconnect, Prompt } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { DEFAULT_LIMITS } from '../../libs/acp/src/protocol/limits.js';
import { gate, PLATFORMS, startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import {
  agentOf,
  bearer,
  begin,
  byToken,
  call,
  GATEWAYS,
  handshake,
  knock,
  RawClient,
  read,
  rpc,
} from './support.js';

async function serve(platform, acp, options = {}) {
  const started: string[] = [];
  const endings: string[] = [];
  @AcpAgent()
  class WaitingAgent {
    @Prompt()
    async prompt(_request, turn) {
      started.push(turn.text);
      if (turn.text === 'wait') await once(turn.signal, 'abort');
      if (turn.text === 'hang') await never();
    }

    @Disconnect()
    disconnect({ reason }) {
      endings.push(reason);
    }
  }
  const app = await startApp({ platform, acp, providers: [WaitingAgent], ...options });
  return { ...app, started, endings };
}

const naming = (limit) => expect.stringContaining(limit);

describe.each(GATEWAYS)('limits over %s on %s', (over, platform) => {
  const open = over === 'ws' ? handshake : call;

  it('takes a message of exactly limits.messageBytes, and names it for one byte more', async () => {
    const { address } = await serve(platform, { limits: { messageBytes: 1000 } });
    const client = await RawClient.open(over, address);
    const padded = (id, bytes) =>
      `${JSON.stringify(rpc(id, '_a/b'))
        .slice(0, -1)
        .padEnd(bytes - 1)}}`;
    await client.send(padded('fits', 1000));
    expect((await client.answer('fits')).error.code).toBe(-32601);
    const refusal = await client.send(padded('too large', 1001));
    const limit = naming('limits.messageBytes (1000)');
    if (over === 'ws') return expect(await client.closed).toEqual({ code: 1009, reason: limit });
    expect(refusal).toMatchObject({ status: 413, text: limit });
    expect(await client.newSession()).toEqual(expect.any(String));
  });

  it('refuses a message deeper than limits.depth, and goes on', async () => {
    const { connect } = await serve(platform, { limits: { depth: 8 } });
    const peer = await connect({ over });
    const nested = (depth) => (depth === 1 ? {} : { a: nested(depth - 1) });
    await expect(peer.newSession({ _meta: nested(7) })).rejects.toThrow('limits.depth (8)');
    expect(await peer.newSession({ _meta: nested(6) })).toEqual(expect.any(String));
  });

  it('answers 503 past limits.connections, which counts both transports, until one ends', async () => {
    const { address, connect, logs } = await serve(platform, { limits: { connections: 2 } });
    const peer = await connect({ over });
    await connect({ over: over === 'ws' ? 'http' : 'ws' });
    expect(await open(address)).toMatchObject({
      status: 503,
      text: naming('limits.connections (2)'),
    });
    expect(await knock(over, address)).toBe(503);
    expect(logs).toEqual([naming('limits.connections (2)')]);
    await peer.newSession();
    peer.close();
    await expect.poll(() => knock(over, address)).toBe('accepted');
  });

  it('closes the longest idle session past limits.sessions', async () => {
    const { connect, logs } = await serve(platform, { limits: { sessions: 2 } });
    const peer = await connect({ over });
    const [used, idle] = [await peer.newSession(), await peer.newSession()];
    await peer.prompt(used, 'hi');
    await peer.newSession();
    await expect(peer.prompt(idle, 'hi')).rejects.toMatchObject({ code: -32002 });
    await peer.prompt(used, 'hi');
    expect(logs).toEqual([naming('limits.sessions (2)')]);
  });

  it('refuses a request past limits.requests, and still takes a cancel', async () => {
    const { connect, started } = await serve(platform, { limits: { requests: 1 } });
    const peer = await connect({ over });
    const sessionId = await peer.newSession();
    const turn = peer.prompt(sessionId, 'wait');
    await expect.poll(() => started).toHaveLength(1);
    await expect(peer.newSession()).rejects.toThrow('limits.requests (1)');
    await peer.cancel(sessionId);
    expect(await turn).toEqual({ stopReason: 'cancelled' });
    await peer.newSession();
  });

  it("counts limits.turns over all of one owner's connections, and nobody else's", async () => {
    const { connect, started, endings } = await serve(platform, {
      identify: byToken,
      limits: { turns: 1 },
    });
    const [first, second, bob] = await Promise.all(
      ['alice', 'alice', 'bob'].map((name) => connect({ over, headers: bearer(name) })),
    );
    const prompt = async (peer, text) => peer.prompt(await peer.newSession(), text);
    prompt(first, 'wait').catch(() => {});
    await expect.poll(() => started).toHaveLength(1);
    await expect(prompt(second, 'hi')).rejects.toThrow('limits.turns (1)');
    await prompt(bob, 'hi');
    first.close();
    await expect.poll(() => endings).toHaveLength(1);
    expect(await prompt(second, 'hi')).toEqual({ stopReason: 'end_turn' });
  });

  it('answers for a handler that ignores maxTurnDuration, once cancelGrace is over', async () => {
    const { connect } = await serve(platform, { maxTurnDuration: 20, cancelGrace: 20 });
    const peer = await connect({ over });
    await expect(peer.prompt(await peer.newSession(), 'hang')).rejects.toMatchObject({
      code: -32800,
      message: naming('maxTurnDuration (20 ms)'),
    });
  });

  it('gives up on an identify that hangs, at limits.initialize', async () => {
    const { address } = await serve(platform, { identify: never, limits: { initialize: 300 } });
    expect(await open(address)).toMatchObject({
      status: 408,
      text: naming('limits.initialize (300)'),
    });
  });

  it('turns every limit off with Infinity', async () => {
    const limits = Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, Infinity]));
    const { connect, logs } = await serve(platform, { identify: byToken, limits });
    const peer = await connect({ over, headers: bearer('alice') });
    expect(await peer.prompt(await peer.newSession(), 'hi')).toEqual({ stopReason: 'end_turn' });
    expect(logs).toEqual([]);
  });
});

describe.each(PLATFORMS)('quiet and dead peers on %s', (platform) => {
  it('closes a socket that sends no initialize', async () => {
    const { address } = await serve(platform, { limits: { initialize: 300 } });
    const { closed } = await handshake(address);
    expect(await closed).toEqual({ code: 1008, reason: naming('limits.initialize (300)') });
  });

  it('drops an upgrade that middleware never answers', async () => {
    const setup = (app) => app.use(() => {});
    const { address } = await serve(platform, { limits: { initialize: 20 } }, { setup });
    await expect(handshake(address)).rejects.toThrow('socket hang up');
  });

  it('counts an opening POST as a connection while it uploads, for limits.initialize', async () => {
    const identified = gate();
    const identify = () => (identified.open(), { id: 'alice' });
    const { address } = await serve(platform, {
      identify,
      limits: { connections: 1, initialize: 1000 },
    });
    const { outgoing, response } = begin(address);
    outgoing.write('{');
    await identified;
    expect(await knock('http', address)).toBe(503);
    expect(await read(await response)).toMatchObject({
      status: 408,
      text: naming('limits.initialize'),
    });
    expect(await knock('http', address)).toBe('accepted');
  });

  it('refuses an upload of unknown length as it passes limits.messageBytes', async () => {
    const { address } = await serve(platform, { limits: { messageBytes: 1000 } });
    const { outgoing, response } = begin(address);
    outgoing.write(' '.repeat(1001));
    expect((await response).statusCode).toBe(413);
  });

  it('pings a quiet socket, and frees one that stops answering', async () => {
    const { address, endings, started } = await serve(platform, { limits: { ping: 250 } });
    const client = await RawClient.open('ws', address);
    await client.prompt(await client.newSession(), 'wait');
    for (let i = 0; i < 3; i++) await once(client.ws, 'ping');
    expect([started, endings]).toEqual([['wait'], []]);
    client.pause();
    await expect.poll(() => endings).toEqual([naming('limits.ping (250)')]);
  });

  it('keeps an HTTP connection while a stream is open, and frees it once abandoned', async () => {
    const { address, endings, logs } = await serve(platform, {
      limits: { ping: 100, httpIdle: 500 },
    });
    const client = await RawClient.open('http', address);
    await client.prompt(await client.newSession(), 'wait');
    await expect.poll(() => client.keepAlives).toBeGreaterThan(16);
    expect(endings).toEqual([]);
    client.vanish();
    await expect.poll(() => endings).toEqual([naming('limits.httpIdle (500)')]);
    expect(logs).toEqual([naming('limits.httpIdle (500)')]);
    expect((await client.send(rpc(9, '_a/b'))).status).toBe(404);
  });

  it('frees an HTTP connection that never opened a stream', async () => {
    const { address, endings } = await serve(platform, { limits: { httpIdle: 20 } });
    await call(address);
    await expect.poll(() => endings).toEqual([naming('limits.httpIdle')]);
  });

  it('lets an HTTP client open a lost stream again, and get its answer there', async () => {
    const done = gate();
    const { address } = await startApp({ platform, providers: [agentOf(() => done)] });
    const client = await RawClient.open('http', address);
    const sessionId = await client.newSession();
    const turn = await client.prompt(sessionId);
    client.vanish();
    await expect.poll(async () => (await client.follow(sessionId)).statusCode).toBe(200);
    done.open();
    expect((await client.answer(turn)).result).toEqual({ stopReason: 'end_turn' });
  });

  it('bounds the streams that one HTTP connection holds open', async () => {
    const { address } = await serve(platform, { limits: { sessions: 1, requests: 1 } });
    const client = await RawClient.open('http', address);
    const statuses = [];
    for (const id of 'abcd') statuses.push((await client.follow(id)).statusCode);
    expect(statuses).toEqual([200, 200, 200, 429]);
  });
});
