// What stays of a turn's calls when its words are left out, so that the model doesn't make them again.
import type { ModelMessage, ToolResultPart } from 'ai';
import { ENDING_TEXT } from '#portable';
import { hasFailed, partsOf, textOfOutput } from '../content/messages.js';
import { clipped } from '../content/text.js';

const LONGEST_INPUT = 100;
const LONGEST_LIST = 2000;

export function outcomeOf(result: ToolResultPart): string {
  if (!hasFailed(result)) return 'done';
  return textOfOutput(result.output) === ENDING_TEXT.unknown ? 'outcome unknown' : 'failed';
}

/** One line for each call that has ended. Without `withInput` it has no words but the tool's name. */
export function callLines(messages: readonly ModelMessage[], withInput = false): string {
  const inputs = new Map<string, string>();
  const lines = messages.flatMap(partsOf).flatMap((part) => {
    if (part.type === 'tool-call' && withInput) {
      inputs.set(part.toolCallId, ` ${clipped(JSON.stringify(part.input ?? {}), LONGEST_INPUT)}`);
    }
    if (part.type !== 'tool-result') return [];
    return `Called ${part.toolName}${inputs.get(part.toolCallId) ?? ''}: ${outcomeOf(part)}`;
  });
  return clipped(lines.join('\n'), LONGEST_LIST);
}

/** What stands for turns that are left out. */
export function leftOutTurn(calls: string): ModelMessage[] {
  if (!calls) return [];
  return [
    { role: 'user', content: '[A request that was declined, and is left out.]' },
    { role: 'assistant', content: `[What had been done for it by then:\n${calls}]` },
  ];
}
