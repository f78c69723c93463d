import type { Log } from '../../protocol/log.js';
import type { PromptContext } from '../api/prompt-context.js';
import { TurnContext } from './turn-context.js';

/** The log of the agent that runs a turn, for this package's other libraries. */
export function logOf(turn: PromptContext): Log {
  return TurnContext.turnOf(turn).log;
}
