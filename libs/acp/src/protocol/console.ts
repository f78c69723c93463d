// What the console's page and its server agree on.

/**
 * A browser doesn't tell a page why a WebSocket was refused. A POST with this header is answered
 * with the refusal that an upgrade would get, or with 204.
 */
export const CONSOLE_CHECK = 'acp-console-check';

/**
 * A subprotocol can't hold characters such as `=`, `/` or a space. Offered beside `bearer.<token>`,
 * or as the value of `CONSOLE_CHECK`, this says that the token is percent-encoded.
 */
export const ENCODED_TOKEN = 'percent-encoded';

/** The token as a subprotocol can hold it. If that differs, `ENCODED_TOKEN` must go with it. */
export function encodeToken(token: string): string {
  if (/^[\w!#$%&'*+.^`|~-]*$/.test(token)) return token;
  return encodeURIComponent(token).replaceAll('(', '%28').replaceAll(')', '%29');
}
