// Decides what stays when a conversation has outgrown the model's memory.
import type { ModelMessage, ToolResultPart } from 'ai';
import { hasFailed, partsOf, textOf, textOfOutput, withParts } from '../content/messages.js';
import { sizeOf, sizeOfPart } from '../content/size.js';
import { clipped, fairShare } from '../content/text.js';
import { outcomeOf } from './call-lines.js';
import { messagesOf } from './conversation.js';
import { gistOf } from './exchange.js';
import type { Memory } from './notes.js';

/** The shares of the room for the summary, and for the latest messages. Half is then free to grow. */
const SUMMARY_SHARE = 0.25;
const RECENT_SHARE = 0.25;
/** The model has not seen the last step's results yet, so they may take more. */
const LAST_STEP_SHARE = 0.7;
const SHORTEST_RESULT = 200;
/** A memory below this has no room for a summary. It has the running turn, and the turns that fit. */
const SMALLEST_SUMMARIZED = 200;
const LONGEST_ASIDE = 200;

/** A memory, split into what stays and what a summary is to stand for. */
export interface Split {
  /** It still has the summary from before. */
  kept: Memory;
  older: ModelMessage[];
  summaryRoom: number;
}

/** The prompt is never cut. One that nearly fills the memory still leaves some room beside it. */
function roomBesidePrompt({ running }: Memory, limit: number): number {
  return Math.max(limit - sizeOf(running.slice(0, 1)), limit / 4);
}

export function outgrows(memory: Memory, limit: number): boolean {
  const size = sizeOf(messagesOf(memory));
  if (limit < SMALLEST_SUMMARIZED) return size > Math.max(limit, sizeOf(memory.running));
  return size - sizeOf(memory.running.slice(0, 1)) > roomBesidePrompt(memory, limit);
}

/** The running turn's prompt and last step always stay, and whole steps and turns before them as they fit. */
export function split(memory: Memory, limit: number, recentShare = RECENT_SHARE): Split {
  const { earlier, running } = memory;
  if (limit < SMALLEST_SUMMARIZED) {
    const whole = latest(earlier, limit - sizeOf(running));
    const before = earlier.at(-1 - whole.length);
    const turns = before ? latest([gistOf(before), ...whole], limit - sizeOf(running)) : whole;
    return { kept: { ...memory, summary: undefined, earlier: turns }, older: [], summaryRoom: 0 };
  }
  const room = roomBesidePrompt(memory, limit);
  const [prompt = [], ...steps] = stepsOf(running);
  const last = withResultsCut(steps.pop() ?? [], room * LAST_STEP_SHARE);
  const recent = latest([...earlier, ...steps], room * recentShare - sizeOf(last));
  const keptSteps = recent.splice(Math.max(recent.length - steps.length, 0));
  const olderSteps = steps.slice(0, steps.length - keptSteps.length).flat();
  return {
    kept: { ...memory, earlier: recent, running: [...prompt, ...keptSteps.flat(), ...last] },
    older: [
      ...earlier.slice(0, earlier.length - recent.length).flat(),
      ...(olderSteps.length > 0 ? [...prompt, ...olderSteps] : []),
    ],
    summaryRoom: Math.floor(room * SUMMARY_SHARE),
  };
}

/**
 * What stands in for a summary: the one before, the user's words, and the start of all else. It ends
 * with `calls`, the lines for the running turn.
 */
export function shortened({ kept, older, summaryRoom }: Split, calls = ''): string {
  const done = clipped(calls, summaryRoom / 2);
  const free = summaryRoom - done.length;
  const before = clipped(kept.summary ?? '', older.length > 0 ? free * 0.6 : free - 3);
  const room = free - before.length - 3;
  const all = older.flatMap(briefLines);
  const fits = fairShare(lengthsOf(all), room) >= LONGEST_ASIDE;
  const lines = fits ? all : older.filter(({ role }) => role === 'user').flatMap(briefLines);
  // The first words of a conversation often hold for all of it, so they get half of the room.
  let lead = room / 2;
  const count = before ? 0 : lines.findIndex(({ length }) => (lead -= length + 1) < 0) + 1;
  const rest = fitted(lines.slice(count), count > 0 ? room / 2 : room);
  const first = clipped(lines.slice(0, count).join('\n'), room - rest.length);
  return [before, first, rest, done].filter(Boolean).join('\n');
}

/** The lines as one text of at most `room` characters. The longest lose most. */
export function fitted(lines: readonly string[], room: number): string {
  const share = Math.max(fairShare(lengthsOf(lines), room) - 1, LONGEST_ASIDE);
  return clipped(lines.map((line) => clipped(line, share)).join('\n'), room);
}

function lengthsOf(lines: readonly string[]): number[] {
  return lines.map(({ length }) => length + 1);
}

function briefLines(message: ModelMessage): string[] {
  if (message.role === 'user') return [`User: ${textOf(message)}`];
  if (message.role !== 'tool') return [`Assistant: ${clipped(textOf(message), LONGEST_ASIDE)}`];
  return partsOf(message).flatMap((part) => {
    if (part.type !== 'tool-result') return [];
    const cause = hasFailed(part) ? `. ${clipped(textOfOutput(part.output), LONGEST_ASIDE)}` : '';
    return `${part.toolName}: ${outcomeOf(part)}${cause}`;
  });
}

/** The prompt, and then each message of the model's with the results and follow-ups after it. */
function stepsOf(running: readonly ModelMessage[]): ModelMessage[][] {
  const steps: ModelMessage[][] = [];
  for (const message of running) {
    if (message.role === 'assistant' || steps.length < 2) steps.push([]);
    steps.at(-1)?.push(message);
  }
  return steps;
}

function latest(groups: readonly ModelMessage[][], room: number): ModelMessage[][] {
  let left = room;
  return groups.slice(groups.findLastIndex((group) => (left -= sizeOf(group)) < 0) + 1);
}

function withResultsCut(step: readonly ModelMessage[], room: number): ModelMessage[] {
  const sizes = step.flatMap((it) => (it.role === 'tool' ? it.content.map(sizeOfPart) : []));
  const others = sizeOf(step.filter(({ role }) => role !== 'tool'));
  const share = Math.max(fairShare(sizes, room - others), SHORTEST_RESULT);
  return step.flatMap((message) =>
    withParts([message], (part) =>
      message.role === 'tool' && part.type === 'tool-result' ? cutResult(part, share) : part,
    ),
  );
}

export function cutResult(result: ToolResultPart, room: number): ToolResultPart {
  if (sizeOfPart(result) <= room) return result;
  const value = clipped(textOfOutput(result.output), room);
  return { ...result, output: { type: hasFailed(result) ? 'error-text' : 'text', value } };
}
