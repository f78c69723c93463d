import type { Log } from '../../protocol/log.js';
import type { PromptContext } from '../api/prompt-context.js';
import type { HistoryItem } from '../core/history.js';
import { TurnContext } from './turn-context.js';

/** What this package's other libraries use of a turn, beyond its public context. */
export interface TurnInternals {
  readonly isStored: boolean;
  readonly log: Log;
  /** The history in order, or only its `last` items. Without a store it has nothing but notes. */
  history(options?: { last?: number }): AsyncIterable<HistoryItem>;
  /** Adds JSON to the history that no client sees. */
  remember(note: unknown): Promise<void>;
}

export function turnInternals(context: PromptContext): TurnInternals {
  const turn = TurnContext.turnOf(context);
  return {
    isStored: turn.outlivesCaller,
    log: turn.log,
    remember: (note) => turn.remember(note),
    async *history({ last = Infinity } = {}) {
      if (last === Infinity) return yield* turn.history(false);
      const items: HistoryItem[] = [];
      for await (const item of turn.history(true)) if (items.push(item) >= last) break;
      yield* items.toReversed();
    },
  };
}
