import { type DynamicModule, Module } from '@nestjs/common';
import { HealthController } from './health.controller.js';
import { SessionStorage } from './session-storage.js';
import type { Settings } from './settings.js';

/** Opens the session store for every module, and serves the health routes. */
@Module({ controllers: [HealthController] })
export class ServiceModule {
  static register({ store }: Settings): DynamicModule {
    return {
      module: ServiceModule,
      global: true,
      providers: [{ provide: SessionStorage, useFactory: () => SessionStorage.open(store) }],
      exports: [SessionStorage],
    };
  }
}
