import {
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';
import type { Http2Stream } from 'node:http2';
import { publicError, toRequestError } from '../../agent/core/failures.js';
import type { ConnectionRequest } from '../../agent/api/context.js';
import type { Log } from '../../protocol/log.js';

export const CONNECTION_ID = 'acp-connection-id';

/** One HTTP request at an agent's path, after the application's middleware. */
export interface Exchange {
  /** The platform's request, as guards know it. */
  request: ConnectionRequest;
  raw: IncomingMessage;
  response: ServerResponse;
  agent: string;
}

/** Ends an exchange with a status and a plain text. `connection: close` also stops its upload. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    private readonly headers: OutgoingHttpHeaders = {},
  ) {
    super(message);
  }

  /** Its headers, but for those that HTTP/2 forbids. */
  headersFor(response: ServerResponse): OutgoingHttpHeaders {
    const { connection: _, upgrade: __, ...onHttp2 } = this.headers;
    return 'stream' in response ? onHttp2 : this.headers;
  }

  send(response: ServerResponse): void {
    if (response.headersSent) return void response.destroy();
    const headers = {
      'content-type': 'text/plain; charset=utf-8',
      'content-length': Buffer.byteLength(this.message),
    };
    const { stream } = response as { stream?: Http2Stream };
    response.writeHead(this.status, { ...headers, ...this.headersFor(response) });
    response.end(this.message);
    if (this.headers.connection === 'close') stream?.close();
  }
}

export function unauthorized(message = 'Unauthorized'): Refusal {
  return new Refusal(401, message, { 'www-authenticate': 'Bearer' });
}

/** The status of an `HttpException`, from whichever copy of Nest. */
function statusOf(error: unknown): number | undefined {
  return (error as { getStatus?(): number } | null)?.getStatus?.();
}

/** The answer to a 5xx `HttpException`. Its own message may name our hosts, and stays behind. */
export function outageOf(error: unknown, text?: string): Refusal | undefined {
  const status = statusOf(error) ?? 0;
  if (status < 500 || status > 599) return undefined;
  const headers = status === 503 ? { 'retry-after': '1' } : {};
  return new Refusal(status, text ?? STATUS_CODES[status] ?? 'Server Error', headers);
}

/** The answer to a caller who was not let in. An agent's factory may throw an `HttpException`. */
export function refusalOf(error: unknown, log: Log): Refusal {
  if (error instanceof Refusal) return error;
  const status = statusOf(error);
  const known = publicError(error);
  if (status === 401 && known) return unauthorized(known.message);
  if (status && known) return new Refusal(status, known.message);
  const { message, data } = toRequestError(error, 'Accepting a connection', log);
  const text = `${message} ${JSON.stringify(data ?? {})}`;
  return outageOf(error, text) ?? new Refusal(500, text);
}
