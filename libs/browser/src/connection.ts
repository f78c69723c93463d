// The SDK's JSON-RPC comes with its schemas, which alone are larger than this entry may be.
import type * as Acp from '@agentclientprotocol/sdk';
import { ACTIVITY, PING, RECONNECT, TURN_ORDER } from '#portable';
import { CANCELLED, INTERNAL, toError } from './codes.js';
import { AcpConnectionError, RequestError } from './errors.js';
import type { ConnectOptions } from './options.js';
import { closeError, openError, type Socket } from './socket.js';

const HEARTBEAT_MS = 20_000;

type Id = string | number;

interface Message {
  id?: Id;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { code: number; message: string; data?: unknown };
}

/** Called before the next message is read, which a promise's callback might not be. */
export type Settle<Result> = (error: Error | undefined, result: Result) => void;

/** What a connection hands its incoming messages to. */
export interface Receiver {
  notified(method: string, params: unknown): void;
  /** `withdrawn` aborts when the agent no longer wants the answer, or the connection has ended. */
  asked(method: string, params: unknown, withdrawn: AbortSignal): unknown;
  refused(error: RequestError): void;
}

/** JSON-RPC over one WebSocket. */
export class Connection {
  /** The answer to `initialize`. */
  info: Acp.InitializeResponse = { protocolVersion: 1 };
  readonly opened: Promise<void>;
  readonly closed: Promise<AcpConnectionError>;
  private failure: AcpConnectionError | undefined;
  private onClosed!: (error: AcpConnectionError) => void;
  private readonly calls = new Map<Id, Settle<never>>();
  private readonly asked = new Map<Id, AbortController>();
  private count = 0;
  private readonly heartbeat: ReturnType<typeof setInterval>;
  private silentBeats = 0;
  private buffered = 0;
  private isOpened = false;

  constructor(
    private readonly socket: Socket,
    private readonly receiver: Receiver,
    private readonly options: ConnectOptions,
  ) {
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
    if (this.failure) return settle(this.failure, undefined as never);
    const id = this.count++;
    this.send({ id, method, params });
    this.calls.set(id, settle);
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
    this.send({ method, params });
  }

  close(error: AcpConnectionError): void {
    if (this.failure) return;
    this.failure = error;
    clearInterval(this.heartbeat);
    this.socket.close();
    this.onClosed(error);
    for (const request of this.asked.values()) request.abort(error);
    for (const settle of this.calls.values()) settle(error, undefined as never);
    this.calls.clear();
  }

  private send(fields: Message): void {
    if (this.failure) return;
    const message = { jsonrpc: '2.0', ...fields };
    const text = JSON.stringify(message);
    this.options.onMessage?.('sent', text, message);
    this.socket.send(text);
  }

  private receive(text: string): void {
    const message = parsed(text);
    if (this.failure || !message) return;
    this.silentBeats = 0;
    this.options.onMessage?.('received', text, message);
    const { id, method } = message;
    const params = message.params ?? {};
    if (method === undefined) return this.settle(message);
    if (id !== undefined) return void this.answer(id, method, params);
    if (method !== '$/cancel_request') return this.receiver.notified(method, params);
    const { requestId } = params as { requestId: Id };
    this.asked.get(requestId)?.abort(new RequestError(CANCELLED, 'Request cancelled'));
  }

  private settle({ id, result, error }: Message): void {
    const settle = this.calls.get(id!);
    this.calls.delete(id!);
    const failure = error ? new RequestError(error.code, error.message, error.data) : undefined;
    if (failure) this.receiver.refused(failure);
    settle?.(failure, (result ?? {}) as never);
  }

  private async answer(id: Id, method: string, params: unknown): Promise<void> {
    const request = new AbortController();
    this.asked.set(id, request);
    try {
      this.send({ id, result: (await this.receiver.asked(method, params, request.signal)) ?? {} });
    } catch (thrown) {
      const { code, message, data } =
        thrown instanceof RequestError
          ? thrown
          : new RequestError(INTERNAL, toError(thrown).message);
      this.send({ id, error: { code, message, data } });
    } finally {
      this.asked.delete(id);
    }
  }

  /** After a laptop's sleep or a change of network, a socket can stay open with nobody behind it. */
  private beat(): void {
    const { bufferedAmount } = this.socket;
    // An upload that makes progress holds the ping up.
    if (bufferedAmount > 0 && bufferedAmount !== this.buffered) this.silentBeats = 0;
    this.buffered = bufferedAmount;
    const beats = this.silentBeats++;
    if (beats === 1 && this.isOpened) this.call(PING, {}, () => {});
    if (beats === 2) this.close(new AcpConnectionError('The server stopped answering.'));
  }
}

function parsed(text: string): Message | undefined {
  try {
    const message: unknown = JSON.parse(text);
    return typeof message === 'object' ? (message ?? undefined) : undefined;
  } catch {
    return undefined;
  }
}
