import type { AnyMessage, Stream } from '@agentclientprotocol/sdk';
import { deferred, type Deferred, noop } from '../protocol/async.js';
import { messageOf } from '../protocol/errors.js';
import { checkEnvelope } from './decode.js';
import type { Link } from './link.js';
import { MessageStream, type StreamLimits } from './message-stream.js';

/**
 * Messages over one of the SDK's own streams, as its Streamable HTTP client and server give.
 * `drop` ends the source at once, in place of aborting it.
 */
export function fromWebStream(
  source: Stream,
  limits: StreamLimits,
  drop?: () => Promise<void>,
): MessageStream {
  const reader = source.readable.getReader();
  const writer = source.writable.getWriter();
  const lose = (error: unknown): void => stream.abort(messageOf(error));
  let resumed: Deferred | undefined;

  const writeAll = async (messages: readonly string[]): Promise<void> => {
    for (const message of messages) await writer.write(JSON.parse(message) as AnyMessage);
  };
  const link: Link = {
    // Web streams run on microtasks alone, so other connections get their turn between batches.
    write: (messages, done) => void writeAll(messages).then(() => setImmediate(done), lose),
    pause: () => (resumed = deferred()),
    resume: () => resumed?.resolve(),
    close: ({ kind, message }) =>
      void (
        kind === 'lost' ? (drop?.() ?? writer.abort(new Error(message))) : writer.close()
      ).catch(noop),
  };
  const stream = new MessageStream(link, limits);

  const readAll = async (): Promise<void> => {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      stream.receive(checkEnvelope(next.value));
      await resumed?.promise;
    }
  };
  readAll().then(() => stream.abort('the connection was closed'), lose);
  return stream;
}
