// Turns the store's entries back into events.
import type { HistoryEntry } from '../../../sessions/session-store.js';
import {
  type HistoryItem,
  isSameMessage,
  itemOf,
  type SessionEvent,
  textRunOf,
} from '../../core/history.js';
import { endsInFirstHalf } from '../../core/split-characters.js';

export const MERGED_LENGTH = 64 * 1024;

export function eventOf({ data, position }: HistoryEntry): SessionEvent {
  return { ...(JSON.parse(data) as HistoryItem), position };
}

/** What a page holds past `position`, which may lie inside a merged text. */
export function eventsOf(entries: readonly HistoryEntry[], position: number): SessionEvent[] {
  const events: SessionEvent[] = [];
  for (const entry of entries) {
    const event = eventOf(entry);
    const run = textRunOf(event);
    if (!run) {
      events.push(event);
      continue;
    }
    run.text = run.text.slice(Math.max(run.text.length - (entry.position - position), 0));
    const last = events.length > 0 ? textRunOf(events.at(-1)!) : undefined;
    const fits = last && last.text.length + run.text.length <= MERGED_LENGTH;
    if (last && isSameMessage(last, run) && (fits || endsInFirstHalf(last.text))) {
      events.pop();
      run.text = last.text + run.text;
    }
    events.push({ ...itemOf(run), position: entry.position });
  }
  return withoutLastHalf(events);
}

/** Format 1 could end an entry inside a character. That half is left to the next page. */
function withoutLastHalf(events: SessionEvent[]): SessionEvent[] {
  const last = events.at(-1);
  const run = last && textRunOf(last);
  if (!run || run.text.length < 2 || !endsInFirstHalf(run.text)) return events;
  const item = itemOf({ ...run, text: run.text.slice(0, -1) });
  return events.with(-1, { ...item, position: last.position! - 1 });
}

/** Whether a page had nothing left but that half, and so needs the page after it. */
export function isOnlyAHalf(events: readonly SessionEvent[]): boolean {
  const text = events.length === 1 ? textRunOf(events[0]!)?.text : undefined;
  return text?.length === 1 && endsInFirstHalf(text);
}
