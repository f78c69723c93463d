import { after } from '../protocol/async.js';
import type { JsonRpc } from '../protocol/json-rpc.js';
import { RequestError } from '../protocol/sdk.js';
import { traceSending } from '../protocol/telemetry/requests.js';
import { telemetry } from '../protocol/telemetry/telemetry.js';

/** Options for one call to the peer. */
export interface CallOptions {
  /** Aborting it tells the peer to stop, and rejects the call with the signal's reason. */
  signal?: AbortSignal;
  /** Milliseconds to wait for the answer, in place of `requestTimeout`. */
  timeout?: number;
}

export interface RequestOptions<T> extends CallOptions {
  /** Gets an answer that arrives after the call was given up. It must not throw. */
  onLate?: (result: T) => void;
  /** Aborting it tells the peer to stop, and the call still ends with the peer's answer. */
  withdrawal?: AbortSignal;
}

/** Calls that wait for a person or a command have no default timeout. */
const UNTIMED = new Set([
  'session/prompt',
  'authenticate',
  'session/request_permission',
  'elicitation/create',
  'terminal/wait_for_exit',
]);

/** The requests that one side of a connection sends, as promises with a timeout, a signal and a span. */
export class PeerCalls {
  constructor(
    private readonly rpc: JsonRpc,
    private readonly requestTimeout: number,
    /** The name of the agent that sends them; nothing for a client. */
    private readonly agent?: string,
  ) {}

  request<T>(method: string, params: unknown, options?: RequestOptions<T>): Promise<T> {
    const otel = telemetry();
    if (!otel) return this.send(method, params, options);
    const { agent } = this;
    const side = agent === undefined ? 'client' : 'agent';
    return traceSending(otel, { side, agent, method, params }, (sent) =>
      this.send(method, sent, options),
    );
  }

  private send<T>(
    method: string,
    params: unknown,
    { signal, timeout, onLate, withdrawal }: RequestOptions<T> = {},
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      let take: ((result: T) => void) | undefined = resolve;
      const stopWaiting = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        withdrawal?.removeEventListener('abort', withdraw);
      };
      const giveUp = (reason: unknown): void => {
        stopWaiting();
        take = onLate;
        this.rpc.cancel(id);
        reject(reason);
      };
      const withdraw = (): void => this.rpc.cancel(id);
      const abort = (): void => giveUp(signal?.reason);
      const ms = timeout ?? (UNTIMED.has(method) ? Infinity : this.requestTimeout);
      const timer = after(ms, () => {
        const limit = `${timeout === undefined ? 'requestTimeout' : 'its timeout'} (${ms} ms)`;
        giveUp(RequestError.requestCancelled(undefined, `no answer to ${method} in ${limit}`));
      });
      signal?.addEventListener('abort', abort);
      withdrawal?.addEventListener('abort', withdraw);
      const id = this.rpc.call<T>(method, params, (error, result) => {
        stopWaiting();
        if (error) reject(error);
        else take?.(result);
      });
      if (withdrawal?.aborted) withdraw();
    });
  }
}
