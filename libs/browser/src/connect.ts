import { Agent } from './agent.js';
import type { BrowserAgent, BrowserSession } from './api.js';
import type { ConnectOptions } from './options.js';
import type { Session } from './session.js';

const OPTIONS: Record<keyof ConnectOptions, true> = {
  url: true,
  token: true,
  WebSocket: true,
  storage: true,
  retry: true,
  signal: true,
  heartbeat: true,
  clientInfo: true,
  capabilities: true,
  onRequest: true,
  onMessage: true,
};

/** Connects to an agent over WebSocket. From then on it reconnects by itself, until `close()`. */
export async function connect(options: ConnectOptions): Promise<BrowserAgent> {
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(OPTIONS, name));
  if (unknown) {
    const known = Object.keys(OPTIONS).join(', ');
    throw new TypeError(`connect() has no option \`${unknown}\`. It has ${known}.`);
  }
  options.signal?.throwIfAborted();
  const agent = new Agent(options);
  const { redialer } = agent;
  options.signal?.addEventListener('abort', () => redialer.close());
  void redialer.run();
  await redialer.connected(Infinity);
  return agentHandle(agent);
}

// The handles' methods use no `this`, so that a page can pass them on as they are.
function agentHandle(agent: Agent): BrowserAgent {
  const { snapshots, redialer } = agent;
  const handles = new WeakMap<Session, BrowserSession>();
  const handleOf = (session: Session): BrowserSession => {
    if (!handles.has(session)) handles.set(session, sessionHandle(agent, session));
    return handles.get(session)!;
  };
  return {
    subscribe: snapshots.subscribe,
    getSnapshot: snapshots.getSnapshot,
    newSession: async ({ cwd } = {}) => handleOf(await agent.newSession(cwd)),
    loadSession: async (id, { cwd } = {}) => handleOf(await agent.loadSession(id, cwd)),
    listSessions: async ({ cwd, limit = Infinity } = {}) =>
      (await agent.listSessions(cwd, ({ size }) => size >= limit)).slice(0, limit),
    renameSession: (id, title) => agent.renameSession(id, title),
    deleteSession: (id) => agent.deleteSession(id),
    takeUnsent: (id) => agent.takeUnsent(id),
    answer: agent.questions.answer,
    authenticate: (methodId) => agent.authenticate(methodId),
    request: async (method, params = {}) => (await redialer.connected()).request(method, params),
    retryNow: () => redialer.endPause?.(),
    close: () => redialer.close(),
  };
}

function sessionHandle(agent: Agent, session: Session): BrowserSession {
  const { id, cwd, snapshots, settings, questions } = session;
  return {
    id,
    cwd,
    subscribe: snapshots.subscribe,
    getSnapshot: snapshots.getSnapshot,
    prompt: (content) => session.submit(content, false).ended.promise,
    steer: (content) => session.submit(content, true).steered.promise,
    withdraw: session.outbox.withdraw,
    answer: questions.answer,
    cancel: () => session.cancel(),
    setMode: (modeId) =>
      agent.repeatable(async () => settings.setMode(await session.opened(), modeId)),
    setConfigOption: (configId, value) =>
      agent.repeatable(async () => settings.setOption(await session.opened(), configId, value)),
    rename: (title) => agent.renameSession(id, title),
    delete: () => agent.deleteSession(id),
  };
}
