import {
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { noop } from '../protocol/async.js';
import { ConfigurableModuleClass } from './acp.module-definition.js';
import { AgentServer } from './agent-server.js';
import { inMemoryClients } from './clients/acp-clients.js';
import { AcpClientFactory } from './clients/client.factory.js';
import { injectedInstances, isUnderTest, setDistance } from './nest-internals.js';
import { ExpressMountModule } from './network/express.module.js';
import { NetworkGateway } from './network/network.gateway.js';
import { AcpSessions } from './sessions/acp-sessions.js';
import { StdioGateway } from './stdio.gateway.js';

/** Starts the transports after every other module, and drains them before any provider is destroyed. */
@Module({ imports: [ExpressMountModule], providers: [AgentServer, StdioGateway, NetworkGateway] })
export class AgentServerModule
  extends ConfigurableModuleClass
  implements OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  private isDestroyed = false;

  constructor(
    @Inject(AgentServer) private readonly server: AgentServer,
    @Inject(StdioGateway) private readonly stdio: StdioGateway,
    @Inject(NetworkGateway) private readonly network: NetworkGateway,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {
    super();
    setDistance(modules, AgentServerModule, -1);
    if ([...modules.values()].filter(({ metatype }) => metatype === AgentServerModule).length > 1) {
      server.problems.push(
        'AcpModule: forRoot() is imported twice. Keep the one in the root module.',
      );
    }
  }

  async onModuleInit(): Promise<void> {
    await this.network.check();
    await this.server.start();
    await this.network.start();
  }

  async onApplicationBootstrap(): Promise<void> {
    this.server.startWork();
    await this.stdio.start();
    const { options, agents, isUsedInMemory, log } = this.server;
    if (options.stdio || this.network.isWanted || isUsedInMemory) return;
    if (agents.names.length === 0 || isUnderTest(this.modules)) return;
    if (injectedInstances(this.modules).some(reachesAgents)) return;
    log.warn(
      `Nothing outside the application can reach ${agents.names.join(', ')}. Turn on \`stdio\`, \`websocket\` or \`http\`, or inject AcpSessions.`,
    );
  }

  async onModuleDestroy(): Promise<void> {
    // Editors send SIGTERM right behind the end of input. The hooks must not run twice.
    if (this.isDestroyed && this.stdio.isExiting) return new Promise(noop);
    this.isDestroyed = true;
    await this.server.host.shutdown();
    await this.network.drain();
  }

  async onApplicationShutdown(): Promise<void> {
    this.network.stop();
    const agents = Object.values(this.server.options.agents ?? {});
    // An agent may own processes, whose last updates still go to the store.
    await Promise.all(agents.filter((it) => typeof it !== 'function').map((it) => it.close?.()));
    await this.server.options.sessions?.store.close?.();
  }
}

/** Whether the application's own code can call its agents with it. */
function reachesAgents(instance: unknown): boolean {
  return (
    instance instanceof AcpSessions ||
    instance instanceof AcpClientFactory ||
    inMemoryClients.has(instance as object)
  );
}
