// Converts between version 2's shapes and version 1's, which handlers and the history use.
import type * as Acp from '@agentclientprotocol/sdk';
import type * as V2 from '@agentclientprotocol/sdk/experimental/v2';
import { invalidParams } from '../../../protocol/errors.js';
import type { AgentCapabilities } from '../../../protocol/sdk.js';
import { isTerminalAuth } from '../../definition/wiring.js';

type Fields = Record<string, unknown>;

/** What every version 2 client takes. It has no files or terminals. */
export function toInitializeRequest(request: V2.InitializeRequest): Acp.InitializeRequest {
  const { protocolVersion, info, capabilities = {}, _meta } = request;
  const { auth, elicitation, session } = capabilities as V2.ClientCapabilities & {
    session?: object;
  };
  const clientCapabilities = {
    fs: { readTextFile: false, writeTextFile: false },
    terminal: false,
    auth: { terminal: Boolean(auth?.terminal) },
    elicitation,
    plan: {},
    subagents: {},
    session: { ...session, notices: {}, compaction: {}, configOptions: { boolean: {} } },
    // It gets a command's output as a terminal.
    _meta: { ...capabilities._meta, terminal_output: true },
  };
  return { protocolVersion, clientInfo: info, clientCapabilities, _meta };
}

export function fromInitializeResponse(
  response: Acp.InitializeResponse,
  fallback: Acp.Implementation,
): object {
  const { agentInfo, authMethods = [], _meta } = response;
  const capabilities: AgentCapabilities = response.agentCapabilities ?? {};
  const { promptCapabilities: prompt, mcpCapabilities: mcp } = capabilities;
  const session = (capabilities.sessionCapabilities ?? {}) as Fields;
  const optional = ['delete', 'additionalDirectories', 'systemPrompt', 'fork', 'title'];
  return {
    protocolVersion: 2,
    info: agentInfo ?? fallback,
    capabilities: {
      session: {
        prompt: markers({
          image: prompt?.image,
          audio: prompt?.audio,
          embeddedContext: prompt?.embeddedContext,
        }),
        mcp: markers({ stdio: true, http: mcp?.http }),
        ...Object.fromEntries(
          optional.filter((key) => session[key]).map((key) => [key, session[key]]),
        ),
      },
      _meta: capabilities._meta,
    },
    authMethods: authMethods.map(fromAuthMethod),
    _meta,
  };
}

function markers(flags: Record<string, boolean | undefined>): Fields {
  return Object.fromEntries(
    Object.keys(flags)
      .filter((key) => flags[key])
      .map((key) => [key, {}]),
  );
}

function fromAuthMethod({ id: methodId, ...method }: Acp.AuthMethod): object {
  if (!isTerminalAuth(method)) return { ...method, type: 'agent', methodId };
  const env = Object.entries((method as { env?: Record<string, string> }).env ?? {});
  return { ...method, methodId, env: env.map(([name, value]) => ({ name, value })) };
}

/** A server of a transport that the agent didn't advertise is -32602. */
export function toMcpServers(
  servers: readonly V2.McpServer[],
  takesHttp: boolean,
): Acp.McpServer[] {
  const known = (servers as readonly Fields[]).map(({ type, ...server }): Fields => {
    if (type === 'stdio') return { args: [], env: [], ...server };
    if (type === 'http' && takesHttp) return { type, headers: [], ...server };
    throw invalidParams(`this agent takes no MCP servers of the type ${JSON.stringify(type)}`);
  });
  if (new Set(known.map(({ name }) => name)).size === known.length) return known as Acp.McpServer[];
  throw invalidParams('two MCP servers have the same name');
}

export function fromConfigOptions(options: readonly Acp.SessionConfigOption[]): object[] {
  return options.map(({ id: configId, ...option }) => {
    if (option.type !== 'select') return { ...option, configId };
    const choices = (option.options as Fields[])
      .map(({ group, ...choice }) => (group === undefined ? choice : { ...choice, groupId: group }))
      .filter((choice: Fields) => (choice.options as unknown[] | undefined)?.length !== 0);
    return { ...option, configId, options: choices };
  });
}

/** An update that is no chunk and no tool call. Gives nothing for one that version 2 lacks. */
export function fromUpdate(update: Acp.SessionUpdate): object | undefined {
  switch (update.sessionUpdate) {
    case 'current_mode_update':
      return undefined;
    case 'config_option_update':
      return { ...update, configOptions: fromConfigOptions(update.configOptions) };
    case 'plan': {
      const plan = { type: 'items', planId: 'plan', entries: update.entries };
      return { sessionUpdate: 'plan_update', plan, _meta: update._meta };
    }
    case 'available_commands_update': {
      const availableCommands = update.availableCommands.map(({ input, ...command }) => ({
        ...command,
        type: 'command',
        ...(input && { input: { ...input, type: 'text' } }),
      }));
      return { ...update, availableCommands };
    }
    default:
      return update;
  }
}
