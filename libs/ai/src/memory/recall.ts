import type { ModelMessage } from 'ai';
import type { PromptContext } from 'nestjs-acp';
import { type HistoryItem, turnInternals } from '#internal';
import { Exchange } from './exchange.js';
import { isModelNote } from './notes.js';
import { sizeOf } from './size.js';

const FIRST_READ = 64;
const GROWTH = 4;

/**
 * The conversation as the model's messages: the latest turns that fit into `memory` characters, and
 * always the running one. The history is read from its end, and only as far as needed.
 */
export async function recall(turn: PromptContext, memory: number): Promise<ModelMessage[]> {
  for (let last = FIRST_READ; ; last *= GROWTH) {
    const { exchanges, count } = await exchangesIn(turnInternals(turn).history({ last }));
    const isWhole = count < last;
    // The read may have begun inside its first turn.
    const { messages, isFull } = latest(isWhole ? exchanges : exchanges.slice(1), memory);
    if (isWhole || isFull) return messages;
    turn.signal.throwIfAborted();
  }
}

function latest(
  exchanges: readonly Exchange[],
  memory: number,
): { messages: ModelMessage[]; isFull: boolean } {
  const kept: ModelMessage[][] = [];
  let room = memory;
  for (const exchange of exchanges.toReversed()) {
    const messages = exchange.toMessages(kept.length === 0);
    const size = sizeOf(messages);
    if (kept.length > 0 && size > room) {
      const gist = gistOf(messages);
      if (sizeOf(gist) <= room) kept.push(gist);
      return { messages: kept.reverse().flat(), isFull: true };
    }
    kept.push(messages);
    room -= size;
  }
  return { messages: kept.reverse().flat(), isFull: false };
}

/** A turn without its tools' traffic: what the user said, and the last words of the answer. */
function gistOf(messages: readonly ModelMessage[]): ModelMessage[] {
  const { content = '' } = messages.findLast(({ role }) => role === 'assistant') ?? {};
  const parts = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
  const text = parts
    .map((part) => (part.type === 'text' && 'text' in part ? part.text : ''))
    .join('');
  return [
    ...messages.filter(({ role }) => role === 'user'),
    { role: 'assistant', content: text || '[The answer is left out.]' },
  ];
}

async function exchangesIn(
  history: AsyncIterable<HistoryItem>,
): Promise<{ exchanges: Exchange[]; count: number }> {
  const exchanges: Exchange[] = [];
  let count = 0;
  /** The turn that has not ended yet. A follow-up names it too. */
  let running: string | undefined;
  /** The id of the user's message, if the item before was one of its blocks. */
  let previous: { messageId: unknown } | undefined;
  for await (const item of history) {
    count++;
    if ('update' in item && item.update.sessionUpdate === 'user_message_chunk') {
      const { content, messageId } = item.update;
      const continues = previous !== undefined && previous.messageId === messageId;
      const isFollowUp = running !== undefined && item.turn === running;
      if (!continues && !isFollowUp) exchanges.push(new Exchange());
      exchanges.at(-1)!.addUser([content], continues);
      previous = { messageId };
      running = item.turn;
      continue;
    }
    previous = undefined;
    if ('update' in item) exchanges.at(-1)?.addUpdate(item.update);
    if ('end' in item) running = undefined;
    if (!('note' in item) || !isModelNote(item.note)) continue;
    const { note } = item;
    if (note.model === 'prompt') exchanges.push(new Exchange());
    const exchange = exchanges.at(-1);
    if (note.model === 'step') exchange?.addNote(note);
    else if (note.model === 'start') exchange?.keepUpdates();
    else exchange?.addUser(note.content, false);
  }
  return { exchanges, count };
}
