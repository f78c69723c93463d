import type { Session } from '../core/session.js';
import type { Turn } from '../core/turn.js';

/** A turn and its session. */
export interface TurnScope {
  readonly turn: Turn;
  readonly session: Session;
}

/** Puts a permission request or an elicitation to the user. */
export function ask<T>({ turn, session }: TurnScope, method: string, params: object): Promise<T> {
  return session.questions.ask(method, { ...params, sessionId: session.id }, turn, turn.lease);
}
