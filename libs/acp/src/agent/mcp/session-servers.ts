import type * as Acp from '@agentclientprotocol/sdk';
import { noop, untilAborted, within } from '../../protocol/async.js';
import { type Log, stackOf } from '../../protocol/log.js';
import { loadMcp, type McpConnection, type McpTool } from '../../protocol/mcp.js';
import type { McpContext, McpOptions } from '../api/mcp-options.js';

/** What `mcpTools` needs of a turn. */
export interface McpScope extends McpContext {
  /** The same array until a client opens the session again. */
  readonly servers: readonly Acp.McpServer[];
  readonly signal: AbortSignal;
  readonly log: Log;
  resource<T>(key: symbol, open: () => T, close: (value: T) => Promise<void>): Promise<T>;
}

const RESOURCE = Symbol('MCP servers');
const MOST_SERVERS = 64;

export function startTimeoutOf(option: true | McpOptions): number {
  return (option === true ? undefined : option.startTimeout) ?? 10_000;
}

/** The tools of the session's servers. With no `mcp` option there are none. */
export async function mcpTools(
  option: boolean | McpOptions | undefined,
  scope: McpScope,
): Promise<McpTool[]> {
  if (!option) return [];
  const servers = await scope.resource(
    RESOURCE,
    () => new SessionServers(option === true ? {} : option),
    (opened) => opened.close(),
  );
  const tools = await untilAborted(servers.tools(scope), scope.signal);
  return tools.map((tool) => ({
    ...tool,
    call: (input, { signal } = {}) =>
      tool.call(input, { signal: signal ? AbortSignal.any([signal, scope.signal]) : scope.signal }),
  }));
}

/** The servers that one live session is connected to. */
class SessionServers {
  private named: readonly Acp.McpServer[] | undefined;
  private servers = new Map<string, NamedServer>();
  private readonly closing = new Set<Promise<void>>();
  private isClosed = false;

  constructor(private readonly options: McpOptions) {}

  async tools(scope: McpScope): Promise<McpTool[]> {
    if (scope.servers !== this.named && !this.isClosed) this.replace(scope);
    return (await Promise.all([...this.servers.values()].map((server) => server.tools()))).flat();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.servers.forEach((server) => this.drop(server));
    this.servers.clear();
    await Promise.all(this.closing);
  }

  /** A server that is named again and works stays connected. The others get a new start. */
  private replace(scope: McpScope): void {
    const { servers: named, session, isLocal, log } = scope;
    if (named.length > MOST_SERVERS) {
      log.warn(`A session names ${named.length} MCP servers. The first ${MOST_SERVERS} are used.`);
    }
    const before = this.servers;
    this.named = named;
    this.servers = new Map();
    for (const server of named.slice(0, MOST_SERVERS)) {
      const key = JSON.stringify([server, session.cwd, isLocal]);
      if (this.servers.has(key)) continue;
      const kept = before.get(key)?.isWorking ? before.get(key) : undefined;
      if (kept) before.delete(key);
      this.servers.set(key, kept ?? new NamedServer(server, this.options, scope));
    }
    before.forEach((server) => this.drop(server));
  }

  private drop(server: NamedServer): void {
    const closed = server.close().finally(() => this.closing.delete(closed));
    this.closing.add(closed);
  }
}

/** One server: whether it is allowed, and how long a turn waits for it. */
class NamedServer {
  private readonly connection: Promise<McpConnection | undefined>;
  private readonly label: string;
  private readonly log: Log;
  private readonly context: McpContext;
  private opened: McpConnection | undefined;
  private listing: Promise<void> | undefined;
  private latest: McpTool[] = [];
  private failure: { error: unknown } | undefined;
  private isClosed = false;

  constructor(
    server: Acp.McpServer,
    private readonly options: McpOptions,
    { log, user, session, isLocal }: McpScope,
  ) {
    this.label = `The MCP server ${JSON.stringify(server.name.slice(0, 100))}`;
    this.log = log;
    this.context = { user, session, isLocal };
    this.connection = this.open(server);
  }

  get isWorking(): boolean {
    return this.opened?.hasFailed === false;
  }

  /** Rejects only for a fault of the app's, such as a missing package. */
  async tools(): Promise<McpTool[]> {
    await (this.listing ??= this.list());
    if (this.failure) throw this.failure.error;
    return this.latest;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.opened?.close().catch(noop);
  }

  /** Once a server has been too slow, turns go on without waiting until it has answered. */
  private async list(): Promise<void> {
    const startTimeout = startTimeoutOf(this.options);
    const listed = this.connection
      .then(async (connection) => void (this.latest = (await connection?.tools()) ?? []))
      .catch((error: unknown) => void (this.failure = { error }))
      .finally(() => (this.listing = undefined));
    const isInTime = await within(startTimeout, listed);
    if (!isInTime && !this.isClosed) {
      this.log.warn(`${this.label} gave no tools within mcp.startTimeout (${startTimeout} ms).`);
    }
  }

  private async open(server: Acp.McpServer): Promise<McpConnection | undefined> {
    const { allow, callTimeout = 60_000 } = this.options;
    if (!(await this.allows(server))) {
      const why = allow
        ? 'mcp.allow did not allow it'
        : 'a client on the network named it. To use such servers, set mcp: { allow }';
      this.log.warn(`${this.label} is left out: ${why}.`);
      return undefined;
    }
    const { isLocal, session } = this.context;
    const connection = await (
      await loadMcp()
    ).connect(server, {
      // A remote client's directory is on its own machine, and must not choose what runs on this one.
      cwd: isLocal ? session.cwd : undefined,
      callTimeout,
      log: this.log,
      mayRedirect: (url) => this.allows({ ...server, url } as Acp.McpServer),
    });
    return this.isClosed ? undefined : (this.opened = connection);
  }

  private async allows(server: Acp.McpServer): Promise<boolean> {
    const { allow } = this.options;
    if (!allow) return this.context.isLocal;
    try {
      return ((await allow(server, this.context)) as unknown) === true;
    } catch (error) {
      this.log.error('mcp.allow failed.', stackOf(error));
      return false;
    }
  }
}
