import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Client, Tool, Transport } from '@modelcontextprotocol/client';
import { type Acp, type McpTool, type McpToolResult, RequestError } from 'nestjs-acp';
import type { McpConnection, McpConnectOptions } from '#internal';
import { ErrorCode, handled, messageOf, noop, untilAborted, within } from '#portable';
import { ProcessTransport } from './process-transport.js';
import { sdk } from './sdk.js';
import { ForgottenError, ServerSession, statusOf } from './server-session.js';
import { fetchEntries, type ListedTool, readEntries } from './tool-list.js';
import { secretMasker, transportTo } from './transports.js';

const LONGEST_TIMER = 2 ** 31 - 1;
const LONGEST_REASON = 1000;
/** A server may have no stream on which to tell of a change, so a list is good only this long. */
const FRESH_MS = 60_000;
/** The pause before a first failure is tried again, and how long a turn waits for later attempts. */
const RETRY_MS = 250;

/**
 * One MCP server, over as many sessions as it takes. It has `failed` for good only if its command
 * can't start or it refuses our credentials. One that is `down` is tried again at each use.
 */
export class ServerConnection implements McpConnection {
  private readonly label: string;
  private readonly mask: (text: string) => string;
  private health: 'up' | 'down' | 'failed' | 'closed' = 'up';
  private session: ServerSession | undefined;
  /** The sessions that may still hold a socket or a process. */
  private readonly sessions = new Set<ServerSession>();
  private listed: { entries: unknown[]; tools: McpTool[] } = { entries: [], tools: [] };
  private listing: Promise<void> | undefined;
  private freshUntil = 0;

  constructor(
    private readonly server: Acp.McpServer,
    private readonly options: McpConnectOptions,
  ) {
    this.label = `The MCP server ${JSON.stringify(server.name.slice(0, 100))}`;
    this.mask = secretMasker(server);
  }

  get hasFailed(): boolean {
    return this.health === 'failed';
  }

  async tools(): Promise<McpTool[]> {
    if (this.isUsable && Date.now() >= this.freshUntil) {
      this.listing ??= this.refresh().finally(() => (this.listing = undefined));
    }
    if (this.listing)
      await (this.health === 'down' ? within(RETRY_MS, this.listing) : this.listing);
    return this.isUsable ? this.listed.tools : [];
  }

  async close(): Promise<void> {
    this.health = 'closed';
    await Promise.all([...this.sessions].map((session) => session.close()));
  }

  private get isUsable(): boolean {
    return this.health === 'up' || this.health === 'down';
  }

  private async refresh(isLastAttempt = this.health === 'down'): Promise<void> {
    this.freshUntil = Date.now() + FRESH_MS;
    try {
      this.take(await this.send(fetchEntries));
      if (this.isUsable) this.health = 'up';
    } catch (error) {
      this.freshUntil = 0;
      if (!this.isUsable) return;
      const isCommand = !('url' in this.server);
      const isFinal = isCommand ? !this.session?.isLive : [401, 403].includes(statusOf(error) ?? 0);
      if (isFinal) {
        this.health = 'failed';
        this.warn(error, 'Its tools are left out.');
        void this.session?.close();
      } else if (!isLastAttempt) {
        await sleep(RETRY_MS);
        await this.refresh(true);
      } else if (this.health === 'up') {
        this.health = 'down';
        this.warn(error, 'It is tried again at each use.');
      }
    }
  }

  /** An unchanged list keeps its objects, so that callers can cache what they make of them. */
  private take(entries: unknown[]): void {
    if (isDeepStrictEqual(entries, this.listed.entries)) return;
    const { tools, unusable } = readEntries(entries);
    this.listed = { entries, tools: tools.map((tool) => this.toolOf(tool)) };
    if (unusable.length === 0) return;
    this.options.log.warn(
      `${this.label} lists tools that have no name, or whose input is no object. ` +
        `They are left out: ${JSON.stringify(unusable).slice(0, LONGEST_REASON)}`,
    );
  }

  private toolOf(tool: ListedTool): McpTool {
    return {
      ...tool,
      server: this.server.name,
      call: (input = {}, { signal } = {}) => handled(this.call(tool, input, signal)),
    };
  }

  private async call(
    { name, inputSchema }: ListedTool,
    input: unknown,
    signal?: AbortSignal,
  ): Promise<McpToolResult> {
    const params = { name, arguments: input as Record<string, unknown> };
    const timeout = Math.min(this.options.callTimeout, LONGEST_TIMER);
    // Without its output schema, since a call that has run must not fail for a fault in that.
    const toolDefinition = { name, inputSchema } as Tool;
    // A server reports progress only to a caller that listens.
    const progress = { onprogress: noop, resetTimeoutOnProgress: true };
    try {
      const result = await untilAborted(
        this.send((it) => it.callTool(params, { signal, timeout, toolDefinition, ...progress })),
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
      if (wasRefused(error)) throw new RequestError(ErrorCode.internal, `${this.label} ${reason}.`);
      // With this code, a tool call ends with its outcome unknown.
      throw new RequestError(
        ErrorCode.cancelled,
        `${this.label} ${reason}. The tool may have run.`,
      );
    }
  }

  /** Only a request that the server has not looked at is sent again. */
  private async send<T>(request: (client: Client) => Promise<T>): Promise<T> {
    try {
      return await this.liveSession().send(request);
    } catch (error) {
      if (!(error instanceof ForgottenError)) throw error;
      return this.liveSession().send(request);
    }
  }

  private liveSession(): ServerSession {
    if (!this.isUsable) throw new Error('it is no longer connected');
    if (this.session?.isLive) return this.session;
    const onChange = (): void => void (this.freshUntil = 0);
    const onLoss = (): void => {
      onChange();
      if (this.isUsable && !('url' in this.server) && !this.listing)
        this.warn(undefined, 'It is started again at its next use.');
    };
    const dial = (): Transport => transportTo(this.server, this.options);
    const session = (this.session = new ServerSession(dial, { onChange, onLoss }));
    this.sessions.add(session);
    void session.ended.then(() => this.sessions.delete(session));
    return session;
  }

  private warn(error: unknown, consequence: string): void {
    const transport = this.session?.transport;
    const stderr = transport instanceof ProcessTransport ? this.mask(transport.stderr).trim() : '';
    const tail = stderr && ` Its stderr ends with ${JSON.stringify(stderr.slice(-LONGEST_REASON))}`;
    this.options.log.warn(`${this.label} ${this.reasonFor(error)}. ${consequence}${tail}`);
  }

  private reasonFor(error: unknown): string {
    const transport = this.session?.transport;
    if (transport instanceof ProcessTransport && transport.fate) return transport.fate;
    const status = error instanceof sdk.SdkHttpError ? `HTTP ${error.status}. ` : '';
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : '';
    const text = this.mask(status + messageOf(error) + cause).slice(0, LONGEST_REASON);
    return `failed: ${text.replaceAll(/\s+/g, ' ').replace(/[. ]+$/, '')}`;
  }
}

/** Whether the server turned a call down, as opposed to failing or falling silent in it. */
function wasRefused(error: unknown): boolean {
  if (error instanceof sdk.ProtocolError) return error.code !== ErrorCode.internal;
  return (statusOf(error) ?? 500) < 500;
}
