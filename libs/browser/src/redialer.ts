import type * as Acp from '@agentclientprotocol/sdk';
import {
  ACTIVITY,
  backoffDelay,
  JOINED_CHUNKS,
  QUESTION_IDS,
  RECONNECT,
  SOUND_MS,
  TURN_ORDER,
  USER_TAG,
} from '#portable';
import { toError } from './codes.js';
import { Connection, type Receiver } from './connection.js';
import { AcpConnectionError } from './errors.js';
import type { ConnectOptions } from './options.js';
import type { Endpoint } from './socket.js';

/** How long a call waits for a connection. Prompts wait without a limit. */
const PATIENCE_MS = 30_000;

/** The package's, which the build fills in. */
const VERSION = (globalThis as { NESTJS_ACP_VERSION?: string }).NESTJS_ACP_VERSION ?? '0.0.0';

export interface RedialerHost extends Receiver {
  /** The connection was made, was lost, or is closed for good. */
  connectionChanged(): void;
}

/** Keeps one initialized connection, and makes a new one when it is lost. */
export class Redialer {
  /** The last connection that was initialized. It may have ended. */
  latest: Connection | undefined;
  /** Why there is no connection. */
  error: AcpConnectionError | undefined;
  isClosed = false;
  private attempt: Connection | undefined;
  private readonly waiting = new Set<() => void>();
  endPause: (() => void) | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly options: ConnectOptions,
    private readonly host: RedialerHost,
  ) {}

  get live(): Connection | undefined {
    return this.latest?.isOpen ? this.latest : undefined;
  }

  async run(): Promise<void> {
    const { retry = () => Boolean(this.latest) } = this.options;
    for (let failures = 0; !this.isClosed; failures++) {
      const since = Date.now();
      const error = await this.serve().catch(connectionError);
      if (this.isClosed) return;
      this.error = error;
      this.changed();
      if (!(await retry(error))) return this.close(error);
      if (Date.now() - since > SOUND_MS) failures = 0;
      if (!this.isClosed) await this.pause(backoffDelay(failures));
    }
  }

  /** The live connection, or the next one. */
  connected(patience = PATIENCE_MS): Promise<Connection> {
    return new Promise((resolve, reject) => {
      const check = (isLate = false): void => {
        if (!this.live && !this.isClosed && !isLate) return;
        clearTimeout(timer);
        this.waiting.delete(check);
        if (this.live) resolve(this.live);
        else reject(this.error);
      };
      const timer = patience < Infinity ? setTimeout(check, patience, true) : undefined;
      this.waiting.add(check);
      check();
    });
  }

  close(error = new AcpConnectionError('The agent was closed.')): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.error = error;
    this.attempt?.close(error);
    this.endPause?.();
    this.changed();
  }

  /** Lasts as long as one connection does, and gives the reason for its end. */
  private async serve(): Promise<AcpConnectionError> {
    const { token } = this.options;
    const bearer = typeof token === 'function' ? await token() : token;
    if (this.isClosed) return this.error!;
    const socket = this.endpoint.open(bearer?.trim() ?? '');
    const connection = (this.attempt = new Connection(socket, this.host, this.options));
    try {
      await connection.opened;
      connection.info = await connection.request('initialize', greetingOf(this.options));
      const { protocolVersion } = connection.info;
      if (protocolVersion !== 1) throw new Error(`It speaks version ${protocolVersion}, not 1.`);
      this.latest = connection;
      if (!this.isClosed) this.error = undefined;
      this.changed();
    } catch (error) {
      connection.close(connectionError(error));
    }
    return connection.closed;
  }

  /** Ends early when the browser finds a network again. */
  private pause(ms: number): Promise<void> {
    const page = globalThis as Partial<EventTarget>;
    return new Promise((resolve) => {
      const end = (this.endPause = () => {
        clearTimeout(timer);
        page.removeEventListener?.('online', end);
        resolve();
      });
      const timer = setTimeout(end, ms);
      page.addEventListener?.('online', end);
    });
  }

  private changed(): void {
    this.host.connectionChanged();
    for (const check of this.waiting) check();
  }
}

function greetingOf({ clientInfo, capabilities }: ConnectOptions): Acp.InitializeRequest {
  return {
    protocolVersion: 1,
    clientInfo: { name: 'nestjs-acp-browser', version: VERSION, ...clientInfo },
    clientCapabilities: {
      elicitation: { form: {}, url: {} },
      session: { configOptions: { boolean: {} }, notices: {}, compaction: {} },
      ...capabilities,
      _meta: {
        ...capabilities?._meta,
        [RECONNECT.capability]: {},
        [ACTIVITY.capability]: {},
        [TURN_ORDER.capability]: {},
        [QUESTION_IDS.id]: {},
        [JOINED_CHUNKS]: {},
        [USER_TAG]: {},
      },
    },
  };
}

function connectionError(cause: unknown): AcpConnectionError {
  if (cause instanceof AcpConnectionError) return cause;
  const message = `Could not connect to the agent. ${toError(cause).message}`;
  return new AcpConnectionError(message, undefined, { cause });
}
