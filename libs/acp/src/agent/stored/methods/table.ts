import type * as Acp from '@agentclientprotocol/sdk';
import { invalidParams } from '../../../protocol/errors.js';
import { RECONNECT } from '../../../protocol/extensions.js';
import { closeActive, closeSession, deleteSession } from '../../methods/closing.js';
import { always, type Method, pick, resultOf } from '../../methods/method.js';
import { answerOf } from '../../methods/prompt.js';
import type { StoredSession } from '../stored-session.js';
import type { StoredSessions } from '../stored-sessions.js';
import { createMethod } from './creating.js';
import { listMethod } from './listing.js';
import { reopenMethod } from './reopening.js';

/** The methods that a store answers. */
export function storedMethods(sessions: StoredSessions): Map<string, Method> {
  return new Map<string, Method>([
    ['session/new', createMethod(sessions, false)],
    ['session/fork', createMethod(sessions, true)],
    ['session/load', reopenMethod(sessions, true)],
    ['session/resume', reopenMethod(sessions, false)],
    ['session/list', listMethod(sessions)],
    ['session/close', closeMethod(sessions)],
    ['session/delete', deleteMethod(sessions)],
    [RECONNECT.turnResult, turnResult],
  ]);
}

function closeMethod(sessions: StoredSessions): Method<Acp.CloseSessionRequest> {
  return {
    ...closeSession,

    prepare(call) {
      const session = call.session ?? call.connection.sessions.get(call.params.sessionId);
      // What the handler puts into the state is saved, though nobody is attached any more.
      if (session) sessions.keep(call, sessions.reopen(session as StoredSession));
      return closeSession.prepare!(call);
    },

    async finish(call, result) {
      await call.session?.save(call);
      return pick(result);
    },
  };
}

function deleteMethod(sessions: StoredSessions): Method<Acp.DeleteSessionRequest> {
  return {
    ...deleteSession,
    isServed: always,

    async run(call, handler) {
      const session = await sessions.open(call, call.params.sessionId);
      call.session = session;
      // First, so that the handler can still read the session, or refuse.
      const result = await resultOf(call, handler);
      session.cancel();
      await session.turn?.answered;
      await closeActive(call);
      await sessions.store.delete(session.key);
      session.keeper.vanished();
      sessions.mail.announce(session.keeper.topic);
      return result;
    },
  };
}

const turnResult: Method<{ sessionId?: unknown; turn?: unknown } | undefined> = {
  isServed: always,

  prepare(call) {
    const { sessionId, turn } = call.params ?? {};
    if (typeof sessionId !== 'string' || typeof turn !== 'string')
      throw invalidParams('sessionId and turn must be strings');
    call.session = call.connection.sessions.use(sessionId);
  },

  run: async (call) =>
    answerOf(
      await (call.session as StoredSession).turns.outcome(call, call.params!.turn as string),
    ),
  finish: (_call, result) => result,
};
