import { APICallError, RetryError, TypeValidationError } from 'ai';
import { ModelError, type ModelErrorKind } from 'nestjs-acp/ai';
import { quotable, reasonIn } from './endpoint-reason.js';
import { NoStreamError } from './endpoint.js';
import type { ModelSettings } from './model.settings.js';

/** Why a call of the model failed. */
export interface Explanation {
  code: number;
  /** For the user. It holds neither the key nor the address. */
  message: string;
  /** What only the log gets. It doesn't hold the key. */
  detail: string;
}

const BAD_GATEWAY = 502;

/**
 * Adds to a `ModelError` what only this service can: the setting to check, and the endpoint's own reason
 * without the key. Nothing if the failure is not the model's.
 */
export function explain(error: unknown, settings: ModelSettings): Explanation | undefined {
  const explanation = (code: number, told: string, { reason = '', detail = '' }): Explanation => ({
    code,
    message: `${told} ${quotable(reason, settings)}`.trim(),
    detail: quotable(detail, settings),
  });
  if (error instanceof NoStreamError) {
    const told = `The model's answer is no event stream (${error.contentType}): check MODEL_URL, and that the endpoint can stream.`;
    return explanation(BAD_GATEWAY, told, { reason: reasonIn(error.body), detail: error.body });
  }
  if (!(error instanceof ModelError)) return undefined;
  const told = `${error.message} ${hintFor(error.kind, settings)}`.trim();
  const { reason, detail } = saidIn(error.cause);
  // What an endpoint says of a key is the operator's business.
  return explanation(
    error.code,
    told,
    error.kind === 'key' ? { detail: reason || detail } : { reason, detail },
  );
}

function hintFor(kind: ModelErrorKind, { apiKey }: ModelSettings): string {
  if (kind === 'notFound' || kind === 'unreachable') return 'Check MODEL_URL and MODEL.';
  if (kind !== 'key' && kind !== 'access') return '';
  return apiKey ? 'Check MODEL_API_KEY.' : 'MODEL_API_KEY is not set.';
}

function saidIn(failure: unknown): { reason?: string; detail?: string } {
  const error = RetryError.isInstance(failure) ? failure.lastError : failure;
  // The endpoint's own report inside a stream is a plain value, or a chunk of an unknown shape.
  const report = TypeValidationError.isInstance(error) ? error.value : error;
  const said = APICallError.isInstance(report) ? (report.responseBody ?? report) : report;
  if (said instanceof Error) return { detail: said.message };
  const reason = reasonIn(said);
  return reason ? { reason } : { detail: typeof said === 'string' ? said : JSON.stringify(said) };
}
