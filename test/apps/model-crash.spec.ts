import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { calls, endsOf, linesOf, says, UNKNOWN } from '../ai/support.js';
import { webServer } from '../mcp/support.js';
import { never } from '../support/peer.js';
import { scratchFolder, startProcess } from '../support/process.js';
import { startModel } from './model-server.js';

const AGENT = fileURLToPath(new URL('../fixtures/paying-agent.mjs', import.meta.url));

/** Kills the agent 10 ms after a tool's effect, and gives what the user and the next model are told. */
async function killedIn(name, input = {}) {
  const model = await startModel(calls(name, input), says('Back.'));
  const args = [AGENT, model.url, join(scratchFolder(), 'sessions.db')];
  const first = startProcess(args);
  const kill = () => setTimeout(10).then(() => (first.child.kill('SIGKILL'), never()));
  const web = await webServer();
  const peer = await first.connect({ handlers: { 'terminal/create': kill } });
  const sessionId = await peer.newSession({ mcpServers: [web.at('/mcp')] });
  void peer.prompt(sessionId, 'Pay');
  if (name === 'hang') {
    await expect.poll(() => model.requests, { timeout: 40_000 }).toHaveLength(1);
    const { length } = web.requests;
    await expect.poll(() => web.requests.length, { interval: 1 }).toBeGreaterThan(length);
    void kill();
  }
  expect(await first.exited).toMatchObject({ signal: 'SIGKILL' });

  const later = await startProcess(args).connect();
  await later.load(sessionId);
  await expect
    .poll(() => later.ask(sessionId, 'And?').catch(String), { interval: 200 })
    .toBe('Back.');
  return [endsOf(later), linesOf(model.requests[1])];
}

it("tells the user and the model of an unknown outcome, after a kill in the app's, an editor's or an MCP tool", async () => {
  const names = ['pay', 'run_command', 'hang'];
  const told = await Promise.all(names.map((name) => killedIn(name, { command: 'pay' })));
  expect(told).toEqual(
    names.map((name) => [
      [expect.stringMatching(/^unknown/)],
      ['user: Pay', `assistant: ${name}()`, `tool: ${UNKNOWN}`, 'user: And?'],
    ]),
  );
});
