import type { UIMessageChunk } from 'ai';
import type { ChatSession, TurnEvent, TurnFollower } from '#internal';
import { messageOf } from '#portable';
import { Answer, type Part } from './answer.js';
import { addEvent, answerIdOf, isForUser, isOtherPrompt } from './chat-messages.js';
import { chunkStream } from './chunk-stream.js';
import { ChunkWriter } from './chunk-writer.js';

/** The session of each stream, so that its response can learn of a shutdown. */
export const SESSIONS = new WeakMap<ReadableStream, ChatSession>();

/**
 * The answer to the prompt `id`, without the `parts` that the page has. It ends where the user has to
 * answer, since `useChat` sends nothing while it reads a stream.
 */
export function chatStream(
  session: ChatSession,
  id: string,
  parts?: readonly Part[],
): ReadableStream<UIMessageChunk> {
  const follower = session.follow({ id });
  const stream = chunkStream(batchesOf(follower, id, new ChunkWriter(parts)), () =>
    follower.stop(),
  );
  SESSIONS.set(stream, session);
  return stream;
}

async function* batchesOf(
  follower: TurnFollower,
  id: string,
  writer: ChunkWriter,
): AsyncGenerator<UIMessageChunk[]> {
  const answer = new Answer(true);
  /** Until it has caught up, the page may have more than `answer`. */
  let phase: 'waiting' | 'behind' | 'live' = 'waiting';
  try {
    for (let events = await follower.read(); events.length > 0; events = await follower.read()) {
      const chunks: UIMessageChunk[] = [];
      for (const event of events) {
        if (phase === 'waiting' && 'update' in event) {
          chunks.push({ type: 'start', messageId: answerIdOf(id, event.position) });
          phase = 'behind';
        }
        addEvent(answer, event);
        const changes = answer.takeChanges();
        const isLast =
          isOtherPrompt(event, id) ||
          'end' in event ||
          ('questions' in event && event.questions.some(isForUser));
        if (phase === 'live') for (const change of changes) chunks.push(...writer.write(change));
        else if (isLast || 'questions' in event) {
          for (const chunk of writer.catchUp(answer.parts)) chunks.push(chunk);
          phase = 'live';
        }
        if (!isLast) continue;
        follower.stop();
        return yield [...chunks, ...lastChunks(writer, event)];
      }
      yield chunks;
    }
  } catch (error) {
    // It is one of Nest's exceptions, whose message is meant for the user.
    yield [...writer.endText(), { type: 'error', errorText: messageOf(error) }];
  } finally {
    follower.stop();
  }
}

function lastChunks(writer: ChunkWriter, event: TurnEvent): UIMessageChunk[] {
  if ('questions' in event)
    return [...writer.endText(), { type: 'finish', finishReason: 'tool-calls' }];
  if (!('end' in event)) return writer.finish('end_turn');
  if (!('error' in event.end)) return writer.finish(event.end.stopReason);
  return [...writer.endText(), { type: 'error', errorText: event.end.error.message }];
}
