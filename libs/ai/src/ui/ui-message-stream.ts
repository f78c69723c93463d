import type { UIMessageChunk } from 'ai';
import type { AcpTurnResult, AcpUpdate, CallHandle } from 'nestjs-acp';
import { publicError } from '#internal';
import { noop } from '#portable';
import { Answer } from './answer.js';
import { chunkStream } from './chunk-stream.js';
import { ChunkWriter } from './chunk-writer.js';

/**
 * A client's or `AcpSessions`' turn as an AI SDK UI message stream. It has no questions: for a whole
 * chat, use `uiChat()`. Cancelling the stream leaves the turn running.
 */
export function toUIMessageStream(
  turn: CallHandle<AcpUpdate, AcpTurnResult | undefined>,
  options: {
    /** The text that the page gets for a failure. Default: the agent's message, or else a fixed one. */
    onError?: (error: unknown) => string;
  } = {},
): ReadableStream<UIMessageChunk> {
  const { onError = (error) => publicError(error)?.message ?? 'An error occurred.' } = options;
  // At once, so that no update is missed.
  const updates = turn[Symbol.asyncIterator]();
  const [answer, writer] = [new Answer(false), new ChunkWriter()];
  const changes = (): UIMessageChunk[] => answer.takeChanges().flatMap((it) => writer.write(it));

  async function* batches(): AsyncGenerator<UIMessageChunk[]> {
    yield [{ type: 'start' }];
    let last: UIMessageChunk[];
    try {
      for (let next = await updates.next(); !next.done; next = await updates.next()) {
        answer.update(next.value);
        yield changes();
      }
      last = writer.finish((await turn)?.stopReason ?? 'end_turn');
    } catch (error) {
      last = [...writer.endText(), { type: 'error', errorText: onError(error) }];
    }
    answer.end();
    yield [...changes(), ...last];
  }

  return chunkStream(batches(), () => void updates.return?.().catch(noop));
}
