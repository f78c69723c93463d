// What the agent and the client need of libs/mcp, which is loaded on first use.
import type * as Acp from '@agentclientprotocol/sdk';
import type { Log } from './log.js';

/** A tool of an MCP server that the client named. */
export interface McpTool {
  /** The server's name, as the client gave it. */
  readonly server: string;
  /** Unique on its server only. */
  readonly name: string;
  readonly title: string | undefined;
  readonly description: string | undefined;
  /** A JSON Schema of an object. */
  readonly inputSchema: Record<string, unknown>;
  /** Whether the server says that the tool only reads, and not also that it destroys. */
  readonly isReadOnly: boolean;
  /**
   * Calls the tool. Cancelling the turn cancels the call. It rejects with a `RequestError` if the
   * server refuses the request, hangs, dies or answers with more than 16 MiB. The tool's own failure
   * is a result with `isError`.
   */
  call(input?: unknown, options?: { signal?: AbortSignal }): Promise<McpToolResult>;
}

/** What an MCP tool gave. */
export interface McpToolResult {
  content: Acp.ContentBlock[];
  structuredContent?: unknown;
  isError: boolean;
}

export interface McpConnectOptions {
  /** Where a server that is a command runs. */
  cwd: string | undefined;
  callTimeout: number;
  log: Log;
  /** Whether a redirect to this address may be followed. */
  mayRedirect(this: void, url: string): Promise<boolean>;
}

/** One server of one session. */
export interface McpConnection {
  readonly hasFailed: boolean;
  /** Connects and lists only if need be. A server that has failed has no tools, and the log says why. */
  tools(): Promise<McpTool[]>;
  close(): Promise<void>;
}

/** A function of the app's that an agent may call. A tool of the AI SDK is one. */
export interface AcpTool {
  title?: string;
  /** Tells the agent's model what the tool is for. */
  description?: unknown;
  /** The input, an object: a Zod 4 or other Standard Schema, a JSON Schema, or one of the AI SDK. */
  inputSchema?: object;
  /** Puts a call to the session's `onPermission` first. A function decides for each input. */
  needsApproval?: unknown;
  /** Gets the validated input. Gives a text, any JSON value, or MCP's `{ content }`. Required. */
  // oxlint-disable-next-line typescript/no-explicit-any -- The input's type is the schema's.
  execute?(input: any, call: AcpToolContext): unknown;
}

/** The second argument of a lent tool's `execute`. */
export interface AcpToolContext {
  toolCallId: string;
  /** Aborts when the agent gives up the call, the turn is cancelled or the session closes. */
  abortSignal?: AbortSignal;
}

/** Lent tools, by name. */
export type AcpTools = Readonly<Record<string, AcpTool>>;

export interface LendOptions {
  /** The session's own servers, whose names are taken. */
  otherServers: readonly Acp.McpServer[];
  /** Logs an error whose text the agent doesn't get. */
  report(this: void, error: unknown): void;
  askPermission(this: void, toolCall: Acp.ToolCallUpdate, signal: AbortSignal): Promise<boolean>;
}

/** One session's tools, served on loopback. */
export interface ToolLoan {
  /** The entry for the session's `mcpServers`. It holds the secret. */
  readonly server: Acp.McpServer;
  abortCalls(): void;
  close(): Promise<void>;
}

export interface McpLibrary {
  connect(server: Acp.McpServer, options: McpConnectOptions): Promise<McpConnection>;
  lend(tools: AcpTools, options: LendOptions): Promise<ToolLoan>;
}

export async function loadMcp(): Promise<McpLibrary> {
  // That library is built after this one, so the compiler must not look for it.
  const { library } = (await import('#mcp' as string)) as { library: McpLibrary };
  return library;
}

export async function lendTools(tools: AcpTools, options: LendOptions): Promise<ToolLoan> {
  return (await loadMcp()).lend(tools, options);
}
