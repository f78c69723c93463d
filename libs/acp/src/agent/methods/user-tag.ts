import { createHash } from 'node:crypto';
import { CONSOLE_NAME, USER_TAG } from '../../protocol/console.js';
import type { Caller } from './caller.js';

/** Tells the console which user it has, so that it keeps what one of them wrote from the next. */
export function withUserTag<T extends { _meta?: object | null }>(caller: Caller, response: T): T {
  const { terms, owner } = caller;
  if (terms.clientInfo?.name !== CONSOLE_NAME || owner === undefined) return response;
  const tag = createHash('sha256').update(owner).digest('hex').slice(0, 32);
  return { ...response, _meta: { ...response._meta, [USER_TAG]: tag } };
}
