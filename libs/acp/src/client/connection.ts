import type * as Acp from '@agentclientprotocol/sdk';
import { setMaxListeners } from 'node:events';
import { deferred, noop, untilAborted } from '../protocol/async.js';
import { messageOf } from '../protocol/errors.js';
import { END_OF_REPLAY_KEY, PING, RECONNECT } from '../protocol/extensions.js';
import { PROTOCOL_VERSION, RequestError } from '../protocol/sdk.js';
import type { Unreadable } from '../transport/decode.js';
import type { CloseReason } from '../transport/link.js';
import type { MessageStream, StreamListener } from '../transport/message-stream.js';
import { type CallOptions, PeerCalls } from '../transport/peer-calls.js';
import { clientCapabilities } from './capabilities.js';
import { type AcpConnectionError, ConnectionDropped } from './errors.js';
import { isObject } from './parse-update.js';
import type { ClientSettings } from './settings.js';
import { type Channel, type Dialer, isNetwork } from './transports/channel.js';
import type { Backpressure } from './update-queue.js';

const CLIENT_INFO: Acp.Implementation = { name: 'nestjs-acp', version: '0.1.0' };

/** Calls that are answered behind their updates. */
const STREAMING = new Set(['session/prompt', 'session/load', RECONNECT.turnResult, PING]);
const LONGEST_QUOTE = 200;

/** What a connection hands the agent's messages to. */
export interface ConnectionHost {
  readonly settings: ClientSettings;
  readonly backpressure: Backpressure;
  /** The SDK app that answers the agent's requests. */
  appFor(connection: AgentConnection): Acp.ClientApp;
  /** Takes a notification. `false` leaves it to the SDK. */
  notified(connection: AgentConnection, method: string, params: unknown): boolean;
  report(error: Error): void;
}

/** One connection to an agent, from `initialize` to its end. */
export class AgentConnection implements StreamListener {
  readonly answersGarbage = false;
  readonly stream: MessageStream;
  readonly capabilities: Acp.ClientCapabilities;
  agent: Acp.InitializeResponse = { protocolVersion: PROTOCOL_VERSION };
  isOpen = true;
  /** Whether it got anywhere. If not, the next attempt to connect waits longer. */
  madeProgress = false;
  private readonly end = deferred<AcpConnectionError>();
  private readonly sdk: Acp.ClientConnection;
  private readonly calls: PeerCalls;
  private readonly plainCalls = new Set<Promise<unknown>>();
  private closing: Promise<void> | undefined;

  constructor(
    readonly dialer: Dialer,
    private readonly channel: Channel,
    private readonly host: ConnectionHost,
  ) {
    this.stream = channel.stream;
    this.capabilities = clientCapabilities(host.settings);
    this.sdk = host.appFor(this).connect(this.stream.open(this));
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

  get marksEndOfReplay(): boolean {
    return this.shares(END_OF_REPLAY_KEY);
  }

  /** Whether updates have positions and turns have ids. */
  get tracksPositions(): boolean {
    return this.shares(RECONNECT.capability);
  }

  async initialize(signal: AbortSignal): Promise<void> {
    const params: Acp.InitializeRequest = {
      protocolVersion: PROTOCOL_VERSION,
      clientCapabilities: this.capabilities,
      clientInfo: this.host.settings.clientInfo ?? CLIENT_INFO,
    };
    const agent = await this.call<Acp.InitializeResponse>('initialize', params, { signal });
    if (agent.protocolVersion !== PROTOCOL_VERSION) {
      const version = JSON.stringify(agent.protocolVersion);
      throw new Error(`the agent speaks protocol version ${version}, and not ${PROTOCOL_VERSION}`);
    }
    this.agent = agent;
  }

  request<T>(
    method: string,
    params: unknown,
    options?: CallOptions & { onLate?: (result: T) => void },
  ): Promise<T> {
    const answer = this.calls.request<T>(method, params, options);
    const streams = STREAMING.has(method);
    if (!streams) {
      this.plainCalls.add(answer);
      const forget = (): boolean => this.plainCalls.delete(answer);
      answer.then(forget, forget);
    }
    return this.host.backpressure.track(answer, streams);
  }

  /** Resolves when the calls that are pending now have ended, apart from prompts and loads. */
  plainCallsAnswered(): Promise<unknown> {
    return Promise.allSettled(this.plainCalls);
  }

  /** A request whose answer is an object. Some agents send `null` for an empty one. */
  async call<T>(...request: Parameters<typeof this.request<T>>): Promise<T> {
    const answer = await this.request<T>(...request);
    return isObject(answer) ? answer : ({} as T);
  }

  /** Settles as `work` does, or fails as a call does when the connection ends. */
  whileOpen<T>(work: Promise<T>): Promise<T> {
    return untilAborted(work, this.sdk.signal);
  }

  /** Fails the pending calls with `error`, and frees the transport. It never rejects. */
  close(error: AcpConnectionError): Promise<void> {
    if (this.closing) return this.closing;
    this.isOpen = false;
    this.end.resolve(error);
    this.calls.fail(error);
    this.sdk.close(error);
    return (this.closing = this.channel.close().catch(noop));
  }

  /** Takes no messages until `gate` resolves. */
  hold(gate: Promise<void>): void {
    this.stream.hold(gate);
    this.channel.hold?.(gate);
  }

  release(sessionId: string): void {
    this.channel.release?.(sessionId);
  }

  mask(text: string): string {
    return this.channel.mask(text);
  }

  take(message: Exclude<Acp.AnyMessage, Acp.AnyResponse>): boolean {
    return !('id' in message) && this.host.notified(this, message.method, message.params);
  }

  unreadable({ text, error }: Unreadable): void {
    if (text === undefined) {
      return this.host.report(new Error(`A message from the agent was dropped. ${error.message}`));
    }
    const quote = JSON.stringify(
      this.mask(text.slice(0, 20 * LONGEST_QUOTE)).slice(0, LONGEST_QUOTE),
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
        this.tracksPositions &&
        this.host.settings.reconnectTimeout > 0 &&
        !this.channel.wasOverloaded;
      return this.close(turnsLiveOn ? new ConnectionDropped(error.message) : error);
    });
  }

  private shares(key: string): boolean {
    return Boolean(this.capabilities._meta?.[key] && this.agent.agentCapabilities?._meta?.[key]);
  }
}
