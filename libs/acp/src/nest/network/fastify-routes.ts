import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { ConnectionRequest } from '../../agent/api/context.js';
import type { Exchange } from './exchange.js';

/** The part of Fastify that is used here, so that its types need not be installed. */
export interface Fastify {
  register(plugin: (scope: Fastify) => Promise<void>): unknown;
  removeAllContentTypeParsers(): void;
  addContentTypeParser(type: string, parser: () => Promise<undefined>): void;
  hasRoute(options: { method: string; url: string }): boolean;
  route(options: {
    method: string[];
    url: string;
    handler(request: ConnectionRequest & { raw: IncomingMessage }, reply: Reply): void;
  }): unknown;
}

interface Reply {
  raw: ServerResponse;
  hijack(): unknown;
  callNotFound(): void;
  getHeaders(): OutgoingHttpHeaders;
}

export interface RawRoute {
  url: string;
  method?: string[];
  /** Whether a request that matches `url` is ours. The others get the application's 404. */
  takes?(this: void, raw: IncomingMessage): boolean;
  serve(this: void, exchange: Omit<Exchange, 'agent'>): void;
}

const METHODS = ['GET', 'POST', 'DELETE', 'PUT', 'PATCH', 'OPTIONS'];

/** Adds our routes in a plugin of their own, so that only they go without Fastify's body parsers. */
export function addRawRoutes(fastify: Fastify, routes: readonly RawRoute[]): void {
  fastify.register(async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', async () => undefined);
    for (const { url, method = METHODS, takes, serve } of routes) {
      scope.route({
        method,
        url,
        handler(request, reply) {
          if (takes?.(request.raw) === false) return reply.callNotFound();
          // What hooks such as CORS have set is on the reply, which a hijack leaves behind.
          for (const [name, value] of Object.entries(reply.getHeaders())) {
            if (value !== undefined) reply.raw.setHeader(name, value);
          }
          reply.hijack();
          serve({ request, raw: request.raw, response: reply.raw });
        },
      });
    }
  });
}
