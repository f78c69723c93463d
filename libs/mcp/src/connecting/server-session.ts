import type { Client, Transport } from '@modelcontextprotocol/client';
import { handled, messageOf, noop, within } from '#portable';
import { sdk } from './sdk.js';

/** How long an HTTP server has to take note that its session is over. */
const FAREWELL_MS = 500;
const PING_MS = 5000;

export interface SessionEvents {
  /** The server's tools may have changed. */
  onChange(this: void): void;
  /** The connection has closed, after a handshake that succeeded. */
  onLoss(this: void): void;
}

/** The error of a request that the server did not look at, because it has forgotten the session. */
export class ForgottenError extends Error {}

/** One session with an MCP server: from a handshake to a loss or a close. */
export class ServerSession {
  /** Resolves once it holds no socket and no process. */
  readonly ended: Promise<void>;
  private readonly client: Promise<Client>;
  private onClosed = noop;
  private current: Transport | undefined;
  private phase: 'live' | 'forgotten' | 'ended' = 'live';
  private requests = 0;

  constructor(
    private readonly dial: () => Transport,
    private readonly events: SessionEvents,
  ) {
    // Most servers speak the 2025 protocol, and some of those exit when asked for a later one.
    this.client = this.open('legacy').catch((error: unknown) => {
      if (this.isLive && /unsupported protocol version/i.test(messageOf(error)))
        return this.open('auto');
      throw error;
    });
    const closed = new Promise<void>((resolve) => (this.onClosed = resolve));
    this.ended = this.client.then(
      () => closed.then(() => this.transport?.close().catch(noop)),
      () => void (this.phase = 'ended'),
    );
  }

  get transport(): Transport | undefined {
    return this.current;
  }

  /** Whether it takes new requests. */
  get isLive(): boolean {
    return this.phase === 'live';
  }

  async send<T>(request: (client: Client) => Promise<T>): Promise<T> {
    const client = await this.client;
    this.requests++;
    try {
      return await request(client);
    } catch (error) {
      if (!(await this.isForgotten(client, error))) throw error;
      this.phase = 'forgotten';
      throw new ForgottenError(messageOf(error));
    } finally {
      // Not earlier, since each request has to learn from its own answer whether it ran.
      if (--this.requests === 0 && this.phase === 'forgotten') await client.close();
    }
  }

  async close(): Promise<void> {
    this.phase = 'ended';
    const { transport } = this;
    if (transport instanceof sdk.StreamableHTTPClientTransport) {
      await within(FAREWELL_MS, transport.terminateSession());
    }
    await transport?.close().catch(noop);
  }

  /**
   * The protocol's status for an unknown session is 404, but many servers answer 400. Either could
   * also be about the request itself, so it counts only if a ping is refused in the same way.
   */
  private async isForgotten(client: Client, error: unknown): Promise<boolean> {
    const status = statusOf(error) ?? 0;
    if (status < 400 || status >= 429 || !client.transport?.sessionId) return false;
    return statusOf(await client.ping({ timeout: PING_MS }).catch((it: unknown) => it)) === status;
  }

  private async open(mode: 'legacy' | 'auto'): Promise<Client> {
    const { onChange, onLoss } = this.events;
    const client = new sdk.Client(
      { name: 'nestjs-acp', version: '1' },
      {
        // The default is the console, and stdout may carry the protocol.
        logger: {},
        versionNegotiation: { mode },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onChange } },
      },
    );
    // The SDK listens only to a server that has said it would tell of changes.
    client.setNotificationHandler('notifications/tools/list_changed', onChange);
    const transport = (this.current = this.dial());
    try {
      await client.connect(transport);
    } catch (error) {
      await transport.close();
      throw error;
    }
    // The event stream would reconnect by itself, to a session that nobody has initialized.
    client.onerror = (error) => void (error instanceof sdk.SseError && handled(client.close()));
    client.onclose = () => {
      // Closing a transport again reports its close again.
      client.onclose = undefined;
      this.phase = 'ended';
      this.onClosed();
      onLoss();
    };
    return client;
  }
}

/** The HTTP status that a request failed with. */
export function statusOf(error: unknown): number | undefined {
  if (error instanceof sdk.SseError) return error.code;
  return error instanceof sdk.SdkHttpError ? error.status : undefined;
}
