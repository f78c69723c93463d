import { handled } from '../../protocol/async.js';
import { AcpConnectionError } from '../api/errors.js';
import type { ClientParts } from './parts.js';
import { releaseId } from './session-opener.js';
import type { SessionState } from './session-state.js';

/** Cancels the session's turn and frees both sides. The agent needn't have a close, or be there. */
export function closeSession(parts: ClientParts, session: SessionState): Promise<void> {
  if (session.closing) return session.closing;
  const { turn, attached } = session;
  // A session that failed has no counterpart in the agent; its id may be another's by now.
  const tellsAgent = !session.failure;
  session.failure ??= new Error(`The session ${session.id} has been closed.`);
  session.cancelTurns();

  const remove = async (): Promise<void> => {
    try {
      // After an outage, the turn comes back only to be cancelled.
      if (!attached) await Promise.allSettled([session.attaching, turn?.over]);
      if (tellsAgent) await session.attached?.closeSession(session.id);
    } finally {
      await turn?.over;
      parts.sessions.remove(session);
      releaseId(parts, session.id);
      await parts.terminals.release((terminal) => terminal.session === session);
      await session.complete();
    }
  };
  const removed = (session.removed = handled(remove()));
  // Nobody is kept waiting for an agent that can't be reached.
  const done = attached?.whileOpen(removed) ?? Promise.resolve();
  session.closing = done.catch((error: unknown) => {
    if (!(error instanceof AcpConnectionError)) throw error;
  });
  if (!attached) void session.complete();
  return session.closing;
}
