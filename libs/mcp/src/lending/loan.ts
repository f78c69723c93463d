import type { RequestId, Server } from '@modelcontextprotocol/server';
import type { AcpTools } from 'nestjs-acp';
import type { LendOptions, ToolLoan } from '#internal';
import { LentTool } from './lent-tool.js';
import { serveOnLoopback } from './loopback-server.js';
import { sdk } from './sdk.js';

const SERVER_NAME = 'app';
const LARGEST_REQUEST = 32 * 1024 * 1024;

/** The calls that are running, each with the id of its request. */
type RunningCalls = Map<AbortController, RequestId>;

/** Serves one session's tools. No MCP session is kept, so a restarted agent can call them at once. */
export async function lend(definitions: AcpTools, options: LendOptions): Promise<ToolLoan> {
  const tools = new Map<string, LentTool>();
  for (const [name, definition] of Object.entries(definitions)) {
    tools.set(name, await LentTool.from(name, definition));
  }
  const running: RunningCalls = new Map();
  const handler = sdk.createMcpHandler(() => serverFor(tools, running, options), {
    logger: {},
    maxRequestBodySize: LARGEST_REQUEST,
  });
  const route = await serveOnLoopback((request) => handler.fetch(request));
  const abortCalls = (): void => running.forEach((id, call) => call.abort());
  return {
    server: {
      type: 'http',
      name: freeName(options),
      url: route.url,
      headers: [{ name: 'Authorization', value: route.authorization }],
    },
    abortCalls,
    async close() {
      abortCalls();
      tools.clear();
      await Promise.all([route.remove(), handler.close()]);
    },
  };
}

/** The SDK asks for a server for each HTTP request. */
function serverFor(
  tools: ReadonlyMap<string, LentTool>,
  running: RunningCalls,
  options: LendOptions,
): Server {
  const server = new sdk.Server(
    { name: 'nestjs-acp', version: '1' },
    { capabilities: { tools: {} } },
  );
  server.setRequestHandler('tools/list', () => ({
    tools: [...tools.values()].map(({ listing }) => listing),
  }));
  server.setRequestHandler('tools/call', async ({ params }, { mcpReq: { id, signal } }) => {
    const tool = tools.get(params.name);
    if (!tool)
      throw new sdk.ProtocolError(sdk.INVALID_PARAMS, `There is no tool "${params.name}".`);
    const call = new AbortController();
    signal.addEventListener('abort', () => running.has(call) && call.abort());
    running.set(call, id);
    try {
      return await tool.call(params.arguments ?? {}, call.signal, options);
    } finally {
      running.delete(call);
    }
  });
  // A cancellation comes in an HTTP request of its own, and so to another server than its call.
  server.setNotificationHandler('notifications/cancelled', ({ params }) => {
    for (const [call, id] of running) if (id === params.requestId) call.abort();
  });
  return server;
}

function freeName({ otherServers }: LendOptions): string {
  const taken = new Set(otherServers.map(({ name }) => name));
  let name = SERVER_NAME;
  for (let count = 2; taken.has(name); count++) name = `${SERVER_NAME}${count}`;
  return name;
}
