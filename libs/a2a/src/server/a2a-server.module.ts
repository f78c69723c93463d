import { ConfigurableModuleBuilder, Inject, Module, type OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { AgentServer, ENDPOINT } from '#internal';
import { A2aEndpoint } from './a2a.endpoint.js';
import type { A2aServeOptions } from './options.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<A2aServeOptions>({ alwaysTransient: true })
    .setFactoryMethodName('createA2aOptions')
    .build();

/** Provides one endpoint, which `AcpModule` finds and mounts. */
@Module({
  providers: [
    {
      provide: ENDPOINT,
      inject: [MODULE_OPTIONS_TOKEN],
      useFactory: (options?: A2aServeOptions) => new A2aEndpoint(options),
    },
  ],
})
export class A2aServerModule extends ConfigurableModuleClass implements OnModuleInit {
  constructor(@Inject(ModulesContainer) private readonly modules: ModulesContainer) {
    super();
  }

  onModuleInit(): void {
    if ([...this.modules.values()].some(({ providers }) => providers.has(AgentServer))) return;
    throw new Error(
      "A2aModule.serve() serves one of AcpModule's agents. Import AcpModule.forRoot({ sessions: { store } }) too.",
    );
  }
}
