import type * as Acp from '@agentclientprotocol/sdk';
import { after, deferred, handled, untilAborted } from '../protocol/async.js';
import { PING, RECONNECT } from '../protocol/extensions.js';
import { RequestError } from '../protocol/sdk.js';
import type { CallOptions } from '../transport/peer-calls.js';
import { advertises } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { ClientCore } from './core.js';
import { AcpConnectionError } from './errors.js';
import type { Replay, SessionState } from './session-state.js';

export function canRestore({ agent }: AgentConnection): boolean {
  return advertises(agent, 'loadSession') || advertises(agent, 'sessionCapabilities.resume');
}

/** The connection that the session is active on. After a loss, it is restored on a new one. */
export function ensureAttached(core: ClientCore, session: SessionState): Promise<AgentConnection> {
  const { attached, attaching } = session;
  if (attached) return Promise.resolve(attached);
  return attaching ?? attachWith(session, restore(core, session));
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
  core: ClientCore,
  session: SessionState,
  connection: AgentConnection,
  call: CallOptions = {},
): Promise<AgentConnection> {
  const params = { ...session.setup, sessionId: session.id };
  const send = (): Promise<Acp.ResumeSessionResponse> =>
    connection.call('session/resume', params, call);
  const response = await core.auth.call(connection, send, call);
  session.advance(response._meta);
  session.apply(response);
  return connection;
}

/** Resolves when the whole replay has arrived. Each update restarts the timeout. */
export async function loadInto(
  core: ClientCore,
  session: SessionState,
  connection: AgentConnection,
  delivers: Replay['delivers'],
  call: CallOptions = {},
): Promise<AgentConnection> {
  const { id: sessionId, setup, position } = session;
  const params = { ...setup, sessionId };
  if (delivers === 'missed') params._meta = { ...setup._meta, [RECONNECT.after]: position };

  const stalled = new AbortController();
  const signal = call.signal ? AbortSignal.any([call.signal, stalled.signal]) : stalled.signal;
  const ms = call.timeout ?? core.settings.requestTimeout;
  const marker = deferred();
  const send = async (): Promise<void> => {
    const timer = after(ms, () => {
      if (session.queue.isBusy) return void timer?.refresh();
      const limit = `${call.timeout === undefined ? 'requestTimeout' : 'its timeout'} (${ms} ms)`;
      stalled.abort(RequestError.requestCancelled(undefined, `session/load stalled for ${limit}`));
    });
    session.replay = { delivers, progress: () => timer?.refresh(), finish: marker.resolve };
    try {
      const untimed = { signal, timeout: Infinity };
      session.apply(
        await connection.call<Acp.LoadSessionResponse>('session/load', params, untimed),
      );
      await endOfReplay(connection, sessionId, marker.promise, signal);
    } finally {
      clearTimeout(timer);
      session.replay = undefined;
    }
  };
  await core.backpressure.track(core.auth.call(connection, send, call), true);
  return connection;
}

/** Over HTTP the answer to a load travels on another stream than the replay, and overtakes it. */
async function endOfReplay(
  connection: AgentConnection,
  sessionId: string,
  marker: Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  if (connection.marksEndOfReplay) return connection.whileOpen(untilAborted(marker, signal));
  if (connection.dialer.kind !== 'http') return;
  try {
    await connection.request(PING, { sessionId }, { signal, timeout: Infinity });
  } catch (error) {
    if (!(error instanceof RequestError) || signal.aborted) throw error;
  }
}

async function restore(core: ClientCore, session: SessionState): Promise<AgentConnection> {
  const connection = await core.supervisor.connect();
  if (!canRestore(connection)) {
    throw new AcpConnectionError(
      `The session ${session.id} ended with its connection, and the agent can neither resume nor ` +
        'load sessions. Start a new one.',
    );
  }
  const canLoad = advertises(connection.agent, 'loadSession');
  if (canLoad && connection.tracksPositions && session.position !== undefined) {
    return loadInto(core, session, connection, 'missed');
  }
  const { modes, configOptions } = session;
  try {
    if (advertises(connection.agent, 'sessionCapabilities.resume')) {
      await resumeInto(core, session, connection);
    } else {
      await loadInto(core, session, connection, 'state');
    }
    await chooseAgain(session, connection, modes?.currentModeId, configOptions);
  } catch (error) {
    // The next attempt must still know what was chosen.
    Object.assign(session, { modes, configOptions });
    throw error;
  }
  return connection;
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
    await connection.request('session/set_mode', { sessionId, modeId });
    session.setMode(modeId);
  }
  for (const { id, currentValue } of options.filter((option) => chosen.options.has(option.id))) {
    const now = session.configOptions.find((option) => option.id === id);
    if (!now || (isToldOptions && now.currentValue === currentValue)) continue;
    session.apply(
      await connection.call('session/set_config_option', setOption(sessionId, id, currentValue)),
    );
  }
}

export function setOption(
  sessionId: string,
  configId: string,
  value: string | boolean,
): Acp.SetSessionConfigOptionRequest {
  const target = { sessionId, configId };
  return typeof value === 'boolean' ? { ...target, type: 'boolean', value } : { ...target, value };
}
