import type { AnyMessage } from '@agentclientprotocol/sdk';
import { deferred, type Deferred, noop } from '../protocol/async.js';
import { messageOf } from '../protocol/errors.js';
import { checkEnvelope } from './decode.js';
import type { Link } from './link.js';
import { MessageStream, type StreamLimits } from './message-stream.js';

/** What the server's end knows beyond its source. */
interface ServerEnd {
  /** Ends the source at once, in place of aborting it. */
  drop(): Promise<void>;
  /** The bytes that a message was parsed from. */
  sizeOf(message: AnyMessage): number;
}

/** Messages over one of the SDK's own streams, as its Streamable HTTP client and server give. */
export function fromWebStream(
  reader: Pick<ReadableStreamDefaultReader<AnyMessage>, 'read'>,
  writer: WritableStreamDefaultWriter<AnyMessage>,
  limits: StreamLimits,
  server?: ServerEnd,
): MessageStream {
  const lose = (error: unknown): void => stream.abort(messageOf(error));
  let resumed: Deferred | undefined;

  const writeAll = async (messages: readonly string[]): Promise<void> => {
    for (const message of messages) await writer.write(JSON.parse(message) as AnyMessage);
  };
  const link: Link = {
    isBuffered: server !== undefined,
    // Web streams run on microtasks alone, so other connections get their turn between batches.
    write: (messages, done) => void writeAll(messages).then(() => setImmediate(done), lose),
    pause: () => (resumed = deferred()),
    resume: () => resumed?.resolve(),
    close: ({ kind, message }) =>
      void (
        kind === 'lost' ? (server?.drop() ?? writer.abort(new Error(message))) : writer.close()
      ).catch(noop),
  };
  const stream = new MessageStream(link, limits);

  const readAll = async (): Promise<void> => {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      stream.receive(checkEnvelope(next.value), server?.sizeOf(next.value));
      await resumed?.promise;
    }
  };
  // A server's input ends only with the client's DELETE.
  readAll().then(() => stream.abort('the connection was closed', server && 'normal'), lose);
  return stream;
}
