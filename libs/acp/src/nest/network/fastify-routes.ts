import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { ConnectionRequest } from '../../agent/api/options.js';
import type { AgentPaths } from './agent-paths.js';
import type { Exchange } from './exchange.js';

/** The part of Fastify that is used here, so that its types need not be installed. */
export interface Fastify {
  register(plugin: (scope: Fastify) => Promise<void>): unknown;
  removeAllContentTypeParsers(): void;
  addContentTypeParser(type: string, parser: () => Promise<undefined>): void;
  route(options: {
    method: string[];
    url: string;
    handler(request: ConnectionRequest & { raw: IncomingMessage }, reply: Reply): void;
  }): unknown;
}

interface Reply {
  raw: ServerResponse;
  hijack(): unknown;
  getHeaders(): OutgoingHttpHeaders;
}

/** Adds our routes in a plugin of their own, so that only they go without Fastify's body parsers. */
export function addFastifyRoutes(
  fastify: Fastify,
  paths: AgentPaths,
  serve: (exchange: Exchange) => void,
): void {
  fastify.register(async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', async () => undefined);
    for (const [url, agent] of paths.patterns) {
      scope.route({
        method: ['GET', 'POST', 'DELETE', 'PUT', 'PATCH', 'OPTIONS'],
        url,
        handler(request, reply) {
          // What hooks such as CORS have set is on the reply, which a hijack leaves behind.
          for (const [name, value] of Object.entries(reply.getHeaders())) {
            if (value !== undefined) reply.raw.setHeader(name, value);
          }
          reply.hijack();
          serve({ request, raw: request.raw, response: reply.raw, agent });
        },
      });
    }
  });
}
