import type * as Acp from '@agentclientprotocol/sdk';
import { z } from 'zod';
import type { AcpUser } from './context.js';

/** How an agent connects to the MCP servers that its clients name. Durations are in milliseconds. */
export interface McpOptions {
  /**
   * Whether this host may run or dial a server; only `true` allows it. It is asked again for the
   * target of a redirect. Default: any server on stdio, and none on the network.
   */
  allow?(this: void, server: Acp.McpServer, context: McpContext): boolean | Promise<boolean>;
  /** How long a turn waits for a server's tools. A slower one joins once it has answered. Default: 10 s. */
  startTimeout?: number;
  /** How long a call may go without an answer or a report of progress. Default: 60 s. */
  callTimeout?: number;
}

/** Who named a server. */
export interface McpContext {
  // oxlint-disable-next-line typescript/no-redundant-type-constituents -- an app may declare AcpUser
  readonly user: AcpUser | undefined;
  readonly session: { readonly id: string; readonly cwd: string };
  /** Whether the client started this process, and so could run the server itself. */
  readonly isLocal: boolean;
}

const duration = z.union([z.number().positive(), z.literal(Infinity)]).optional();

export const mcpOptionSchema: z.ZodType = z
  .union(
    [
      z.boolean(),
      z.strictObject({
        allow: z.custom((value) => typeof value === 'function').optional(),
        startTimeout: duration,
        callTimeout: duration,
      }),
    ],
    'Expected true, or an object with the function allow and the durations startTimeout and callTimeout',
  )
  .optional();

/** The transports to advertise beside stdio. */
export function mcpCapabilities(options: {
  mcp?: boolean | McpOptions;
  mcpHttp?: boolean;
  mcpSse?: boolean;
}): { http: boolean; sse: boolean } {
  const { mcp, mcpHttp, mcpSse } = options;
  return { http: mcpHttp ?? Boolean(mcp), sse: mcpSse ?? Boolean(mcp) };
}
