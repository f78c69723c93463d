import { randomUUID } from 'node:crypto';
import { ErrorCode, isRequestError } from '../../protocol/errors.js';
import { type Log, stackOf } from '../../protocol/log.js';
import { noteMasked } from '../../protocol/masked-causes.js';
import { RequestError } from '../../protocol/sdk.js';
import { AcpOutcomeUnknownError } from '../api/errors.js';

/** A failure on the agent's side whose message is ours, and so is safe to show to the client. */
export class ExposedError extends Error {
  override readonly name = 'AcpFault';
}

/** Too much output, or none possible. It ends the turn, since the sender can't be told to wait. */
export class Overrun extends ExposedError {}

/** What a caller gets for a prompt that goes on in a later attempt, or in another process. It is no failure. */
export class Suspended extends RequestError {
  constructor() {
    super(ErrorCode.cancelled, 'The turn has left this process, and goes on from the store');
  }
}

/** The shape of Nest's `HttpException`, which this layer doesn't import. */
interface HttpError extends Error {
  getStatus(): number;
  getResponse(): unknown;
}

const CODE_OF_STATUS: Partial<Record<number, number>> = {
  400: ErrorCode.invalidParams,
  401: ErrorCode.authRequired,
  404: ErrorCode.notFound,
  422: ErrorCode.invalidParams,
};

/** The answer to a request that would pass one of `limits`. */
export function overLimit(message: string): RequestError {
  return new RequestError(429, message);
}

export class IdInUse extends ExposedError {}

export function idInUse(): ExposedError {
  return new IdInUse('the handler returned a session id that is already in use');
}

/** The error of work that was stopped. */
export function stopped(cause: string): RequestError {
  return RequestError.requestCancelled(undefined, cause);
}

/** The error that a client may see in place of `error`; `undefined` if it has to be masked. */
export function publicError(error: unknown): RequestError | undefined {
  if (error instanceof Suspended) return error;
  if (error instanceof AcpOutcomeUnknownError)
    return RequestError.internalError(undefined, oneLine(error.message));
  if (isRequestError(error))
    return new RequestError(error.code, oneLine(error.message), error.data);
  if (!isHttpError(error)) return undefined;
  const status = error.getStatus();
  if (status < 400 || status > 499) return undefined;
  // A validation pipe lists its findings in the response, under a message that says nothing.
  const { message } = Object(error.getResponse()) as { message?: unknown };
  const text = Array.isArray(message) ? message.join('; ') : error.message;
  return new RequestError(CODE_OF_STATUS[status] ?? status, oneLine(text));
}

/** What the client gets for `error`. An unexpected one is logged under an id, and masked. */
export function toRequestError(error: unknown, where: string, log: Log): RequestError {
  const known = publicError(error);
  if (known) return known;
  const errorId = randomUUID();
  noteMasked(errorId, error);
  const cause = error instanceof Error && error.cause ? `\nCaused by: ${stackOf(error.cause)}` : '';
  log.error(`${where} failed (error id ${errorId})`, stackOf(error) + cause);
  const message = error instanceof ExposedError ? oneLine(error.message) : undefined;
  return RequestError.internalError({ errorId }, message);
}

function isHttpError(error: unknown): error is HttpError {
  return error instanceof Error && 'getStatus' in error && 'getResponse' in error;
}

function oneLine(message: string): string {
  const lines = message.split(/[\r\n]+/).map((line) => line.trim());
  return lines.filter(Boolean).join(' ') || 'Error';
}
