import type { StandardSchema } from '../protocol/extensions.js';
import type { AcpConsumer, ExtensionHandler, ExtensionMethod } from './api/handlers.js';
import type { AcpClientOptions, AcpTransport } from './api/options.js';

/** Makes a client without the Nest container. Each method stands for the option of that name. */
export class ClientBuilder<
  Client extends { connect(): Promise<unknown>; close(): Promise<unknown> },
> {
  readonly #options: AcpClientOptions = { transports: [] };
  readonly #create: (options: AcpClientOptions) => Client;

  /** A builder comes from `AcpClient.builder()`. */
  constructor(create: (options: AcpClientOptions) => Client) {
    this.#create = create;
  }

  /** Adds a way to reach the agent. They are tried in the order that they were added. */
  withTransport(transport: AcpTransport): this {
    this.#options.transports = [...this.#options.transports, transport];
    return this;
  }

  /** Adds a consumer of every update. They run in the order that they were added. */
  addConsumer(consumer: AcpConsumer): this {
    return this.addConsumers([consumer]);
  }

  /** Adds several consumers. */
  addConsumers(consumers: readonly AcpConsumer[]): this {
    this.#options.consumers = [...(this.#options.consumers ?? []), ...consumers];
    return this;
  }

  /** Answers one of the agent's custom requests, or with `'*'` all others. */
  onExtRequest<Params = unknown>(
    method: string,
    handler: ExtensionMethod<Params>['handler'],
    schema?: StandardSchema<Params>,
  ): this {
    return this.#extend('extRequests', method, schema ? { handler, schema } : handler);
  }

  /** Takes one of the agent's custom notifications, or with `'*'` all others. */
  onExtNotification<Params = unknown>(
    method: string,
    handler: ExtensionMethod<Params>['handler'],
    schema?: StandardSchema<Params>,
  ): this {
    return this.#extend('extNotifications', method, schema ? { handler, schema } : handler);
  }

  /** Answers permission requests. Without it they are left to other clients, or else rejected. */
  onPermission(handler: NonNullable<AcpClientOptions['onPermission']>): this {
    return this.#set('onPermission', handler);
  }

  /** Answers elicitations. */
  onElicitation(handler: NonNullable<AcpClientOptions['onElicitation']>): this {
    return this.#set('onElicitation', handler);
  }

  /** The kinds of elicitation that the handler can show. Default: `['form']`. */
  elicitationModes(modes: NonNullable<AcpClientOptions['elicitationModes']>): this {
    return this.#set('elicitationModes', modes);
  }

  /** Is told when the agent has what a URL elicitation asked for. */
  onElicitationComplete(handler: NonNullable<AcpClientOptions['onElicitationComplete']>): this {
    return this.#set('onElicitationComplete', handler);
  }

  /** Serves file requests, such as `localFiles()`. */
  files(handlers: NonNullable<AcpClientOptions['files']>): this {
    return this.#set('files', handlers);
  }

  /** Runs commands, such as `localTerminals()`. */
  terminals(handlers: NonNullable<AcpClientOptions['terminals']>): this {
    return this.#set('terminals', handlers);
  }

  /** Gets failures of consumers, of handlers and of the connection. */
  streamingErrorHandler(handler: NonNullable<AcpClientOptions['streamingErrorHandler']>): this {
    return this.#set('streamingErrorHandler', handler);
  }

  /** How to sign in when the agent answers -32000. */
  auth(auth: NonNullable<AcpClientOptions['auth']>): this {
    return this.#set('auth', auth);
  }

  /**
   * The versions of the protocol to offer. Default: `[1]`.
   * @experimental Version 2 is in preview.
   */
  protocolVersions(versions: NonNullable<AcpClientOptions['protocolVersions']>): this {
    return this.#set('protocolVersions', versions);
  }

  /** Laid over the capabilities that follow from the handlers. */
  clientCapabilities(capabilities: NonNullable<AcpClientOptions['clientCapabilities']>): this {
    return this.#set('clientCapabilities', capabilities);
  }

  /** The name and version that the agent is told. */
  clientInfo(info: NonNullable<AcpClientOptions['clientInfo']>): this {
    return this.#set('clientInfo', info);
  }

  /** How long an answer may take. Default: 60 s. */
  requestTimeout(ms: number): this {
    return this.#set('requestTimeout', ms);
  }

  /** How long an agent has to end a cancelled turn. Default: 10 s. */
  cancelGrace(ms: number): this {
    return this.#set('cancelGrace', ms);
  }

  /** How long to keep redialing an agent whose turns outlive a connection. Default: 60 s. */
  reconnectTimeout(ms: number): this {
    return this.#set('reconnectTimeout', ms);
  }

  /** Bounds on messages and buffers, and the interval of pings. */
  limits(limits: NonNullable<AcpClientOptions['limits']>): this {
    return this.#set('limits', limits);
  }

  /** Where warnings and errors go. Default: stderr. */
  logger(logger: NonNullable<AcpClientOptions['logger']>): this {
    return this.#set('logger', logger);
  }

  /** Makes the client and connects it, or with `lazy` leaves that to its first use. */
  async build({ lazy }: { lazy?: boolean } = {}): Promise<Client> {
    const client = this.#create({ ...this.#options });
    return lazy ? client : connected(client);
  }

  #set<Key extends keyof AcpClientOptions>(key: Key, value: AcpClientOptions[Key]): this {
    if (this.#options[key] !== undefined)
      throw new Error(`${key}() was called twice on this builder.`);
    this.#options[key] = value;
    return this;
  }

  #extend(
    key: 'extRequests' | 'extNotifications',
    method: string,
    handler: ExtensionHandler,
  ): this {
    if (Object.hasOwn(this.#options[key] ?? {}, method))
      throw new Error(`${method} already has a handler on this builder.`);
    this.#options[key] = { ...this.#options[key], [method]: handler };
    return this;
  }
}

/** Connects a new client. If that fails, nothing of it is left. */
export async function connected<
  Client extends { connect(): Promise<unknown>; close(): Promise<unknown> },
>(client: Client): Promise<Client> {
  try {
    await client.connect();
    return client;
  } catch (error) {
    await client.close();
    throw error;
  }
}
