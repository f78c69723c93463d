import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { Inject, Injectable, Module } from '@nestjs/common';
import { AcpAgent, Disconnect, Prompt } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { gate, PLATFORMS, startApp } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { agentOf, begin, GATEWAYS, handshake, knock, RawClient } from './support.js';

describe.each(GATEWAYS)('shutdown over %s on %s', (over, platform) => {
  it('refuses new work, and lets turns and @Disconnect() finish while their providers live', async () => {
    const events = [];
    @Injectable()
    class Database {
      onModuleDestroy() {
        events.push('destroyed');
      }
    }
    @Module({ providers: [Database], exports: [Database] })
    class DatabaseModule {}
    @AcpAgent()
    class AskingAgent {
      constructor(@Inject(Database) readonly database) {}

      @Prompt()
      async prompt(_request, turn) {
        events.push(`allowed: ${await turn.askPermission({ title: 'Go on?' })}`);
      }

      @Disconnect()
      async disconnect({ reason }) {
        await new Promise(setImmediate);
        events.push(reason);
      }
    }
    const { connect, address, close } = await startApp({
      platform,
      imports: [DatabaseModule],
      providers: [AskingAgent],
    });
    const [asked, decided] = [gate(), gate()];
    const decide = (request) => (asked.open(), decided.then(() => choose('allow_once')(request)));
    const peer = await connect({ over, handlers: { 'session/request_permission': decide } });
    const turn = peer.prompt(await peer.newSession(), 'hi');
    await asked;

    const closing = close();
    await expect(peer.newSession()).rejects.toMatchObject({
      code: -32800,
      message: /shutting down/,
    });
    expect([await knock('ws', address), await knock('http', address)]).toEqual([503, 503]);
    decided.open();
    expect(await turn).toEqual({ stopReason: 'end_turn' });
    await Promise.all([closing, peer.closed]);
    expect(events).toEqual(['allowed: true', 'the server is shutting down', 'destroyed']);
  });

  it('cancels and answers what outlasts shutdownTimeout', async () => {
    const agent = agentOf(async (turn) => {
      await turn.sendMessage('started');
      await (turn.text === 'deaf' ? never() : once(turn.signal, 'abort'));
    });
    const acp = { shutdownTimeout: 20, cancelGrace: 20 };
    const { connect, close } = await startApp({ platform, acp, providers: [agent] });
    const peer = await connect({ over });
    const turns = ['deaf', 'listening'].map(async (text) =>
      peer.prompt(await peer.newSession(), text).catch(({ code }) => code),
    );
    await expect.poll(() => peer.text()).toBe('startedstarted');
    await close();
    expect(await Promise.all(turns)).toEqual([-32800, -32800]);
  });

  it('delivers all that a turn sent at the last moment', async () => {
    const [started, go] = [gate(), gate()];
    const agent = agentOf(async (turn) => {
      started.open();
      await go;
      for (let i = 0; i < 30; i++) void turn.sendMessage('x'.repeat(100_000));
    });
    const { connect, close } = await startApp({ platform, providers: [agent] });
    const peer = await connect({ over });
    const answer = peer.ask(await peer.newSession(), 'hi');
    await started;
    const closing = close();
    go.open();
    expect((await answer).length).toBe(3_000_000);
    await closing;
  });

  it('ends a quiet connection: a socket with 1001, a stream at its end', async () => {
    const { address, close } = await startApp({ platform, providers: [agentOf()] });
    const client = await RawClient.open(over, address, { headers: { connection: 'keep-alive' } });
    await client.newSession();
    await close();
    const ending = await client.closed;
    if (over === 'ws')
      expect(ending).toEqual({ code: 1001, reason: 'the server is shutting down' });
    else expect(client.streams.map(({ complete }) => complete)).toEqual([true, true]);
  });

  it('is not held by a reader that has stopped', async () => {
    let sent = 0;
    const agent = agentOf(async function* () {
      for (; ; sent++) yield 'x'.repeat(1024 * 1024);
    });
    const acp = { shutdownTimeout: 0, limits: { stall: Infinity, ping: Infinity } };
    const { app, address, close } = await startApp({ platform, acp, providers: [agent] });
    const client = await RawClient.open(over, address);
    const sessionId = await client.newSession();
    client.pause();
    await client.prompt(sessionId);
    await expect.poll(() => sent).toBeGreaterThan(7);
    await close();
    expect(app.getHttpServer().listening).toBe(false);
  });

  it('refuses a caller who is still being identified', async () => {
    const asked = gate();
    const acp = { identify: () => (asked.open(), never()) };
    const { address, close } = await startApp({ platform, acp, providers: [agentOf()] });
    const status = knock(over, address);
    await asked;
    await close();
    expect(await status).toBe(503);
  });
});

describe.each(PLATFORMS)('shutdown on %s', (platform) => {
  it('is not held by a spare socket, an unfinished upload or a socket without initialize', async () => {
    const acp = { limits: { initialize: Infinity } };
    const { address, close } = await startApp({ platform, acp, providers: [agentOf()] });
    const spare = connectSocket(Number(address.split(':')[1]), '127.0.0.1').resume();
    const spareClosed = once(spare, 'close');
    const upload = begin(address, { headers: { connection: 'keep-alive' } });
    upload.outgoing.write('{');
    const client = await RawClient.open('http', address);
    begin(address, client.on()).outgoing.write('{');
    const { closed } = await handshake(address);
    await close();
    await spareClosed;
    expect([(await upload.response).statusCode, (await closed).code]).toEqual([503, 1001]);
  });
});
