// Turns the store's entries back into events.
import type { HistoryEntry } from '../../../sessions/session-store.js';
import type { HistoryItem, UpdateItem } from '../../api/prompt-context.js';
import {
  isSameMessage,
  itemOf,
  type StoredEvent,
  type TextRun,
  textRunOf,
} from '../../core/history.js';
import type { StoredPrompt } from '../../core/journal.js';
import { endsInFirstHalf } from '../../core/split-characters.js';

export const MERGED_LENGTH = 64 * 1024;

/** The content of a prompt that waits. The queue, which is written often, has only its position. */
export interface WaitingEntry extends StoredPrompt {
  waiting: string;
}

/** A waiting prompt is no part of the conversation, so to readers it is a note with nothing in it. */
export function eventOf({ data, position }: HistoryEntry): StoredEvent {
  const item = JSON.parse(data) as HistoryItem | WaitingEntry;
  return 'waiting' in item ? { note: undefined, position } : { ...item, position };
}

/** What a page holds past `position`, which may lie inside a merged text. */
export function eventsOf(entries: readonly HistoryEntry[], position: number): StoredEvent[] {
  const events: StoredEvent[] = [];
  for (const entry of entries) {
    const event = eventOf(entry);
    const run = textRunOf(event);
    if (!run) {
      events.push(event);
      continue;
    }
    run.text = run.text.slice(Math.max(run.text.length - (entry.position - position), 0));
    const last = textRunIn(events.at(-1));
    let first = event;
    const fits = last && last.text.length + run.text.length <= MERGED_LENGTH;
    if (last && isSameMessage(last, run) && (fits || endsInFirstHalf(last.text))) {
      first = events.pop() as StoredEvent;
      run.text = last.text + run.text;
    }
    events.push({ ...itemOf(run), at: (first as UpdateItem).at, position: entry.position });
  }
  return withoutLastHalf(events);
}

/** An old history may have an entry that ends inside a character. That half is left to the next page. */
function withoutLastHalf(events: StoredEvent[]): StoredEvent[] {
  const last = events.at(-1);
  const run = textRunIn(last);
  if (!last || !run || run.text.length < 2 || !endsInFirstHalf(run.text)) return events;
  const item = itemOf({ ...run, text: run.text.slice(0, -1) });
  return events.with(-1, { ...item, position: last.position - 1 });
}

/** Whether a page had nothing left but that half, and so needs the page after it. */
export function isOnlyAHalf(events: readonly StoredEvent[]): boolean {
  const text = events.length === 1 ? textRunIn(events[0])?.text : undefined;
  return text?.length === 1 && endsInFirstHalf(text);
}

function textRunIn(event: StoredEvent | undefined): TextRun | undefined {
  return event && textRunOf(event);
}
