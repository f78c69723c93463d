import { Global, Inject, Injectable, Logger, Module } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { after, untilAborted } from '../../protocol/async.js';
import { messageOf } from '../../protocol/errors.js';
import { AgentServer } from '../agent-server.js';
import { ClientLifecycle, ClientLifecycleModule } from './client-lifecycle.js';

/** Each checked part under its key, in the form that `@nestjs/terminus` takes. */
export type AcpHealthResult = Record<string, { status: 'up' | 'down'; message?: string }>;

/** The options of one health check. */
export interface AcpHealthOptions {
  /** Milliseconds after which a part that has not answered is down. Default: 1000. */
  timeout?: number;
}

/** No session is filed under it, so reading it costs one lookup. */
const NO_SESSION = { agent: 'nestjs-acp/health', id: 'none' };

/**
 * Tells whether the application's clients and session store answer. A part that is down is no
 * error. Its cause may name hosts and commands, so that goes to the log and not into the result.
 */
@Injectable()
export class AcpHealthIndicator {
  readonly #lifecycle: ClientLifecycle;
  readonly #moduleRef: ModuleRef;
  readonly #log = new Logger('AcpHealth');
  /** The keys whose outage has been logged. */
  readonly #down = new Set<string>();

  /** Inject it; it comes with `AcpModule` and with `A2aModule`. */
  constructor(
    @Inject(ClientLifecycle) lifecycle: ClientLifecycle,
    @Inject(ModuleRef) moduleRef: ModuleRef,
  ) {
    this.#lifecycle = lifecycle;
    this.#moduleRef = moduleRef;
  }

  /** `checkServer()`, and every registered ACP and A2A client that isn't `lazy`, all at once. */
  async check(options?: AcpHealthOptions): Promise<AcpHealthResult> {
    const clients = this.#lifecycle.required();
    const results = await Promise.all([
      this.checkServer(options),
      ...clients.map(([key, client]) => this.checkClient(key, client, options)),
    ]);
    return Object.assign({}, ...results) as AcpHealthResult;
  }

  /**
   * `AcpServer`, which is down once the application drains, and `AcpSessionStore` if there is a
   * store. Without `AcpModule.forRoot()` the result is empty.
   */
  async checkServer(options?: AcpHealthOptions): Promise<AcpHealthResult> {
    const server = this.#server();
    if (!server) return {};
    const store = server.options.sessions?.store;
    const stored =
      store && (await this.#probe('AcpSessionStore', () => store.get(NO_SESSION), options));
    return {
      AcpServer: server.host.isClosing
        ? { status: 'down', message: 'It is shutting down.' }
        : { status: 'up' },
      ...stored,
    };
  }

  /** One `AcpClient` or `A2aClient`, under `key`. It is connected if it isn't. */
  checkClient(
    key: string,
    client: { ping(options: { signal: AbortSignal }): Promise<void> },
    options?: AcpHealthOptions,
  ): Promise<AcpHealthResult> {
    return this.#probe(key, (signal) => client.ping({ signal }), options);
  }

  async #probe(
    key: string,
    ask: (signal: AbortSignal) => Promise<unknown>,
    { timeout = 1000 }: AcpHealthOptions = {},
  ): Promise<AcpHealthResult> {
    if (!(timeout > 0))
      throw new RangeError(`timeout must be above 0 milliseconds, not ${timeout}.`);
    const silent = `It gave no answer in ${timeout} ms.`;
    const late = new AbortController();
    const timer = after(timeout, () => late.abort(new Error(silent)));
    try {
      await untilAborted(ask(late.signal), late.signal);
      if (this.#down.delete(key)) this.#log.log(`${key} is up again.`);
      return { [key]: { status: 'up' } };
    } catch (error) {
      if (!this.#down.has(key)) this.#log.warn(`${key} is down. ${messageOf(error)}`);
      this.#down.add(key);
      const message = late.signal.aborted ? silent : 'It failed. The log has the cause.';
      return { [key]: { status: 'down', message } };
    } finally {
      clearTimeout(timer);
    }
  }

  #server(): AgentServer | undefined {
    try {
      return this.#moduleRef.get(AgentServer, { strict: false });
    } catch {
      return undefined;
    }
  }
}

@Global()
@Module({
  imports: [ClientLifecycleModule],
  providers: [AcpHealthIndicator],
  exports: [AcpHealthIndicator],
})
export class AcpHealthModule {}
