import { memoryStore } from 'nestjs-acp';
import { hostedAgent } from 'nestjs-acp/gateway';
import { expect } from 'vitest';
import { fixture, isRunning } from '../client/support.js';
import { startApp } from '../support/app.js';
import { scratchFolder } from '../support/process.js';

/** Unconfined, since tests watch their process ids, and run where there is no bubblewrap. */
const agentIn = (name) => ({ command: process.execPath, args: [fixture(name)], sandbox: false });
export const SHELL_AGENT = agentIn('shell-agent.mjs');
export const HOSTED_AGENT = agentIn('hosted-agent.mjs');

/** The arguments of the command that serves one of these. */
export const serving = ({ command, args }, workspace, ...flags) => [
  'serve',
  '--workspace',
  workspace,
  ...flags,
  '--',
  command,
  ...args,
];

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

/** An app with the shell agent, in the sandbox unless `options` say otherwise. */
export async function hostShell(options = {}, acp = {}) {
  const usual = { ...SHELL_AGENT, workspace: scratchFolder(), sandbox: true };
  const settings = { ...usual, ...options };
  const hosted = await hostedAgent(settings);
  return { ...(await host(hosted, acp)), hosted, workspace: settings.workspace };
}
