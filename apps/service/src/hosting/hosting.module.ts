import { type DynamicModule, Module } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { AcpModule, type SessionStore } from 'nestjs-acp';
import {
  a2aAgent,
  type A2aClient,
  A2aModule,
  getA2aClientToken,
  jsonRpc,
  rest,
} from 'nestjs-acp/a2a';
import { HOSTED_AGENTS, type HostedAgents } from '../health.controller.js';
import { ServiceModule } from '../service.module.js';
import { servingOptions } from '../serving-options.js';
import { SESSION_STORE } from '../session-store.js';
import { SETTINGS, type Settings } from '../settings.js';
import { AdminController } from './admin.controller.js';
import { hostAgents } from './host-agents.js';
import { Revocations } from './revocations.js';
import { ServiceInfoInterceptor } from './service-info.interceptor.js';
import type { A2aTarget, Targets } from './targets.js';

/** Serves other people's agents from one port and one store. */
@Module({})
export class HostingModule {
  static register(settings: Settings, targets: Targets): DynamicModule {
    const bridged = Object.entries(targets.agents).filter(
      (entry): entry is [string, A2aTarget] => 'url' in entry[1],
    );
    const names = bridged.map(([name]) => name);
    const acp = AcpModule.forRootAsync({
      stdio: settings.stdio,
      inject: [SESSION_STORE, HOSTED_AGENTS, ...names.map((name) => getA2aClientToken(name))],
      useFactory: (store: SessionStore, hosted: HostedAgents, ...clients: A2aClient[]) => ({
        ...servingOptions(settings, store),
        agents: {
          ...hosted,
          ...Object.fromEntries(clients.map((client, index) => [names[index], a2aAgent(client)])),
        },
        defaultAgent: targets.defaultAgent,
        globalEnhancers: ['interceptors'],
      }),
    });
    return {
      module: HostingModule,
      global: true,
      imports: [
        ServiceModule.register(settings, targets.config ? Object.keys(targets.agents) : []),
        ...bridged.map(a2aModule),
        acp,
      ],
      controllers: [AdminController],
      providers: [
        Revocations,
        { provide: SETTINGS, useValue: settings },
        {
          provide: APP_INTERCEPTOR,
          useValue: new ServiceInfoInterceptor(Object.keys(targets.agents), settings.admins),
        },
        {
          provide: HOSTED_AGENTS,
          // A store that can't be opened stops the start before any agent runs.
          inject: [SESSION_STORE],
          useFactory: () => hostAgents(targets, settings),
        },
      ],
      exports: [HOSTED_AGENTS],
    };
  }
}

function a2aModule([name, { url, token }]: [string, A2aTarget]): DynamicModule {
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  return A2aModule.register({ name, url, transports: [jsonRpc({ headers }), rest({ headers })] });
}
