// What the console's page and its server agree on.

/** The page's `clientInfo.name`. */
export const CONSOLE_NAME = 'nestjs-acp-console';

/** In the `_meta` of the page's answers to `initialize` and `authenticate`: a digest of its user's id. */
export const USER_TAG = 'nestjs-acp/user';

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
