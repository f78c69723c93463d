import { handled } from '../protocol/async.js';
import { advertises } from './capabilities.js';
import type { ClientCore } from './core.js';
import { AcpConnectionError } from './errors.js';
import type { SessionState } from './session-state.js';

/** Cancels the session's turn and frees both sides. The agent needn't have a close, or be there. */
export function closeSession(core: ClientCore, session: SessionState): Promise<void> {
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
      if (tellsAgent) await tellAgent(session);
    } finally {
      await turn?.over;
      core.sessions.remove(session);
      core.release(session.id);
      await core.terminals.release((terminal) => terminal.session === session);
      session.complete();
    }
  };
  const removed = (session.removed = handled(remove()));
  // Nobody is kept waiting for an agent that can't be reached.
  const done = attached?.whileOpen(removed) ?? Promise.resolve();
  session.closing = done.catch((error: unknown) => {
    if (!(error instanceof AcpConnectionError)) throw error;
  });
  if (!attached) session.complete();
  return session.closing;
}

async function tellAgent({ id, attached }: SessionState): Promise<void> {
  if (!attached || !advertises(attached.agent, 'sessionCapabilities.close')) return;
  await attached.request('session/close', { sessionId: id });
}
