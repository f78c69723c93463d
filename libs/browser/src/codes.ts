import { ErrorCode } from '#portable';
import { RequestError } from './errors.js';

/** The WebSocket close code for a message that is too large. */
export const TOO_LARGE = 1009;

export function hasCode(error: unknown, ...codes: number[]): error is RequestError {
  return error instanceof RequestError && codes.includes(error.code);
}

/** The answer to a call in a session that was closed or deleted elsewhere. */
export function isInactive(error: unknown): boolean {
  return hasCode(error, ErrorCode.notFound) && 'sessionId' in Object(error.data);
}

export function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown));
}
