import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { Inject, Injectable, type MiddlewareConsumer } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { throwProblems } from '../../agent/definition/wiring.js';
import { AgentServer } from '../agent-server.js';
import { ConsoleGateway } from './console.gateway.js';
import { isUnderTest } from '../nest-internals.js';
import { AgentPaths, excludeNamedPaths } from './agent-paths.js';
import { ConnectionAdmitter } from './connection-admitter.js';
import { decodeToken } from './encoded-token.js';
import { EndpointRouter } from './endpoint-router.js';
import { type Exchange, Refusal, refusalOf } from './exchange.js';
import { ExpressMount } from './express.module.js';
import { addRawRoutes, type Fastify } from './fastify-routes.js';
import { HttpGateway } from './http.gateway.js';
import { createIdentifier, type Identifier } from './identifier.js';
import { originCheck } from './origins.js';
import {
  type HookedRequest,
  hookServer,
  restoreContentType,
  UPGRADE_HEAD,
} from './server-hooks.js';
import { SpareSockets } from './spare-sockets.js';
import { WebSocketGateway } from './websocket.gateway.js';

/** Puts WebSocket and Streamable HTTP at the agents' paths, on the application's own server. */
@Injectable()
export class NetworkGateway {
  private readonly router: EndpointRouter;
  private paths: AgentPaths | undefined;
  private identify: Identifier | undefined;
  private checkOrigin = originCheck();
  private admitter: ConnectionAdmitter | undefined;
  private websocket: WebSocketGateway | undefined;
  private http: HttpGateway | undefined;
  private spareSockets: SpareSockets | undefined;
  private console: ConsoleGateway | undefined;
  private unhook: (() => void) | undefined;

  constructor(
    @Inject(AgentServer) private readonly server: AgentServer,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(ExpressMount) mount: ExpressMount,
  ) {
    this.router = new EndpointRouter(modules, config);
    mount.configure = (consumer) => this.mount(consumer);
  }

  private get path(): string {
    return this.server.options.path ?? '/acp';
  }

  /** Whether any protocol is served on the network. */
  get isWanted(): boolean {
    return this.servesAcp || this.router.endpoints.length > 0;
  }

  private get servesAcp(): boolean {
    return Boolean(this.server.options.websocket || this.server.options.http);
  }

  /** Adds the network's wiring problems to the server's. */
  async check(): Promise<void> {
    const { options, log, problems } = this.server;
    const { modules, moduleRef } = this;
    if (options.console && !options.websocket) {
      problems.push('AcpModule: `console` talks to agents over WebSocket. Add `websocket: true`.');
    }
    if (!this.isWanted || typeof options.identify !== 'function') return;
    this.identify = await createIdentifier(options.identify, { modules, moduleRef, log, problems });
  }

  async start(): Promise<void> {
    const { options, agents, host, log, problems } = this.server;
    const { httpAdapter } = this.adapterHost;
    if (!this.isWanted) return;
    throwProblems(problems);
    if (!httpAdapter) {
      if (options.stdio || isUnderTest(this.modules)) return;
      const what = this.servesAcp ? '`websocket` and `http` need' : 'A2aModule.serve() needs';
      return log.warn(`${what} an HTTP server. Start the app with NestFactory.create().`);
    }
    const { server, router } = this;
    const { limits } = host.settings;
    const admitter = (this.admitter = new ConnectionAdmitter(server, this.identify));
    const checkOrigin = (this.checkOrigin = originCheck(options.allowedOrigins));
    if (options.websocket) this.websocket = await WebSocketGateway.create(admitter, limits);
    if (options.http) this.http = await HttpGateway.create(admitter, limits);
    if (options.console) this.console = new ConsoleGateway(admitter, checkOrigin);
    if (this.servesAcp) {
      this.paths = new AgentPaths(this.path, agents.names, agents.defaultName, this.config);
    }
    await router.start({ server, admitter, checkOrigin }, this.paths?.patterns.keys() ?? []);
    throwProblems(problems);
    if (this.paths && agents.names.length > 1 && agents.defaultName === undefined) {
      const places = [...this.paths.patterns].map(([path, agent]) => `${agent} is at ${path}`);
      log.log(`With no \`defaultAgent\`, each agent has only its own path: ${places.join(', ')}.`);
    }

    const isFastify = httpAdapter.getType() === 'fastify';
    if (isFastify) this.addFastifyRoutes(httpAdapter.getInstance<Fastify>());
    else router.addExpressRoutes(httpAdapter.getInstance());
    const httpServer = httpAdapter.getHttpServer() as Server;
    if (options.http || router.endpoints.length > 0)
      this.spareSockets = new SpareSockets(httpServer);
    this.unhook = hookServer(httpServer, {
      paths: this.paths,
      isEndpoint: (url) => router.locate(url) !== undefined,
      takesWebSockets: Boolean(options.websocket),
      upgradeTimeout: limits.initialize,
      hidesBodies: !isFastify,
    });
  }

  /** Runs once the host has closed every connection. */
  async drain(): Promise<void> {
    this.admitter?.stop();
    await Promise.all([this.http?.stop(), this.router.drain()]);
    this.spareSockets?.sweep();
  }

  /** Runs once the server has closed. Until then, a new connection is told why it is refused. */
  stop(): void {
    this.spareSockets?.stop();
    this.unhook?.();
    this.unhook = undefined;
  }

  private addFastifyRoutes(fastify: Fastify): void {
    addRawRoutes(
      fastify,
      [...(this.paths?.patterns ?? [])].map(([url, agent]) => ({
        url,
        serve: (arrival) => void this.serve({ ...arrival, agent }),
      })),
    );
    this.router.addFastifyRoutes(fastify);
  }

  private mount(consumer: MiddlewareConsumer): void {
    if (!this.isWanted) return;
    if (this.servesAcp && typeof this.path === 'string') excludeNamedPaths(this.path, this.config);
    this.router.configure();
    if (this.adapterHost.httpAdapter.getType() !== 'express') return;
    const handler = (
      request: IncomingMessage & { originalUrl: string },
      response: ServerResponse,
      next: () => void,
    ): void => {
      const agent = this.paths?.agentAt(request.originalUrl);
      const arrival = { request, raw: request, response };
      if (agent !== undefined) void this.serve({ ...arrival, agent });
      else if (!this.router.serve(arrival, request.originalUrl)) next();
    };
    consumer.apply(handler).forRoutes('{*path}');
  }

  private async serve(exchange: Exchange): Promise<void> {
    const raw: HookedRequest = exchange.raw;
    const head = raw[UPGRADE_HEAD];
    try {
      restoreContentType(raw);
      decodeToken(raw.headers);
      // A socket that is kept alive would hold the server's close.
      if (this.server.host.isClosing) exchange.response.shouldKeepAlive = false;
      const answered = this.console?.serve(exchange);
      if (answered) return await answered;
      this.checkOrigin(raw.headers);
      if (head) return await this.websocket!.accept(exchange, head);
      if (!this.http)
        throw new Refusal(426, 'This ACP endpoint takes only WebSocket.', { upgrade: 'websocket' });
      if (raw.headers.upgrade?.toLowerCase() === 'websocket' && !this.websocket) {
        throw new Refusal(400, 'This ACP endpoint takes only Streamable HTTP.');
      }
      await this.http.serve(exchange);
    } catch (error) {
      refusalOf(error, this.server.log).send(exchange.response);
    }
  }
}
