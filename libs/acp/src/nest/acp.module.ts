import { type ConfigurableModuleAsyncOptions, type DynamicModule, Module } from '@nestjs/common';
import { claimStdout } from '../agent/stdio.js';
import { STDIO_OPTION } from './acp.module-definition.js';
import type { AcpModuleOptions } from './acp.options.js';
import { AgentServerModule } from './agent-server.module.js';
import {
  type AcpClientModuleAsyncOptions,
  type AcpClientModuleOptions,
  acpClients,
} from './clients/acp-clients.js';
import { AcpClientFactoryModule } from './clients/client.factory.js';
import { AcpHealthModule } from './clients/health.indicator.js';
import { AcpSessionsModule } from './sessions/acp-sessions.js';

/**
 * Options that come from other providers: `useFactory` with `inject`, or a `useClass` or
 * `useExisting` provider with the method `createAcpOptions()`.
 */
export interface AcpModuleAsyncOptions
  extends
    ConfigurableModuleAsyncOptions<AcpModuleOptions, 'createAcpOptions'>,
    Pick<AcpModuleOptions, 'stdio'> {}

/** Serves the application's agents, and registers clients of other agents. */
@Module({ imports: [AcpClientFactoryModule, AcpHealthModule, AcpSessionsModule] })
export class AcpModule {
  /** Serves every `@AcpAgent()` provider, from any module, on the transports that are turned on. */
  static forRoot(options: AcpModuleOptions = {}): DynamicModule {
    return serving(AgentServerModule.register(options), options.stdio);
  }

  /** `forRoot()` with options from other providers. `stdio` has to be given here. */
  static forRootAsync(options: AcpModuleAsyncOptions): DynamicModule {
    return serving(AgentServerModule.registerAsync(options), options.stdio);
  }

  /** Registers a client of another agent, which every module can then inject. It needs no `forRoot()`. */
  static registerClient(options: AcpClientModuleOptions): DynamicModule {
    return { module: AcpModule, imports: [acpClients.register(options)] };
  }

  /** `registerClient()` with options from other providers. `name` has to be given here. */
  static registerClientAsync(options: AcpClientModuleAsyncOptions): DynamicModule {
    return { module: AcpModule, imports: [acpClients.registerAsync(options)] };
  }
}

function serving(server: DynamicModule, stdio: AcpModuleOptions['stdio'] = false): DynamicModule {
  // Now, since Nest logs its first line before it constructs anything.
  if (stdio) claimStdout();
  const providers = [...(server.providers ?? []), { provide: STDIO_OPTION, useValue: stdio }];
  return { module: AcpModule, imports: [{ ...server, providers }] };
}
