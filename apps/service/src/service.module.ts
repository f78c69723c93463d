import { type DynamicModule, Module } from '@nestjs/common';
import { AcpModule } from 'nestjs-acp';
import { HealthController } from './health.controller.js';
import { openStore, SESSION_STORE } from './session-store.js';
import type { Settings } from './settings.js';

/** Opens the session store for every module, and serves the health routes. */
@Module({ imports: [AcpModule], controllers: [HealthController] })
export class ServiceModule {
  static register({ store }: Settings): DynamicModule {
    return {
      module: ServiceModule,
      global: true,
      providers: [{ provide: SESSION_STORE, useFactory: () => openStore(store) }],
      exports: [SESSION_STORE],
    };
  }
}
