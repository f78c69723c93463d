import type { AnyMessage, AnyRequest, AnyResponse, JsonRpcId } from '@agentclientprotocol/sdk';
import { ErrorCode, messageOf } from './errors.js';

const CANCEL_REQUEST = '$/cancel_request';

/** A failure as JSON-RPC has it. */
export interface RpcError extends Error {
  readonly code: number;
  readonly data?: unknown;
}

/** Each side has a class of its own, since the SDK's would bring its schemas into a page. */
export type RpcErrorClass = new (code: number, message: string, data?: unknown) => RpcError;

/** Gets the end of a call before the next message is read, which a promise's callback might not. */
export type Settle<Result> = (error: Error | undefined, result: Result) => void;

/** The work on one of the peer's requests. */
export interface Serving {
  readonly result: Promise<unknown>;
  /** The peer no longer wants the answer. It still gets one. */
  abort(reason: Error): void;
  /** The answer has been sent, so whatever is sent now follows it. */
  answered?(hasFailed: boolean): void;
}

/** What an agent or a client does with its peer's messages. */
export interface RpcHandler {
  /** Starts the work on a request, or throws to refuse it. */
  onRequest(request: AnyRequest): Serving;
  onNotification(method: string, params: unknown): void;
  /** What the peer is told when the work throws, or when its result is not JSON. */
  errorFor(thrown: unknown): RpcError;
}

/** Work that is told through a signal when to stop. Its empty result is `{}`. */
export function withSignal(work: (signal: AbortSignal) => unknown): Serving {
  const controller = new AbortController();
  const run = async (): Promise<unknown> => (await work(controller.signal)) ?? {};
  return { result: run(), abort: (reason) => controller.abort(reason) };
}

/**
 * One end of a JSON-RPC connection, for the agent, the Node client and the browser alike. It pairs
 * answers with requests in both directions, and sends each message at once, so their order is the caller's.
 */
export class JsonRpc {
  private readonly awaited = new Map<JsonRpcId, Settle<never>>();
  private readonly served = new Map<JsonRpcId, Serving>();
  private nextId = 0;
  private failure: Error | undefined;

  constructor(
    private readonly output: { send(json: string, isAnswer?: boolean): void },
    private readonly handler: RpcHandler,
    private readonly RequestError: RpcErrorClass,
  ) {}

  /** Sends a request, and gives its id. */
  call<Result>(method: string, params: unknown, settle: Settle<Result>): number {
    const id = this.nextId++;
    let { failure } = this;
    try {
      if (!failure) this.output.send(JSON.stringify({ jsonrpc: '2.0', id, method, params }));
    } catch (cause) {
      const message = `Invalid params: not JSON: ${messageOf(cause)}`;
      failure = new this.RequestError(ErrorCode.invalidParams, message);
    }
    if (failure) settle(failure, undefined as never);
    else this.awaited.set(id, settle);
    return id;
  }

  /** Asks the peer to stop the work on a request. The call still ends with the peer's answer. */
  cancel(requestId: number): void {
    if (this.awaited.has(requestId)) this.notify(CANCEL_REQUEST, { requestId });
  }

  notify(method: string, params: unknown): void {
    this.output.send(JSON.stringify({ jsonrpc: '2.0', method, params }));
  }

  /** Answers a request with an error. */
  refuse(id: JsonRpcId, { code, message, data }: RpcError): void {
    this.output.send(JSON.stringify({ jsonrpc: '2.0', id, error: { code, message, data } }), true);
  }

  receive(message: AnyMessage): void {
    if (!('method' in message)) this.settle(message);
    else if ('id' in message) this.serve(message);
    else if (message.method !== CANCEL_REQUEST) {
      this.handler.onNotification(message.method, message.params);
    } else {
      const { requestId } = Object(message.params) as { requestId: JsonRpcId };
      const reason = new this.RequestError(ErrorCode.cancelled, 'Request cancelled');
      this.served.get(requestId)?.abort(reason);
    }
  }

  /** Whether one of our calls waits for the answer with this id. */
  awaits(id: JsonRpcId): boolean {
    return this.awaited.has(id);
  }

  /** Whether the peer's request with this id has yet to be answered. */
  serves(id: JsonRpcId): boolean {
    return this.served.has(id);
  }

  /** Fails our calls, and every later one. The peer's requests are still answered. */
  failCalls(error: Error): void {
    this.failure ??= error;
    const pending = [...this.awaited.values()];
    this.awaited.clear();
    for (const settle of pending) settle(error, undefined as never);
  }

  /** Aborts the work on the peer's requests, and fails our calls. */
  close(error: Error): void {
    for (const serving of this.served.values()) serving.abort(error);
    this.failCalls(error);
  }

  private settle(answer: AnyResponse): void {
    const { id, result, error } = answer as { id: JsonRpcId; result?: never; error?: unknown };
    const settle = this.awaited.get(id);
    this.awaited.delete(id);
    settle?.(error == null ? undefined : this.errorIn(error), result as never);
  }

  private errorIn(error: unknown): RpcError {
    const { code, message, data } = Object(error) as RpcError;
    if (Number.isInteger(code) && typeof message === 'string') {
      return new this.RequestError(code, message, data);
    }
    const cause = 'Invalid request: the error in the answer lacks a code or a message';
    return new this.RequestError(ErrorCode.invalidRequest, cause, error);
  }

  private serve(request: AnyRequest): void {
    const { id } = request;
    let serving: Serving;
    try {
      if (this.served.has(id)) {
        const cause = 'Invalid request: a request with this id is still running';
        throw new this.RequestError(ErrorCode.invalidRequest, cause);
      }
      serving = this.handler.onRequest(request);
    } catch (thrown) {
      return this.fail(id, thrown);
    }
    this.served.set(id, serving);
    serving.result.then(
      (result) => this.finish(id, serving, this.answer(id, result)),
      (thrown: unknown) => {
        this.fail(id, thrown);
        this.finish(id, serving, false);
      },
    );
  }

  /** Gives whether the result could be sent. */
  private answer(id: JsonRpcId, result: unknown = {}): boolean {
    try {
      this.output.send(JSON.stringify({ jsonrpc: '2.0', id, result }), true);
      return true;
    } catch (cause) {
      this.fail(id, cause);
      return false;
    }
  }

  private fail(id: JsonRpcId, thrown: unknown): void {
    try {
      this.refuse(id, this.handler.errorFor(thrown));
    } catch (cause) {
      // The error's `data` is not JSON.
      this.refuse(id, this.handler.errorFor(cause));
    }
  }

  private finish(id: JsonRpcId, serving: Serving, hasSucceeded: boolean): void {
    this.served.delete(id);
    serving.answered?.(!hasSucceeded);
  }
}
