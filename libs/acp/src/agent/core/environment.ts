import type { Log } from '../../protocol/log.js';
import type { ServingSettings } from '../api/options.js';
import type { EventHandlers } from './event-handlers.js';
import type { MemoryBudget, Tally } from './memory-budget.js';

/** What the sessions of one host share. */
export interface Environment {
  readonly settings: ServingSettings;
  readonly log: Log;
  /** The running turns, by their owner. */
  readonly turns: Tally;
  readonly memory: MemoryBudget;
  readonly eventHandlers: EventHandlers;
}
