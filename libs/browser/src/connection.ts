import type * as Acp from '@agentclientprotocol/sdk';
import {
  ACTIVITY,
  ErrorCode,
  isObject,
  JsonRpc,
  noop,
  PING,
  RECONNECT,
  type Settle,
  TURN_ORDER,
  withSignal,
} from '#portable';
import { AcpConnectionError, RequestError } from './errors.js';
import type { ConnectOptions } from './options.js';
import { closeError, openError, type Socket } from './socket.js';

const HEARTBEAT_MS = 20_000;

/** What a connection hands its incoming messages to. */
export interface Receiver {
  notified(method: string, params: unknown): void;
  /** `withdrawn` aborts when the agent no longer wants the answer, or the connection has ended. */
  asked(method: string, params: unknown, withdrawn: AbortSignal): unknown;
  refused(error: RequestError): void;
}

/** One WebSocket to the agent, with its heartbeat. */
export class Connection {
  /** The answer to `initialize`. */
  info: Acp.InitializeResponse = { protocolVersion: 1 };
  readonly opened: Promise<void>;
  readonly closed: Promise<AcpConnectionError>;
  private failure: AcpConnectionError | undefined;
  private onClosed!: (error: AcpConnectionError) => void;
  private readonly rpc: JsonRpc;
  private readonly heartbeat: ReturnType<typeof setInterval>;
  private silentBeats = 0;
  private buffered = 0;
  private isOpened = false;

  constructor(
    private readonly socket: Socket,
    private readonly receiver: Receiver,
    private readonly options: ConnectOptions,
  ) {
    this.rpc = new JsonRpc(
      { send: (text) => this.send(text) },
      {
        onRequest: ({ method, params }) =>
          withSignal((signal) => receiver.asked(method, params ?? {}, signal)),
        onNotification: (method, params) => receiver.notified(method, params ?? {}),
        errorFor,
      },
      RequestError,
    );
    this.closed = new Promise((resolve) => (this.onClosed = resolve));
    this.opened = new Promise((resolve, reject) => {
      socket.onopen = () => {
        this.isOpened = true;
        resolve();
      };
      void this.closed.then(reject);
    });
    socket.onerror = ({ message }) => {
      if (!this.isOpened) this.close(openError(message));
    };
    socket.onclose = (event) => this.close(this.isOpened ? closeError(event) : openError(''));
    socket.onmessage = ({ data }) => {
      if (typeof data === 'string') this.receive(data);
    };
    const ms = Math.min(options.heartbeat ?? HEARTBEAT_MS, 2 ** 31 - 1);
    this.heartbeat = setInterval(() => this.beat(), ms);
  }

  get isOpen(): boolean {
    return !this.failure;
  }

  get capabilities(): Acp.AgentCapabilities {
    return this.info.agentCapabilities ?? {};
  }

  /** Whether a turn outlives this connection, and a prompt with a known id is not run again. */
  get keepsTurns(): boolean {
    return Boolean(this.capabilities._meta?.[RECONNECT.capability]);
  }

  get reportsTurnEnds(): boolean {
    return Boolean(this.capabilities._meta?.[ACTIVITY.capability]);
  }

  get marksTurnStarts(): boolean {
    return Boolean(this.capabilities._meta?.[TURN_ORDER.capability]);
  }

  get canSteer(): boolean {
    return Object(this.info._meta?.steering).supported === true;
  }

  call<Result>(method: string, params: object, settle: Settle<Result>): void {
    this.rpc.call<Result>(method, params, (error, result) => {
      if (error instanceof RequestError) this.receiver.refused(error);
      settle(error, result ?? ({} as Result));
    });
  }

  /** `take` has the result before the next message is read. */
  request<Result>(
    method: string,
    params: object,
    take?: (result: Result) => void,
  ): Promise<Result> {
    return new Promise((resolve, reject) =>
      this.call<Result>(method, params, (error, result) => {
        if (error) return reject(error);
        take?.(result);
        resolve(result);
      }),
    );
  }

  notify(method: string, params: object): void {
    this.rpc.notify(method, params);
  }

  close(error: AcpConnectionError): void {
    if (this.failure) return;
    this.failure = error;
    clearInterval(this.heartbeat);
    this.socket.close();
    this.onClosed(error);
    this.rpc.close(error);
  }

  private send(text: string): void {
    if (this.failure) return;
    this.options.onMessage?.('sent', text, JSON.parse(text) as object);
    this.socket.send(text);
  }

  private receive(text: string): void {
    const message = parsed(text);
    if (this.failure || !isObject(message)) return;
    this.silentBeats = 0;
    this.options.onMessage?.('received', text, message);
    this.rpc.receive(message as Acp.AnyMessage);
  }

  /** After a laptop's sleep or a change of network, a socket can stay open with nobody behind it. */
  private beat(): void {
    const { bufferedAmount } = this.socket;
    // An upload that makes progress holds the ping up.
    if (bufferedAmount > 0 && bufferedAmount !== this.buffered) this.silentBeats = 0;
    this.buffered = bufferedAmount;
    const beats = this.silentBeats++;
    if (beats === 1 && this.isOpened) this.call(PING, {}, noop);
    if (beats === 2) this.close(new AcpConnectionError('The server stopped answering.'));
  }
}

/** The agent gets a `RequestError` as it is, and no other error's text. */
function errorFor(thrown: unknown): RequestError {
  if (thrown instanceof RequestError) return thrown;
  if (!(thrown instanceof AcpConnectionError)) console.error(thrown);
  return new RequestError(ErrorCode.internal, 'Internal error');
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
