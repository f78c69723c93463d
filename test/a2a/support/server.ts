import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { AgentCard } from '@a2a-js/sdk';
import { legacyRestRouter } from '@a2a-js/sdk/compat/v0_3/server/express';
import { LegacyA2AService, legacyGrpcService } from '@a2a-js/sdk/compat/v0_3/server/grpc';
import { DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { jsonRpcHandler, restHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import { A2AService, grpcService } from '@a2a-js/sdk/server/grpc';
import { Server as GrpcServer, ServerCredentials } from '@grpc/grpc-js';
import express from 'express';
import { A2aClient, type A2aClientBuilder, jsonRpc, rest } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { onTestFinished } from 'vitest';
import { ScriptedExecutor } from './executor.js';

export const TRANSPORTS = { JSONRPC: jsonRpc, 'HTTP+JSON': rest, GRPC: grpc };

export const MATRIX = Object.keys(TRANSPORTS).flatMap((transport) =>
  ['1.0', '0.3'].map((version) => ({ transport, version })),
);

export const MODES = {
  streaming: { streaming: true, polling: false },
  blocking: { streaming: false, polling: false },
  polling: { streaming: false, polling: true, pollInterval: 5 },
};

/** Listens on loopback until the test ends. */
export async function listen(server: Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  onTestFinished(() => {
    server.close();
    cut();
  });
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { host, url: `http://${host}`, sockets, cut };
}

export async function listenGrpc(server: GrpcServer) {
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  return listen(createServer((socket) => injector.injectConnection(socket)));
}

export async function build(builder: A2aClientBuilder) {
  const client = await builder.build();
  onTestFinished(() => client.close());
  return client;
}

export async function collect<T>(events: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const event of events) all.push(event);
  return all;
}

/** The first event of a call that passes a test. */
export async function until(call, test) {
  for await (const event of call) if (test(event)) return event;
  throw new Error('The call ended first');
}

/** An agent on the official SDK, with all three transports, under the path `/agents/demo`. */
export async function startAgent({
  version = '1.0',
  streaming = true,
  tenant = '',
  card: more = {},
} = {}) {
  const app = express();
  const grpcServer = new GrpcServer();
  const http = await listen(createHttpServer(app));
  const channel = await listenGrpc(grpcServer);
  const url = `${http.url}/agents/demo`;
  const addresses = { JSONRPC: `${url}/rpc`, 'HTTP+JSON': `${url}/rest`, GRPC: channel.host };
  const common = {
    name: 'Demo',
    description: 'An agent for tests',
    version: '2.1.0',
    defaultInputModes: ['text/plain', 'image/png'],
    defaultOutputModes: ['text/plain'],
    skills: [],
    capabilities: { streaming, pushNotifications: true, extendedAgentCard: true },
    ...more,
  };
  const card = AgentCard.fromJSON({
    ...common,
    supportedInterfaces: Object.entries(addresses).map(([protocolBinding, url]) => ({
      protocolBinding,
      url,
      tenant,
      protocolVersion: version,
    })),
  });
  const legacyCard = {
    ...common,
    protocolVersion: '0.3.0',
    url: addresses.JSONRPC,
    supportsAuthenticatedExtendedCard: true,
    additionalInterfaces: Object.entries(addresses).map(([transport, url]) => ({ transport, url })),
  };

  const executor = new ScriptedExecutor();
  const extended = async () => ({ ...card, description: 'For members' });
  const noPushes = { send: async () => {} };
  const store = new InMemoryTaskStore();
  const handler = new DefaultRequestHandler(
    card,
    store,
    executor,
    undefined,
    undefined,
    noPushes,
    extended,
  );
  const calls: { method: string; params: any; headers: any }[] = [];
  const requestHandler = new Proxy(handler, {
    get: (target, method: string) => (params, context) => {
      if (context) {
        const headers = context.state.get('headers');
        calls.push({ method, params, headers });
      }
      return target[method](params, context);
    },
  });

  const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
  const isLegacy = version === '0.3';
  const cardRequests: any[] = [];
  const served: { card: any } = { card: isLegacy ? legacyCard : AgentCard.toJSON(card) };
  app.get('/agents/demo/.well-known/agent-card.json', (request, response) => {
    cardRequests.push(request.headers);
    response.json(served.card);
  });
  const bodies: any[] = [];
  const paths: string[] = [];
  app.use(express.json({ limit: '32mb', type: ['json', '+json'] }));
  app.use('/agents/demo/rest', (request, _, next) => {
    bodies.push(request.body);
    paths.push(request.path);
    next();
  });
  app.use('/agents/demo/rpc', jsonRpcHandler({ ...options, legacyCompat: { enabled: isLegacy } }));
  app.use('/agents/demo/rest', isLegacy ? legacyRestRouter(options) : restHandler(options));
  const service = isLegacy ? legacyGrpcService(options) : grpcService(options);
  const recorded = Object.entries(service).map(([name, serve]) => [
    name,
    (call, answer) => {
      bodies.push(call.request);
      return serve(call, answer);
    },
  ]);
  grpcServer.addService(isLegacy ? LegacyA2AService : A2AService, Object.fromEntries(recorded));

  return {
    url,
    app,
    card,
    served,
    executor,
    handler,
    calls,
    bodies,
    paths,
    cardRequests,
    http,
    channel,
    callsTo: (method: string) => calls.filter((call) => call.method === method),
    builder: (name = 'JSONRPC', options = {}) =>
      A2aClient.builder(url).withTransport(TRANSPORTS[name](options)),
    cardBuilder: (name = 'JSONRPC', options = {}) =>
      A2aClient.builder(served.card).withTransport(TRANSPORTS[name](options)),
    cut() {
      http.cut();
      channel.cut();
    },
  };
}
