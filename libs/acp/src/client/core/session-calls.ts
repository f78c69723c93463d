import { untilAborted } from '../../protocol/async.js';
import { ErrorCode, hasCode } from '../../protocol/errors.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import { canRestore } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { ClientParts } from './parts.js';
import { ensureAttached } from './session-restore.js';
import type { SessionState } from './session-state.js';

/** Makes a call that needs no active session. */
export function callAgent<T>(
  { supervisor, auth }: ClientParts,
  send: (connection: AgentConnection) => Promise<T>,
  options?: CallOptions,
): Promise<T> {
  return auth.renewing(async () => {
    const connection = supervisor.live ?? (await supervisor.connect(options?.signal));
    return auth.call(connection, () => send(connection), options);
  });
}

/** Makes a call on the connection that the session is active on, and restores it first if need be. */
export function callInSession<T>(
  parts: ClientParts,
  session: SessionState,
  send: (connection: AgentConnection) => Promise<T>,
  options: CallOptions = {},
): Promise<T> {
  return parts.auth.renewing(async () => {
    if (session.failure) throw session.failure;
    const connection =
      session.attached ?? (await untilAborted(ensureAttached(parts, session), options.signal));
    return callSession(parts, session, connection, () => send(connection), options);
  });
}

/** A call about one session. If the agent has let the session go, its next use restores it. */
export async function callSession<T>(
  { auth }: ClientParts,
  session: SessionState,
  connection: AgentConnection,
  send: () => Promise<T>,
  options?: CallOptions & { mayRepeat?: () => boolean },
): Promise<T> {
  try {
    return await auth.call(connection, send, options);
  } catch (error) {
    const data = hasCode(error, ErrorCode.notFound) && error.data;
    const isGone = (Object(data) as { sessionId?: unknown }).sessionId === session.id;
    if (isGone && canRestore(connection)) session.connection = undefined;
    throw error;
  }
}
