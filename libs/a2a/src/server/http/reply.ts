import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { type AcpLimits, isGone, nameLimit, pacedWriter, sendEvents } from '#internal';
import { after, type Log } from '#portable';
import type { ServerSdk } from '../tasks/sdk.js';
import { headersOf, isStatus, restErrorOf, type RpcError } from './errors.js';
import type { RpcCall } from './requests.js';

/** Writes one request's answer in its binding, at the pace of its reader. */
export class Reply {
  /** The JSON-RPC request's id, once it is known. */
  id: RpcCall['id'] = null;

  constructor(
    private readonly sdk: ServerSdk,
    private readonly response: ServerResponse,
    private readonly isRest: boolean,
    private readonly limits: AcpLimits,
    private readonly log: Log,
  ) {}

  result(result: unknown): Promise<void> {
    return this.json(200, this.envelope(result));
  }

  async error(error: RpcError, headers?: OutgoingHttpHeaders): Promise<void> {
    if (this.response.headersSent) return void this.response.destroy();
    const { status, body } = this.failure(error);
    await this.json(status, body, { ...headersOf(status), ...headers });
  }

  /** @param events Each event's JSON. A failure is the last event. */
  async stream(events: AsyncIterable<{ result: unknown } | { error: RpcError }>): Promise<void> {
    const { sdk, response, limits } = this;
    const source = events[Symbol.asyncIterator]();
    const body = new ReadableStream<Uint8Array>(
      {
        pull: async (controller) => {
          const next = await source.next();
          if (next.done) return controller.close();
          const text =
            'error' in next.value
              ? sdk.formatSSEErrorEvent(this.failure(next.value.error).body)
              : sdk.formatSSEEvent(this.envelope(next.value.result));
          controller.enqueue(Buffer.from(text));
        },
        cancel: async () => {
          await source.return?.();
        },
      },
      { highWaterMark: 0 },
    );
    await this.paced((onProgress) =>
      sendEvents(new Response(body), response, limits.ping, onProgress),
    );
  }

  private json(status: number, body: unknown, headers?: OutgoingHttpHeaders): Promise<void> {
    const bytes = Buffer.from(JSON.stringify(body));
    this.response.writeHead(status, {
      ...headers,
      'content-type': 'application/json',
      'content-length': bytes.length,
      'cache-control': 'no-store',
    });
    return this.paced((onProgress) => pacedWriter(this.response, onProgress)(bytes));
  }

  /** Writes and ends the answer, and drops a reader that takes nothing for `limits.stall`. */
  private async paced(write: (onProgress: () => void) => Promise<void>): Promise<void> {
    const { response, limits } = this;
    let wasFull = false;
    // Two looks, since the buffer may have filled just before the first.
    const timer = after(limits.stall / 2, () => {
      if (wasFull && response.writableLength > 0) {
        this.log.warn(
          `An A2A caller was dropped: it read nothing for ${nameLimit(limits, 'stall')}.`,
        );
        return void response.destroy();
      }
      wasFull = response.writableLength > 0;
      timer!.refresh();
    });
    try {
      await write(() => {
        wasFull = false;
        timer?.refresh();
      });
      if (!isGone(response)) await new Promise((resolve) => response.once('close', resolve).end());
    } finally {
      clearTimeout(timer);
    }
  }

  private envelope(result: unknown): unknown {
    return this.isRest ? result : { jsonrpc: '2.0', id: this.id, result };
  }

  private failure(error: RpcError): { status: number; body: object } {
    if (this.isRest) return restErrorOf(this.sdk, error);
    const status = isStatus(error.code) ? error.code : 200;
    return { status, body: { jsonrpc: '2.0', id: this.id, error } };
  }
}
