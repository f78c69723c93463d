import { RequestError } from 'nestjs-acp/browser';

export const INTERNAL = -32603;
export const AUTH_REQUIRED = -32000;
export const NOT_FOUND = -32002;

/** The codes of failures that may pass by themselves. */
export const PASSING = [INTERNAL, 429, 503];

export function hasCode(error: unknown, code: number): boolean {
  return error instanceof RequestError && error.code === code;
}

/** An error in one line, with the code and data that a developer would look for in the logs. */
export function describe(error: unknown): string {
  const { message, code, data } = Object(error) as Partial<RequestError>;
  if (typeof code !== 'number' || error instanceof DOMException) return message ?? String(error);
  const details = data === undefined ? '' : ` ${JSON.stringify(data).slice(0, 500)}`;
  return `${message} (${code}${details})`;
}
