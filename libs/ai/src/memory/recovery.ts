// What to send in place of a request that a provider has refused, whatever its wording.
import { isDeepStrictEqual } from 'node:util';
import { textOf, withCallsAsText, withFilesNamed, withoutReasoning } from '../content/messages.js';
import { sizeOf } from '../content/size.js';
import { clipped } from '../content/text.js';
import type { ModelAdapter } from '../provider/model-adapter.js';
import type { ModelError } from '../provider/model-error.js';
import { shortened, split } from './compaction.js';
import { messagesOf, withTurns } from './conversation.js';
import type { Lessons, Memory } from './notes.js';

/** A memory to try. It replaces the one before only once the model has taken it. */
export interface Attempt {
  memory: Memory;
  lessons?: Lessons;
  /** What the user has to know about it. */
  told?: string;
  /** It is not worth a remark in the answer: a summary stands in, or the model will say it. */
  isMinor?: boolean;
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
  compact(this: void, memory: Memory, limit: number): Promise<Attempt>;
}

/** No model's window is smaller, so a shorter conversation was refused for another reason. */
const SMALLEST_WINDOW = 4000;
const FIRST_WORDS = 1000;
const FILES_LEFT_OUT = "The model can't read an attachment, so that was left out.";
const EARLIER_FILES_LEFT_OUT = 'The model refused earlier attachments, so they were left out.';
const PAST_SHORTENED = 'The model refused the earlier conversation, so that was shortened.';
const PAST_LEFT_OUT = 'The model refused the earlier conversation, so much of it was left out.';

/** What to try after a refusal: a dozen requests at most, those that lose least first. */
export async function* attemptsAfter(refusal: Refusal): AsyncGenerator<Attempt, void> {
  const { error, memory, lessons, adapter, optionalTools } = refusal;
  const odd = error.kind === 'invalid' ? await adapter.oddTools(optionalTools) : [];
  if (odd.length === 0) return yield* otherForms(refusal);
  const oddTools = [...(lessons.oddTools ?? []), ...odd.map(({ digest }) => digest)];
  const told = `The model refused these tools, so they were left out: ${odd.map(({ name }) => name).join(', ')}.`;
  yield { memory, lessons: { oddTools }, told };
  for await (const attempt of otherForms(refusal)) {
    const both = `${told} ${attempt.told ?? ''}`.trim();
    yield { ...attempt, lessons: { ...attempt.lessons, oddTools }, told: both, isMinor: false };
  }
}

/** Ever plainer and then ever shorter forms of the conversation. */
async function* otherForms(refusal: Refusal): AsyncGenerator<Attempt, void> {
  const { error, memory, adapter } = refusal;
  const tried = [messagesOf(memory)];
  const isNew = (attempt: Attempt): boolean => {
    const messages = messagesOf(attempt.memory);
    return !tried.some((it) => isDeepStrictEqual(it, messages)) && tried.push(messages) > 0;
  };
  if (error.kind !== 'tooLong') yield* plainerForms(refusal).filter(isNew);
  if (error.kind === 'notFound') return;
  if (error.kind === 'invalid' && adapter.isMarked) {
    yield { memory, lessons: { refusesCacheMark: true } };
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
  const results = messagesOf(memory).filter(({ role }) => role === 'tool');
  const hasResultFiles = !isDeepStrictEqual(results, withFilesNamed(results));
  return [
    { memory: readable, told: FILES_LEFT_OUT, isMinor: true },
    { memory: unreasoned, lessons: { reasoningRefusals: (lessons.reasoningRefusals ?? 0) + 1 } },
    { memory: withPromptOf(memory, named), told: EARLIER_FILES_LEFT_OUT },
    { memory: withPromptOf(named, memory), told: FILES_LEFT_OUT, isMinor: true },
    {
      memory: withTurns(unreasoned, withCallsAsText),
      told: hasResultFiles ? EARLIER_FILES_LEFT_OUT : undefined,
    },
    { memory: withTurns(named, withCallsAsText), told: FILES_LEFT_OUT },
  ];
}

async function* shorterForms({ error, memory, compact }: Refusal): AsyncGenerator<Attempt> {
  const size = sizeOf(messagesOf(memory));
  const isGuess = error.kind !== 'tooLong';
  const limitAt = (share: number): number =>
    Math.max(Math.floor(size * share), SMALLEST_WINDOW / 2);
  const lessonsAt = (share: number): Lessons | undefined =>
    isGuess && size < SMALLEST_WINDOW ? undefined : { memory: limitAt(share), isGuess };

  const compacted = await compact(memory, limitAt(0.7));
  const { told = PAST_SHORTENED } = compacted;
  yield { ...compacted, told, isMinor: !compacted.told, lessons: lessonsAt(0.7) };

  const shorter = { told: PAST_LEFT_OUT, isCompaction: true, lessons: lessonsAt(0.25) };
  const rest = split(compacted.memory, limitAt(0.25), 0);
  const summary = shortened(rest);
  yield { ...shorter, memory: plainest({ ...rest.kept, summary }) };

  // The cause may be some words, so at last only the first ones stay, and then none.
  const { kept } = split(memory, SMALLEST_WINDOW / 2, 0);
  const first = memory.earlier[0]?.[0];
  const start = memory.summary ?? (first && `User: ${textOf(first)}`);
  for (const summary of [start && clipped(start, FIRST_WORDS), undefined]) {
    yield { ...shorter, memory: plainest({ ...kept, summary }) };
  }
}

function plainest(memory: Memory): Memory {
  const { running } = memory;
  const rest = withCallsAsText(withFilesNamed(withoutReasoning(running.slice(1))));
  return { ...memory, running: [...running.slice(0, 1), ...rest] };
}
