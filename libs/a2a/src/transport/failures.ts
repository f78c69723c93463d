// The SDK's errors mostly lack the HTTP status and headers, so they are noted as the answer passes.
import type { Sdk } from './sdk.js';

const BUSY_STATUSES = new Set([408, 429, 502, 503, 504]);
const GRPC = { exhausted: 8, unimplemented: 12, unavailable: 14 };
const METHOD_NOT_FOUND = -32601;
const INVALID_REQUEST = -32600;

type Answer = Pick<Response, 'status' | 'headers'>;
type Details = Partial<Error> & { status?: number; envelopeCode?: number };

/** By the signal of the request, and once that has failed by its error. */
const answers = new WeakMap<object, Answer>();

/** No answer came: the connection was refused or cut. */
export class UnreachableError extends Error {}

export function noteAnswer(signal: AbortSignal | null | undefined, response: Response): void {
  if (signal) answers.set(signal, { status: response.status, headers: response.headers });
}

/** Ties the last answer of the request with this signal to the error that came of it. */
export function noteFailure(signal: AbortSignal | undefined, error: unknown): void {
  const answer = signal && answers.get(signal);
  if (!answer) return;
  answers.delete(signal);
  if (error instanceof Error) answers.set(error, answer);
}

/** Whether the same request may work later. The agent's own refusals and failures don't count. */
export function isTransient(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const { status = 200, headers } = answers.get(error) ?? {};
  const isProxyPage = status >= 500 && !headers?.get('content-type')?.includes('json');
  return (
    BUSY_STATUSES.has(status) ||
    isProxyPage ||
    error instanceof UnreachableError ||
    error.name === 'TimeoutError' ||
    // How `fetch` reports a body that was cut off.
    (error instanceof TypeError && error.cause !== undefined) ||
    [GRPC.unavailable, GRPC.exhausted].includes((error as Details).status ?? 0)
  );
}

/** The milliseconds that the agent's `Retry-After` asks for, or 0. */
export function retryAfterOf(error: unknown): number {
  const value = answers.get(Object(error) as object)?.headers.get('retry-after') ?? '';
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return ms > 0 ? ms : 0;
}

/** Whether the agent did not know the call at all, and so has done nothing. */
export function isUnknownCall(sdk: Sdk, error: unknown): boolean {
  if (!(error instanceof Error) || error instanceof sdk.TaskNotFoundError) return false;
  const { status, envelopeCode } = error as Details;
  return (
    error instanceof sdk.VersionNotSupportedError ||
    // A 1.0 agent's error, in a form that the SDK's 0.3 side can't read.
    error.message.includes('VERSION_NOT_SUPPORTED') ||
    envelopeCode === METHOD_NOT_FOUND ||
    envelopeCode === INVALID_REQUEST ||
    status === GRPC.unimplemented ||
    [404, 405].includes(answers.get(error)?.status ?? 0)
  );
}
