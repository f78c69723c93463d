import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { AcpAgentBuilder, memoryStore } from 'nestjs-acp';
import { type BrowserSession, connect, type SessionSnapshot } from 'nestjs-acp/browser';
import { onTestFinished } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { startApp } from '../support/app.js';
import { startProxy } from '../support/cuttable-proxy.js';

export const echo = (_, turn) => `Echo: ${turn.text}`;

export const agentWith = (onPrompt, options = {}, about = {}) =>
  new AcpAgentBuilder({ name: 'helper', ...about }).onPrompt(onPrompt, options);

export async function open(url: string, options = {}) {
  const agent = await connect({ url, WebSocket, ...options });
  onTestFinished(agent.close);
  return agent;
}

/** A real app. It has a store unless `acp` says otherwise. */
export function serve(handler, acp = {}) {
  const helper = (typeof handler === 'function' ? agentWith(handler) : handler).build();
  const sessions = { store: memoryStore(), anonymous: true };
  return startApp({
    platform: 'express',
    acp: { shutdownTimeout: 0, sessions, agents: { helper }, ...acp },
  });
}

/** An app, a network that can be cut, and a new session. */
export async function converse(handler, acp = {}, options = {}) {
  const served = await serve(handler, acp);
  const proxy = await startProxy(served.address);
  const agent = await open(proxy.url, options);
  /** Resolves when the agent has had what was sent before. */
  const arrived = () => agent.newSession();
  return { ...served, proxy, agent, arrived, session: await agent.newSession({ cwd: '/work' }) };
}

/** The first snapshot for which `holds` is true. */
export function until<T>(
  { subscribe, getSnapshot }: { subscribe: (listener) => () => void; getSnapshot: () => T },
  holds: (snapshot: T) => unknown,
) {
  return new Promise<T>((resolve) => {
    const check = () => holds(getSnapshot()) && (stop(), resolve(getSnapshot()));
    const stop = subscribe(check);
    check();
  });
}

/** Each message's text, and each turn's end in brackets. */
export function linesIn({ entries }: SessionSnapshot) {
  return entries.flatMap((entry: any) => {
    if (entry.type === 'turn_end') return `[${entry.stopReason}]`;
    return entry.type === 'message' ? entry.content.map(({ text }) => text).join('') : [];
  });
}

export const linesOf = (session: BrowserSession) => linesIn(session.getSnapshot());
export const shows = (session: BrowserSession, line: string) =>
  until(session, (snapshot) => linesIn(snapshot).includes(line));
export const settled = (session: BrowserSession) =>
  until(session, (it) => it.status === 'idle' && it.isConnected && it.unsent.length === 0);
export const asked = async (session: BrowserSession) =>
  (await until(session, ({ questions }) => questions.length > 0)).questions[0];

export function tabStorage(room = Infinity) {
  const items = new Map<string, string>();
  return {
    items,
    getItem: (key) => items.get(key) ?? null,
    removeItem: (key) => void items.delete(key),
    setItem(key, text) {
      if (text.length > room) throw new Error('The quota has been exceeded.');
      items.set(key, text);
    },
  };
}

/** An agent that is not ours. Each of `methods` gets the params and `{ update, raw }`. */
export async function scriptedAgent(methods, greeting = {}) {
  const server = new WebSocketServer({ port: 0, host: '127.0.0.1' });
  const all = {
    initialize: () => ({ protocolVersion: 1, ...greeting }),
    'session/new': () => ({ sessionId: 's' }),
    ...methods,
  };
  server.on('connection', (socket) => {
    const send = (message) => socket.send(JSON.stringify({ jsonrpc: '2.0', ...message }));
    const update = (update) =>
      send({ method: 'session/update', params: { sessionId: 's', update } });
    const receive = async (data: Buffer) => {
      const { id, method, params } = JSON.parse(data.toString());
      const result = await all[method]?.(params, { update, raw: (text) => socket.send(text) });
      if (id !== undefined && method) send({ id, result: result ?? null });
    };
    socket.on('message', (data: Buffer) => void receive(data));
  });
  const cut = () => server.clients.forEach((socket) => socket.terminate());
  onTestFinished(() => (cut(), server.close()));
  await once(server, 'listening');
  return { url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}`, cut };
}

export const chunk = (kind: string, text: string) => ({
  sessionUpdate: `${kind}_message_chunk`,
  content: { type: 'text', text },
});
