import { APICallError, RetryError } from 'ai';

const LONGEST_DETAIL = 500;

/** Why a call of the model failed, for the user. It holds neither the key nor the address. */
export function explain(failure: unknown, apiKey: string | undefined): string {
  const error = RetryError.isInstance(failure) ? failure.lastError : failure;
  const { message } = Object(error) as { message?: unknown };
  const said = typeof message === 'string' ? message : '';
  const detail = (apiKey ? said.replaceAll(apiKey, '[the key]') : said).slice(0, LONGEST_DETAIL);

  if (!APICallError.isInstance(error)) {
    // The endpoint's own report inside a stream is a plain object. Errors are those of reading it.
    if (error instanceof Error) return "The model's answer broke off before its end.";
    return `The model failed. ${detail}`;
  }
  const status = error.statusCode;
  if (status === undefined) return "The model can't be reached.";
  if (status < 300) return "The model's answer broke off before its end.";
  // What an endpoint says here often quotes a part of the key.
  if (status === 401 || status === 403) {
    return `The model refused this service's MODEL_API_KEY (HTTP ${status}).`;
  }
  if (status === 429)
    return `The model is over its rate limit (HTTP 429). Try again soon. ${detail}`;
  if (status === 404)
    return `The model was not found (HTTP 404): check MODEL_URL and MODEL. ${detail}`;
  return `The model ${status < 500 ? 'refused the request' : 'failed'} (HTTP ${status}). ${detail}`;
}
