// Taking a user's message and all after it out of a conversation. The history only grows, so a rewind
// adds a mark to it, and the queue lists the parts that readers skip.
import { REWIND, type Rewind } from '../../protocol/extensions.js';
import type { HistoryItem } from '../api/prompt-context.js';
import { CANCELLED } from './outcome.js';
import { type Queue, type RewindRequest, type RewoundPart } from './queue.js';

/** The rewound part that has this position, if any. */
export function partAt(parts: readonly RewoundPart[], position: number): RewoundPart | undefined {
  let [low, high] = [0, parts.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (parts[middle]![1] < position) low = middle + 1;
    else high = middle;
  }
  return (parts[low]?.[0] ?? Infinity) < position ? parts[low] : undefined;
}

/** The last position up to this one that is in no rewound part. */
export function skipBack(parts: readonly RewoundPart[], position: number): number {
  let at = position;
  for (let part; (part = partAt(parts, at));) at = part[0];
  return at;
}

/** Where a reader at `position` goes on: before the mark of a part that it is in, or past the parts that come next. */
export function skipAhead(parts: readonly RewoundPart[], position: number): number {
  let at = position;
  for (let part; (part = partAt(parts, at + 1)); at = part[1]) if (part[0] < at) return part[1] - 1;
  return at;
}

/** Whether the session is idle, and no other rewind has taken the message since it was found. */
export function mayRewind(queue: Queue, { from }: RewindRequest): boolean {
  const { running, waiting, dropped, rewound = [] } = queue;
  return !running && waiting.length + dropped.length === 0 && !partAt(rewound, from + 1);
}

/** What a rewind adds to the history: its mark, and an end for a turn that it cuts in two. */
export function itemsOfRewind(
  { messageId, count, turn }: RewindRequest,
  at: number,
): HistoryItem[] {
  const _meta = { [REWIND]: { messageId, count } satisfies Rewind };
  const mark = { update: { sessionUpdate: 'session_info_update', _meta } } as const;
  return (turn ?? messageId) === messageId
    ? [mark]
    : [mark, { end: CANCELLED.result, turn: turn as string, at }];
}

/** The queue after a rewind whose mark follows `position`. */
export function afterRewind(queue: Queue, request: RewindRequest, position: number): Queue {
  const { from, key } = request;
  const earlier = queue.rewound?.filter(([start]) => start < from) ?? [];
  // The endings stay, or a client that comes back would take its prompt for lost, and send it again.
  const outcomes = queue.outcomes.map((it) => ({ ...it, isBeforeRewind: true as const }));
  return { ...queue, outcomes, rewound: [...earlier, [from, position + 1]], rewindKey: key };
}
