import { TerminusModule } from '@nestjs/terminus';
import {
  AcpAgentBuilder,
  AcpClientFactory,
  AcpHealthIndicator,
  AcpModule,
  getAcpClientToken,
  memoryStore,
} from 'nestjs-acp';
import { A2aModule, getA2aClientToken } from 'nestjs-acp/a2a';
import { expect, it } from 'vitest';
import { MATRIX, startAgent, TRANSPORTS } from '../a2a/support/server.js';
import { KINDS, sdkAgent } from '../client/support.js';
import { ReadinessController } from '../examples/observability-health.js';
import { gate, startApp } from '../support/app.js';
import { never } from '../support/peer.js';

const UP = { status: 'up' };
const FAILED = { status: 'down', message: 'It failed. The log has the cause.' };
const agents = (prompt: any = () => 'Hi') => ({
  echo: new AcpAgentBuilder().onPrompt(prompt).build(),
});

it('serves a readiness route through terminus, and keeps causes for the log', async () => {
  const store = memoryStore();
  const { url } = await startAgent();
  const { address, logs, everythingLogged } = await startApp({
    platform: 'express',
    acp: { agents: agents(), sessions: { store } },
    imports: [
      TerminusModule.forRoot({ logger: false }),
      AcpModule.registerClient({ name: 'own', transports: [{ agent: 'echo' }] }),
      A2aModule.register({ url, transports: [TRANSPORTS.JSONRPC()] }),
    ],
    controllers: [ReadinessController],
  });
  const ready = async () => {
    const response = await fetch(`http://${address}/ready`);
    return [response.status, ((await response.json()) as any).details];
  };
  const all = { AcpServer: UP, AcpSessionStore: UP, 'AcpClient(own)': UP, A2aClient: UP };
  expect(await ready()).toEqual([200, all]);

  const get = store.get.bind(store);
  store.get = () => Promise.reject(new Error('no route to db.internal'));
  await ready();
  expect(await ready()).toEqual([503, { ...all, AcpSessionStore: FAILED }]);
  expect(logs).toEqual([expect.stringContaining('AcpSessionStore is down. no route to db')]);

  store.get = get;
  expect(await ready()).toEqual([200, all]);
  expect(everythingLogged.at(-1)).toContain('AcpSessionStore is up again');
});

it('gives up on a store that is silent', async () => {
  const store = memoryStore();
  const { app } = await startApp({ acp: { agents: agents(), sessions: { store } } });
  const health = app.get(AcpHealthIndicator);
  store.get = never;

  expect((await health.check({ timeout: 5 })).AcpSessionStore).toEqual({
    status: 'down',
    message: 'It gave no answer in 5 ms.',
  });
  await expect(health.check({ timeout: NaN })).rejects.toThrow('timeout must be above 0');
});

it('is down while the application drains', async () => {
  const [started, finish] = [gate(), gate()];
  const { app, connect, close } = await startApp({
    acp: { agents: agents(() => (started.open(), finish)) },
  });
  const health = app.get(AcpHealthIndicator);
  const peer = await connect();
  void peer.prompt(await peer.newSession(), 'Go');
  await started;
  void close();

  await expect.poll(async () => (await health.check()).AcpServer.status).toBe('down');
  finish.open();
});

it.each(KINDS)("asks an SDK's agent over %s, and leaves lazy clients alone", async (kind) => {
  const transports = [(await sdkAgent(kind)).transport];
  const { app } = await startApp({
    acp: false,
    imports: [
      AcpModule.registerClient({ transports }),
      AcpModule.registerClient({ name: 'lazy', lazy: true, transports }),
    ],
  });
  const health = app.get(AcpHealthIndicator);
  const lazy = app.get(getAcpClientToken('lazy'));
  await app.get(AcpClientFactory).create({ transports, lazy: true });

  expect(await health.check({ timeout: 30_000 })).toEqual({ AcpClient: UP });
  expect(lazy.state).toBe('disconnected');
  expect(await health.checkClient('coder', lazy, { timeout: 30_000 })).toEqual({ coder: UP });
  await lazy.close();
  expect(await health.checkClient('coder', lazy)).toEqual({ coder: FAILED });
});

it('connects a client again, though nothing else uses it', async () => {
  const { transport, server, cut } = await sdkAgent('websocket');
  const { app } = await startApp({
    acp: false,
    imports: [AcpModule.registerClient({ transports: [transport], reconnectTimeout: 0 })],
  });
  const check = () => app.get(AcpHealthIndicator).check({ timeout: 30_000 });
  const refuse = (socket) => socket.destroy();

  server.on('connection', refuse);
  cut();
  expect(await check()).toEqual({ AcpClient: FAILED });
  server.off('connection', refuse);
  await expect.poll(check).toEqual({ AcpClient: UP });
});

it.each(MATRIX)('asks an A2A $version agent over $transport', async ({ transport, version }) => {
  const { url } = await startAgent({ version });
  const { app } = await startApp({
    acp: false,
    imports: [A2aModule.register({ url, transports: [TRANSPORTS[transport]()] })],
  });
  const check = () => app.get(AcpHealthIndicator).check({ timeout: 30_000 });

  expect(await check()).toEqual({ A2aClient: UP });
  await app.get(getA2aClientToken()).close();
  expect(await check()).toEqual({ A2aClient: FAILED });
});

it('finds an A2A agent down whose card is still served', async () => {
  const { url } = await startAgent();
  const proxy: typeof fetch = async (input, init) =>
    init?.method === 'POST' ? new Response('', { status: 502 }) : fetch(input, init);
  const { app } = await startApp({
    acp: false,
    imports: [A2aModule.register({ url, transports: [TRANSPORTS.JSONRPC({ fetch: proxy })] })],
  });

  expect(await app.get(AcpHealthIndicator).check()).toEqual({ A2aClient: FAILED });
});
