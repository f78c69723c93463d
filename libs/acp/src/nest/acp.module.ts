import { type ConfigurableModuleAsyncOptions, type DynamicModule, Module } from '@nestjs/common';
import { claimStdout } from '../agent/stdio.js';
import { STDIO_OPTION } from './acp.module-definition.js';
import type { AcpModuleOptions } from './acp.options.js';
import { AgentServerModule } from './agent-server.module.js';

/**
 * Options that come from other providers: `useFactory` with `inject`, or a `useClass` or
 * `useExisting` provider with the method `createAcpOptions()`.
 */
export interface AcpModuleAsyncOptions
  extends
    ConfigurableModuleAsyncOptions<AcpModuleOptions, 'createAcpOptions'>,
    Pick<AcpModuleOptions, 'stdio'> {}

/** Serves the application's agents, and registers clients of other agents. */
@Module({})
export class AcpModule {
  /** Serves every `@AcpAgent()` provider, from any module, on the gateways that are turned on. */
  static forRoot(options: AcpModuleOptions = {}): DynamicModule {
    return serving(AgentServerModule.register(options), options.stdio);
  }

  /** `forRoot()` with options from other providers. `stdio` has to be given here. */
  static forRootAsync(options: AcpModuleAsyncOptions): DynamicModule {
    return serving(AgentServerModule.registerAsync(options), options.stdio);
  }
}

function serving(server: DynamicModule, stdio: AcpModuleOptions['stdio'] = false): DynamicModule {
  // Now, since Nest logs its first line before it constructs anything.
  if (stdio) claimStdout();
  const providers = [...(server.providers ?? []), { provide: STDIO_OPTION, useValue: stdio }];
  return { module: AcpModule, imports: [{ ...server, providers }] };
}
