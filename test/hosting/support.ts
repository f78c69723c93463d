import { memoryStore } from 'nestjs-acp';
import { expect } from 'vitest';
import { fixture, isRunning } from '../client/support.js';
import { startApp } from '../support/app.js';

export const SHELL_AGENT = { command: process.execPath, args: [fixture('shell-agent.mjs')] };
export const HOSTED_AGENT = { command: process.execPath, args: [fixture('hosted-agent.mjs')] };

export const ended = (pids) => expect.poll(() => [pids].flat().filter(isRunning)).toEqual([]);

/** A new session on the connection. `run` gives the answer to a prompt. */
export async function sessionOf(connecting) {
  const peer = await connecting;
  const sessionId = await peer.newSession();
  return { peer, sessionId, run: async (line) => (await peer.ask(sessionId, line)).trim() };
}

/** An app with this agent. `as(name)` opens a session of that user's. */
export async function host(agent, acp = {}, metadata = {}) {
  const app = await startApp({
    acp: { agents: { hosted: agent }, sessions: { store: memoryStore() }, ...acp },
    ...metadata,
  });
  const as = (user) =>
    sessionOf(app.connect({ user: typeof user === 'string' ? { id: user } : user }));
  return { ...app, as };
}
