import type { A2aClient } from './a2a-client.js';
import type { A2aTransport } from './connection/transport.js';
import {
  type A2aClientConfig,
  type A2aClientOptions,
  type A2aConsumer,
  overlay,
} from './options.js';

/** Collects a client's options. Get one from `A2aClient.builder()`. */
export class A2aClientBuilder {
  constructor(
    private options: A2aClientOptions,
    private readonly create: (options: A2aClientOptions) => Promise<A2aClient>,
  ) {}

  /** Adds a transport that the client may use. At least one is needed. */
  withTransport(transport: A2aTransport): this {
    return this.set({ transports: [...this.options.transports, transport] });
  }

  /** Adds a consumer. They are called in the order they were added, with each event and the card. */
  addConsumer(consumer: A2aConsumer): this {
    return this.addConsumers([consumer]);
  }

  /** Adds several consumers. */
  addConsumers(consumers: Iterable<A2aConsumer>): this {
    return this.set({ consumers: [...(this.options.consumers ?? []), ...consumers] });
  }

  /** Gets failures of streams and of consumers. A call that it was told of may go unawaited. */
  streamingErrorHandler(handler: (error: Error) => unknown): this {
    return this.set({ streamingErrorHandler: handler });
  }

  /** Sets how the client behaves, over what earlier calls set. */
  clientConfig(config: A2aClientConfig): this {
    return this.set({ clientConfig: overlay(this.options.clientConfig, config) });
  }

  /** Adds hosts that may get our credentials when the fetched card or a redirect names them. */
  trustedHosts(hosts: readonly string[]): this {
    return this.set({ trustedHosts: (this.options.trustedHosts ?? []).concat(hosts) });
  }

  /** Sets the milliseconds that a request may take, unless it waits for a task's work. Default: 60 s. */
  requestTimeout(ms: number): this {
    return this.set({ requestTimeout: ms });
  }

  /** Reads the card and picks the transport. Rejects with `A2aCardError` or `A2aNegotiationError`. */
  build(): Promise<A2aClient> {
    return this.create(this.options);
  }

  private set(options: Partial<A2aClientOptions>): this {
    this.options = { ...this.options, ...options };
    return this;
  }
}
