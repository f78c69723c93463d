// The other suites use the current SDK's 0.3 mode. This agent is built on the SDK of that time.
import { createServer } from 'node:http';
import { Server } from '@grpc/grpc-js';
import { DefaultRequestHandler, InMemoryTaskStore } from 'a2a-sdk-0.3/server';
import {
  agentCardHandler,
  jsonRpcHandler,
  restHandler,
  UserBuilder,
} from 'a2a-sdk-0.3/server/express';
import { A2AService, grpcService } from 'a2a-sdk-0.3/server/grpc';
import express from 'express';
import { A2aClient } from 'nestjs-acp/a2a';
import { describe, expect, it } from 'vitest';
import { build, listen, listenGrpc, MODES, TRANSPORTS, until } from './support/server.js';

const text = (value) => [{ kind: 'text', text: value }];

function executor() {
  const contexts = new Map<string, string>();
  const status = (bus, taskId, state, said?) => {
    const message = said && { kind: 'message', role: 'agent', messageId: said, parts: text(said) };
    const update = { taskId, contextId: contexts.get(taskId), status: { state, message } };
    bus.publish({ kind: 'status-update', ...update, final: state !== 'working' });
  };
  return {
    async execute({ taskId, contextId, task, userMessage }, bus) {
      const said = userMessage.parts[0].text;
      contexts.set(taskId, contextId);
      if (!task) {
        bus.publish({ kind: 'task', id: taskId, contextId, status: { state: 'submitted' } });
      }
      status(bus, taskId, 'working');
      if (said === 'slow') await new Promise(() => {});
      const artifact = { artifactId: 'log', parts: text(`${said};`) };
      for (const append of [Boolean(task), true]) {
        bus.publish({
          kind: 'artifact-update',
          taskId,
          contextId,
          artifact: structuredClone(artifact),
          append,
        });
      }
      if (task) status(bus, taskId, 'completed');
      else status(bus, taskId, 'input-required', 'And?');
      bus.finished();
    },
    cancelTask: async (taskId, bus) => status(bus, taskId, 'canceled'),
  };
}

async function startLegacyAgent() {
  const [app, grpcServer] = [express(), new Server()];
  const { url } = await listen(createServer(app));
  const card = {
    name: 'Old',
    description: 'An agent on A2A 0.3',
    version: '1',
    protocolVersion: '0.3.0',
    url: `${url}/rpc`,
    additionalInterfaces: [
      { transport: 'HTTP+JSON', url: `${url}/rest` },
      { transport: 'GRPC', url: (await listenGrpc(grpcServer)).host },
    ],
    capabilities: { streaming: true },
    defaultInputModes: ['text'],
    defaultOutputModes: ['text'],
    skills: [],
  };
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor());
  const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
  app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
  app.use('/rpc', jsonRpcHandler(options));
  app.use('/rest', restHandler(options));
  grpcServer.addService(A2AService, grpcService(options));
  return url;
}

describe.each(Object.keys(TRANSPORTS))('%s', (name) => {
  const connect = async () =>
    build(A2aClient.builder(await startLegacyAgent()).withTransport(TRANSPORTS[name]()));

  it.each(Object.keys(MODES))('continues a task of which only updates come, %s', async (mode) => {
    const client = await connect();
    const first = await client.sendMessage('a', MODES[mode]);
    const second = await client.sendMessage('b', { ...MODES[mode], taskId: first.taskId });

    expect(first).toMatchObject({ state: 'input-required', text: 'And?' });
    expect(second).toMatchObject({ state: 'completed', text: 'b;b;' });
    expect(second.task!.artifacts[0]!.parts.map((part) => part.content!.value).join('')).toBe(
      'a;a;b;b;',
    );
  });

  it('cancels a task', async () => {
    const call = (await connect()).sendMessage('slow');
    await until(call, (event) => event.state === 'working');
    call.cancel();

    expect((await call).state).toBe('cancelled');
  });
});
