import type { AgentCard, StreamResponse, Task, TaskPushNotificationConfig } from '@a2a-js/sdk';
import type { CallInterceptor, Client, RequestOptions, Transport } from '@a2a-js/sdk/client';
import { untilAborted } from '#internal';
import { A2aCardError } from '../errors.js';
import type { A2aClientOptions, A2aRequestOptions } from '../options.js';
import { cardUrlOf, fetchCard, parseCard } from './card.js';
import { restoreAppend } from './legacy-append.js';
import { negotiate, type Route } from './negotiation.js';
import { closedError, type Requests } from './requests.js';
import { loadSdk, type Sdk } from './sdk.js';
import { type A2aInterceptor, headersOf, type OpenTransport } from './transport.js';
import { distrust, Trust } from './trust.js';

type Send<T> = (client: Client, options: RequestOptions) => T;

/** The agent, reached by the negotiated transport. */
export class Connection {
  private readonly wire: Transport;
  private readonly interceptors: CallInterceptor[];
  private isClosed = false;

  private constructor(
    readonly sdk: Sdk,
    readonly card: AgentCard,
    readonly route: Route,
    private readonly transport: OpenTransport,
    readonly requests: Requests,
  ) {
    const wire = transport.wire as Transport;
    const { tenant } = route.offer;
    this.wire = tenant ? new sdk.TenantTransportDecorator(wire, tenant) : wire;
    const { interceptors = [] } = route.transport.driver;
    const repairs = route.offer.protocolVersion === '0.3' ? [restoreAppend] : [];
    this.interceptors = [...interceptors, ...repairs].map(toCallInterceptor);
  }

  static async open(
    options: A2aClientOptions,
    requests: Requests,
    signal: AbortSignal,
  ): Promise<Connection> {
    const sdk = await loadSdk();
    const trust = new Trust(options.trustedHosts);
    const cardUrl = options.url === undefined ? undefined : cardUrlOf(options.url);
    let card: AgentCard;
    try {
      const transports = options.transports ?? [];
      const raw = cardUrl
        ? await requests.run((stop) => fetchCard(cardUrl, transports, trust, stop), signal)
        : options.card;
      card = parseCard(sdk, raw);
    } catch (error) {
      signal.throwIfAborted();
      throw new A2aCardError(cardUrl?.href, error);
    }
    const route = negotiate(card, cardUrl, options, trust);
    const transport = await route.transport.driver.open(
      route.url,
      { ...card, supportedInterfaces: [route.offer] },
      (url) => trust.allows(url, route.url),
    );
    return new Connection(sdk, card, route, transport, requests);
  }

  /** Makes a call that has one answer. */
  request<T>(send: Send<Promise<T>>, call: A2aRequestOptions, timeout?: number): Promise<T> {
    const work = async (signal: AbortSignal): Promise<T> =>
      send(this.client(), await this.optionsOf(call.headers, signal));
    return this.requests.run(work, call.signal, timeout);
  }

  async stream(
    send: Send<AsyncIterable<StreamResponse>>,
    { headers, signal }: A2aRequestOptions,
  ): Promise<AsyncIterable<StreamResponse>> {
    return send(this.client(), await untilAborted(this.optionsOf(headers, signal), signal));
  }

  getTask(id: string, call: A2aRequestOptions & { historyLength?: number }): Promise<Task> {
    const params = { tenant: '', id, historyLength: call.historyLength };
    return this.request((client, options) => client.getTask(params, options), call);
  }

  cancelTask(id: string, call: A2aRequestOptions): Promise<Task> {
    const params = { tenant: '', id, metadata: undefined };
    return this.request((client, options) => client.cancelTask(params, options), call);
  }

  async listPushConfigs(
    taskId: string,
    call: A2aRequestOptions,
  ): Promise<TaskPushNotificationConfig[]> {
    const configs: TaskPushNotificationConfig[] = [];
    // Iterating a set visits what is added meanwhile, and no page twice.
    const pageTokens = new Set(['']);
    for (const pageToken of pageTokens) {
      const params = { tenant: '', taskId, pageSize: 0, pageToken };
      const page = await this.request((c, o) => c.listTaskPushNotificationConfig(params, o), call);
      configs.push(...page.configs);
      pageTokens.add(page.nextPageToken);
    }
    return configs;
  }

  /** Refuses a call's own credentials where a transport's would have been refused. */
  requireTrust(): void {
    if (!this.route.isTrusted) throw new Error(distrust(this.route.url));
  }

  close(): void {
    this.isClosed = true;
    this.transport.close?.();
  }

  /** One for each call, since the SDK's keeps an extended card, which is one user's own. */
  private client(): Client {
    return new this.sdk.Client(this.wire, this.card, { interceptors: this.interceptors });
  }

  private async optionsOf(
    own: Record<string, string> = {},
    signal: AbortSignal | undefined,
  ): Promise<RequestOptions> {
    const names = new Set(Object.keys(own).map((name) => name.toLowerCase()));
    if (names.size > 0) this.requireTrust();
    const shared = Object.entries(await headersOf(this.route.transport.driver));
    const kept = shared.filter(([name]) => !names.has(name.toLowerCase()));
    signal?.throwIfAborted();
    if (this.isClosed) throw closedError();
    return { signal, serviceParameters: { ...Object.fromEntries(kept), ...own } };
  }
}

function toCallInterceptor(interceptor: A2aInterceptor): CallInterceptor {
  type Before = Parameters<NonNullable<A2aInterceptor['before']>>[0];
  type After = Parameters<NonNullable<A2aInterceptor['after']>>[0];
  return {
    async before(call) {
      await interceptor.before?.(call as Before, ((call.options ??= {}).serviceParameters ??= {}));
    },
    async after(call) {
      await interceptor.after?.(call as After);
    },
  };
}
