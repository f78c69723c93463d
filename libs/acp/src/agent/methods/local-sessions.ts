// The session methods without a store, where what exists is for the agent's handlers to say.
import { randomUUID } from 'node:crypto';
import type * as Acp from '@agentclientprotocol/sdk';
import { isAbsolutePath } from '../../protocol/paths.js';
import type { Call } from '../connection/call.js';
import { Fault } from '../failures.js';
import { LocalSession } from '../session/local-session.js';
import { always, ifHandled, type Method, pick, resultOf } from './method.js';
import {
  checkAbsolute,
  checkOpenRequest,
  idInUse,
  makeRoom,
  markEndOfReplay,
  offerTo,
  type OpenRequest,
  openResult,
} from './opening.js';

type NamedRequest = OpenRequest & { sessionId: string };

function begin(call: Call<OpenRequest>, session: LocalSession): void {
  checkOpenRequest(call);
  const { cwd, additionalDirectories, mcpServers } = session;
  session.moveTo(call.params);
  call.session = session;
  call.afterAnswer = () => {
    if (call.failed) {
      session.abandon();
      session.moveTo({ cwd, additionalDirectories, mcpServers });
    }
    session.flush();
  };
}

function activate(call: Call, id: string, result: Partial<Acp.NewSessionResponse>): object {
  const { connection } = call;
  const session = call.session as LocalSession;
  call.throwIfAborted();
  const settings = session.settings.with(result);
  makeRoom(connection, id);
  session.settings = settings;
  session.activate(id);
  return { ...offerTo(connection, settings), ...pick(result) };
}

const create: Omit<Method<OpenRequest>, 'isServed'> = {
  prepare(call) {
    const session = new LocalSession(call.connection, randomUUID());
    // Clients lose an update that comes before they know the session.
    session.queue();
    begin(call, session);
  },

  async run(call, handler) {
    const result = openResult(await resultOf(call, handler));
    return { ...result, sessionId: result.sessionId ?? call.session!.id };
  },

  finish(call, given) {
    const { host, agent } = call.connection;
    const result = openResult(given);
    const sessionId = result.sessionId ?? call.session!.id;
    if (host.sessionIds(agent).count(sessionId) > 0) throw idInUse();
    return { sessionId, ...activate(call, sessionId, result) };
  },
};

function reopen(call: Call<NamedRequest>): LocalSession {
  const { connection, params } = call;
  const active = connection.sessions.get(params.sessionId) as LocalSession | undefined;
  const session = active ?? new LocalSession(connection, params.sessionId);
  begin(call, session);
  return session;
}

/** Two loads of one session may overlap. The later then takes the earlier one's place. */
function finishReopening(call: Call<NamedRequest>, result: unknown): object {
  const { connection, params, session } = call;
  const other = connection.sessions.get(params.sessionId);
  if (other && other !== session) connection.sessions.remove(other);
  return activate(call, params.sessionId, openResult(result));
}

export const newSession: Method<OpenRequest> = { ...create, isServed: always };
export const forkSession: Method<OpenRequest> = { ...create, isServed: ifHandled };

export const loadSession: Method<NamedRequest> = {
  isServed: ifHandled,
  prepare: (call) => void (reopen(call).quiet = false),
  run: resultOf,

  finish(call, result) {
    const answer = finishReopening(call, result);
    call.session!.quiet = !call.session!.turn;
    markEndOfReplay(call.connection, call.params.sessionId);
    return answer;
  },
};

export const resumeSession: Method<NamedRequest> = {
  isServed: ifHandled,

  prepare(call) {
    const session = reopen(call);
    session.quiet = true;
    session.queue();
  },

  run: resultOf,

  finish(call, result) {
    const answer = finishReopening(call, result);
    call.session!.quiet = false;
    return answer;
  },
};

function isListable(session: Partial<Acp.SessionInfo> | undefined): boolean {
  const { sessionId, cwd } = session ?? {};
  return typeof sessionId === 'string' && typeof cwd === 'string' && isAbsolutePath(cwd);
}

export const listSessions: Method<Acp.ListSessionsRequest> = {
  isServed: ifHandled,

  prepare({ params: { cwd } }) {
    if (cwd != null) checkAbsolute('cwd', cwd);
  },

  run: resultOf,

  finish({ params: { cwd } }, result) {
    const page = pick<Acp.ListSessionsResponse>(result, 'sessions', 'nextCursor');
    if (!Array.isArray(page.sessions)) throw new Fault('the list handler must return `sessions`');
    if (!page.sessions.every(isListable)) {
      throw new Fault('each listed session must have a `sessionId` and an absolute `cwd`');
    }
    const sessions = page.sessions
      .filter((session) => cwd == null || session.cwd === cwd)
      .map((it) =>
        pick<Acp.SessionInfo>(
          it,
          'sessionId',
          'cwd',
          'additionalDirectories',
          'title',
          'updatedAt',
        ),
      );
    return { ...page, sessions };
  },
};
