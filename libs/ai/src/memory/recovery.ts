// What to send in place of a request that a provider has refused, whatever its wording.
import { isDeepStrictEqual } from 'node:util';
import type { ModelMessage } from 'ai';
import { NO_ANSWER } from '#portable';
import { textOf, withCallsAsText, withFilesNamed, withoutReasoning } from '../content/messages.js';
import { sizeOf } from '../content/size.js';
import { clipped } from '../content/text.js';
import type { ModelAdapter, OfferedTool } from '../provider/model-adapter.js';
import type { ModelError } from '../provider/model-error.js';
import { callLines, leftOutTurn } from './call-lines.js';
import { shortened, split } from './compaction.js';
import { messagesOf, withTurns } from './conversation.js';
import type { Lessons, Memory } from './notes.js';

/** A memory to try. It replaces the one before only once the model has taken it. */
export interface Attempt {
  memory: Memory;
  lessons?: Lessons;
  /** What the user has to know about it. */
  told?: string;
  isCompaction?: boolean;
}

/** A refused request, and the means to change it. */
export interface Refusal {
  error: ModelError;
  memory: Memory;
  lessons: Lessons;
  adapter: ModelAdapter;
  /** The names of the tools that may be left out. */
  optionalTools: readonly string[];
  /** Gives a line for each call of the running turn. */
  calls(this: void, withInput: boolean): string;
  compact(this: void, memory: Memory, limit: number): Promise<Attempt>;
}

/** No model's window is smaller, so a shorter conversation was refused for another reason. */
const SMALLEST_WINDOW = 4000;
const FIRST_WORDS = 1000;
/** The shares of their size that stay of tools that fill the window. */
const TOOL_SHARES = [0.5, 0.2, 0];
const LONGEST_NAMES = 300;
export const FILES_LEFT_OUT = "The model can't read an attachment, so that was left out.";
const EARLIER_FILES_LEFT_OUT = 'The model refused earlier attachments, so they were left out.';
const UNANSWERED_LEFT_OUT = 'The model refused an earlier prompt, so that was left out.';
const LATEST_LEFT_OUT = 'The model refused the earlier conversation, so its end was left out.';
const PAST_SHORTENED = 'The model refused the earlier conversation, so that was shortened.';
const PAST_LEFT_OUT = 'The model refused the earlier conversation, so much of it was left out.';

/** What to try after a refusal: some twenty requests at most, those that lose least first. */
export async function* attemptsAfter(refusal: Refusal): AsyncGenerator<Attempt, void> {
  const { error, memory, lessons, adapter, optionalTools } = refusal;
  if (error.kind !== 'invalid') return yield* otherForms(refusal);
  // A refusal may be a stray one, from which nothing must be learned.
  yield { memory };
  const odd = await adapter.oddTools(optionalTools);
  if (odd.length === 0) return yield* otherForms(refusal);
  const base = withoutTools(odd, { memory }, lessons);
  yield base;
  const rest = { ...refusal, lessons: { ...lessons, ...base.lessons } };
  for await (const attempt of otherForms(rest)) yield builtOn(base, attempt);
}

/** An attempt that has also lost what `base` has. */
export function builtOn(base: Partial<Attempt> | undefined, attempt: Attempt): Attempt {
  const told = [base?.told, attempt.told].filter(Boolean).join(' ') || undefined;
  return { ...base, ...attempt, lessons: { ...base?.lessons, ...attempt.lessons }, told };
}

/** The forms of a past whose words the model declines, those that lose least first. */
export function withFewerWords(past: Memory): Attempt[] {
  const forms = [
    withoutUnanswered(past),
    { memory: withTurns(past, withFilesNamed), told: EARLIER_FILES_LEFT_OUT },
    ...withoutLatest(past),
    ...[firstWordsOf(past), undefined].map((summary) => ({
      memory: { ...past, summary, earlier: [] },
      told: PAST_LEFT_OUT,
    })),
  ];
  return forms.filter(unlike(past));
}

/** Tells whether an attempt differs from `memory`, and from the attempts before it. */
function unlike(memory: Memory): (attempt: Attempt) => boolean {
  const tried: unknown[] = [[messagesOf(memory), undefined]];
  return (attempt) => {
    const form = [messagesOf(attempt.memory), attempt.lessons?.oddTools];
    return !tried.some((it) => isDeepStrictEqual(it, form)) && tried.push(form) > 0;
  };
}

/** Ever plainer and then ever shorter forms of the conversation. */
async function* otherForms(refusal: Refusal): AsyncGenerator<Attempt, void> {
  const { error, memory, adapter } = refusal;
  const isNew = unlike(memory);
  yield* plainerForms(refusal).filter(isNew);
  if (error.kind === 'notFound') return;
  if (error.kind === 'invalid') {
    if (adapter.isMarked) yield { memory, lessons: { refusesCacheMark: true } };
    yield* [withoutUnanswered(memory)].filter(isNew);
  }
  for await (const attempt of shorterForms(refusal)) if (isNew(attempt)) yield attempt;
}

