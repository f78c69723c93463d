import type * as Acp from '@agentclientprotocol/sdk';
import { resolve } from 'node:path';
import { handled, noop, untilAborted } from '../protocol/async.js';
import { isAbsolutePath } from '../protocol/paths.js';
import { RequestError } from '../protocol/sdk.js';
import type { CallOptions } from '../transport/peer-calls.js';
import { advertises, demand, demandForSession } from './capabilities.js';
import type { AgentConnection } from './connection.js';
import type { ClientCore } from './core.js';
import type { AcpExistingSessionOptions, AcpSessionOptions } from './options.js';
import { attachWith, loadInto, resumeInto } from './session-restore.js';
import { SessionState } from './session-state.js';

/** Opens a session whose id the agent makes: a new one, or with `forkOf` a fork. */
export async function createSession(
  core: ClientCore,
  options: AcpSessionOptions,
  { forkOf, ...call }: CallOptions & { forkOf?: string },
): Promise<SessionState> {
  const session = toSession(core, options);
  const connection = await core.supervisor.connect(call.signal);
  if (forkOf !== undefined) demand(connection.agent, 'sessionCapabilities.fork');
  demandForSession(connection.agent, session.setup);
  const method = forkOf === undefined ? 'session/new' : 'session/fork';
  const params = { ...session.setup, sessionId: forkOf };
  const onLate = ({ sessionId }: Acp.NewSessionResponse): void => {
    if (!advertises(connection.agent, 'sessionCapabilities.close')) return;
    void handled(connection.request('session/close', { sessionId }));
  };

  core.sessions.expect(session);
  try {
    const send = (): Promise<Acp.NewSessionResponse> =>
      connection.call(method, params, { ...call, onLate });
    const response = await core.auth.call(connection, send, call);
    if (typeof response.sessionId !== 'string' || response.sessionId === '') {
      throw new Error(`The agent's answer to ${method} has no sessionId.`);
    }
    session.connection = connection;
    if (connection.tracksPositions && forkOf === undefined) session.position = 0;
    session.advance(response._meta);
    session.apply(response);
    core.sessions.add(session, response.sessionId);
  } catch (error) {
    core.sessions.remove(session);
    throw error;
  } finally {
    if (forkOf !== undefined) core.release(forkOf);
  }
  await untilAborted(session.queue.caughtUp(), call.signal).catch(noop);
  return session;
}

/** Opens a session that the agent already has. One that is open here takes the new options. */
export async function reopenSession(
  core: ClientCore,
  how: 'load' | 'resume',
  options: AcpExistingSessionOptions,
  call: CallOptions,
): Promise<SessionState> {
  const { sessionId } = options;
  if (typeof sessionId !== 'string' || sessionId === '') {
    throw new TypeError(`${how}Session() needs a sessionId.`);
  }
  const fresh = toSession(core, options);
  let known = core.sessions.get(sessionId);
  for (; known?.attaching || known?.closing; known = core.sessions.get(sessionId)) {
    await untilAborted(Promise.allSettled([known.attaching ?? known.removed]), call.signal);
  }
  const session = known ?? fresh;
  if (session.turn?.isRunning) {
    throw RequestError.invalidRequest({ sessionId }, `can't ${how} a session while its turn runs`);
  }
  if (session === fresh) core.sessions.add(session, sessionId);
  const before = { setup: session.setup, handlers: session.handlers };
  Object.assign(session, { setup: fresh.setup, handlers: fresh.handlers });

  const attach = async (): Promise<AgentConnection> => {
    const connection = await core.supervisor.connect(call.signal);
    demand(connection.agent, how === 'load' ? 'loadSession' : 'sessionCapabilities.resume');
    demandForSession(connection.agent, session.setup);
    if (how === 'resume') return resumeInto(core, session, connection, call);
    if (connection.tracksPositions) session.position ??= 0;
    return loadInto(core, session, connection, 'all', call);
  };
  try {
    await attachWith(session, attach());
  } catch (error) {
    if (session === fresh) core.sessions.remove(session);
    core.release(sessionId);
    Object.assign(session, before);
    throw error;
  }
  await untilAborted(session.queue.caughtUp(), call.signal).catch(noop);
  return session;
}

export function toAbsolute(path: string): string {
  if (typeof path !== 'string' || path === '') {
    throw new TypeError("A session's cwd and its additional directories must be paths.");
  }
  return isAbsolutePath(path) ? path : resolve(path);
}

function toSession(core: ClientCore, options: AcpSessionOptions): SessionState {
  const { cwd, mcpServers = [], additionalDirectories, systemPrompt, _meta } = { ...options };
  const setup: Acp.NewSessionRequest = { cwd: toAbsolute(cwd), mcpServers, systemPrompt, _meta };
  if (additionalDirectories?.length)
    setup.additionalDirectories = additionalDirectories.map(toAbsolute);
  const { onUpdate, onPermission, onElicitation } = options;
  const handlers = { onUpdate, onPermission, onElicitation };
  return new SessionState(setup, handlers, core.consumers, core.backpressure);
}
