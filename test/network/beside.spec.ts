import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { Body, Controller, ForbiddenException, Inject, Post, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { Test } from '@nestjs/testing';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import compression from 'compression';
import express from 'express';
import { AcpAgent, AcpAgentBuilder, AcpModule, Disconnect, Prompt } from 'nestjs-acp';
import { io } from 'socket.io-client';
import { describe, expect, it, onTestFinished } from 'vitest';
import { gate, PLATFORMS, startApp } from '../support/app.js';
import {
  agentOf,
  bearer,
  byToken,
  call,
  GATEWAYS,
  handshake,
  knock,
  RawClient,
  TRANSPORTS,
} from './support.js';

@Controller('notes')
class NotesController {
  @Post()
  add(@Body() note) {
    return note;
  }
}

@WebSocketGateway({ path: '/chat' })
class ChatGateway {
  @SubscribeMessage('ping')
  ping() {
    return { event: 'pong', data: 'chat' };
  }
}

const withMiddleware = (middleware) =>
  class {
    configure(consumer) {
      consumer.apply(middleware).forRoutes('{*all}');
    }
  };

const H2C = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' };

describe.each(PLATFORMS)('beside the rest of an app on %s', (platform) => {
  async function start({ providers = [], ...options }: any = {}) {
    const started = await startApp({
      platform,
      controllers: [NotesController],
      providers: [agentOf(), ...providers],
      ...options,
    });
    async function expectBothTransports() {
      for (const over of TRANSPORTS) {
        const peer = await started.connect({ over });
        expect(await peer.ask(await peer.newSession(), over)).toBe(`Echo: ${over}`);
      }
    }
    return { ...started, expectBothTransports };
  }

  it("leaves the other routes' body parser and its limit alone", async () => {
    const { address } = await start();
    const post = (body) => call(address, { path: '/notes', body });
    expect(await post({ a: 1 })).toMatchObject({ status: 201, text: '{"a":1}' });
    const headers = { connection: 'keep-alive', 'content-length': 2_000_000 };
    const body = JSON.stringify(['x'.repeat(2_000_000 - 4)]);
    expect((await call(address, { path: '/notes', headers, body })).status).toBe(413);
  });

  it('works beside a ws gateway', async () => {
    const { address, expectBothTransports } = await start({
      providers: [ChatGateway],
      setup: (app) => app.useWebSocketAdapter(new WsAdapter(app)),
    });
    await expectBothTransports();
    const { ws, frames } = await handshake(address, { path: '/chat' });
    ws.send('{"event":"ping"}');
    await expect.poll(() => frames).toEqual(['{"event":"pong","data":"chat"}']);
    expect(await knock('ws', address, { path: '/acp/nobody' })).toBe(404);
  });

  it.each(['websocket', 'polling'])('works beside socket.io over %s', async (transport) => {
    const { address, expectBothTransports } = await start({
      providers: [ChatGateway],
      setup: (app) => app.useWebSocketAdapter(new IoAdapter(app)),
    });
    await expectBothTransports();
    const socket = io(`http://${address}`, { path: '/chat', transports: [transport] });
    onTestFinished(() => void socket.close());
    expect(await once(socket.emit('ping') as any, 'pong')).toEqual(['chat']);
  });

  it("takes the h2c upgrade of Java's HTTP client as a plain request, on any route", async () => {
    const { address } = await start();
    expect(await knock('http', address, { headers: H2C })).toBe('accepted');
    const note = await call(address, { path: '/notes', headers: H2C, body: { a: 1 } });
    expect(note).toMatchObject({ status: 201, text: '{"a":1}' });

    for (const websocket of [true, false]) {
      const beside = await start({
        acp: { websocket },
        providers: [ChatGateway],
        setup: (app) => app.useWebSocketAdapter(new WsAdapter(app)),
      });
      const client = await RawClient.open('http', beside.address, { headers: H2C });
      await client.answer(await client.prompt(await client.newSession(), 'x'.repeat(200_000)));
      expect(client.text).toHaveLength(200_006);
    }
  });

  it("applies the app's CORS, and lets a page read the connection id", async () => {
    const origin = 'https://app.example.com';
    const { address } = await start({
      acp: { allowedOrigins: [origin], identify: byToken },
      setup: (app) => app.enableCors({ origin, credentials: true, exposedHeaders: ['X-Own'] }),
    });
    const asks = {
      'access-control-request-method': 'POST',
      'access-control-request-headers': 'acp-connection-id',
    };
    expect(await call(address, { method: 'OPTIONS', headers: { origin, ...asks } })).toMatchObject({
      status: 204,
      headers: { 'access-control-allow-headers': 'acp-connection-id' },
    });
    const allowed = { 'access-control-allow-origin': origin };
    expect(await call(address, { headers: { origin } })).toMatchObject({
      status: 401,
      headers: allowed,
    });
    const headers = { origin, ...bearer('alice') };
    expect((await call(address, { headers })).headers).toMatchObject({
      ...allowed,
      'access-control-expose-headers': 'X-Own, Acp-Connection-Id',
    });
    const client = await RawClient.open('http', address, { headers });
    expect(client.streams[0].headers).toMatchObject(allowed);
  });

  it('streams events through compression middleware', async () => {
    const done = gate();
    const { address } = await startApp({
      platform,
      providers: [agentOf((turn) => turn.sendMessage('first').then(() => done))],
      setup: (app) => app.use(compression({ threshold: 0 })),
    });
    const client = await RawClient.open('http', address, {
      headers: { 'accept-encoding': 'gzip' },
    });
    await client.prompt(await client.newSession());
    await expect.poll(() => client.text).toBe('first');
    done.open();
  });

  it("ends an upgrade for middleware that logs requests, and sends that middleware's cookie", async () => {
    const statuses = [];
    const { address } = await start({
      base: withMiddleware((_request, response, next) => {
        const writeHead = response.writeHead.bind(response);
        response.writeHead = (...args) => (
          response.setHeader('set-cookie', 'a=1'),
          writeHead(...args)
        );
        response.on('finish', () => statuses.push(response.statusCode));
        next();
      }),
    });
    const { headers, ws } = await handshake(address);
    expect([headers['set-cookie'], statuses]).toEqual([['a=1'], [101]]);
    ws.ping();
    await once(ws, 'pong');
    expect((await call(address)).headers['set-cookie']).toEqual(['a=1']);
  });

  it('survives a handshake that is not valid', async () => {
    const { address, expectBothTransports } = await start({ acp: { limits: { connections: 2 } } });
    const headers = { connection: 'upgrade', upgrade: 'websocket' };
    expect((await call(address, { method: 'GET', headers })).status).toBe(400);
    await expectBothTransports();
  });
});

describe('beside the rest of an Express app', () => {
  it.each(['json', 'raw', 'text'])(
    "takes a body that the app's %s parser has read",
    async (kind) => {
      const { connect } = await startApp({
        platform: 'express',
        providers: [agentOf()],
        setup: (app) => app.use(express[kind]({ type: () => true })),
      });
      const peer = await connect({ over: 'http' });
      expect(await peer.ask(await peer.newSession(), 'hi')).toBe('Echo: hi');
    },
  );

  it('serves from a testing module, and leaves the server as it found it', async () => {
    const module = await Test.createTestingModule({
      imports: [AcpModule.forRoot({ websocket: true, http: true })],
      providers: [agentOf()],
    }).compile();
    const app = module.createNestApplication();
    const server = await app.listen(0, '127.0.0.1');
    for (const over of TRANSPORTS)
      expect(await knock(over, `127.0.0.1:${server.address().port}`)).toBe('accepted');
    await app.close();
    expect([Object.hasOwn(server, 'emit'), server.listenerCount('upgrade')]).toEqual([false, 0]);
  });
});

describe.each(GATEWAYS)("a connection's request over %s on %s", (over, platform) => {
  const as = (name) => ({ over, headers: bearer(name) });

  it('gives a request-scoped agent one instance for each connection', async () => {
    @AcpAgent({ scope: Scope.REQUEST })
    class CountingAgent {
      private turns = 0;
      constructor(@Inject(REQUEST) private readonly request) {}

      @Prompt()
      prompt() {
        return `${this.request.user.id} ${this.request.ip} ${this.request.query.q} ${++this.turns}`;
      }
    }
    const acp = { identify: byToken };
    const { connect } = await startApp({ platform, acp, providers: [CountingAgent] });
    const alice = await connect({ ...as('alice'), path: '/acp?q=a' });
    const bob = await connect({ ...as('bob'), path: '/acp?q=b' });
    const ask = async (peer) => peer.ask(await peer.newSession(), '');
    expect([await ask(alice), await ask(bob), await ask(alice)]).toEqual([
      'alice 127.0.0.1 a 1',
      'bob 127.0.0.1 b 1',
      'alice 127.0.0.1 a 2',
    ]);
  });

  it('runs every handler in the AsyncLocalStorage context that middleware made', async () => {
    const storage = new AsyncLocalStorage<string>();
    const disconnected = [];
    @AcpAgent()
    class TenantAgent {
      @Prompt()
      async prompt(_request, turn) {
        const before = storage.getStore();
        await turn.askPermission({ title: 'Go on?' });
        return `${before} ${storage.getStore()}`;
      }

      @Disconnect()
      disconnect() {
        disconnected.push(storage.getStore());
      }
    }
    const { connect, close } = await startApp({
      platform,
      providers: [TenantAgent],
      base: withMiddleware((request, _response, next) => storage.run(byToken(request).id, next)),
    });
    const peers = [await connect(as('alice')), await connect(as('bob'))];
    const answers = peers.map(async (peer) => peer.ask(await peer.newSession(), ''));
    expect(await Promise.all(answers)).toEqual(['alice alice', 'bob bob']);
    peers[0].close();
    await expect.poll(() => disconnected).toEqual(['alice']);
    await close();
    expect(disconnected).toEqual(['alice', 'bob']);
  });

  it('asks a factory for an agent after identify, and tells it of the end', async () => {
    const events = [];
    async function personal({ id, user, closed }) {
      if (user.id === 'banned') throw new ForbiddenException('No agent for you');
      if (user.id === 'unlucky') throw new Error('a secret');
      events.push(`made for ${user.id}`);
      void closed.then(() => events.push(`closed for ${user.id}`));
      return new AcpAgentBuilder()
        .onPrompt((_request, turn) => `${user.id} ${id === turn.connection.id}`)
        .build();
    }
    const { connect, address, logs } = await startApp({
      platform,
      acp: { identify: byToken, agents: { personal }, limits: { connections: 1 } },
    });
    const open = (name) => (over === 'ws' ? handshake : call)(address, { headers: bearer(name) });
    expect((await open('bad')).status).toBe(401);
    expect(await open('banned')).toMatchObject({ status: 403, text: 'No agent for you' });
    const failed = await open('unlucky');
    expect([failed.status, failed.text.includes('secret')]).toEqual([500, false]);
    expect(logs.join()).toContain(/[\da-f-]{36}/.exec(failed.text)[0]);

    const peer = await connect(as('alice'));
    expect(await peer.ask(await peer.newSession(), '')).toBe('alice true');
    peer.close();
    await expect.poll(() => events).toEqual(['made for alice', 'closed for alice']);
  });
});
