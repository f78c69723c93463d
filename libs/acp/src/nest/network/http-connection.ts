import type { ServerResponse } from 'node:http';
import type { Stream } from '@agentclientprotocol/sdk';
import type { AcpServer } from '@agentclientprotocol/sdk/experimental/server';
import type { Connection } from '../../agent/wire/connection.js';
import type { ConnectionRequest } from '../../agent/api/context.js';
import { after, deferred, DONE, noop, within } from '../../protocol/async.js';
import { type AcpLimits, nameLimit } from '../../protocol/limits.js';
import { fromWebStream } from '../../transport/web-stream.js';
import type { Entry } from './connection-admitter.js';
import { CONNECTION_ID, type Exchange, Refusal } from './exchange.js';
import { type Body, readMessage } from './http-body.js';
import { endEvents, isGone, sendEvents, sendText } from './http-response.js';

/** How long the last messages have to reach the client once the connection has closed. */
const FAREWELL_MS = 1000;
const MAILBOX_BYTES = 1024 * 1024;
/** Larger POSTs are read one at a time, as on a socket. */
const SMALL_BODY_BYTES = 64 * 1024;
const PASSED_HEADERS = ['content-type', 'accept', 'acp-session-id'];

/** One Streamable HTTP connection. The SDK routes its messages; who may use it, and its end, are ours. */
export class HttpConnection {
  connection: Connection | undefined;
  /** The last request that proved to be the owner's. */
  latest: ConnectionRequest;
  private readonly sdk: AcpServer;
  private readonly open = new Set<ServerResponse>();
  private readonly whenEnded = deferred();
  private readonly sizes = new WeakMap<object, number>();
  /** For each open stream of a session: resolves when its reader has had all of it. */
  private readonly sessionStreams = new Set<Promise<void>>();
  private largePosts = DONE;
  private sdkId: string | null = null;
  private idleTimer: NodeJS.Timeout | undefined;
  private onIdle: (() => void) | undefined;

  constructor(
    Server: typeof AcpServer,
    private readonly entry: Entry,
    readonly opening: Pick<Exchange, 'agent' | 'request'> & { hadUser: boolean },
    private readonly limits: AcpLimits,
  ) {
    this.latest = opening.request;
    this.sdk = new Server({
      agent: { connect: (stream) => this.connect(stream as Stream) },
      // Our own buffer is behind this one, and our own limits judge the reader.
      maxBufferedBytes: Math.ceil(Math.min(limits.bufferedBytes / 8, MAILBOX_BYTES)),
      maxOutputStallMs: 2 ** 31 - 1,
      maxBufferedSessionStreams: Math.ceil(Math.min(this.mostRequests, Number.MAX_SAFE_INTEGER)),
    });
  }

  /** Resolves when the connection has closed and none of its requests is open. */
  get ended(): Promise<void> {
    return this.whenEnded.promise;
  }

  /** A stream for each session, the connection's own, and a POST for each call. */
  private get mostRequests(): number {
    return this.limits.sessions + 1 + 2 * this.limits.requests;
  }

  /** Counts a request as open, until the signal that this gives aborts. */
  track(response: ServerResponse): AbortSignal {
    if (isGone(response)) return AbortSignal.abort();
    if (this.open.size >= this.mostRequests) {
      const limits = `${nameLimit(this.limits, 'sessions')} and ${nameLimit(this.limits, 'requests')}`;
      throw new Refusal(429, `This connection has more open requests than ${limits} allow.`);
    }
    const gone = new AbortController();
    clearTimeout(this.idleTimer);
    this.open.add(response);
    response.once('close', () => {
      gone.abort();
      this.open.delete(response);
      if (this.open.size === 0) this.idle();
    });
    return gone.signal;
  }

  post(exchange: Exchange, signal: AbortSignal): Promise<void> {
    const run = async (): Promise<void> =>
      this.forward(exchange, signal, await readMessage(exchange, this.limits));
    if (Number(exchange.raw.headers['content-length']) <= SMALL_BODY_BYTES) return run();
    const posting = this.largePosts.then(run);
    this.largePosts = posting.catch(noop);
    return posting;
  }

  async forward({ raw, response }: Exchange, signal: AbortSignal, body?: Body): Promise<void> {
    if (body) this.sizes.set(body.message, body.bytes);
    const headers = new Headers(this.sdkId ? { [CONNECTION_ID]: this.sdkId } : {});
    for (const name of PASSED_HEADERS)
      if (raw.headers[name]) headers.set(name, String(raw.headers[name]));
    // All that the SDK reads of a request. A real one would have the message parsed twice.
    const request = { method: raw.method, headers, signal, json: async () => body?.message };
    const answer = await this.sdk.handleRequest(request as Request);
    if (!this.sdkId) this.opened(answer, response);
    if (raw.method !== 'GET' || !answer.ok) return sendText(answer, response);
    const isOfSession = headers.has('acp-session-id');
    const { socket } = raw;
    const events = sendEvents(answer, response, this.limits.ping, () =>
      this.connection?.stream.progressed(),
    );
    // A client gives up at the end of the connection's stream, so the last answers on the
    // sessions' streams have to be there before it.
    if (!isOfSession) {
      await events;
      await Promise.all(this.sessionStreams);
      return endEvents(response, socket);
    }
    const received = events.then(() => endEvents(response, socket));
    this.sessionStreams.add(received);
    await received;
    this.sessionStreams.delete(received);
  }

  private opened(answer: Response, response: ServerResponse): void {
    this.sdkId = answer.headers.get(CONNECTION_ID);
    if (!this.connection) {
      this.entry.leave();
      this.whenEnded.resolve();
    }
    if (!this.sdkId) return;
    const exposed = [
      response.getHeader('access-control-expose-headers') ?? [],
      'Acp-Connection-Id',
    ];
    response.setHeader('Acp-Connection-Id', this.entry.id);
    response.setHeader('access-control-expose-headers', exposed.flat().join(', '));
  }

  private connect({ readable, writable }: Stream): void {
    const stream = fromWebStream(readable.getReader(), writable.getWriter(), this.limits, {
      drop: () => this.sdk.close(),
      sizeOf: (message) => this.sizes.get(message) ?? 0,
    });
    this.connection = this.entry.serve(stream, () => this.latest);
    void stream.closed.then(({ kind }) => this.end(kind === 'lost' ? 0 : FAREWELL_MS));
  }

  private idle(): void {
    this.onIdle?.();
    const { connection, limits } = this;
    if (!connection?.isOpen || this.onIdle) return;
    this.idleTimer = after(limits.httpIdle, () =>
      connection.stream.abort(`no request was open for ${nameLimit(limits, 'httpIdle')}`),
    );
  }

  private async end(patience: number): Promise<void> {
    clearTimeout(this.idleTimer);
    const idle = new Promise<void>((resolve) => (this.onIdle = resolve));
    if (this.open.size > 0) await within(patience, idle);
    await this.sdk.close();
    // A reader that has stopped would hold its socket, and with it the server's close.
    if (this.open.size > 0) await within(FAREWELL_MS, idle);
    for (const response of this.open) response.destroy();
    this.whenEnded.resolve();
  }
}
