import type { ModelMessage } from 'ai';
import type { HistoryItem, PromptContext, SessionUpdate } from 'nestjs-acp';
import { sizeOf } from '../content/size.js';
import { Exchange, gistOf, isEnding } from './exchange.js';
import { type CheckpointNote, type Memory, noteIn } from './notes.js';

/** A conversation, as its history has it. */
export interface Recalled extends Omit<Memory, 'running'> {
  /** The running turn. There is none in a history that has only notes, until its prompt is noted. */
  running: Exchange | undefined;
  /** How many characters were read for nothing, such as the files of prompts that got no answer. */
  unused: number;
}

/**
 * Reads the history from its end back to the last checkpoint. Of the turns that lie beyond `memory`,
 * as in a session that had no model so far, only the gist is held.
 */
export async function recall(
  turn: PromptContext,
  memory: number,
  isPromptNoted: boolean,
): Promise<Recalled> {
  const recalled: Recalled = { earlier: [], running: undefined, unused: 0 };
  const gists: ModelMessage[][] = [];
  let [room, gistRoom, isLatest] = [memory, memory, true];
  for await (const { items, checkpoint } of turnsBackwards(turn.history({ newestFirst: true }))) {
    turn.signal.throwIfAborted();
    const exchange = exchangeOf(items, checkpoint);
    const messages: ModelMessage[][] = [];
    if (isLatest && (isPromptNoted || items.some(isUserBlock))) recalled.running = exchange;
    else {
      const ended = exchange.ended();
      recalled.unused += Math.max(sizeOf(exchange.running()) - sizeOf(ended), 0);
      messages.push(ended);
    }
    isLatest = false;
    if (checkpoint) {
      messages.push(...checkpoint.earlier.toReversed());
      recalled.summary = checkpoint.summary;
      recalled.lessons = checkpoint.lessons;
    }
    for (const earlier of messages.filter(({ length }) => length > 0)) {
      if (room >= 0) {
        // The turn before this one may have outgrown the memory with its last step.
        if (recalled.earlier.push(earlier) > 1) room -= sizeOf(earlier);
        continue;
      }
      const gist = gistOf(earlier);
      gists.push(gist);
      // The first words of a conversation often hold for all of it, so the oldest stay.
      for (gistRoom -= sizeOf(gist); gistRoom < 0;) gistRoom += sizeOf(gists.shift() ?? []);
    }
  }
  return { ...recalled, earlier: [...recalled.earlier, ...gists].reverse() };
}

/** Each turn's items in their order, without the updates that a note stands for. */
async function* turnsBackwards(
  history: AsyncIterable<HistoryItem>,
): AsyncGenerator<{ items: HistoryItem[]; checkpoint?: CheckpointNote }> {
  let items: HistoryItem[] = [];
  let checkpoint: CheckpointNote | undefined;
  let isNoted = false;
  for await (const item of history) {
    const later = items.at(-1);
    if (later && isPrompt(later) && !isSameMessage(item, later)) {
      if (checkpoint) break;
      yield { items: items.reverse() };
      items = [];
    }
    const note = noteIn(item);
    if (note?.model === 'checkpoint')
      checkpoint = { ...(checkpoint ?? note), running: note.running };
    if (checkpoint?.running) break;
    if (note || isUserBlock(item)) isNoted = note?.model === 'step';
    else if ('update' in item && isNoted && !isEnding(item.update)) continue;
    items.push(item);
  }
  // With no store, the start of the oldest turn may be gone.
  if (checkpoint || items.some(isPrompt)) yield { items: items.reverse(), checkpoint };
}

function exchangeOf(items: readonly HistoryItem[], checkpoint?: CheckpointNote): Exchange {
  const exchange = new Exchange(checkpoint?.running);
  for (const [index, item] of items.entries()) {
    const note = noteIn(item);
    if (note) exchange.addNote(note);
    else if (isUserBlock(item)) {
      exchange.addUser([item.update.content], isSameMessage(items[index - 1], item));
    } else if ('update' in item) exchange.addUpdate(item.update);
    else if ('end' in item && 'stopReason' in item.end && item.end.stopReason === 'refusal') {
      exchange.addNote({ model: 'refusal' });
    }
  }
  return exchange;
}

interface UserBlock {
  update: Extract<SessionUpdate, { sessionUpdate: 'user_message_chunk' }>;
  turn?: string;
}

function isUserBlock(item: HistoryItem | undefined): item is UserBlock {
  return (
    item !== undefined && 'update' in item && item.update.sessionUpdate === 'user_message_chunk'
  );
}

/** A follow-up names the turn that took it, whose id is not its own. */
export function isPrompt(item: HistoryItem): boolean {
  if (!isUserBlock(item)) return noteIn(item)?.model === 'prompt';
  return item.turn === undefined || item.turn === item.update.messageId;
}

function isSameMessage(a: HistoryItem | undefined, b: HistoryItem): boolean {
  return isUserBlock(a) && isUserBlock(b) && a.update.messageId === b.update.messageId;
}
