import { type DynamicModule, Module } from '@nestjs/common';
import { AcpModule } from 'nestjs-acp';
import { A2aModule } from 'nestjs-acp/a2a';
import { HealthController } from './health.controller.js';
import { openStore, SESSION_STORE } from './session-store.js';
import type { Settings } from './settings.js';

/** Opens the session store for every module, and serves the health routes and A2A. */
@Module({ imports: [AcpModule], controllers: [HealthController] })
export class ServiceModule {
  /** With A2A on, the default agent is at `/a2a`, and each of `agents` at `/a2a/NAME`. */
  static register({ store, a2a }: Settings, agents: readonly string[] = []): DynamicModule {
    const served = (a2a ? [undefined, ...agents] : []).map((agent) => {
      const below = agent ? `/${agent}` : '';
      return A2aModule.serve({ agent, path: `/a2a${below}`, url: a2a?.url && a2a.url + below });
    });
    return {
      module: ServiceModule,
      global: true,
      imports: served,
      providers: [{ provide: SESSION_STORE, useFactory: () => openStore(store) }],
      exports: [SESSION_STORE],
    };
  }
}
