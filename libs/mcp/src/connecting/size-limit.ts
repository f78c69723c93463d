// Keeps a server's oversized message out of memory, and fails only the request that it answers.

/** The most bytes in one message of a server. */
export const LARGEST_MESSAGE = 16 * 2 ** 20;
export const TOO_LARGE = 'its answer is larger than the limit of 16 MiB';

/** How a stream separates its messages. */
interface Framing {
  end: RegExp;
  /** Ends the message that was cut off, which its reader then skips, and adds a whole one. */
  insert(json: string): string;
}

export const LINES: Framing = { end: /\n/g, insert: (json) => `\n${json}\n` };
export const EVENTS: Framing = { end: /\n\r?\n|\r\r/g, insert: (json) => `\n\ndata: ${json}\n\n` };

/** An answer has three keys, so in any order its `id` is this close to its start or its end. */
const EDGE = 512;
const ID_AT_START = /^[^{]*\{(?:"jsonrpc":"2\.0",)?"id":(\d+),/;
const ID_AT_END = /,"id":(\d+)(?:,"jsonrpc":"2\.0")?\}$/;

/** Passes a stream of messages on, with an error in place of the rest of one that is too large. */
export class MessageLimiter {
  private message = { size: 0, start: '', end: '', isRefused: false };

  /** @param requestId The request that the stream answers, if it is for only one. */
  constructor(
    private readonly framing: Framing,
    private readonly requestId?: number,
    private readonly limit = LARGEST_MESSAGE,
  ) {}

  /** Sends on what fits, and says whether it refused a message. */
  pass(chunk: Buffer, send: (bytes: Buffer) => void): boolean {
    // A separator may span two chunks.
    const before = this.message.end.slice(-2);
    const separators = (before + chunk.toString('latin1')).matchAll(this.framing.end);
    let start = 0;
    let hasRefused = false;
    for (const { index, 0: separator } of separators) {
      const end = index + separator.length - before.length;
      hasRefused = this.add(chunk.subarray(start, end), true, send) || hasRefused;
      this.message = { size: 0, start: '', end: '', isRefused: false };
      start = end;
    }
    return this.add(chunk.subarray(start), false, send) || hasRefused;
  }

  private add(piece: Buffer, isLast: boolean, send: (bytes: Buffer) => void): boolean {
    const { message } = this;
    message.size += piece.length;
    if (message.start.length < EDGE) message.start += piece.toString('latin1', 0, EDGE);
    message.end = (message.end + piece.subarray(-EDGE).toString('latin1')).slice(-EDGE);
    if (message.size <= this.limit) send(piece);
    if (message.size <= this.limit || message.isRefused) return false;
    const id =
      this.requestId ??
      idIn(message.start, ID_AT_START) ??
      (isLast ? idIn(message.end, ID_AT_END) : undefined);
    if (id === undefined && !isLast) return false;
    // A notification has no id, and its error fails nothing.
    const error = { code: -32603, message: TOO_LARGE };
    send(Buffer.from(this.framing.insert(JSON.stringify({ jsonrpc: '2.0', id, error }))));
    return (message.isRefused = true);
  }
}

function idIn(text: string, pattern: RegExp): number | undefined {
  const found = pattern.exec(text.replaceAll(/^data:|\s/gm, ''));
  return found ? Number(found[1]) : undefined;
}

/** The response with the limit on its body, or on each event if it is a stream of them. */
export function limited(response: Response, requestId: number | undefined): Response {
  if (!response.body) return response;
  const type = response.headers.get('content-type') ?? '';
  const limit = response.ok && /^text\/event-stream/i.test(type) ? ofEvents(requestId) : ofBody();
  return new Response(response.body.pipeThrough(limit), response);
}

function ofEvents(requestId: number | undefined): TransformStream<Uint8Array, Uint8Array> {
  const limiter = new MessageLimiter(EVENTS, requestId);
  return new TransformStream({
    transform({ buffer, byteOffset, length }, stream) {
      const chunk = Buffer.from(buffer, byteOffset, length);
      const hasRefused = limiter.pass(chunk, (bytes) => stream.enqueue(bytes));
      if (hasRefused && requestId !== undefined) stream.terminate();
    },
  });
}

function ofBody(): TransformStream<Uint8Array, Uint8Array> {
  let size = 0;
  return new TransformStream({
    transform(chunk, stream) {
      if ((size += chunk.length) > LARGEST_MESSAGE) throw new Error(TOO_LARGE);
      stream.enqueue(chunk);
    },
  });
}
