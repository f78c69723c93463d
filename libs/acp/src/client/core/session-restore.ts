import type * as Acp from '@agentclientprotocol/sdk';
import { after, handled } from '../../protocol/async.js';
import { ErrorCode, hasCode } from '../../protocol/errors.js';
import { RECONNECT } from '../../protocol/extensions.js';
import { wayToRestore } from '../../protocol/reconnect.js';
import { RequestError } from '../../protocol/sdk.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import { AcpConnectionError } from '../api/errors.js';
import type { AgentConnection, SessionSettings } from './connection.js';
import type { ClientParts } from './parts.js';
import type { Replay, SessionState } from './session-state.js';

/** How long a restore waits for history that an agent sends behind its answer. */
const LATE_HISTORY_MS = 1000;

/** The connection that the session is active on. After a loss, it is restored on a new one. */
export function ensureAttached(
  parts: ClientParts,
  session: SessionState,
): Promise<AgentConnection> {
  const { attached, attaching } = session;
  if (attached) return Promise.resolve(attached);
  return attaching ?? attachWith(session, restore(parts, session));
}

/** Makes the session's other calls wait until `work` has made it active. */
export function attachWith(
  session: SessionState,
  work: Promise<AgentConnection>,
): Promise<AgentConnection> {
  const attaching = work
    .then((connection) => (session.connection = connection))
    .finally(() => (session.attaching = undefined));
  return (session.attaching = handled(attaching));
}

export async function resumeInto(
  { auth }: ClientParts,
  session: SessionState,
  connection: AgentConnection,
  call: CallOptions = {},
): Promise<void> {
  const setup = { ...session.terms.setup, sessionId: session.id };
  const send = (): Promise<SessionSettings> => connection.resumeSession(setup, call);
  const response = await auth.call(connection, send, call);
  session.advance(response._meta);
  session.apply(response);
}

/** Resolves when the whole replay has arrived. Each update restarts the timeout. */
export async function loadInto(
  { auth, settings }: ClientParts,
  session: SessionState,
  connection: AgentConnection,
  delivers: Replay['delivers'],
  call: CallOptions = {},
): Promise<void> {
  const { id: sessionId, terms, position, replay: outer } = session;
  const setup = { ...terms.setup, sessionId };
  if (delivers === 'missed') setup._meta = { ...setup._meta, [RECONNECT.after]: position };

  const failed = new AbortController();
  const signal = call.signal ? AbortSignal.any([call.signal, failed.signal]) : failed.signal;
  const ms = call.timeout ?? settings.requestTimeout;
  const send = async (): Promise<void> => {
    const timer = after(ms, () => {
      if (session.queue.isBusy) return void timer?.refresh();
      const limit = `${call.timeout === undefined ? 'requestTimeout' : 'its timeout'} (${ms} ms)`;
      failed.abort(RequestError.requestCancelled(undefined, `session/load stalled for ${limit}`));
    });
    session.queue.restart();
    session.replay = {
      delivers,
      progress: () => timer?.refresh(),
      fail: (error) => failed.abort(error),
    };
    try {
      session.apply(await connection.loadSession(setup, signal));
    } finally {
      clearTimeout(timer);
      session.replay = outer;
    }
  };
  await auth.call(connection, send, call);
}

/**
 * Makes a session active whose history the user has had. Some agents replay it on a resume too, and
 * some only behind their answer.
 */
export async function withoutHistory(
  session: SessionState,
  connection: AgentConnection,
  attach: () => Promise<void>,
): Promise<void> {
  // Such an agent does neither, and what it sends meanwhile is a running turn's.
  if (connection.tracksPositions) return attach();
  let updates = 0;
  session.replay = { delivers: 'state', progress: () => updates++ };
  try {
    await attach();
    for (let before; before !== updates;) {
      before = updates;
      try {
        return await connection.ping({ timeout: LATE_HISTORY_MS }, session.id);
      } catch (error) {
        if (!hasCode(error, ErrorCode.cancelled)) throw error;
      }
    }
  } finally {
    session.replay = undefined;
  }
}

function restore(parts: ClientParts, session: SessionState): Promise<AgentConnection> {
  return parts.auth.renewing(async () => {
    const connection = await parts.supervisor.connect();
    const position = connection.tracksPositions ? session.position : undefined;
    const way = wayToRestore(connection.agent.agentCapabilities ?? {}, position);
    if (!way) {
      throw new AcpConnectionError(
        `The session ${session.id} ended with its connection, and the agent can neither resume nor ` +
          'load sessions. Start a new one.',
      );
    }
    if (way === 'missed') {
      await loadInto(parts, session, connection, 'missed');
      return connection;
    }
    const { modes, configOptions } = session;
    try {
      await withoutHistory(session, connection, () =>
        way === 'resume'
          ? resumeInto(parts, session, connection)
          : loadInto(parts, session, connection, 'state'),
      );
      await chooseAgain(session, connection, modes?.currentModeId, configOptions);
    } catch (error) {
      // The next attempt must still know what was chosen.
      Object.assign(session, { modes, configOptions });
      throw error;
    }
    return connection;
  });
}

/** A restarted agent may have fallen back to its defaults, and so out of a read-only mode. */
async function chooseAgain(
  session: SessionState,
  connection: AgentConnection,
  modeId: string | undefined,
  options: Acp.SessionConfigOption[],
): Promise<void> {
  const { id: sessionId, chosen, modes } = session;
  // An answer that doesn't say how things stand leaves the same objects in place.
  const isToldOptions = session.configOptions !== options;
  if (
    chosen.mode &&
    modeId !== undefined &&
    modes?.availableModes.some(({ id }) => id === modeId)
  ) {
    session.apply(await connection.setMode(sessionId, modeId));
    session.setMode(modeId);
  }
  for (const { id, currentValue } of options.filter((option) => chosen.options.has(option.id))) {
    const now = session.configOptions.find((option) => option.id === id);
    if (!now || (isToldOptions && now.currentValue === currentValue)) continue;
    session.apply(await connection.setConfigOption(sessionId, id, currentValue));
  }
}
