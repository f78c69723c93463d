import type { TurnEnd } from 'nestjs-acp';
import type { TaskSession, TaskSnapshot } from './task-session.js';
import { exchangeIn } from './task-view.js';

/** How many turns the indexes of all contexts may have together. */
const MOST_TURNS = 100_000;

/** Where a turn is in its session's history. */
export interface IndexedTurn {
  /** The turn that ran it: its own, or the one that took it as a follow-up. */
  host: string;
  /** The position before its prompt. */
  start: number;
  /** When it was prompted, last got an answer, or ended. */
  at: number;
  end?: TurnEnd;
}

interface SessionIndex {
  incarnation: string;
  /** The session's `updatedAt` when the index was last found to have all of it, with no turn under way. */
  completeAt?: number;
  position: number;
  turns: Map<string, IndexedTurn>;
  /** The last turn and its follow-ups, which end together. */
  open: IndexedTurn[];
}

/**
 * Where the turns of recently used sessions start, so that a poll reads one turn and not its whole
 * session. A history only grows, and after a rewind it gets a new index.
 */
export class TurnIndex {
  /** The least recently used first. */
  private readonly sessions = new Map<string, SessionIndex>();
  private size = 0;

  /**
   * The turns in the history up to the snapshot, and perhaps later ones.
   * @param updatedAt The session's time in a listing that was read before the snapshot.
   */
  async turnsOf(
    session: TaskSession,
    { incarnation, position, running, queued }: TaskSnapshot,
    updatedAt?: number,
  ): Promise<ReadonlyMap<string, IndexedTurn>> {
    const index = this.use(session.id, incarnation);
    for await (const item of session.read(index.position, position)) {
      // Another request may be reading the same items.
      if (item.position <= index.position) continue;
      const start = index.position;
      index.position = item.position;
      index.completeAt = undefined;
      if ('end' in item) {
        const ending = { at: item.at, end: withoutDetails(item.end) };
        for (const turn of index.open.splice(0))
          if (turn.host === item.turn) Object.assign(turn, ending);
      } else if ('note' in item) {
        for (const turn of index.open) turn.at = exchangeIn(item.note)?.at ?? turn.at;
      } else if (item.turn !== undefined) {
        const id = (item.update as { messageId?: string | null }).messageId ?? item.turn;
        if (index.turns.has(id)) continue;
        const turn = { host: item.turn, start, at: item.at ?? 0 };
        index.turns.set(id, turn);
        // A history of format 1 records no ends.
        if (index.open[0]?.host !== turn.host) index.open = [];
        index.open.push(turn);
        if (this.sessions.get(session.id) === index) this.size++;
      }
    }
    const isComplete = !running && queued.length === 0 && index.position <= position;
    if (isComplete && updatedAt !== undefined) index.completeAt = updatedAt;
    return index.turns;
  }

  /** All of a session's turns, if it has not changed since they were read. */
  unchangedSince(id: string, updatedAt = NaN): ReadonlyMap<string, IndexedTurn> | undefined {
    const index = this.sessions.get(id);
    return index?.completeAt === updatedAt ? index.turns : undefined;
  }

  private use(id: string, incarnation: string): SessionIndex {
    const known = this.forget(id);
    const index =
      known && known.incarnation === incarnation
        ? known
        : { incarnation, position: 0, turns: new Map(), open: [] };
    this.size += index.turns.size + 1;
    for (const oldest of this.sessions.keys()) {
      if (this.size <= MOST_TURNS) break;
      this.forget(oldest);
    }
    this.sessions.set(id, index);
    return index;
  }

  private forget(id: string): SessionIndex | undefined {
    const index = this.sessions.get(id);
    if (index) this.size -= index.turns.size + 1;
    this.sessions.delete(id);
    return index;
  }
}

/** An error's data and an answer's `_meta` may be large. */
function withoutDetails(end: TurnEnd): TurnEnd {
  return 'error' in end
    ? { error: { code: end.error.code, message: '' } }
    : { stopReason: end.stopReason };
}
