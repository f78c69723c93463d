import type { Client, Tool, Transport } from '@modelcontextprotocol/client';
import { type Acp, RequestError } from 'nestjs-acp';
import type { McpConnection, McpConnectOptions, McpTool, McpToolResult } from '#internal';
import { ErrorCode, handled, messageOf, noop, untilAborted, within } from '#portable';
import { ProcessTransport } from './process-transport.js';
import { secretMasker, transportTo } from './transports.js';
import { sdk } from './sdk.js';

const LONGEST_TIMER = 2 ** 31 - 1;
const LONGEST_REASON = 1000;
const MOST_PAGES = 1000;
/** How long an HTTP server has to take note that its session is over. */
const FAREWELL_MS = 500;

/** One MCP server. One at a URL is dialled again after a loss; a command is run only once. */
export class ServerConnection implements McpConnection {
  hasFailed = false;
  private readonly label: string;
  private readonly mask: (text: string) => string;
  private client: Promise<Client> | undefined;
  private transport: Transport | undefined;
  private listed: McpTool[] | undefined;
  private isStale = false;
  private isClosed = false;

  constructor(
    private readonly server: Acp.McpServer,
    private readonly options: McpConnectOptions,
  ) {
    this.label = `The MCP server ${JSON.stringify(server.name.slice(0, 100))}`;
    this.mask = secretMasker(server);
  }

  async tools(): Promise<McpTool[]> {
    if (this.hasFailed || this.isClosed) return [];
    if (this.listed && !this.isStale) return this.listed;
    this.isStale = false;
    try {
      const { tools } = await this.send((it) => it.listTools(undefined, { cacheMode: 'refresh' }));
      return (this.listed = tools.map((tool) => this.toolOf(tool)));
    } catch (error) {
      this.fail(error);
      return [];
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    const { transport } = this;
    if (transport instanceof sdk.StreamableHTTPClientTransport) {
      await within(FAREWELL_MS, transport.terminateSession());
    }
    await transport?.close();
  }

  private toolOf({ name, title, description, inputSchema, annotations }: Tool): McpTool {
    return {
      server: this.server.name,
      name,
      title: title ?? annotations?.title,
      description,
      inputSchema,
      isReadOnly: annotations?.readOnlyHint === true,
      call: (input = {}, { signal } = {}) => handled(this.call(name, input, signal)),
    };
  }

  private async call(name: string, input: unknown, signal?: AbortSignal): Promise<McpToolResult> {
    const params = { name, arguments: input as Record<string, unknown> };
    const timeout = Math.min(this.options.callTimeout, LONGEST_TIMER);
    // A server reports progress only to a caller that listens.
    const options = { signal, timeout, onprogress: noop, resetTimeoutOnProgress: true };
    try {
      const result = await untilAborted(
        this.send((it) => it.callTool(params, options)),
        signal,
      );
      const { content, structuredContent, isError = false } = result;
      return {
        content: content as Acp.ContentBlock[],
        ...(structuredContent !== undefined && { structuredContent }),
        isError,
      };
    } catch (error) {
      signal?.throwIfAborted();
      const isLate =
        error instanceof sdk.SdkError && error.code === sdk.SdkErrorCode.RequestTimeout;
      const reason = isLate
        ? `did not answer within mcp.callTimeout (${timeout} ms)`
        : this.reasonFor(error);
      throw new RequestError(ErrorCode.internal, `${this.label} ${reason}.`);
    }
  }

  /** An HTTP server that has forgotten its session answers 404, and has done nothing. */
  private async send<T>(request: (client: Client) => Promise<T>): Promise<T> {
    const opened = this.connected();
    const client = await opened;
    try {
      return await request(client);
    } catch (error) {
      const isForgotten = error instanceof sdk.SdkHttpError && error.status === 404;
      if (!isForgotten || (this.client === opened && !client.transport?.sessionId)) throw error;
      await client.close();
      return request(await this.connected());
    }
  }

  private connected(): Promise<Client> {
    // Most servers speak the 2025 protocol, and some of those exit when asked for a later one.
    return (this.client ??= this.open('legacy')
      .catch((error: unknown) => {
        if (!/unsupported protocol version/i.test(messageOf(error))) throw error;
        return this.open('auto');
      })
      .catch((error: unknown) => {
        this.client = undefined;
        throw error;
      }));
  }

  private async open(mode: 'legacy' | 'auto'): Promise<Client> {
    if (this.isClosed || this.hasFailed) throw new Error('it is no longer connected');
    const onChanged = (): void => void (this.isStale = true);
    const client = new sdk.Client(
      { name: 'nestjs-acp', version: '1' },
      {
        // The default is the console, and stdout may carry the protocol.
        logger: {},
        versionNegotiation: { mode },
        listMaxPages: MOST_PAGES,
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged } },
      },
    );
    const transport = (this.transport = transportTo(this.server, this.options));
    try {
      await client.connect(transport);
    } catch (error) {
      await transport.close();
      throw error;
    }
    // The event stream would reconnect by itself, to a session that nobody has initialized.
    client.onerror = (error) => void (error instanceof sdk.SseError && handled(client.close()));
    client.onclose = () => {
      this.client = undefined;
      if (transport instanceof ProcessTransport) this.fail(undefined);
      else this.isStale = true;
    };
    return client;
  }

  private fail(error: unknown): void {
    if (this.hasFailed || this.isClosed) return;
    this.hasFailed = true;
    const { transport } = this;
    const stderr = transport instanceof ProcessTransport ? this.mask(transport.stderr).trim() : '';
    const tail = stderr && ` Its stderr ends with ${JSON.stringify(stderr.slice(-LONGEST_REASON))}`;
    this.options.log.warn(`${this.label} ${this.reasonFor(error)}. Its tools are left out.${tail}`);
    transport?.close().catch(noop);
  }

  private reasonFor(error: unknown): string {
    const { transport } = this;
    if (transport instanceof ProcessTransport && transport.fate) return transport.fate;
    const status = error instanceof sdk.SdkHttpError ? `HTTP ${error.status}. ` : '';
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : '';
    const text = this.mask(status + messageOf(error) + cause).slice(0, LONGEST_REASON);
    return `failed: ${text.replaceAll(/\s+/g, ' ').replace(/[. ]+$/, '')}`;
  }
}
