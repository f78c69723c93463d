import { type DynamicModule, Inject, Module } from '@nestjs/common';
import { type AsyncClientRegistration, type ClientRegistration, namedClients } from '#internal';
import { A2aClient } from './a2a-client.js';
import type { A2aClientOptions } from './options.js';
import { A2aServerModule } from './server/a2a-server.module.js';
import type { A2aServeAsyncOptions, A2aServeOptions } from './server/options.js';

const clients = namedClients<A2aClientOptions>({
  name: 'A2aClient',
  create: (options, { log }) => new A2aClient({ ...options, logger: options.logger ?? log }),
});

/** The options of `A2aModule.register`. */
export interface A2aModuleOptions extends A2aClientOptions, ClientRegistration {}

/** The options of `A2aModule.registerAsync`. */
export interface A2aModuleAsyncOptions extends AsyncClientRegistration<A2aClientOptions> {}

/**
 * Serves the application's agents over A2A, and registers clients of other agents. Clients connect as
 * the app starts, and close after its other providers.
 */
@Module({})
export class A2aModule {
  /** Registers one client, which every module can then inject. */
  static register(options: A2aModuleOptions): DynamicModule {
    return clients.register(options);
  }

  /** Registers one client whose options come from other providers. */
  static registerAsync(options: A2aModuleAsyncOptions): DynamicModule {
    return clients.registerAsync(options);
  }

  /** Serves one of `AcpModule`'s agents on the application's port, over JSON-RPC and REST. It needs a store. */
  static serve(options: A2aServeOptions = {}): DynamicModule {
    return A2aServerModule.register(options);
  }

  /** `serve()` with options from other providers. */
  static serveAsync(options: A2aServeAsyncOptions): DynamicModule {
    return A2aServerModule.registerAsync(options);
  }
}

/** The injection token of a registered client, for `inject` lists and for overriding it in tests. */
export function getA2aClientToken(name?: string): string {
  return clients.token(name);
}

/** Injects the client that was registered under `name`, or the one without a name. */
export function InjectA2aClient(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getA2aClientToken(name));
}
