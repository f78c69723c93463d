// Cycles of connect, prompt and abrupt disconnect on each platform, half over WebSocket and half
// over HTTP. It fails unless the server ends as it began. Usage: npm run soak [-- CYCLES]
import assert from 'node:assert/strict';
import { createHook } from 'node:async_hooks';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { getHeapCodeStatistics } from 'node:v8';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { AgentServer } from '#internal';

const CYCLES = Number(process.argv[2] ?? 10_000);
const WARM_UP = 1000;
const ROUNDS = 5;
/** V8's own tables settle slowly, so a little growth is allowed: about 100 bytes a cycle. */
const HEAP_SLACK = 1024 * 1024;

// Node lists only the timers that keep the process alive.
const timers = new Set();
createHook({
  init: (id, type) => type === 'Timeout' && timers.add(id),
  destroy: (id) => timers.delete(id),
}).enable();

const counts = { turns: 0, disconnects: 0 };
const agent = new AcpAgentBuilder()
  .onPrompt(async (_request, turn) => {
    counts.turns++;
    await turn.sendMessage('started');
    if (turn.text === 'ask') await turn.askPermission({ title: 'Go on?' });
    if (turn.text === 'wait' && !turn.signal.aborted) await once(turn.signal, 'abort');
    for (let i = 0; turn.text === 'stream' && i < 50; i++) await turn.sendMessage('x'.repeat(1000));
  })
  .onDisconnect(() => {
    counts.disconnects++;
  })
  .build();

/** The heap without compiled code, which grows for as long as V8 finds functions to optimize. */
function dataBytes() {
  const { heapUsed } = process.memoryUsage();
  const code = getHeapCodeStatistics();
  return heapUsed - code.code_and_metadata_size - code.bytecode_and_metadata_size;
}

async function soak(platform) {
  class AppModule {}
  const options = { websocket: true, http: true, agents: { agent }, limits: { httpIdle: 2000 } };
  const identify = ({ headers }) => ({ id: headers.authorization });
  Module({ imports: [AcpModule.forRoot({ ...options, identify })] })(AppModule);
  const adapter = platform === 'fastify' ? [new FastifyAdapter()] : [];
  const app = await NestFactory.create(AppModule, ...adapter, { logger: ['error'] });
  await app.listen(0, '127.0.0.1');
  const server = app.getHttpServer();
  const { host } = app.get(AgentServer);
  const clients = fork(new URL('clients.mjs', import.meta.url), [server.address().port]);
  clients.on('exit', (code) => assert.ok(!code, 'The clients failed.'));
  const listenersOf = (it) =>
    it.eventNames().reduce((sum, name) => sum + it.listenerCount(name), 0);

  async function run(cycles) {
    clients.send(cycles);
    await once(clients, 'message');
    for (let i = 0; host.callers.size > 0 && i < 300; i++) await sleep(100);
    // Past the second that Node caches its Date header for, on a timer.
    await sleep(1500);
    globalThis.gc();
    await sleep(100);
    globalThis.gc();
    return {
      connections: host.callers.size,
      sessions: host.backend.live.size,
      turns: host.turns.byOwner.size,
      sockets: await promisify(server.getConnections.bind(server))(),
      timers: timers.size,
      listeners: listenersOf(server) + listenersOf(process),
      heap: dataBytes(),
    };
  }

  const rows = { 0: await run(WARM_UP) };
  Object.assign(counts, { turns: 0, disconnects: 0 });
  for (let round = 1; round <= ROUNDS; round++)
    rows[(round * CYCLES) / ROUNDS] = await run(CYCLES / ROUNDS);
  clients.disconnect();
  await app.close();
  console.log(`${platform}, by the cycles after a warm-up of ${WARM_UP}`);
  console.table(rows);

  const { heap: before, timers: ownTimers, listeners } = rows[0];
  const { heap: after, ...left } = rows[CYCLES];
  assert.deepEqual(counts, { turns: CYCLES, disconnects: CYCLES });
  assert.deepEqual(left, {
    connections: 0,
    sessions: 0,
    turns: 0,
    sockets: 0,
    timers: ownTimers,
    listeners,
  });
  assert.ok(after - before < HEAP_SLACK, `The heap grew by ${after - before} bytes.`);
}

for (const platform of ['express', 'fastify']) await soak(platform);
