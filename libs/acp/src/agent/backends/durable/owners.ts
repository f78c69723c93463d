import type { OwnedSessionKey } from '../../../sessions/session-store.js';
import type { EventSubject } from '../../core/event-handlers.js';

/** It keeps a user from being named `local` or `anonymous`. */
export const USER_PREFIX = 'user:';

export function userIdOf(owner: string): string | undefined {
  return owner.startsWith(USER_PREFIX) ? owner.slice(USER_PREFIX.length) : undefined;
}

/** A stored session as the application knows it. */
export function subjectOf({ agent, owner, id }: OwnedSessionKey): EventSubject {
  return { agent, owner: userIdOf(owner), sessionId: id };
}
