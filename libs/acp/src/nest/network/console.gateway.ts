import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { CONSOLE_CHECK } from '../../protocol/console.js';
import type { ConnectionAdmitter } from './connection-admitter.js';
import type { Exchange } from './exchange.js';
import type { originCheck } from './origins.js';

interface Page {
  plain: Buffer;
  gzipped: Buffer;
  etag: string;
  policy: string;
}

/** Answers a browser that opens an agent's path. */
export class ConsoleGateway {
  private page: Promise<Page> | undefined;

  constructor(
    private readonly admitter: ConnectionAdmitter,
    private readonly checkOrigin: ReturnType<typeof originCheck>,
  ) {}

  /** Answers the exchange if it is the console's, and otherwise gives `undefined`. */
  serve(exchange: Exchange): Promise<void> | undefined {
    const { raw } = exchange;
    if (raw.method === 'POST' && CONSOLE_CHECK in raw.headers) return this.check(exchange);
    return wantsPage(raw) ? this.sendPage(exchange) : undefined;
  }

  private async check(exchange: Exchange): Promise<void> {
    this.checkOrigin(exchange.raw.headers);
    this.admitter.checkRoom();
    await this.admitter.userOf(exchange);
    exchange.response.writeHead(204).end();
  }

  private async sendPage({ raw, response }: Exchange): Promise<void> {
    const { plain, gzipped, etag, policy } = await (this.page ??= loadPage());
    const headers = {
      'content-security-policy': policy,
      'x-content-type-options': 'nosniff',
      'referrer-policy': 'same-origin',
      'cache-control': 'no-cache',
      vary: [response.getHeader('vary') ?? [], 'Accept', 'Accept-Encoding'].flat().join(', '),
      etag,
    };
    if (raw.headers['if-none-match'] === etag) return void response.writeHead(304, headers).end();
    const isZipped = /\bgzip\b(?!;\s*q=0(?:\.0*)?\s*(?:,|$))/.test(
      String(raw.headers['accept-encoding']),
    );
    const body = isZipped ? gzipped : plain;
    response.writeHead(200, {
      ...headers,
      'content-type': 'text/html; charset=utf-8',
      'content-length': body.length,
      ...(isZipped && { 'content-encoding': 'gzip' }),
    });
    response.end(body);
  }
}

function wantsPage({ method, headers }: IncomingMessage): boolean {
  const { accept = '', upgrade } = headers;
  if (upgrade?.toLowerCase() === 'websocket' || accept.includes('text/event-stream')) return false;
  return (method === 'GET' || method === 'HEAD') && accept.includes('text/html');
}

async function loadPage(): Promise<Page> {
  const { html, policy } = await import('#console');
  const plain = Buffer.from(html);
  const hash = createHash('sha256').update(policy).update(plain).digest('base64url');
  return { plain, gzipped: await promisify(gzip)(plain), etag: `W/"${hash}"`, policy };
}
