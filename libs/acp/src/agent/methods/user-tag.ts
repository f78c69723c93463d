import { createHash } from 'node:crypto';
import { USER_TAG } from '../../protocol/extensions.js';
import type { Caller } from './caller.js';

/** Tells a page which user it has, so that it keeps what one of them wrote from the next. */
export function withUserTag<T extends { _meta?: object | null }>(caller: Caller, response: T): T {
  const { capabilities, owner } = caller;
  if (!capabilities.meta[USER_TAG] || owner === undefined) return response;
  const tag = createHash('sha256').update(owner).digest('hex').slice(0, 32);
  return { ...response, _meta: { ...response._meta, [USER_TAG]: tag } };
}
