// Uses one feature, and prints the error that it gives.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule, getAcpClientToken, memoryStore } from 'nestjs-acp';
import { A2aClient, A2aModule, jsonRpc } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { streamTurn } from 'nestjs-acp/ai';
import { hostedAgent } from 'nestjs-acp/gateway';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';

// The address in the cards and URLs below. No feature gets as far as a request to it.
const idle = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
await once(idle, 'listening');
const address = `127.0.0.1:${idle.address().port}`;

const connect = (transport, protocolBinding) => {
  const url = `http://${address}`;
  const card = {
    name: 'remote',
    supportedInterfaces: [{ url, protocolBinding, protocolVersion: '1.0' }],
  };
  return new A2aClient({ card, transports: [transport] }).connect();
};

const echo = new AcpAgentBuilder({ name: 'echo' }).onPrompt(() => 'hello').build();

async function startApp(imports, adapter) {
  class AppModule {}
  Module({ imports })(AppModule);
  const options = { logger: false, abortOnError: false };
  const app = await NestFactory.create(AppModule, ...(adapter ? [adapter, options] : [options]));
  await app.listen(0, '127.0.0.1');
  return app;
}

/** What an agent answers to one prompt, in an app with no HTTP server. */
async function ask(agent, options) {
  class AppModule {}
  const imports = [
    AcpModule.forRoot({ agents: { agent }, sessions: { store: memoryStore() } }),
    AcpModule.registerClient({ transports: [{ agent: 'agent' }] }),
  ];
  Module({ imports })(AppModule);
  const app = await NestFactory.createApplicationContext(AppModule, {
    logger: false,
    abortOnError: false,
  });
  try {
    const session = await app
      .get(getAcpClientToken())
      .newSession({ cwd: process.cwd(), ...options });
    return (await session.prompt('hello')).text;
  } finally {
    await app.close();
  }
}

/** Checks that a handler says hello. An error in it rejects as it was thrown, and not masked. */
async function expectHello(options, onPrompt, session) {
  let failure;
  const agent = new AcpAgentBuilder(options)
    .onPrompt((_, turn) => onPrompt(turn).catch((error) => void (failure = error)))
    .build();
  const text = await ask(agent, session);
  if (failure) throw failure;
  assert.equal(text, 'hello');
}

const model = {
  specificationVersion: 'v3',
  provider: 'test',
  modelId: 'scripted',
  supportedUrls: {},
  doStream: async () => ({
    stream: ReadableStream.from([
      { type: 'text-start', id: '1' },
      { type: 'text-delta', id: '1', delta: 'hello' },
      { type: 'text-end', id: '1' },
      {
        type: 'finish',
        finishReason: { unified: 'stop' },
        usage: { inputTokens: {}, outputTokens: {} },
      },
    ]),
  }),
};

const features = {
  sqlite: () => sqliteStore('sessions.db').open(),
  postgres: () => postgresStore(`postgres://${address}/none`).open(),
  a2a: () => connect(jsonRpc(), 'JSONRPC'),
  grpc: () => connect(grpc(), 'GRPC'),
  websocket: () => startApp([AcpModule.forRoot({ websocket: true, agents: { echo } })]),
  ai: () => expectHello({}, async (turn) => streamTurn(turn, { model })),
  mcp() {
    const tools = { greet: { inputSchema: { type: 'object' }, execute: () => 'hello' } };
    const greet = async (turn) => (await (await turn.mcpTools())[0].call({})).content[0].text;
    return expectHello({ mcp: { allow: () => true } }, greet, { tools });
  },
  async gateway() {
    const options = { workspace: 'work', command: process.execPath, args: ['agent.cjs'] };
    assert.equal(await ask(await hostedAgent({ ...options, sandbox: false })), 'Echo: hello');
  },
  async a2aServer(platform) {
    const fastify = platform === 'fastify' && (await import('@nestjs/platform-fastify'));
    const sessions = { store: memoryStore(), anonymous: true };
    const imports = [AcpModule.forRoot({ sessions, agents: { echo } }), A2aModule.serve({})];
    const app = await startApp(imports, fastify && new fastify.FastifyAdapter());
    const client = new A2aClient({ url: await app.getUrl(), transports: [jsonRpc()] });
    assert.equal((await client.sendMessage('hi')).text, 'hello');
  },
};

await features[process.argv[2]](process.argv[3]).then(
  () => console.log('It works.'),
  (error) => console.log(error.message),
);
process.exit();
