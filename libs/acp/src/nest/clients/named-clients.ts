import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type DynamicModule,
  Logger,
  Module,
} from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { Log } from '../../protocol/log.js';
import {
  ClientLifecycle,
  ClientLifecycleModule,
  type ConnectTime,
  type ManagedClient,
} from './client-lifecycle.js';
import { AcpHealthModule } from './health.indicator.js';

/** What every registered client has beside its own options. */
export interface ClientRegistration {
  /** The name to inject the client by. One client of a kind may go without. */
  name?: string;
  /** Connects on first use. By default the client connects at the start, which fails if it can't. */
  lazy?: boolean;
}

/**
 * A registration whose options come from other providers: `useFactory` with `inject`, or a
 * `useClass` or `useExisting` provider with the method `createClientOptions()`.
 */
export interface AsyncClientRegistration<Options>
  extends
    ClientRegistration,
    ConfigurableModuleAsyncOptions<
      Options & Pick<ClientRegistration, 'lazy'>,
      'createClientOptions'
    > {}

/** One kind of client, such as ACP or A2A. */
export interface ClientKind<Options> {
  /** The client's class name, which its tokens and log lines start with. */
  name: string;
  /** Makes a client without connecting it. */
  create(options: Options, context: { log: Log; moduleRef: ModuleRef }): ManagedClient;
  /** When a client that isn't lazy connects. Default: `init`. */
  connectTime?(options: Options): ConnectTime;
}

export interface NamedClients<Options> {
  token(this: void, name?: string): string;
  /** Gives a client's options, inside that client's module. */
  readonly optionsToken: string | symbol;
  /** A global module that exports the client under its token. */
  register(options: Options & ClientRegistration): DynamicModule;
  registerAsync(options: AsyncClientRegistration<Options>): DynamicModule;
}

/** The token function and the dynamic modules for one kind of client. */
export function namedClients<Options extends object>(
  kind: ClientKind<Options>,
): NamedClients<Options> {
  const token = (name = 'default'): string => `${kind.name}(${name})`;
  const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<Options>()
    .setFactoryMethodName('createClientOptions')
    .build();

  @Module({})
  class ClientModule extends ConfigurableModuleClass {}
  Object.defineProperty(ClientModule, 'name', { value: `${kind.name}Module` });

  const withClient = (module: DynamicModule, { name, lazy }: ClientRegistration): DynamicModule => {
    const provide = token(name);
    const useFactory = (
      options: Options & ClientRegistration,
      lifecycle: ClientLifecycle,
      moduleRef: ModuleRef,
    ): ManagedClient => {
      const label = name === undefined ? kind.name : provide;
      lifecycle.claim(provide, label);
      const client = kind.create(options, { log: new Logger(label), moduleRef });
      const time = (options.lazy ?? lazy) ? 'lazy' : (kind.connectTime?.(options) ?? 'init');
      lifecycle.add(client, label, time);
      return client;
    };
    const inject = [MODULE_OPTIONS_TOKEN, ClientLifecycle, ModuleRef];
    return {
      ...module,
      global: true,
      imports: [...(module.imports ?? []), ClientLifecycleModule, AcpHealthModule],
      providers: [...(module.providers ?? []), { provide, inject, useFactory }],
      exports: [provide],
    };
  };

  return {
    token,
    optionsToken: MODULE_OPTIONS_TOKEN,
    register: (options) => withClient(ClientModule.register(options), options),
    registerAsync: (options) => withClient(ClientModule.registerAsync(options), options),
  };
}
