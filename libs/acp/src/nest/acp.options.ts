import type { CanActivate, Type } from '@nestjs/common';
import { z } from 'zod';
import type { BuiltAgent } from '../agent/built-agent.js';
import type { AcpConnection } from '../agent/api/context.js';
import { optionalFunction, servingSchema } from '../agent/definition/serving-schema.js';
import type { ServingOptions } from '../agent/api/options.js';
import type { MaybePromise } from '../protocol/async.js';

/** A kind of Nest enhancer, as `globalEnhancers` names it. */
export type EnhancerKind = 'guards' | 'pipes' | 'interceptors' | 'filters';

/** Gives a fresh agent for each connection, after `identify`. An `HttpException` refuses the caller. */
export type AgentFactory = (
  connection: Pick<AcpConnection, 'id' | 'user' | 'httpRequest' | 'closed'>,
) => MaybePromise<BuiltAgent>;

/** The options of `AcpModule.forRoot()`. Durations are in milliseconds; `Infinity` turns a limit off. */
export interface AcpModuleOptions extends ServingOptions {
  /** Serves the default agent on stdin and stdout. Whatever the process prints then goes to stderr. */
  stdio?: boolean | { user?: unknown };
  /** Serves agents over WebSocket, on the application's own port. It needs `@nestjs/platform-ws`. */
  websocket?: boolean;
  /** Serves agents over Streamable HTTP, on the application's own port. */
  http?: boolean;
  /** Under the global prefix, unless you exclude it, which excludes your routes below it too. Default: `/acp`. */
  path?: string;
  /** Agents from `AcpAgentBuilder`, by name, beside the decorated ones. */
  agents?: Record<string, BuiltAgent | AgentFactory>;
  /** The agent on stdio and at `path`. Every agent is also at `path/<name>`. Default: the only one. */
  defaultAgent?: string;
  /**
   * Gives the user of a request before its connection is accepted; nothing, or a throw, is a 401.
   * A guard class sets `request.user`.
   */
  // oxlint-disable-next-line typescript/no-explicit-any -- The request's type is the platform's.
  identify?: ((request: any) => unknown) | Type<CanActivate>;
  /** The kinds of global enhancers that apply to agents. Default: guards and pipes. */
  globalEnhancers?: readonly EnhancerKind[];
  /** The browser origins that may connect, such as `https://app.example.com`, or `*` for any. */
  allowedOrigins?: readonly string[];
  /** Serves a page at each agent's path, to try the agent in a browser. It needs `websocket`. */
  console?: boolean;
}

const flag = z.boolean().optional();

function isOrigin(text: string): boolean {
  return text === '*' || /^[a-z][\w+.-]*:\/\/[^/?#*\s]+\/?$/i.test(text.trim());
}

export const moduleOptionsSchema = servingSchema.extend({
  stdio: z.union([z.boolean(), z.strictObject({ user: z.unknown().optional() })]).optional(),
  websocket: flag,
  http: flag,
  path: z
    .string()
    .regex(/^[\w.~/-]*$/, 'Expected a plain path, such as /acp')
    .optional(),
  agents: z.record(z.string().min(1), z.unknown()).optional(),
  defaultAgent: z.string().optional(),
  identify: optionalFunction,
  globalEnhancers: z.array(z.enum(['guards', 'pipes', 'interceptors', 'filters'])).optional(),
  allowedOrigins: z
    .array(z.string().refine(isOrigin, 'Expected an origin, such as https://app.example.com'))
    .optional(),
  console: flag,
});
