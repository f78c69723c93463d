import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { sqliteStore } from 'nestjs-acp/sql';
import { CHUNK } from './agents/work.js';
import { browserSize } from './browser-size.js';
import { connectToChild, startProgram, withAgent } from './driver.js';
import { median, timeOf, times, withDatabase } from './measures.js';

const IN_FLIGHT = 64;
const IDLE_CONNECTIONS = 10_000;

const perChunk = (name, args) =>
  withAgent(name, args, async ({ connect, cpuOf }) => {
    const count = name.startsWith('stock') ? 40_000 : 300_000;
    const connection = await connect();
    const session = await connection.newSession();
    await connection.stream(session, 20_000);
    return (await cpuOf(() => connection.stream(session, count))) / count;
  });

const perPrompt = (name, transport) =>
  withAgent(name, [transport], async ({ connect, cpuOf }) => {
    const connection = await connect();
    const sessions = await times(IN_FLIGHT, () => connection.newSession());
    const run = (rounds) =>
      Promise.all(
        sessions.map(async (session) => {
          for (let i = 0; i < rounds; i++) await connection.ask(session, 'Hello');
        }),
      );
    await run(200);
    return (await cpuOf(() => run(400))) / (400 * IN_FLIGHT);
  });

async function perUpdate(kind) {
  return (
    await once(startProgram('client', [kind, kind === 'ours' ? '200000' : '30000'], []), 'message')
  )[0].cpu;
}

const perConnection = (name) =>
  withAgent(name, ['ws'], async ({ connect, usage }) => {
    const open = async (count) => {
      for (let i = 0; i < count; i += 100)
        await times(100, async () => (await connect()).newSession());
    };
    const held = async () => usage('memory').then(({ heapUsed, external }) => heapUsed + external);
    await open(200);
    const before = await held();
    await open(IDLE_CONNECTIONS);
    return ((await held()) - before) / IDLE_CONNECTIONS / 1024;
  });

const neighbourLatency = () =>
  withAgent('ours', ['ws'], async ({ connect, port }) => {
    const connection = await connect();
    const session = await connection.newSession();
    const flood = startProgram('flood', [port]);
    await once(flood, 'message');
    const latencies = [];
    for (let i = 0; i < 300; i++) {
      latencies.push(await timeOf(() => connection.ask(session, 'Hello')));
      await setTimeout(2);
    }
    flood.kill('SIGKILL');
    return latencies.toSorted((a, b) => a - b)[296];
  });

async function startTime(name) {
  const runs = [];
  for (let i = 0; i < 3; i++) {
    let child;
    runs.push(await timeOf(() => connectToChild((child = startProgram(name, ['stdio'], [])))));
    child.kill('SIGKILL');
    await once(child, 'exit');
  }
  return median(runs);
}

/** The median of five runs of the work that `prepare` gives. */
const typicalTime = (args, prepare) =>
  withAgent('ours', args, async ({ connect }) => {
    const work = await prepare(await connect());
    const runs = [];
    for (let i = 0; i < 6; i++) runs.push(await timeOf(work));
    return median(runs.slice(1));
  });

const messageTime = (transport, bytes) =>
  typicalTime([transport], async (connection) => {
    const [session, text] = [await connection.newSession(), 'x'.repeat(bytes)];
    return () => connection.ask(session, text);
  });

const loadTime = (chunks) =>
  withDatabase((path) =>
    typicalTime(['stdio', path], async (connection) => {
      const session = await connection.newSession();
      await connection.stream(session, chunks);
      return async () => assert.equal(await connection.load(session), chunks * CHUNK.length);
    }),
  );

const listTime = (count) =>
  withDatabase(async (path) => {
    const store = sqliteStore(path);
    await store.open();
    const session = {
      agent: 'bench',
      owner: 'local',
      cwd: '/work',
      info: '{}',
      data: '{}',
      state: '{}',
      status: 'idle',
      dueAt: null,
      position: 0,
      bytes: 0,
    };
    for (let i = 0; i < count; i++)
      await store.create({ ...session, id: `session-${i}`, updatedAt: i });
    await store.close();
    const total = await typicalTime(['stdio', path], (connection) => async () => {
      for (let i = 0; i < 100; i++)
        assert.equal(
          (await connection.request('session/list', {})).sessions[0].sessionId,
          `session-${count - 1}`,
        );
    });
    return total / 100;
  });

const ofEach = (names, measure) =>
  Object.fromEntries(names.map((name) => [name, () => measure(name)]));
const ALL = ['ours', 'stock', 'floor'];

/** The first of `sides` is measured. `targets` has its greatest ratio to another side, or its greatest value. */
export const CASES = [
  ...['stdio', 'ws'].flatMap((transport) => [
    {
      name: `chunk-${transport}`,
      unit: 'µs CPU',
      sides: ofEach(ALL, (name) => perChunk(name, [transport])),
      targets: { stock: 0.25, floor: 1.5 },
    },
    {
      name: `prompt-${transport}`,
      unit: 'µs CPU',
      sides: ofEach(ALL, (name) => perPrompt(name, transport)),
      targets: { stock: 0.5 },
    },
    {
      name: `message-${transport}`,
      unit: 'ms',
      sides: {
        '20 MB': () => messageTime(transport, 20e6),
        '2 MB': () => messageTime(transport, 2e6),
      },
      targets: { '2 MB': 12 },
    },
  ]),
  {
    name: 'chunk-v2',
    unit: 'µs CPU',
    sides: {
      ours: () => perChunk('ours', ['stdio-v2']),
      stock: () => perChunk('stock-v2', ['stdio-v2']),
    },
    targets: { stock: 0.25 },
  },
  {
    name: 'client-update',
    unit: 'µs CPU',
    sides: ofEach(['ours', 'stock'], perUpdate),
    targets: { stock: 0.5 },
  },
  {
    name: 'idle-connection',
    unit: 'KiB',
    sides: ofEach(['ours', 'stock'], perConnection),
    targets: { stock: 0.7 },
  },
  { name: 'neighbour-p99', unit: 'ms', sides: { ours: neighbourLatency }, targets: { value: 50 } },
  {
    name: 'start',
    unit: 'ms',
    sides: ofEach(['ours', 'empty-nest'], startTime),
    targets: { 'empty-nest': 1.15 },
    rounds: 21,
  },
  {
    name: 'sqlite-chunk',
    unit: 'µs CPU',
    sides: {
      sqlite: () => withDatabase((path) => perChunk('ours', ['stdio', path])),
      'no store': () => perChunk('ours', ['stdio']),
    },
    targets: { 'no store': 2 },
  },
  {
    name: 'sqlite-load',
    unit: 'ms',
    sides: { '32 MB': () => loadTime(1e6), '3.2 MB': () => loadTime(1e5) },
    targets: { '3.2 MB': 12 },
    rounds: 9,
  },
  {
    name: 'sqlite-list',
    unit: 'ms',
    sides: { '100,000': () => listTime(100_000), '1,000': () => listTime(1000) },
    targets: { '1,000': 1.5 },
    rounds: 3,
  },
  {
    name: 'browser-size',
    unit: 'kB',
    sides: { ours: browserSize },
    targets: { value: 20 },
    rounds: 1,
  },
];
