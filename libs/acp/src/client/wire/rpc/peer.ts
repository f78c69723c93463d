import type * as Acp from '@agentclientprotocol/sdk';
import { setMaxListeners } from 'node:events';
import { deferred, noop, untilAborted } from '../../../protocol/async.js';
import { messageOf } from '../../../protocol/errors.js';
import { withMaskedCause } from '../../../protocol/masked-causes.js';
import { clientApp, RequestError } from '../../../protocol/sdk.js';
import { decode, Unreadable } from '../../../transport/decode.js';
import type { CloseReason } from '../../../transport/link.js';
import type { MessageStream, StreamListener } from '../../../transport/message-stream.js';
import { type CallOptions, PeerCalls } from '../../../transport/peer-calls.js';
import { type AcpConnectionError, AgentStuck, ConnectionDropped } from '../../api/errors.js';
import type { ConnectionHost } from '../../core/connection.js';
import { type Channel, type Dialer, isNetwork } from '../../transports/channel.js';
import { isObject } from '../../../protocol/json.js';
import { traced } from './tracing.js';

const LONGEST_QUOTE = 200;
/** A terminal's escape sequences: a title or link, a colour or cursor move, or any other. */
// oxlint-disable-next-line no-control-regex -- Finding control characters is the point.
const ESCAPES = /\x1b(?:\][^\x07\x1b]*(?:\x07|\x1b\\)|\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])/g;

export interface RequestOptions<T> extends CallOptions {
  /** The session whose updates the answer comes behind. */
  behind?: string;
  /** Gets an answer that arrives after the call was given up. */
  onLate?: (result: T) => void;
}

/** What a protocol version does with the agent's messages. */
export interface Receiver {
  /** Whether a dropped connection leaves the agent's turns running. */
  readonly tracksPositions: boolean;
  onRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown>;
  onNotification(method: string, params: unknown): void;
  /** Sees an answer's result before its caller does. */
  onResult?(result: unknown): void;
}

/** JSON-RPC with one agent, from the opening of the channel to its end. */
export class RpcPeer implements StreamListener {
  readonly answersGarbage = false;
  readonly stream: MessageStream;
  /** Set before anything is sent, and again once the version is agreed. */
  receiver!: Receiver;
  isOpen = true;
  private readonly end = deferred<AcpConnectionError>();
  private readonly sdk: Acp.ClientConnection;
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
    const app = clientApp().onRequest('*', ({ method, params, signal }) =>
      traced(host, method, params, async () => {
        return (await this.receiver.onRequest(method, params, signal)) ?? {};
      }),
    );
    this.sdk = app.connect(this.stream.open(this));
    setMaxListeners(0, this.sdk.signal);
    this.calls = new PeerCalls(this.stream, this.sdk.agent, host.settings.requestTimeout);
  }

  /** Resolves with the error that its pending calls get. */
  get lost(): Promise<AcpConnectionError> {
    return this.end.promise;
  }

  /** Aborts when the connection has ended. */
  get signal(): AbortSignal {
    return this.sdk.signal;
  }

  request<T>(method: string, params: unknown, options?: RequestOptions<T>): Promise<T> {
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
    return untilAborted(work, this.sdk.signal);
  }

  /** Logs a breach of the protocol that does no harm, the first time on this connection. */
  tolerate(breach: string): void {
    if (this.tolerated.has(breach)) return;
    this.tolerated.add(breach);
    this.host.settings.logger.warn(`The agent ${breach}`);
  }

  close(error: AcpConnectionError): Promise<void> {
    if (this.closing) return this.closing;
    this.isOpen = false;
    this.end.resolve(error);
    this.calls.fail(error);
    this.sdk.close(error);
    return (this.closing = this.channel.close(error instanceof AgentStuck).catch(noop));
  }

  take(message: Exclude<Acp.AnyMessage, Acp.AnyResponse>): boolean {
    if ('id' in message || message.method.startsWith('$/')) return false;
    this.receiver.onNotification(message.method, message.params);
    return true;
  }

  takeAnswer(answer: Acp.AnyResponse): Acp.AnyResponse {
    const { jsonrpc, id, result, error } = answer as Acp.AnyResponse & Record<string, unknown>;
    if (error == null) this.receiver.onResult?.(result);
    if (!('result' in answer && 'error' in answer)) return answer;
    this.tolerate('sends answers with both "result" and "error". A null one is ignored.');
    return (error == null ? { jsonrpc, id, result } : { jsonrpc, id, error }) as Acp.AnyResponse;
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

  unsendable(error: unknown): RequestError {
    this.host.report(new Error(`A handler's result is not JSON: ${messageOf(error)}`));
    return RequestError.internalError();
  }

  ended({ message }: CloseReason): void {
    this.isOpen = false;
    void this.channel.explain(message).then((error) => {
      const turnsLiveOn =
        isNetwork(this.dialer) &&
        this.receiver.tracksPositions &&
        this.host.settings.reconnectTimeout > 0 &&
        !this.channel.wasOverloaded;
      return this.close(turnsLiveOn ? new ConnectionDropped(error.message) : error);
    });
  }
}
