// On HTTP the SDK refuses a streamed event past 4 MiB, and no option reaches that limit. Whole
// answers have none, so a task with such an event is polled instead.
import type { Message } from '@a2a-js/sdk';

/** Leaves room for the rest of the task. */
const LONGEST_ECHO = 3.5 * 1024 * 1024;

export const EVENT_TOO_LARGE =
  'an event is past 4 MiB, the limit of streams on HTTP. Use `streaming: false` or gRPC.';

export function isEventTooLarge(error: unknown): boolean {
  return error instanceof Error && /^SSE (line|event data) exceeded/.test(error.message);
}

/** A stream's first event repeats the message, so its loss would leave no task id to poll. */
export function isTooLargeToEcho({ parts }: Message): boolean {
  const sizes = parts.map(({ content }) =>
    content?.$case === 'raw' ? (content.value.length * 4) / 3 : JSON.stringify(content).length,
  );
  return sizes.reduce((sum, size) => sum + size, 0) > LONGEST_ECHO;
}
