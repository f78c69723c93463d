import type * as Acp from '@agentclientprotocol/sdk';
import { resolve } from 'node:path';
import { noop, untilAborted } from '../../protocol/async.js';
import { isAbsolutePath } from '../../protocol/paths.js';
import { RequestError } from '../../protocol/sdk.js';
import type { CallOptions } from '../../transport/peer-calls.js';
import type { AcpExistingSessionOptions, AcpSessionOptions } from '../api/options.js';
import { checkSessionOptions } from '../api/settings.js';
import { demand, demandForSession } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import { lend } from './lent-tools.js';
import type { ClientParts } from './parts.js';
import { attachWith, loadInto, resumeInto, withoutHistory } from './session-restore.js';
import { SessionState, type SessionTerms } from './session-state.js';

/** Opens a session whose id the agent makes: a new one, or with `forkOf` a fork. */
export async function createSession(
  parts: ClientParts,
  options: AcpSessionOptions,
  { forkOf, ...call }: CallOptions & { forkOf?: string },
): Promise<SessionState> {
  const { auth, sessions } = parts;
  const session = new SessionState(toTerms(options), parts.consumers, parts.backpressure);
  const create = async (): Promise<void> => {
    const connection = await connect(parts, call);
    if (forkOf !== undefined) demand(connection.agent, 'sessionCapabilities.fork');
    demandForSession(connection.agent, session.terms.setup);
    if (options.tools) await lend(parts, session, connection, options.tools);
    const setup = { ...session.terms.setup, sessionId: forkOf };
    sessions.expect(session);
    const response = await auth.call(connection, () => connection.createSession(setup, call), call);
    session.connection = connection;
    if (connection.tracksPositions && forkOf === undefined) session.position = 0;
    session.advance(response._meta);
    session.apply(response);
    sessions.add(session, response.sessionId);
  };
  try {
    await auth.renewing(create);
  } catch (error) {
    sessions.remove(session);
    await session.terms.loan?.close();
    throw error;
  } finally {
    if (forkOf !== undefined) releaseId(parts, forkOf);
  }
  await untilAborted(session.queue.caughtUp(), call.signal).catch(noop);
  return session;
}

/** Opens a session that the agent already has. One that is open here takes the new options. */
export async function reopenSession(
  parts: ClientParts,
  how: 'load' | 'resume',
  options: AcpExistingSessionOptions,
  call: CallOptions,
): Promise<SessionState> {
  const { auth, sessions } = parts;
  const { sessionId } = options;
  if (typeof sessionId !== 'string' || sessionId === '') {
    throw new TypeError(`${how}Session() needs a sessionId.`);
  }
  const terms = toTerms(options);
  let known = sessions.get(sessionId);
  for (; known?.attaching || known?.closing; known = sessions.get(sessionId)) {
    await untilAborted(Promise.allSettled([known.attaching ?? known.removed]), call.signal);
  }
  const session = known ?? new SessionState(terms, parts.consumers, parts.backpressure);
  if (session.turn?.isRunning) {
    throw RequestError.invalidRequest({ sessionId }, `can't ${how} a session while its turn runs`);
  }
  if (!known) sessions.add(session, sessionId);
  const before = session.terms;
  session.terms = terms;

  const attach = async (): Promise<AgentConnection> => {
    const connection = await connect(parts, call);
    demand(connection.agent, how === 'load' ? 'loadSession' : 'sessionCapabilities.resume');
    demandForSession(connection.agent, terms.setup);
    if (options.tools) await lend(parts, session, connection, options.tools);
    if (how === 'load') {
      if (connection.tracksPositions) session.position ??= 0;
      await loadInto(parts, session, connection, 'all', call);
    } else {
      const resume = (): Promise<void> => resumeInto(parts, session, connection, call);
      await (known ? withoutHistory(session, connection, resume) : resume());
    }
    return connection;
  };
  try {
    await attachWith(session, auth.renewing(attach));
  } catch (error) {
    if (!known) sessions.remove(session);
    releaseId(parts, sessionId);
    session.terms = before;
    await Promise.all([terms.loan?.close(), session.failure && before.loan?.close()]);
    throw error;
  }
  if (known) await before.loan?.close();
  await untilAborted(session.queue.caughtUp(), call.signal).catch(noop);
  return session;
}

/** Call when done with a session id. Over HTTP each that was named holds a socket. */
export function releaseId({ sessions, supervisor }: ClientParts, sessionId: string): void {
  if (!sessions.get(sessionId)) supervisor.live?.release(sessionId);
}

export function toAbsolute(path: string): string {
  if (typeof path !== 'string' || path === '') {
    throw new TypeError("A session's cwd and its additional directories must be paths.");
  }
  return isAbsolutePath(path) ? path : resolve(path);
}

/** An agent that may be frozen gets no new session until that is known. */
async function connect(parts: ClientParts, { signal }: CallOptions): Promise<AgentConnection> {
  const checking = parts.givenUp.check();
  if (checking) await untilAborted(checking, signal);
  return parts.supervisor.connect(signal);
}

function toTerms(options: AcpSessionOptions): SessionTerms {
  checkSessionOptions(options);
  const { cwd, mcpServers = [], additionalDirectories, systemPrompt, _meta } = { ...options };
  const setup: Acp.NewSessionRequest = { cwd: toAbsolute(cwd), mcpServers, systemPrompt, _meta };
  if (additionalDirectories?.length)
    setup.additionalDirectories = additionalDirectories.map(toAbsolute);
  const { onUpdate, onPermission, onElicitation } = options;
  return { setup, handlers: { onUpdate, onPermission, onElicitation } };
}
