// A tool call ends in one of four ways: completed, failed, not run, or with its outcome unknown.
// The protocol has a status for the first two, so the others are `failed` with a mark.
import { ErrorCode } from './errors.js';

/** How a failed call ended, if its work did not itself fail. */
export type ToolEnding = 'notRun' | 'unknown';

/** In the `_meta` of a failed tool call: its {@link ToolEnding}. */
export const ENDING = 'nestjs-acp/ending';

/** What the user and the model are told. */
export const ENDING_TEXT: Record<ToolEnding, string> = {
  notRun: 'It was not run.',
  unknown: 'Its outcome is unknown: it had begun, and may have taken effect.',
};

/**
 * How a call ended whose work threw `error`. Work that was only stopped, by `signal` or by a lost
 * connection, may have had its effect. Any other error is a plain failure, and gives nothing.
 */
export function endingOf(error: unknown, signal: AbortSignal | undefined): 'unknown' | undefined {
  const { name, code, message, cause } = Object(error) as Partial<Record<string, unknown>>;
  if (code === ErrorCode.cancelled) return 'unknown';
  if (!signal?.aborted) return undefined;
  // Libraries have no common class for an abort, but they all call it so.
  const isAbort =
    [error, cause].includes(signal.reason) ||
    [name, code, message].some((it) => typeof it === 'string' && /abort|cancel/i.test(it));
  return isAbort ? 'unknown' : undefined;
}
