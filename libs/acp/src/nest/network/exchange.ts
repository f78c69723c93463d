import {
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
  STATUS_CODES,
} from 'node:http';
import type { Http2Stream } from 'node:http2';
import type { ConnectionRequest } from '../../agent/api/options.js';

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

  send(response: ServerResponse): void {
    if (response.headersSent) return void response.destroy();
    const headers = {
      'content-type': 'text/plain; charset=utf-8',
      'content-length': Buffer.byteLength(this.message),
    };
    const { stream } = response as { stream?: Http2Stream };
    const { connection, upgrade: _, ...onHttp2 } = this.headers;
    response.writeHead(this.status, { ...headers, ...(stream ? onHttp2 : this.headers) });
    response.end(this.message);
    if (connection === 'close') stream?.close();
  }
}

export function unauthorized(message = 'Unauthorized'): Refusal {
  return new Refusal(401, message, { 'www-authenticate': 'Bearer' });
}

/** The status of an `HttpException`, from whichever copy of Nest. */
export function statusOf(error: unknown): number | undefined {
  return (error as { getStatus?(): number } | null)?.getStatus?.();
}

/** The answer to a 5xx `HttpException`. Its own message may name our hosts, and stays behind. */
export function outageOf(error: unknown, text?: string): Refusal | undefined {
  const status = statusOf(error) ?? 0;
  if (status < 500 || status > 599) return undefined;
  const headers = status === 503 ? { 'retry-after': '1' } : {};
  return new Refusal(status, text ?? STATUS_CODES[status] ?? 'Server Error', headers);
}
