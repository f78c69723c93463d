import type { AnyMessage } from '@agentclientprotocol/sdk';
import { createHttpStream } from '@agentclientprotocol/sdk/experimental/http-client';
import { setTimeout as sleep } from 'node:timers/promises';
import { after, deferred, noop, within } from '../../protocol/async.js';
import { PING } from '../../protocol/extensions.js';
import { nameLimit } from '../../protocol/limits.js';
import type { MessageStream } from '../../transport/message-stream.js';
import { fromWebStream } from '../../transport/web-stream.js';
import type { AcpConnectionError } from '../api/errors.js';
import type { ClientLimits } from '../api/options.js';
import type { ClientSettings } from '../api/settings.js';
import { type Channel, connectionEnded, endStream } from './channel.js';
import { describeNetworkError, type Endpoint } from './endpoint.js';

/** How long the last notifications and the DELETE may take. */
const CLOSE_MS = 2000;
const LONGEST_REASON = 500;
/** How long to wait, each time, for a server that still counts a released stream as being read. */
const CONFLICT_PAUSES_MS = [10, 50, 250, 1000];
/** The SDK's stand-in for the answers that were due on a session's stream when that ended. */
const SESSION_STREAM_CLOSED = 'ACP session SSE stream closed';

export function connect(endpoint: Endpoint, { limits }: ClientSettings): Promise<Channel> {
  return Promise.resolve(new HttpChannel(endpoint, limits));
}

/**
 * The SDK's Streamable HTTP client, with what it lacks: it reads event streams no faster than their
 * messages are taken, notices one that has silently died, and ends that of a closed session.
 */
class HttpChannel implements Channel {
  readonly stream: MessageStream;
  readonly mask: (text: string) => string;
  wasOverloaded = false;
  private readonly writer: WritableStreamDefaultWriter<AnyMessage>;
  private readonly abandoned = new AbortController();
  private readonly deleted = deferred();
  /** Resolves while the message stream wants more. */
  private demand = deferred();
  /** For each session with an open stream, what ends it. */
  private readonly sessionStreams = new Map<string, () => void>();
  /** Whether the server has ended a stream, and not this side. */
  private hasLostStream = false;
  private gate: Promise<void> | undefined;
  private isEstablished = false;
  private status: number | undefined;
  private pings = 0;
  /** The headers that took the place of the first ones, after their token had expired. */
  private renewed: Promise<Headers> | undefined;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly limits: ClientLimits,
  ) {
    this.mask = endpoint.mask;
    const source = createHttpStream(endpoint.url.href, {
      headers: Object.fromEntries(endpoint.headers),
      cookieStore: endpoint.cookies,
      maxMessageBytes: Math.floor(Math.min(limits.messageBytes, Number.MAX_SAFE_INTEGER)),
      fetch: (_url, init) => this.fetch(init!),
    });
    const reader = source.readable.getReader();
    this.writer = source.writable.getWriter();
    this.stream = fromWebStream({ read: () => this.read(reader) }, this.writer, limits);
  }

  explain(reason: string): Promise<AcpConnectionError> {
    const short = this.mask(reason).replaceAll(/\s+/g, ' ').slice(0, LONGEST_REASON);
    return Promise.resolve(connectionEnded(this.endpoint.label, short, this.status));
  }

  /** The stream gets parsed messages, so it can't tell by their size when it has enough. */
  hold(gate: Promise<void>): void {
    this.gate = gate;
  }

  release(sessionId: string): void {
    this.sessionStreams.get(sessionId)?.();
  }

  async close(): Promise<void> {
    await endStream(this.stream);
    if (this.isEstablished) await within(CLOSE_MS, this.deleted.promise);
    this.abandoned.abort();
    this.writer.abort().catch(noop);
  }

  private async read(
    reader: ReadableStreamDefaultReader<AnyMessage>,
  ): ReturnType<typeof reader.read> {
    await this.gate;
    this.demand.resolve();
    try {
      const next = await reader.read();
      const { error } = (next.value ?? {}) as { error?: { message?: unknown } };
      if (error?.message === SESSION_STREAM_CLOSED && this.hasLostStream) {
        throw new Error("a session's stream ended");
      }
      return next;
    } catch (error) {
      this.wasOverloaded = (error as Error).name === 'MessageTooLargeError';
      throw error;
    } finally {
      this.demand = deferred();
    }
  }

  private async fetch(init: RequestInit): Promise<Response> {
    const isDelete = init.method === 'DELETE';
    const signal = isDelete ? this.abandoned.signal : init.signal;
    try {
      let { renewed } = this;
      const send = async (): Promise<Response> => {
        const headers = new Headers(init.headers);
        for (const [name, value] of (await renewed) ?? []) headers.set(name, value);
        // A redirect would take the headers to whoever it names.
        return fetch(this.endpoint.url, { ...init, headers, signal, redirect: 'manual' });
      };
      let response = await send();
      const { renewHeaders } = this.endpoint;
      if (response.status === 401 && this.isEstablished && renewHeaders) {
        await response.body?.cancel();
        // Requests that are refused together share one new token.
        if (this.renewed === renewed) this.renewed = renewHeaders(this.abandoned.signal);
        ({ renewed } = this);
        response = await send();
      }
      for (const pause of CONFLICT_PAUSES_MS) {
        if (init.method !== 'GET' || response.status !== 409) break;
        await response.body?.cancel();
        await sleep(pause, undefined, { signal: signal ?? undefined });
        response = await send();
      }
      if (!this.isEstablished && !response.ok) this.status = response.status;
      this.isEstablished ||= response.headers.has('acp-connection-id');
      if (init.method !== 'GET' || !response.ok || !response.body) return response;
      const sessionId = new Headers(init.headers).get('acp-session-id') ?? undefined;
      return new Response(this.watch(response.body, sessionId), response);
    } catch (error) {
      throw new Error(describeNetworkError(error));
    } finally {
      if (isDelete) this.deleted.resolve();
    }
  }

  private watch(body: ReadableStream<Uint8Array>, sessionId?: string): ReadableStream<Uint8Array> {
    const reader = body.getReader();
    let isReleased = false;
    const start = (controller: ReadableStreamDefaultController<Uint8Array>): void => {
      if (sessionId === undefined) return;
      const release = (): void => {
        isReleased = true;
        this.sessionStreams.delete(sessionId);
        controller.close();
        reader.cancel().catch(noop);
      };
      this.sessionStreams.set(sessionId, release);
      void reader.closed.catch(noop).then(() => this.sessionStreams.delete(sessionId));
    };
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      await this.demand.promise;
      let timer = after(this.limits.ping, () => {
        this.ping(sessionId);
        timer = after(this.limits.ping, () =>
          this.stream.abort(`the peer answered no ping in ${nameLimit(this.limits, 'ping')}`),
        );
      });
      try {
        const next = await reader.read();
        if (isReleased) return;
        this.hasLostStream ||= next.done;
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      } catch (error) {
        throw new Error(describeNetworkError(error));
      } finally {
        clearTimeout(timer);
      }
    };
    return new ReadableStream({ start, pull, cancel: () => reader.cancel() }, { highWaterMark: 0 });
  }

  /** The answer comes on the stream in question. Nobody awaits its id, so it is dropped there. */
  private ping(sessionId: string | undefined): void {
    const id = `ping-${++this.pings}`;
    this.stream.send(JSON.stringify({ jsonrpc: '2.0', id, method: PING, params: { sessionId } }));
  }
}
