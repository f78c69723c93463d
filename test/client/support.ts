import {
  createNodeHttpHandler,
  createNodeWebSocketUpgradeHandler,
} from '@agentclientprotocol/sdk/experimental/node';
import { AcpServer } from '@agentclientprotocol/sdk/experimental/server';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpClient } from 'nestjs-acp';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';
import { WebSocketServer } from 'ws';
import { scriptedAgent } from '../fixtures/scripted-sdk-agent.mjs';

export const KINDS = ['subprocess', 'websocket', 'http'];
export const cwd = process.cwd();

export const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));

export function scratch() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'acp-client-')));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** An HTTP server on loopback, until the test ends. */
export async function listen(handler?) {
  const server = createServer(handler);
  const sockets = new Set<any>();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => {
    server.close();
    cut();
  });
  return { server, cut, address: `127.0.0.1:${(server.address() as any).port}/acp` };
}

/** Serves SDK agents with the SDK's own WebSocket and HTTP server. */
export async function serve(kind, createAgent) {
  const acp = new AcpServer({ createAgent, maxBufferedBytes: 1024 * 1024 });
  const { server, cut, address } = await listen(createNodeHttpHandler(acp));
  const requests = [];
  const sockets = new WebSocketServer({ noServer: true });
  server.on('upgrade', createNodeWebSocketUpgradeHandler(acp, sockets));
  for (const event of ['request', 'upgrade']) server.on(event, (each) => requests.push(each));
  onTestFinished(() => acp.close());
  const url = `${kind === 'http' ? 'http' : 'ws'}://${address}`;
  return { transport: { url }, cut, requests, server };
}

/** The scripted SDK agent behind a transport of this kind, and the calls that it has had. */
export async function sdkAgent(kind, options = {}) {
  const config = { journal: join(scratch(), 'journal'), ...options };
  const calls = (method?) =>
    (existsSync(config.journal) ? readFileSync(config.journal, 'utf8').split('\n') : [])
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter((call) => call.method && (!method || call.method === method));
  const args = [fixture('scripted-sdk-agent.mjs'), JSON.stringify(config)];
  const served: any =
    kind === 'subprocess'
      ? { transport: { command: process.execPath, args } }
      : await serve(kind, () => scriptedAgent(config));
  return { ...served, calls, methods: () => calls().map(({ method }) => method) };
}

export const unruly = (fault) => ({
  command: process.execPath,
  args: [fixture('unruly-agent.mjs'), fault],
});

/** A connected client that is closed after the test, with what it has logged. */
export async function connect(transports, { consumers = [], lazy = false, ...options }: any = {}) {
  const logs = [];
  const log = (message) => void logs.push(message);
  const builder = AcpClient.builder().logger({ warn: log, error: log }).addConsumers(consumers);
  for (const transport of [transports].flat()) builder.withTransport(transport);
  for (const [option, value] of Object.entries(options)) builder[option](value);
  const client = await builder.build({ lazy });
  onTestFinished(() => client.close());
  return Object.assign(client, { logs });
}

/** A client and a session of the scripted SDK agent. */
export async function open(kind, { agent: config, directory = cwd, ...options }: any = {}) {
  const agent = await sdkAgent(kind, config);
  const client = await connect(agent.transport, options);
  const session = await client.newSession({ cwd: directory });
  /** Runs steps, and gives what the agent's calls to the client came to. */
  const run = async (...steps): Promise<any> =>
    (await session.prompt(script(...steps)))._meta.results;
  return { agent, client, session, run };
}

export const script = (...steps) => JSON.stringify(steps);

export const OPTIONS = [
  { optionId: 'always', name: 'Always', kind: 'allow_always' },
  { optionId: 'yes', name: 'Yes', kind: 'allow_once' },
  { optionId: 'no', name: 'No', kind: 'reject_once' },
];

export const ask = (toolCall = {}, options = OPTIONS) => [
  'call',
  'session/request_permission',
  { toolCall: { toolCallId: 't', ...toolCall }, options },
];

export const selected = (optionId) => ({ outcome: { outcome: 'selected', optionId } });
export const textOf = (update) => update.content?.text;
export const failureOf = (work) =>
  Promise.resolve(work).then(
    () => undefined,
    (error) => error,
  );
export const never = () => new Promise<never>(() => {});

/** Call before a client is made. Its timers then run as usual, and what this gives skips time. */
export function skippableClock() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  return async (ms) => {
    await new Promise(setImmediate);
    await vi.advanceTimersByTimeAsync(ms);
  };
}

export function gate() {
  let open;
  const opened = new Promise<any>((resolve) => (open = resolve));
  return { open, opened };
}

/** A zombie has ended; only its parent hasn't asked yet. */
export function isRunning(pid) {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', `${pid}`]).stdout.toString());
}

/** A started application with this root module, until the test ends. */
export async function start(metadata) {
  @Module(metadata)
  class AppModule {}
  const app = await NestFactory.createApplicationContext(AppModule, {
    logger: false,
    abortOnError: false,
  });
  onTestFinished(() => app.close());
  return app;
}

export const chunk = (text, fields = {}) => ({
  sessionUpdate: 'agent_message_chunk',
  content: { type: 'text', text },
  ...fields,
});

/**
 * An agent without the SDK, over WebSocket, that can send what the schema forbids. A handler gets the
 * params and a peer; what it gives or throws is the answer.
 */
export async function rawAgent(handlers, greeting = {}) {
  const { server, address, cut } = await listen();
  const received = [];
  let sessions = 0;
  const all = {
    initialize: () => ({ protocolVersion: 1, ...greeting }),
    'session/new': () => ({ sessionId: `s${++sessions}` }),
    ...handlers,
  };
  new WebSocketServer({ server }).on('connection', (socket) => {
    const waiting = new Map();
    const send = (message) =>
      new Promise((sent) => socket.send(JSON.stringify({ jsonrpc: '2.0', ...message }), sent));
    socket.on('message', (data: Buffer) => {
      const message = JSON.parse(data.toString());
      const { id, method, params } = message;
      if (!method) return waiting.get(id)(message.result ?? message.error);
      received.push(message);
      const { sessionId } = params;
      const peer = {
        id,
        send,
        update: (update) => send({ method: 'session/update', params: { sessionId, update } }),
        request: (method, params) =>
          new Promise((resolve) => {
            const id = waiting.size;
            waiting.set(id, resolve);
            void send({ id, method, params: { sessionId, ...params } });
          }),
      };
      const missing = () => Promise.reject({ code: -32601, message: 'Method not found' });
      void (async () => (all[method] ?? missing)(params, peer))()
        .then(
          (result) => ({ result: result ?? {} }),
          (error) => ({ error }),
        )
        .then((answer) => id !== undefined && send({ id, ...answer }));
    });
  });
  const calls = (name) => received.filter(({ method }) => method === name).map((it) => it.params);
  return { transport: { url: `ws://${address}` }, calls, cut };
}
