import type { AgentCard } from '@a2a-js/sdk';
import {
  a2aRequestSpan,
  type Endpoint,
  type EndpointExchange,
  type Entry,
  type NetworkServices,
  Refusal,
} from '#internal';
import { within, isObject } from '#portable';
import { cardOf } from './card.js';
import { CARD_ROUTES, INTERFACES, sendCard } from './http/card-page.js';
import { dispatch } from './http/dispatch.js';
import { admissionError, type RpcError, rpcErrorOf } from './http/errors.js';
import { Reply } from './http/reply.js';
import {
  callOf,
  checkMethod,
  isMethod,
  isRestRoute,
  readJson,
  versionOf,
} from './http/requests.js';
import type { A2aServeOptions } from './options.js';
import { LateAnswers } from './tasks/late-answers.js';
import { RequestHandler } from './tasks/request-handler.js';
import { loadServerSdk, type ServerSdk } from './tasks/sdk.js';
import { TaskAccess } from './tasks/task-access.js';
import { ShuttingDown } from './tasks/task-reader.js';
import { Tasks } from './tasks/tasks.js';
import { TurnIndex } from './tasks/turn-index.js';
import { wiringProblems } from './wiring.js';

/** How long requests have for their last words at shutdown. */
const DRAIN_MS = 1000;

/** Serves one agent over A2A: JSON-RPC at its path, and REST and the card below it. */
export class A2aEndpoint implements Endpoint {
  readonly path: string;
  readonly rootRoutes = CARD_ROUTES;
  private readonly index = new TurnIndex();
  private readonly lateAnswers = new LateAnswers();
  private readonly open = new Map<AbortController, { done: Promise<void>; cut(): void }>();
  private services!: NetworkServices;
  private sdk!: ServerSdk;
  private agent!: string;
  private card!: AgentCard;

  constructor(private readonly options: A2aServeOptions = {}) {
    this.path = typeof options.path === 'string' ? options.path : '/a2a';
  }

  async start(services: NetworkServices): Promise<void> {
    const { server } = (this.services = services);
    const problems = wiringProblems(this.options, server);
    if (problems.length > 0) return void server.problems.push(...problems);
    this.sdk = await loadServerSdk();
    this.agent = this.options.agent ?? server.agents.defaultName!;
    this.card = cardOf(this.sdk, server, this.agent, this.options.card);
  }

  takes(route: string): boolean {
    return route === '' || CARD_ROUTES.includes(route) || isRestRoute(route);
  }

  async serve(exchange: EndpointExchange): Promise<void> {
    const { response } = exchange;
    const stop = new AbortController();
    response.once('close', () => stop.abort(new Refusal(400, 'The request was cut off.')));
    const done = this.answer(exchange, stop).catch(() => void response.destroy());
    this.open.set(stop, { done, cut: () => response.destroy() });
    await done;
    this.open.delete(stop);
  }

  async drain(): Promise<void> {
    const reason = new ShuttingDown();
    for (const stop of this.open.keys()) stop.abort(reason);
    await within(DRAIN_MS, Promise.all([...this.open.values()].map(({ done }) => done)));
    for (const request of this.open.values()) request.cut();
  }

  private async answer(exchange: EndpointExchange, stop: AbortController): Promise<void> {
    const { sdk, agent } = this;
    const { server, admitter, checkOrigin } = this.services;
    const { raw, response, route } = exchange;
    const { limits } = server.host.settings;
    const reply = new Reply(sdk, response, route !== '', limits, server.log);
    let entry: Entry | undefined;
    try {
      if (CARD_ROUTES.includes(route))
        return await sendCard(sdk, exchange, this.card, this.options.url);
      checkOrigin(raw.headers);
      checkMethod(exchange);
      let body: unknown;
      const read = async (): Promise<void> => void (body = await readJson(sdk, exchange, limits));
      // The upload already takes a place, or `limits.connections` would not bound what is held.
      entry = await admitter.enter({ ...exchange, agent }, read).catch((error: unknown) => {
        throw admissionError(sdk, error, server.log);
      });
      if (isObject(body) && ['string', 'number'].includes(typeof body.id))
        reply.id = body.id as string;
      await this.call(exchange, entry, body, reply, stop);
    } catch (error) {
      await reply.error(
        this.errorOf(error),
        error instanceof Refusal ? error.headersFor(response) : undefined,
      );
    } finally {
      entry?.leave();
    }
  }

  private async call(
    exchange: EndpointExchange,
    entry: Entry,
    body: unknown,
    reply: Reply,
    stop: AbortController,
  ): Promise<void> {
    const { sdk, card, index } = this;
    const version = this.checkProtocol(exchange);
    const call = callOf(sdk, exchange, body);
    const span = a2aRequestSpan(
      isMethod(sdk, call.method) ? call.method : undefined,
      this.agent,
      exchange.raw.headers,
    );
    let failure: RpcError | undefined;
    const fail = (error: unknown): RpcError => (failure = this.errorOf(error));
    const { host } = this.services.server;
    const caller = entry.callDirectly((refusal) => stop.abort(refusal));
    const cwd = this.options.cwd ?? process.cwd();
    const access = new TaskAccess(caller, cwd, (action) => host.atShutdown(action));
    try {
      access.held.add(body);
      const tasks = new Tasks(sdk, index, this.lateAnswers, access);
      const scope = { sdk, card, tasks, signal: stop.signal, trace: span?.headers };
      const answer = await dispatch(sdk, new RequestHandler(scope), call, version);
      if ('result' in answer) return await reply.result(answer.result);
      // What fails before the first event is answered as any other request's failure is.
      const events = answer[Symbol.asyncIterator]();
      const first = await events.next();
      await reply.stream(resultsOf(first, events, fail));
    } catch (error) {
      await reply.error(fail(error));
    } finally {
      access.close();
      span?.end(failure?.code);
    }
  }

  /** Gives the request's version, unless its version or extensions rule the call out. */
  private checkProtocol(exchange: EndpointExchange): string {
    const { sdk, card } = this;
    const binding = exchange.route ? 'HTTP+JSON' : 'JSONRPC';
    const served = INTERFACES.filter((it) => it.protocolBinding === binding).map(
      (it) => it.protocolVersion,
    );
    const version = versionOf(exchange);
    if (!served.includes(version)) {
      throw new sdk.VersionNotSupportedError(
        `A2A ${version.slice(0, 20)} is not served over ${binding}. Set the header A2A-Version to ${served.join(' or ')}.`,
      );
    }
    const { 'a2a-extensions': named, 'x-a2a-extensions': legacy } = exchange.raw.headers;
    const known = sdk.Extensions.parseServiceParameter(String(named ?? legacy ?? ''));
    const missing = card.capabilities!.extensions.find(
      ({ uri, required }) => required && !known.includes(uri),
    );
    if (missing)
      throw new sdk.ExtensionSupportRequiredError(`The extension ${missing.uri} is required.`);
    return version;
  }

  private errorOf(error: unknown): RpcError {
    return rpcErrorOf(this.sdk, error, this.services.server.log);
  }
}

async function* resultsOf(
  first: IteratorResult<{ result?: unknown }>,
  rest: AsyncIterator<{ result?: unknown }>,
  fail: (error: unknown) => RpcError,
): AsyncGenerator<{ result: unknown } | { error: RpcError }> {
  try {
    for (let next = first; !next.done; next = await rest.next())
      yield { result: next.value.result };
  } catch (error) {
    yield { error: fail(error) };
  } finally {
    await rest.return?.();
  }
}
