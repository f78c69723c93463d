import { AISDKError, APICallError, RetryError, TypeValidationError } from 'ai';
import { quotable, reasonIn } from './endpoint-reason.js';
import { NoStreamError } from './endpoint.js';
import type { ModelSettings } from './model.settings.js';

/** Why a call of the model failed. */
export interface Explanation {
  /** For the user. It holds neither the key nor the address. */
  message: string;
  /** What only the log gets. It doesn't hold the key. */
  detail: string;
}

interface Finding {
  summary: string;
  reason?: string;
  detail?: string;
}

const BROKE_OFF = "The model's answer broke off before its end.";

/** Nothing if the failure is not the model's. */
export function explain(failure: unknown, settings: ModelSettings): Explanation | undefined {
  if (!AISDKError.isInstance(failure) && !(failure instanceof NoStreamError)) return undefined;
  const error = RetryError.isInstance(failure) ? failure.lastError : failure;
  const { summary, reason = '', detail = '' } = examine(error, settings);
  return {
    message: `${summary} ${quotable(reason, settings)}`.trim(),
    detail: quotable(detail, settings),
  };
}

function examine(error: unknown, settings: ModelSettings): Finding {
  if (error instanceof NoStreamError) {
    const summary = `The model's answer is no event stream (${error.contentType}): check MODEL_URL, and that the endpoint can stream.`;
    return { summary, reason: reasonIn(error.body), detail: error.body };
  }
  if (APICallError.isInstance(error)) return examineCall(error, settings);
  // The endpoint's own report inside a stream is a plain value, or a chunk of an unknown shape.
  const report = reportIn(error);
  if (report instanceof Error) return { summary: BROKE_OFF, detail: report.message };
  const reason = reasonIn(report);
  return { summary: 'The model failed.', reason, detail: reason ? '' : JSON.stringify(report) };
}

function reportIn(error: unknown): unknown {
  if (TypeValidationError.isInstance(error)) return error.value;
  const { cause } = error as Error;
  return cause === undefined || cause instanceof Error ? error : cause;
}

function examineCall(error: APICallError, { apiKey }: ModelSettings): Finding {
  const { statusCode: status, responseBody = '' } = error;
  if (status === undefined) {
    const code = codeOf(error);
    const summary = `The model can't be reached at MODEL_URL${code ? ` (${code})` : ''}.`;
    return { summary, detail: error.message };
  }
  if (status < 300) return { summary: BROKE_OFF, detail: codeOf(error) ?? error.message };
  const reason = reasonIn(responseBody);
  const summary = summaryOf(status, apiKey !== undefined);
  // What an endpoint says here is about the key, which is the operator's business.
  if (status === 401) return { summary, detail: reason || responseBody };
  return { summary, reason, detail: reason ? '' : responseBody };
}

function summaryOf(status: number, hasKey: boolean): string {
  const http = `(HTTP ${status})`;
  if (status === 401 && hasKey) return `The model refused this service's MODEL_API_KEY ${http}.`;
  if (status === 401) return `The model wants a key ${http}, and MODEL_API_KEY is not set.`;
  if (status === 403) {
    return `The model refused access ${http}${hasKey ? '' : ', and MODEL_API_KEY is not set'}.`;
  }
  if (status === 404) return `The model was not found ${http}: check MODEL_URL and MODEL.`;
  if (status === 429) return `The model is over its rate limit ${http}. Try again soon.`;
  return `The model ${status < 500 ? 'refused the request' : 'failed'} ${http}.`;
}

/** The system's name for a network fault, such as ECONNREFUSED. */
function codeOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  const { code } = error as NodeJS.ErrnoException;
  return typeof code === 'string' ? code : codeOf(error.cause);
}
