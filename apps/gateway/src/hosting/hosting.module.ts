import { type DynamicModule, Module } from '@nestjs/common';
import { AcpModule } from 'nestjs-acp';
import { GatewayAgent } from './gateway.agent.js';
import { HostingSettings } from './hosting.settings.js';
import { Launcher } from './launcher.js';
import { ProcessPool } from './process-pool.js';

/** Hosts a stdio agent, in one process for each user. */
@Module({ imports: [AcpModule], providers: [GatewayAgent, Launcher, ProcessPool] })
export class HostingModule {
  static register(settings: HostingSettings): DynamicModule {
    return { module: HostingModule, providers: [{ provide: HostingSettings, useValue: settings }] };
  }
}
