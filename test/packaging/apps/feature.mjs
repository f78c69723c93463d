// Uses one feature, and prints the error that it gives.
import assert from 'node:assert/strict';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpClient, AcpModule, memoryStore } from 'nestjs-acp';
import { A2aClient, A2aModule, jsonRpc } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { streamTurn } from 'nestjs-acp/ai';
import { hostedAgent } from 'nestjs-acp/gateway';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { createTestClient } from 'nestjs-acp/testing';

const connect = (transport, protocolBinding) => {
  const url = 'http://127.0.0.1:1';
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

/** What an agent in this process answers. An error in its handler rejects as it was thrown. */
async function answerOf(options, onPrompt, session) {
  let failure;
  const agent = new AcpAgentBuilder(options)
    .onPrompt((_, turn) => onPrompt(turn).catch((error) => void (failure = error)))
    .build();
  const text = await ask(agent, 'hi', session);
  if (failure) throw failure;
  return text;
}

async function ask(agent, text, options) {
  const client = await AcpClient.builder().withTransport({ agent }).build();
  const session = await client.newSession({ cwd: process.cwd(), ...options });
  const result = await session.prompt(text);
  await client.close();
  return result.text;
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
  postgres: () => postgresStore('postgres://127.0.0.1:1/none').open(),
  a2a: () => connect(jsonRpc(), 'JSONRPC'),
  grpc: () => connect(grpc(), 'GRPC'),
  websocket: () => startApp([AcpModule.forRoot({ websocket: true, agents: { echo } })]),
  async ai() {
    assert.equal(await answerOf({}, async (turn) => streamTurn(turn, { model })), 'hello');
  },
  async mcp() {
    const tools = { greet: { inputSchema: { type: 'object' }, execute: () => 'hello' } };
    const greet = async (turn) => (await (await turn.mcpTools())[0].call({})).content[0].text;
    assert.equal(await answerOf({ mcp: { allow: () => true } }, greet, { tools }), 'hello');
  },
  async gateway() {
    const options = { workspace: 'work', command: process.execPath, args: ['agent.cjs'] };
    const agents = { echo: await hostedAgent(options) };
    class AppModule {}
    Module({ imports: [AcpModule.forRoot({ agents, sessions: { store: memoryStore() } })] })(
      AppModule,
    );
    const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
    const client = await createTestClient(app);
    assert.equal((await client.prompt('hello')).text, 'Echo: hello');
    await app.close();
  },
  async a2aServer(platform) {
    const fastify = platform === 'fastify' && (await import('@nestjs/platform-fastify'));
    const sessions = { store: memoryStore(), anonymous: true };
    const imports = [AcpModule.forRoot({ sessions, agents: { echo } }), A2aModule.serve({})];
    const app = await startApp(imports, fastify && new fastify.FastifyAdapter());
    const client = new A2aClient({ url: await app.getUrl() });
    assert.equal((await client.sendMessage('hi')).text, 'hello');
  },
};

await features[process.argv[2]](process.argv[3]).then(
  () => console.log('It works.'),
  (error) => console.log(error.message),
);
process.exit();