function plainerForms({ error, memory, lessons }: Refusal): Attempt[] {
  // A provider's package names the type that it refuses.
  const { functionality = '' } = Object(error.cause) as { functionality?: string };
  const readable = withTurns(memory, (messages) =>
    withFilesNamed(messages, ({ mediaType }) => functionality.includes(mediaType)),
  );
  const unreasoned = withTurns(memory, withoutReasoning);
  const named = withTurns(unreasoned, withFilesNamed);
  const withPromptOf = (from: Memory, rest: Memory): Memory => ({
    ...rest,
    running: [...from.running.slice(0, 1), ...rest.running.slice(1)],
  });
  if (error.kind === 'tooLong') {
    const rest = withPromptOf(memory, withTurns(memory, withFilesNamed));
    return [{ memory: rest, told: EARLIER_FILES_LEFT_OUT }];
  }
  const hasResultFiles = hasFiles(messagesOf(memory).filter(({ role }) => role === 'tool'));
  return [
    { memory: readable, told: FILES_LEFT_OUT },
    { memory: unreasoned, lessons: { reasoningRefusals: (lessons.reasoningRefusals ?? 0) + 1 } },
    { memory: withPromptOf(memory, named), told: EARLIER_FILES_LEFT_OUT },
    { memory: withPromptOf(named, memory), told: FILES_LEFT_OUT },
    {
      memory: withTurns(unreasoned, withCallsAsText),
      told: hasResultFiles ? EARLIER_FILES_LEFT_OUT : undefined,
    },
    { memory: withTurns(named, withCallsAsText), told: FILES_LEFT_OUT },
  ];
}

async function* shorterForms(refusal: Refusal): AsyncGenerator<Attempt> {
  const { error, memory, lessons, adapter, optionalTools, compact, calls } = refusal;
  const size = sizeOf(messagesOf(memory));
  const isGuess = error.kind !== 'tooLong';
  const limitAt = (share: number): number =>
    Math.max(Math.floor(size * share), SMALLEST_WINDOW / 2);
  // What a file takes of the window can't be told from its size.
  const isTelling = !hasFiles(messagesOf(memory)) && !(isGuess && size < SMALLEST_WINDOW);
  const lessonsAt = (share: number): Lessons | undefined =>
    isTelling ? { memory: limitAt(share), isGuess } : undefined;
  const tools = adapter.offered(optionalTools, lessons);
  const toolsSize = tools.reduce((sum, tool) => sum + tool.size, 0);
  const withFewerTools = (attempt: Attempt): Attempt[] =>
    (toolsSize > SMALLEST_WINDOW ? TOOL_SHARES : []).map((share) => {
      let room = toolsSize * share;
      const largest = tools
        .toSorted((a, b) => a.size - b.size)
        .filter((it) => (room -= it.size) < 0);
      return withoutTools(largest, attempt, lessons);
    });

  if (toolsSize > size) yield* withFewerTools({ memory });
  const compacted = await compact(memory, limitAt(0.7));
  yield { ...compacted, told: compacted.told ?? PAST_SHORTENED, lessons: lessonsAt(0.7) };
  if (isGuess) yield* withoutLatest(memory).slice(0, 1);

  const shorter = { told: PAST_LEFT_OUT, isCompaction: true };
  const rest = split(compacted.memory, limitAt(0.25), 0);
  const quarter = {
    ...shorter,
    memory: plainest({ ...rest.kept, summary: shortened(rest, calls(true)) }),
    lessons: lessonsAt(0.25),
  };
  yield quarter;
  if (toolsSize <= size) yield* withFewerTools(quarter);
  if (isGuess) yield* withoutLatest(memory).slice(1);

  // The cause may be some words, so at last only the first ones stay, and then none.
  const { kept } = split(memory, SMALLEST_WINDOW / 2, 0);
  for (const lines of [[firstWordsOf(memory), calls(true)], [calls(false)]]) {
    const summary = lines.filter(Boolean).join('\n') || undefined;
    yield { ...shorter, memory: plainest({ ...kept, summary }) };
  }
}

function withoutTools(tools: OfferedTool[], attempt: Attempt, lessons: Lessons): Attempt {
  const oddTools = [...(lessons.oddTools ?? []), ...tools.map(({ digest }) => digest)];
  const names = clipped(tools.map(({ name }) => name).join(', '), LONGEST_NAMES);
  const told = `The model refused these tools, so they were left out: ${names}.`;
  return builtOn({ lessons: { oddTools }, told }, attempt);
}

function withoutUnanswered(memory: Memory): Attempt {
  const earlier = memory.earlier
    .map((turn) => (turn.at(-1)?.content === NO_ANSWER ? turn.slice(0, -2) : turn))
    .filter(({ length }) => length > 0);
  return { memory: { ...memory, earlier }, told: UNANSWERED_LEFT_OUT };
}

/** Without the last turn, and without the later half of the turns. */
function withoutLatest(memory: Memory): Attempt[] {
  const { length } = memory.earlier;
  return [Math.max(length - 1, 0), length >> 1].map((count) => {
    const rest = leftOutTurn(callLines(memory.earlier.slice(count).flat()));
    const earlier = [...memory.earlier.slice(0, count), rest].filter((it) => it.length > 0);
    return { memory: { ...memory, earlier }, told: LATEST_LEFT_OUT };
  });
}

function firstWordsOf({ summary, earlier }: Memory): string | undefined {
  const first = earlier[0]?.[0];
  const start = summary ?? (first && `User: ${textOf(first)}`);
  return start && clipped(start, FIRST_WORDS);
}

function hasFiles(messages: ModelMessage[]): boolean {
  return !isDeepStrictEqual(messages, withFilesNamed(messages));
}

function plainest(memory: Memory): Memory {
  const { running } = memory;
  const rest = withCallsAsText(withFilesNamed(withoutReasoning(running.slice(1))));
  return { ...memory, running: [...running.slice(0, 1), ...rest] };
}
