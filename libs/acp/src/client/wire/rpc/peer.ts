import type * as Acp from '@agentclientprotocol/sdk';
import { AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { deferred, DONE, noop, untilAborted } from '../../../protocol/async.js';
import { isRequestError, messageOf } from '../../../protocol/errors.js';
import { type JsonRpc, type Serving, withSignal } from '../../../protocol/json-rpc.js';
import { withMaskedCause } from '../../../protocol/masked-causes.js';
import { RequestError } from '../../../protocol/sdk.js';
import { decode, Unreadable } from '../../../transport/decode.js';
import type { CloseReason } from '../../../transport/link.js';
import type { MessageStream, StreamListener } from '../../../transport/message-stream.js';
import { PeerCalls, type RequestOptions } from '../../../transport/peer-calls.js';
import { type AcpConnectionError, AgentStuck, ConnectionDropped } from '../../api/errors.js';
import type { ConnectionHost } from '../../core/connection.js';
import { type Channel, type Dialer, isNetwork } from '../../transports/channel.js';
import { isObject } from '../../../protocol/json.js';
import { traced } from './tracing.js';

const LONGEST_QUOTE = 200;
/** A terminal's escape sequences: a title or link, a colour or cursor move, or any other. */
// oxlint-disable-next-line no-control-regex -- Finding control characters is the point.
const ESCAPES = /\x1b(?:\][^\x07\x1b]*(?:\x07|\x1b\\)|\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])/g;

interface PeerOptions<T> extends RequestOptions<T> {
  /** The session whose updates the answer comes behind. */
  behind?: string;
}

/** What a protocol version does with the agent's messages. */
export interface Receiver {
  /** Whether a dropped connection leaves the agent's turns running. */
  readonly tracksPositions: boolean;
  onRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown>;
  onNotification(method: string, params: unknown): void;
}

/** JSON-RPC with one agent, from the opening of the channel to its end. */
export class RpcPeer implements StreamListener {
  readonly answersGarbage = false;
  readonly stream: MessageStream;
  /** There before anything is sent, and replaced once the version is agreed. */
  private receiver: Receiver | undefined;
  private hasEnded = false;
  private readonly end = deferred<AcpConnectionError>();
  private readonly closed = new AbortController();
  /** Handlers run in the `AsyncLocalStorage` context that connected, and never in an in-process agent's. */
  private readonly scope = new AsyncResource('AcpClient');
  private readonly rpc: JsonRpc;
  private readonly calls: PeerCalls;
  private readonly plainCalls = new Set<Promise<unknown>>();
  private readonly tolerated = new Set<string>();
  private closing: Promise<void> | undefined;

  constructor(
    readonly dialer: Dialer,
    readonly channel: Channel,
    readonly host: ConnectionHost,
  ) {
    this.stream = channel.stream;
    this.rpc = this.stream.open(this);
    this.calls = new PeerCalls(this.rpc, host.settings.requestTimeout);
    setMaxListeners(0, this.signal);
  }

  get isOpen(): boolean {
    return !this.hasEnded;
  }

  /** Resolves with the error that its pending calls get. */
  get lost(): Promise<AcpConnectionError> {
    return this.end.promise;
  }

  /** Aborts when the connection has ended. */
  get signal(): AbortSignal {
    return this.closed.signal;
  }

  handOver(receiver: Receiver): void {
    this.receiver = receiver;
  }

  request<T>(method: string, params: unknown, options?: PeerOptions<T>): Promise<T> {
    const answer = this.calls.request<T>(method, params, options);
    answer.catch(withMaskedCause);
    if (options?.behind === undefined) {
      this.plainCalls.add(answer);
      const forget = (): boolean => this.plainCalls.delete(answer);
      answer.then(forget, forget);
    }
    return this.host.backpressure.track(answer, options?.behind);
  }

  /** A request whose answer is an object. Some agents send `null` for an empty one. */
  async call<T>(...request: Parameters<typeof this.request<T>>): Promise<T> {
    const answer = await this.request<T>(...request);
    return isObject(answer) ? answer : ({} as T);
  }

  plainCallsAnswered(): Promise<unknown> {
    return Promise.allSettled(this.plainCalls);
  }

  whileOpen<T>(work: Promise<T>): Promise<T> {
    return untilAborted(work, this.closed.signal);
  }

  /** Logs a breach of the protocol that does no harm, the first time on this connection. */
  tolerate(breach: string): void {
    if (this.tolerated.has(breach)) return;
    this.tolerated.add(breach);
    this.host.settings.logger.warn(`The agent ${breach}`);
  }

  close(error: AcpConnectionError): Promise<void> {
    if (this.closing) return this.closing;
    this.hasEnded = true;
    this.end.resolve(error);
    this.rpc.close(error);
    this.closed.abort(error);
    return (this.closing = this.channel.close(error instanceof AgentStuck).catch(noop));
  }

  onRequest({ method, params }: Acp.AnyRequest): Serving {
    return withSignal((signal) => {
      const answer = async (): Promise<unknown> => this.receiver?.onRequest(method, params, signal);
      return this.scope.runInAsyncScope(() =>
        DONE.then(() => traced(this.host, method, params, answer)),
      );
    });
  }

  onNotification(method: string, params: unknown): void {
    if (!this.closing && !method.startsWith('$/')) this.receiver?.onNotification(method, params);
  }

  onAnswer(answer: Acp.AnyResponse): void {
    if (!('result' in answer && 'error' in answer)) return;
    this.tolerate('sends answers with both "result" and "error". A null one is ignored.');
  }

  errorFor(thrown: unknown): RequestError {
    if (isRequestError(thrown)) return thrown;
    if (this.isOpen)
      this.host.report(new Error(`A handler's result is not JSON: ${messageOf(thrown)}`));
    return RequestError.internalError();
  }

  /** A shell's profile or a library may write escape sequences into the line of a message. */
  repair(text: string): Acp.AnyMessage | Unreadable | undefined {
    const repaired = decode(Buffer.from(text.replace(ESCAPES, '')), this.stream.limits);
    if (!(repaired instanceof Unreadable)) {
      this.tolerate("writes a terminal's escape sequences to stdout. They are skipped.");
    }
    return repaired;
  }

  unreadable({ text, error }: Unreadable): void {
    if (text === undefined) {
      return this.host.report(new Error(`A message from the agent was dropped. ${error.message}`));
    }
    const quote = JSON.stringify(
      this.channel.mask(text.slice(0, 20 * LONGEST_QUOTE)).slice(0, LONGEST_QUOTE),
    );
    this.host.settings.logger.warn(`Skipped output of the agent that is no ACP message: ${quote}`);
  }

  ended({ message }: CloseReason): void {
    this.hasEnded = true;
    void this.channel.explain(message).then((error) => {
      const turnsLiveOn =
        isNetwork(this.dialer) &&
        this.receiver?.tracksPositions &&
        this.host.settings.reconnectTimeout > 0 &&
        !this.channel.wasOverloaded;
      return this.close(turnsLiveOn ? new ConnectionDropped(error.message) : error);
    });
  }
}
