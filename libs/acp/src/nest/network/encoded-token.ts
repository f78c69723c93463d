import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import { CONSOLE_CHECK, ENCODED_TOKEN } from '../../protocol/console.js';

/** Restores a token that a web page had to encode, so that `identify` and guards see it as typed. */
export function decodeToken(headers: IncomingHttpHeaders): void {
  const marks = String(headers[CONSOLE_CHECK] ?? headers['sec-websocket-protocol']).split(',');
  if (!marks.some((mark) => mark.trim() === ENCODED_TOKEN)) return;
  if (!headers.authorization?.startsWith('Bearer ')) return;
  const decoded = unescape(headers.authorization);
  // No header can hold a control character, and code that passes this one on relies on that.
  if (!/\p{Cc}/u.test(decoded)) headers.authorization = decoded;
}
