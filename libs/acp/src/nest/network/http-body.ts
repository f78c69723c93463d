import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import type { AnyMessage } from '@agentclientprotocol/sdk';
import { decode, type DecodeLimits, tooLarge, Unreadable } from '../../transport/decode.js';
import { type Exchange, Refusal } from './exchange.js';

export interface Body {
  message: AnyMessage;
  bytes: number;
}

/** The message in a POST, within the same limits as on any other transport. */
export async function readMessage(exchange: Exchange, limits: DecodeLimits): Promise<Body> {
  const { raw } = exchange;
  const { 'content-type': type = '', 'content-encoding': encoding = 'identity' } = raw.headers;
  if (!/^application\/json\s*(?:;|$)/i.test(type)) {
    throw new Refusal(415, 'The content type must be application/json.');
  }
  if (encoding !== 'identity') throw new Refusal(415, 'The body must not be compressed.');
  const bytes = await readBytes(exchange, limits);
  const message = decode(bytes, limits);
  if (message === undefined) throw new Refusal(400, 'The body is empty.');
  if (message instanceof Unreadable) throw refusalOf(400, message);
  return { message, bytes: bytes.length };
}

/** A request's body. One past `limits.messageBytes` is a 413. */
export async function readBytes(
  { raw, request }: Pick<Exchange, 'raw' | 'request'>,
  limits: DecodeLimits,
): Promise<Buffer> {
  return raw.readableEnded ? bytesOf(request.body) : readBody(raw, limits);
}

/** A body that the application's own parser has read, such as one that takes every type. */
function bytesOf(body: unknown = ''): Buffer {
  if (Buffer.isBuffer(body)) return body;
  return Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
}

function readBody(request: IncomingMessage, limits: DecodeLimits): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    // The rest is read and dropped: a client that is still sending would not see the answer otherwise.
    const refuse = (): void => {
      chunks.length = 0;
      request.off('data', take).resume();
      reject(refusalOf(413, tooLarge(limits)));
    };
    const take = (chunk: Buffer): void => {
      chunks.push(chunk);
      if ((size += chunk.length) > limits.messageBytes) refuse();
    };
    if (Number(request.headers['content-length']) > limits.messageBytes) return refuse();
    finished(request.on('data', take), { writable: false }).then(
      () => resolve(Buffer.concat(chunks.splice(0))),
      () => reject(new Refusal(400, 'The request was cut off.')),
    );
  });
}

function refusalOf(status: number, { envelope, error }: Unreadable): Refusal {
  const answer = { jsonrpc: '2.0', id: envelope.id ?? null, error: error.toErrorResponse() };
  return new Refusal(status, JSON.stringify(answer), { 'content-type': 'application/json' });
}
