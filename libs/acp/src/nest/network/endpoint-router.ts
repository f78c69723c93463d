import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { excludeNamedPaths, mountPoint, type MountPoint } from './agent-paths.js';
import { ENDPOINT, type Endpoint, type NetworkServices } from './endpoint.js';
import type { Exchange } from './exchange.js';
import { addRawRoutes, type Fastify } from './fastify-routes.js';
import { restoreContentType } from './server-hooks.js';

type Arrival = Omit<Exchange, 'agent'>;

interface Place {
  endpoint: Endpoint;
  base: string;
  route: string;
}

interface Express {
  get(path: string, handler: (request: IncomingMessage, response: ServerResponse) => void): void;
}

/** Finds the endpoints that the application's modules provide, and gives each its requests. */
export class EndpointRouter {
  private readonly mounts: (MountPoint & { endpoint: Endpoint })[] = [];

  constructor(
    private readonly modules: ModulesContainer,
    private readonly config: ApplicationConfig,
  ) {}

  get endpoints(): Endpoint[] {
    return [...this.modules.values()].flatMap(
      ({ providers }) => (providers.get(ENDPOINT)?.instance as Endpoint | undefined) ?? [],
    );
  }

  /** Runs before Nest mounts middleware. */
  configure(): void {
    for (const { path } of this.endpoints) excludeNamedPaths(path, this.config);
  }

  /** @param taken The patterns of the paths at which ACP is served. */
  async start(services: NetworkServices, taken: Iterable<string>): Promise<void> {
    const patterns = new Set(taken);
    for (const endpoint of this.endpoints) {
      await endpoint.start(services);
      const mount = mountPoint(endpoint.path, this.config);
      if (patterns.has(mount.pattern)) {
        services.server.problems.push(
          `The path ${mount.pattern} is served twice. Give each its own \`path\`.`,
        );
      }
      patterns.add(mount.pattern);
      this.mounts.push({ ...mount, endpoint });
    }
    // One endpoint may lie below another.
    this.mounts.sort((a, b) => b.pattern.length - a.pattern.length);
  }

  /** Only one spelling of a URL counts, since middleware is matched against the raw text. */
  locate(url: string): Place | undefined {
    const path = url.split('?', 1)[0]!.replace(/\/$/, '');
    for (const { endpoint, matcher } of this.mounts) {
      const base = matcher.exec(path)?.[0];
      const route = path.slice(base?.length);
      if (base !== undefined && endpoint.takes(route)) return { endpoint, base, route };
    }
    return undefined;
  }

  /** Whether the request was an endpoint's. */
  serve(arrival: Arrival, url: string): boolean {
    const place = this.locate(url);
    if (place) this.dispatch(arrival, place);
    return place !== undefined;
  }

  /** On Express the rest arrives through our middleware, which is under the global prefix. */
  addExpressRoutes(express: Express): void {
    for (const place of this.rootPlaces()) {
      express.get(place.route, (raw, response) =>
        this.dispatch({ request: raw, raw, response }, place),
      );
    }
  }

  addFastifyRoutes(fastify: Fastify): void {
    for (const { pattern } of this.mounts) {
      const urls = new Set([pattern, `${pattern.replace(/\/$/, '')}/*`]);
      const takes = ({ url }: IncomingMessage): boolean => this.locate(url!) !== undefined;
      const serve = (arrival: Arrival): void => void this.serve(arrival, arrival.raw.url!);
      addRawRoutes(
        fastify,
        [...urls].map((url) => ({ url, takes, serve })),
      );
    }
    const free = this.rootPlaces().filter(
      ({ route }) => !fastify.hasRoute({ method: 'GET', url: route }),
    );
    addRawRoutes(
      fastify,
      free.map((place) => ({
        url: place.route,
        method: ['GET'],
        serve: (arrival) => this.dispatch(arrival, place),
      })),
    );
  }

  async drain(): Promise<void> {
    await Promise.all(this.mounts.map(({ endpoint }) => endpoint.drain()));
  }

  /** With a parameter in the global prefix, the root can't say where the endpoint is. */
  private rootPlaces(): Place[] {
    const [only, ...others] = this.mounts;
    if (only?.fixed === undefined || others.length > 0) return [];
    const { endpoint, fixed: base } = only;
    return endpoint.rootRoutes.map((route) => ({ endpoint, base, route }));
  }

  private dispatch(arrival: Arrival, { endpoint, base, route }: Place): void {
    restoreContentType(arrival.raw);
    void endpoint.serve({ ...arrival, base, route });
  }
}
