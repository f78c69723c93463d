import type { AgentCard, StreamResponse, Task, TaskPushNotificationConfig } from '@a2a-js/sdk';
import type { Client, RequestOptions } from '@a2a-js/sdk/client';
import { untilAborted } from '#portable';
import { besideCard } from '../card/address.js';
import { cardPlaces, findCard } from '../card/discovery.js';
import { parseCard } from '../card/parse.js';
import { A2aCardError } from '../errors.js';
import type { A2aClientOptions, A2aRequestOptions } from '../options.js';
import { type Dialect, openDialect } from './dialect.js';
import { isUnknownCall, noteFailure } from '../transport/failures.js';
import { negotiate, type Route } from './negotiation.js';
import { closedError, type Requests } from './requests.js';
import { loadSdk, type Sdk } from '../transport/sdk.js';
import { type DrivenTransport, headersOf } from '../transport/transport.js';
import { distrust, Trust } from '../transport/trust.js';

type Send<T> = (client: Client, options: RequestOptions) => T;

/** A request's options, with the headers that carry its trace. Those are no credentials. */
export interface CallOptions extends A2aRequestOptions {
  trace?: Record<string, string>;
}

/** The agent, reached by the negotiated transport. */
export class Connection {
  /** Whether the agent has answered in `dialect`. Until then the card may be wrong about it. */
  private isConfirmed = false;
  private other: Promise<Dialect> | undefined;
  private readonly opened: Dialect[];
  private isClosed = false;

  private constructor(
    readonly sdk: Sdk,
    readonly card: AgentCard,
    readonly route: Route,
    private dialect: Dialect,
    private readonly openVersion: (version: string) => Promise<Dialect>,
    readonly requests: Requests,
    readonly warn: (message: string) => void,
  ) {
    this.opened = [dialect];
  }

  static async open(
    options: A2aClientOptions,
    requests: Requests,
    warn: (message: string) => void,
    signal: AbortSignal,
  ): Promise<Connection> {
    const sdk = await loadSdk();
    const trust = new Trust(options.trustedHosts);
    const properPlace = options.url === undefined ? undefined : cardPlaces(options.url)[0];
    const given = properPlace && new URL(options.url!);
    const transports = (options.transports ?? []) as readonly DrivenTransport[];
    const search = { sdk, transports, trust, warn };
    let found: { card: AgentCard; url?: URL };
    try {
      found = given
        ? await requests.run((stop) => findCard(given, search, stop), signal)
        : { card: parseCard(sdk, options.card, warn) };
    } catch (error) {
      signal.throwIfAborted();
      throw new A2aCardError(properPlace?.href, error);
    }
    const { card, url: cardUrl } = found;
    const route = negotiate(card, cardUrl, options, trust);
    const { url, offer } = route;
    if (
      URL.canParse(offer.url) &&
      /^http/i.test(offer.url) &&
      new URL(offer.url).origin !== url.origin
    ) {
      warn(`The agent's card names ${offer.url}, which is taken to mean ${url.href}.`);
    }
    // The URL of a card file says nothing about where its agent is.
    const isElsewhere =
      cardUrl && url.origin !== cardUrl.origin && !given!.pathname.endsWith('.json');
    const opening = {
      trusts: (next: URL) => trust.allows(next, url),
      fallback: isElsewhere && !trust.lists(url, cardUrl) ? besideCard(url, cardUrl) : undefined,
      warn,
    };
    const open = (version: string): Promise<Dialect> =>
      openDialect(sdk, card, route, version, opening);
    return new Connection(
      sdk,
      card,
      route,
      await open(offer.protocolVersion),
      open,
      requests,
      warn,
    );
  }

  /** The version of the protocol that is spoken. */
  get version(): string {
    return this.dialect.version;
  }

  /** Makes a call that has one answer. */
  request<T>(send: Send<Promise<T>>, call: CallOptions, timeout?: number): Promise<T> {
    const work = (signal: AbortSignal): Promise<T> => this.attempt(send, { ...call, signal });
    return this.requests.run(work, call.signal, timeout);
  }

  /** Resolves once the first event has come, or rejects with the agent's refusal. */
  stream(
    send: Send<AsyncGenerator<StreamResponse>>,
    call: CallOptions,
  ): Promise<AsyncIterable<StreamResponse>> {
    return this.attempt(async (client, options) => {
      const events = send(client, options);
      let first: IteratorResult<StreamResponse> | undefined = await events.next();
      const iterator: AsyncIterator<StreamResponse> = {
        next() {
          const next = first ? Promise.resolve(first) : events.next();
          first = undefined;
          return next;
        },
        return: (value) => events.return(value),
      };
      return { [Symbol.asyncIterator]: () => iterator };
    }, call);
  }

  getTask(id: string, call: CallOptions & { historyLength?: number }): Promise<Task> {
    const params = { tenant: '', id, historyLength: call.historyLength };
    return this.request((client, options) => client.getTask(params, options), call);
  }

  cancelTask(id: string, call: CallOptions): Promise<Task> {
    const params = { tenant: '', id, metadata: undefined };
    return this.request((client, options) => client.cancelTask(params, options), call);
  }

  async listPushConfigs(taskId: string, call: CallOptions): Promise<TaskPushNotificationConfig[]> {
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
    for (const dialect of this.opened) dialect.close();
  }

  /** An agent that doesn't know a call has done nothing, so it is safe to ask in the other version. */
  private async attempt<T>(send: Send<Promise<T>>, call: CallOptions): Promise<T> {
    const sendIn = async (dialect: Dialect): Promise<T> => {
      const options = await untilAborted(this.optionsOf(call), call.signal);
      const result = await send(dialect.client(), options).catch((error: unknown) => {
        noteFailure(call.signal, error);
        throw agentErrorOf(this.sdk, error);
      });
      if (dialect !== this.dialect && !this.isConfirmed) {
        this.warn(`The agent speaks A2A ${dialect.version}, although its card doesn't say so.`);
        this.dialect = dialect;
      }
      this.isConfirmed = true;
      return result;
    };
    const { dialect, isConfirmed } = this;
    try {
      return await sendIn(dialect);
    } catch (first) {
      if (isConfirmed || this.isClosed || !isUnknownCall(this.sdk, first)) throw first;
      this.other ??= this.openVersion(dialect.version === '1.0' ? '0.3' : '1.0').then((other) => {
        this.opened.push(other);
        return other;
      });
      return sendIn(await this.other).catch((second: unknown) => {
        throw isUnknownCall(this.sdk, second) ? first : second;
      });
    }
  }

  private async optionsOf({
    headers: own = {},
    trace,
    signal,
  }: CallOptions): Promise<RequestOptions> {
    const names = new Set(Object.keys(own).map((name) => name.toLowerCase()));
    if (names.size > 0) this.requireTrust();
    const shared = Object.entries({ ...trace, ...(await headersOf(this.route.transport.driver)) });
    const kept = shared.filter(([name]) => !names.has(name.toLowerCase()));
    signal?.throwIfAborted();
    if (this.isClosed) throw closedError();
    return { signal, serviceParameters: { ...Object.fromEntries(kept), ...own } };
  }
}

/** In a JSON-RPC stream the SDK hides the agent's typed error inside a plain one. */
export function agentErrorOf(sdk: Sdk, error: unknown): unknown {
  const { cause } = (error ?? {}) as Error;
  return cause instanceof sdk.A2AError ? cause : error;
}
