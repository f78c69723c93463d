import { RequestError } from '@agentclientprotocol/sdk';

export const AUTH_REQUIRED = -32000;
export const NOT_FOUND = -32002;

export function hasCode(error: unknown, code: number): error is RequestError {
  return error instanceof RequestError && error.code === code;
}

/** The answer to a question about a turn whose prompt never arrived. */
export function isPromptLost(error: unknown): boolean {
  return hasCode(error, NOT_FOUND) && 'turn' in Object(error.data);
}

export function isSessionGone(error: unknown): boolean {
  return hasCode(error, NOT_FOUND) && 'sessionId' in Object(error.data) && !isPromptLost(error);
}

/** An error in one line, with the code and data that a developer would look for in the logs. */
export function describe(error: unknown): string {
  if (!(error instanceof RequestError))
    return error instanceof Error ? error.message : String(error);
  const data = error.data === undefined ? '' : ` ${JSON.stringify(error.data).slice(0, 500)}`;
  return `${error.message} (${error.code}${data})`;
}
