import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  A2aCardError,
  type A2aClient,
  A2aModule,
  getA2aClientToken,
  InjectA2aClient,
  jsonRpc,
  rest,
} from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { expect, it, onTestFinished } from 'vitest';
import { startAgent } from './support/server.js';

async function start(imports, providers: any[] = []) {
  const app = await (await Test.createTestingModule({ imports, providers }).compile()).init();
  onTestFinished(() => app.close());
  return app;
}

it('connects named, unnamed and async clients at the start', async () => {
  const { url, card } = await startAgent();
  @Module({ providers: [{ provide: 'URL', useValue: url }], exports: ['URL'] })
  class Settings {}
  const app = await start([
    A2aModule.register({ url, transports: [jsonRpc()] }),
    A2aModule.register({ name: 'card', card, transports: [grpc()] }),
    A2aModule.registerAsync({
      name: 'async',
      imports: [Settings],
      inject: ['URL'],
      useFactory: async (url) => ({ url, transports: [rest()] }),
    }),
  ]);
  const transports = [undefined, 'card', 'async'].map(
    (name) => app.get(getA2aClientToken(name)).transport,
  );

  expect(transports).toEqual(['JSONRPC', 'GRPC', 'HTTP+JSON']);
});

it("serves other providers' hooks, and closes after them", async () => {
  const agent = await startAgent();
  const answers: string[] = [];
  @Injectable()
  class Service {
    constructor(@InjectA2aClient() readonly client: A2aClient) {}
    onModuleInit = async () => answers.push((await this.client.sendMessage('start')).text);
    onApplicationShutdown = async () => answers.push((await this.client.sendMessage('end')).text);
  }
  const imports = [A2aModule.register({ url: agent.url, transports: [grpc()] })];
  const app = await Test.createTestingModule({ imports, providers: [Service] }).compile();
  await app.init();
  await app.close();

  expect(answers).toEqual(['Echo: start', 'Echo: end']);
  await expect(app.get(Service).client.getTask('x')).rejects.toThrow('closed');
  await expect.poll(() => agent.channel.sockets.size).toBe(0);
});

it("fails the start with the client's name when the card is missing", async () => {
  const url = `${(await startAgent()).url}/missing`;
  const error = await start([A2aModule.register({ name: 'x', url, transports: [rest()] })]).catch(
    (e) => e,
  );

  expect(error).toBeInstanceOf(A2aCardError);
  expect(error.message).toMatch(/^A2aClient\(x\): .*404/);
});

it('connects a lazy client once, on first use, and again after a failure', async () => {
  const agent = await startAgent();
  const { card } = agent.served;
  agent.served.card = {};
  const app = await start([
    A2aModule.register({ url: agent.url, transports: [rest()], lazy: true }),
  ]);
  const client = app.get<A2aClient>(getA2aClientToken());

  expect([client.transport, agent.cardRequests.length]).toEqual([undefined, 0]);
  await expect(client.sendMessage('x')).rejects.toThrow(A2aCardError);
  agent.served.card = card;
  await Promise.all([client.sendMessage('x'), client.sendMessage('y')]);
  expect([client.transport, agent.cardRequests.length]).toEqual(['HTTP+JSON', 2]);
});

it('says so when the URL is not set', async () => {
  const starting = start([A2aModule.register({ url: undefined, transports: [rest()] })]);
  await expect(starting).rejects.toThrow("needs either the agent's `url` or its `card`");
});
