import * as acp from '@agentclientprotocol/sdk';
import { signal } from '@preact/signals';
import { RECONNECT } from '../../../acp/src/protocol/extensions.js';
import { describe } from './errors.js';
import { openSocket, Refused, type Socket } from './socket.js';
import { WireLog } from './wire-log.js';

/** The package's, which the build fills in. */
declare const VERSION: string;

const FIRST_RETRY = 250;
const LONGEST_RETRY = 10_000;

const INITIALIZE: acp.InitializeRequest = {
  protocolVersion: acp.PROTOCOL_VERSION,
  clientInfo: { name: 'nestjs-acp-console', title: 'ACP console', version: VERSION },
  clientCapabilities: {
    fs: { readTextFile: true, writeTextFile: true },
    elicitation: { form: {}, url: {} },
    session: { configOptions: { boolean: {} }, notices: {} },
    _meta: { [RECONNECT.capability]: true },
  },
};

/** One initialized connection. */
export interface Connection {
  agent: acp.ClientContext;
  capabilities: acp.AgentCapabilities;
  /** Aborts when the connection ends. */
  signal: AbortSignal;
}

/** Keeps a connection to the agent, and makes a new one when it is lost. */
export class Link {
  readonly log = new WireLog();
  readonly connection = signal<Connection | undefined>(undefined);
  /** The latest answer to `initialize`. It outlasts its connection. */
  readonly greeting = signal<acp.InitializeResponse | undefined>(undefined);
  readonly problem = signal<Refused | undefined>(undefined);
  private attempt: AbortController | undefined;

  constructor(
    private readonly client: acp.ClientApp,
    private readonly onConnect: () => void,
  ) {}

  /** Ends the connection, if there is one, and starts over. */
  connect(token: string): void {
    this.attempt?.abort();
    this.attempt = new AbortController();
    this.connection.value = undefined;
    this.problem.value = undefined;
    void this.keepConnected(token, this.attempt.signal);
  }

  private async keepConnected(token: string, replaced: AbortSignal): Promise<void> {
    for (let delay = FIRST_RETRY; !replaced.aborted; delay = Math.min(delay * 2, LONGEST_RETRY)) {
      const start = Date.now();
      const problem = await this.serve(token, replaced).catch((error: unknown) =>
        error instanceof Refused ? error : new Refused('unreachable', describe(error)),
      );
      if (replaced.aborted) return;
      this.connection.value = undefined;
      this.problem.value = problem;
      if (problem.reason !== 'unreachable') return;
      if (Date.now() - start > LONGEST_RETRY) delay = FIRST_RETRY;
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
  }

  /** Lasts as long as one connection does. */
  private async serve(token: string, replaced: AbortSignal): Promise<Refused> {
    const socket = await openSocket(token, this.log);
    const connection = this.client.connect(socket.stream);
    const close = (): void => connection.close();
    replaced.addEventListener('abort', close);
    try {
      replaced.throwIfAborted();
      const { agent, signal } = connection;
      const greeting = await greet(connection, socket);
      this.greeting.value = greeting;
      this.problem.value = undefined;
      this.connection.value = { agent, signal, capabilities: greeting.agentCapabilities ?? {} };
      this.onConnect();
      await connection.closed;
    } finally {
      replaced.removeEventListener('abort', close);
      socket.close();
    }
    return new Refused('unreachable', await socket.closed);
  }
}

async function greet(
  { agent, signal }: acp.ClientConnection,
  socket: Socket,
): Promise<acp.InitializeResponse> {
  try {
    return await agent.request('initialize', INITIALIZE);
  } catch (error) {
    if (signal.aborted) throw new Refused('unreachable', await socket.closed);
    throw new Refused('forbidden', `The agent refused to initialize: ${describe(error)}`);
  }
}
