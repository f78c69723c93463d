import type { SendRequestOptions } from '@agentclientprotocol/sdk';
import { after, handled, untilAborted } from '../protocol/async.js';
import { RequestError } from '../protocol/sdk.js';
import { traceSending } from '../protocol/telemetry/requests.js';
import { telemetry } from '../protocol/telemetry/telemetry.js';
import type { MessageStream } from './message-stream.js';

/** Options for one call to the peer. */
export interface CallOptions {
  /** Aborting it tells the peer to stop, and rejects the call with the signal's reason. */
  signal?: AbortSignal;
  /** Milliseconds to wait for the answer, in place of `requestTimeout`. */
  timeout?: number;
}

interface Requester {
  request(method: string, params: unknown, options?: SendRequestOptions): Promise<unknown>;
}

/** Calls that wait for a person or a command have no default timeout. */
const UNTIMED = new Set([
  'session/prompt',
  'authenticate',
  'session/request_permission',
  'elicitation/create',
  'terminal/wait_for_exit',
]);

/** The requests that one side of a connection sends through the SDK: their timeouts and their end. */
export class PeerCalls {
  private readonly pending = new Set<AbortController>();
  private failure: Error | undefined;

  constructor(
    private readonly stream: MessageStream,
    private readonly sdk: Requester,
    private readonly requestTimeout: number,
    /** The name of the agent that sends them; nothing for a client. */
    private readonly agent?: string,
  ) {}

  /** `onLate` gets an answer that arrives after the call was given up. */
  request<T>(
    method: string,
    params: unknown,
    options?: CallOptions & { onLate?: (result: T) => void },
  ): Promise<T> {
    const otel = telemetry();
    if (!otel) return this.send(method, params, options);
    const { agent } = this;
    const side = agent === undefined ? 'client' : 'agent';
    return traceSending(otel, { side, agent, method, params }, (sent) =>
      this.send(method, sent, options),
    );
  }

  private async send<T>(
    method: string,
    params: unknown,
    { signal, timeout, onLate }: CallOptions & { onLate?: (result: T) => void } = {},
  ): Promise<T> {
    if (this.failure) throw this.failure;
    signal?.throwIfAborted();
    const call = new AbortController();
    const abort = (): void => call.abort(signal?.reason);
    const ms = timeout ?? (UNTIMED.has(method) ? Infinity : this.requestTimeout);
    const timer = after(ms, () => {
      const limit = `${timeout === undefined ? 'requestTimeout' : 'its timeout'} (${ms} ms)`;
      call.abort(RequestError.requestCancelled(undefined, `no answer to ${method} in ${limit}`));
    });
    signal?.addEventListener('abort', abort, { once: true });
    this.pending.add(call);
    this.stream.expectRequest();
    const answer = this.sdk.request(method, params, { cancellationSignal: call.signal });
    try {
      return (await untilAborted(answer, call.signal)) as T;
    } catch (error) {
      if (onLate) void handled((answer as Promise<T>).then(onLate));
      throw error;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
      this.pending.delete(call);
    }
  }

  /** Fails the pending calls, and every later one. */
  fail(error: Error): void {
    this.failure ??= error;
    for (const call of this.pending) call.abort(error);
  }
}
