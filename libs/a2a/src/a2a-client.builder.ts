import type { A2aClient } from './a2a-client.js';
import type { A2aTransport } from './transport/transport.js';
import {
  type A2aClientConfig,
  type A2aClientOptions,
  type A2aConsumer,
  overlay,
} from './options.js';
import { checkKeys } from './option-keys.js';

/** Collects a client's options. Get one from `A2aClient.builder()`. */
export class A2aClientBuilder {
  #options: A2aClientOptions;
  readonly #create: (options: A2aClientOptions) => A2aClient;

  /** A builder comes from `A2aClient.builder()`. */
  constructor(options: A2aClientOptions, create: (options: A2aClientOptions) => A2aClient) {
    this.#options = options;
    this.#create = create;
  }

  /** Adds a transport that the client may use. At least one is needed. */
  withTransport(transport: A2aTransport): this {
    return this.#set({ transports: [...this.#options.transports, transport] });
  }

  /** Adds a consumer. They are called in the order they were added, with each event and the card. */
  addConsumer(consumer: A2aConsumer): this {
    return this.addConsumers([consumer]);
  }

  /** Adds several consumers. */
  addConsumers(consumers: Iterable<A2aConsumer>): this {
    return this.#set({ consumers: [...(this.#options.consumers ?? []), ...consumers] });
  }

  /** Gets failures of streams and of consumers. A call that it was told of may go unawaited. */
  streamingErrorHandler(handler: (error: Error) => unknown): this {
    return this.#once('streamingErrorHandler', handler);
  }

  /** Sets how the client behaves, over what earlier calls set. */
  clientConfig(config: A2aClientConfig): this {
    return this.#set({ clientConfig: overlay(this.#options.clientConfig, config) });
  }

  /** Adds hosts that may get our credentials when the fetched card or a redirect names them. */
  trustedHosts(hosts: readonly string[]): this {
    return this.#set({ trustedHosts: (this.#options.trustedHosts ?? []).concat(hosts) });
  }

  /** Sets the milliseconds that a request may take, unless it waits for a task's work. Default: 60 s. */
  requestTimeout(ms: number): this {
    return this.#once('requestTimeout', ms);
  }

  /** Where errors go that have no handler. Default: stderr. */
  logger(logger: NonNullable<A2aClientOptions['logger']>): this {
    return this.#once('logger', logger);
  }

  /**
   * Reads the card and picks the transport, or with `lazy` leaves that to the first use.
   * Rejects with `A2aCardError` or `A2aNegotiationError`.
   */
  async build(options: { lazy?: boolean } = {}): Promise<A2aClient> {
    checkKeys('build()', options, ['lazy']);
    const client = this.#create(this.#options);
    if (!options.lazy) await client.connect();
    return client;
  }

  #once<Key extends keyof A2aClientOptions>(key: Key, value: A2aClientOptions[Key]): this {
    if (this.#options[key] !== undefined)
      throw new Error(`${key}() was called twice on this builder.`);
    return this.#set({ [key]: value });
  }

  #set(options: Partial<A2aClientOptions>): this {
    this.#options = { ...this.#options, ...options };
    return this;
  }
}
