import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startModel } from '../apps/model-server.js';
import { startService } from '../apps/support.js';
import { expireLeases } from '../support/leases.js';
import { never } from '../support/peer.js';
import { scratchFolder } from '../support/process.js';
import { calls, endsOf, linesOf, says, UNKNOWN } from './support.js';

it("the agent service's turn lives through a deploy and two kills, on SQLite", async () => {
  const { url, requests } = await startModel(
    calls('run_command', { command: 'pay' }),
    (answer) => answer.say('It may be '),
    says('paid.'),
  );
  const file = join(scratchFolder(), 'agent.db');
  const env = { MODEL_URL: url, MODEL: 'tiny', ACP_STORE: file, ACP_TOKENS: 'ada:secret' };
  let sessionId;
  async function start(handlers = {}) {
    const service = await startService('agent', [], env);
    const peer = await service.open({ token: 'secret', handlers });
    if (sessionId) await peer.load(sessionId);
    const stop = async (signal) => {
      await service.stop(signal);
      expect(service.log()).not.toMatch(/WARN|ERROR/);
      if (signal === 'SIGKILL') expireLeases(file);
    };
    return { peer, stop };
  }

  const asking = await start({ 'session/request_permission': never });
  void asking.peer.prompt((sessionId = await asking.peer.newSession()), 'Pay');
  await expect.poll(() => asking.peer.calls('session/request_permission')).toHaveLength(1);
  await asking.stop('SIGTERM');

  const running = await start({ 'terminal/wait_for_exit': never });
  await expect.poll(() => running.peer.calls('terminal/wait_for_exit')).toHaveLength(1);
  await running.stop('SIGKILL');

  const answering = await start();
  await expect.poll(() => answering.peer.text()).toBe('It may be ');
  await answering.stop('SIGKILL');

  const { peer } = await start();
  await expect.poll(() => peer.text()).toBe('It may be paid.');
  expect([endsOf(peer), answering.peer.calls('terminal/create')]).toEqual([
    [`unknown: ${UNKNOWN}`],
    [],
  ]);
  expect(requests.map((it) => linesOf(it).slice(1, 5))).toEqual([
    ['user: Pay'],
    ['user: Pay', 'assistant: run_command()', `tool: ${UNKNOWN}`],
    ['user: Pay', 'assistant: run_command()', `tool: ${UNKNOWN}`, 'assistant: It may be '],
  ]);
});
