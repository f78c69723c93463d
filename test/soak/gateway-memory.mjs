// `nestjs-acp serve` under a heap of 512 MB, with SQLite and its default limits: very long turns, and a
// reader that stalls. It fails if the service dies or another session has to wait for that reader.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { rawClient } from './raw-client.mjs';

const USERS = Array.from({ length: 16 }, (_, index) => `user${index}`);
const MB = 1_000_000;
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const flood = (bytes) => `head -c ${bytes} /dev/zero | tr '\\0' x`;

async function withGateway(title, run) {
  const folder = mkdtempSync(join(tmpdir(), 'acp-soak-'));
  const agent = [process.execPath, pathOf('../fixtures/shell-agent.mjs')];
  const serve = [
    pathOf('../../dist/apps/cli/main.js'),
    'serve',
    '--no-sandbox',
    '--workspace',
    join(folder, 'work'),
  ];
  const gateway = spawn(process.execPath, ['--max-old-space-size=512', ...serve, '--', ...agent], {
    env: {
      PATH: process.env.PATH,
      PORT: '0',
      NO_COLOR: '1',
      ACP_TOKENS: USERS.map((user) => `${user}:${user}`).join(),
      ACP_STORE: join(folder, 'a.db'),
    },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(gateway, 'exit');
  const died = exited.then((fate) => assert.fail(`The gateway ended: ${fate.join(' ')}`));
  const url = new Promise((resolve) =>
    gateway.stdout.on('data', (text) => /ws:\S+/.test(text) && resolve(/ws:\S+/.exec(text)[0])),
  );
  try {
    const outcome = await Promise.race([died, url.then(run)]);
    const status = process.platform === 'linux' ? readFileSync(`/proc/${gateway.pid}/status`) : '';
    const peak = Math.round(/VmHWM:\s+(\d+)/.exec(status)?.[1] / 1024);
    console.log(`gateway, ${title}: ${outcome}. Peak resident memory: ${peak} MiB`);
  } finally {
    gateway.kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
  }
}

/** A connection with one session. */
async function connect(url, user = USERS[0]) {
  const client = await rawClient(url, user);
  const { request, send } = client;
  const { sessionId } = await request('session/new', { cwd: '/', mcpServers: [] });
  return Object.assign(client, {
    run: (text) => request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] }),
    cancel: () => send({ method: 'session/cancel', params: { sessionId } }),
  });
}

await withGateway('two turns of 240 MB', async (url) => {
  const clients = await Promise.all([connect(url), connect(url)]);
  const turns = await Promise.all(clients.map((client) => client.run(flood(240 * MB))));
  assert.deepEqual(turns, [{ stopReason: 'end_turn' }, { stopReason: 'end_turn' }]);
  for (const { characters } of clients) assert.equal(characters, 240 * MB);

  // This agent restores nothing, so after a crash both histories are read for their recaps.
  assert.match((await clients[0].run('kill -9 $PPID')).message, /The hosted agent stopped/);
  for (const next of await Promise.all(clients.map((client) => client.run('true'))))
    assert.equal(next.stopReason, 'end_turn');
  return 'both arrived whole, and went on from a recap';
});

for (const isCancelled of [false, true]) {
  await withGateway(
    `a stalled reader${isCancelled ? ' whose cancel is ignored' : ''}`,
    async (url) => {
      const [stalled, other] = await Promise.all([connect(url), connect(url)]);
      stalled.socket.pause();
      void stalled.run(flood(2000 * MB));
      await sleep(1000);
      if (isCancelled) stalled.cancel();
      let slowest = 0;
      for (const until = performance.now() + 15_000; performance.now() < until;) {
        const start = performance.now();
        assert.deepEqual(await other.run('echo alive; sleep 0.2'), { stopReason: 'end_turn' });
        slowest = Math.max(slowest, performance.now() - start);
      }
      stalled.socket.terminate();
      // A session that waited for the reader would wait for all of `limits.stall`.
      assert.ok(slowest < 15_000, `The other session waited ${slowest} ms.`);
      return `the other session's slowest turn took ${Math.round(slowest)} ms`;
    },
  );
}

await withGateway('a stalled reader for each of 16 users', async (url) => {
  const pairs = await Promise.all(
    USERS.map((user) => Promise.all([connect(url, user), connect(url, user)])),
  );
  // While a second turn runs, the service has to read on past the stalled one's output.
  const turns = pairs.map(([stalled, other]) => {
    stalled.socket.pause();
    void stalled.run(flood(2000 * MB));
    return other.run('sleep 30');
  });
  for (const turn of await Promise.all(turns)) assert.deepEqual(turn, { stopReason: 'end_turn' });
  for (const [stalled] of pairs) stalled.socket.terminate();
  return 'their other sessions went on';
});
