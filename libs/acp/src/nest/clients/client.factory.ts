import { Global, Inject, Injectable, Logger, Module } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { connected } from '../../client/builder.js';
import type { AcpClient } from '../../client/client.js';
import type { AcpClientOptions } from '../../client/api/options.js';
import { nestClient } from './acp-clients.js';
import { ClientLifecycle, ClientLifecycleModule } from './client-lifecycle.js';
import type { ClientRegistration } from './named-clients.js';

/** Makes clients at run time, such as one for each user or job. They close with the application. */
@Injectable()
export class AcpClientFactory {
  readonly #lifecycle: ClientLifecycle;
  readonly #moduleRef: ModuleRef;

  /** Inject it; it comes with `AcpModule`. */
  constructor(
    @Inject(ClientLifecycle) lifecycle: ClientLifecycle,
    @Inject(ModuleRef) moduleRef: ModuleRef,
  ) {
    this.#lifecycle = lifecycle;
    this.#moduleRef = moduleRef;
  }

  /**
   * Makes a client and connects it, or with `lazy` leaves that to its first use. `name` labels its
   * log lines. Close it when it is no longer needed.
   */
  async create(options: AcpClientOptions & ClientRegistration): Promise<AcpClient> {
    const label = options.name === undefined ? 'AcpClient' : `AcpClient(${options.name})`;
    const client: AcpClient = nestClient(options, {
      log: new Logger(label),
      moduleRef: this.#moduleRef,
      onClosed: () => this.#lifecycle.delete(client),
    });
    this.#lifecycle.add(client, label, 'lazy');
    return options.lazy ? client : connected(client);
  }
}

@Global()
@Module({
  imports: [ClientLifecycleModule],
  providers: [AcpClientFactory],
  exports: [AcpClientFactory],
})
export class AcpClientFactoryModule {}
