// A store under a service's load: many connections, and hundreds of turns at a model's pace.
import { statSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { query, startPostgres } from '../support/postgres.js';
import { CHUNK_PAUSE_MS } from './agents/work.js';
import { withAgent } from './driver.js';
import { median, timeOf, times, withDatabase } from './measures.js';

const CONNECTIONS = 2000;
const TURNS = 500;
const TURN_CHUNKS = 300;

async function withPostgres(measure) {
  const server = await startPostgres();
  try {
    await server.stop();
    await server.start(['fsync=on']);
    return await measure(server.url);
  } finally {
    await server.close();
  }
}

const STORES = {
  'no store': (measure) => measure(''),
  sqlite: withDatabase,
  postgres: withPostgres,
};

const withPacedAgent = (store, measure) =>
  STORES[store]((target) => withAgent('paced', ['ws', target], (agent) => measure(agent, target)));

async function openSessions(connect, count) {
  const open = async () => {
    const connection = await connect();
    return { connection, id: await connection.newSession() };
  };
  const sessions = [];
  while (sessions.length < count) sessions.push(...(await times(Math.min(count, 100), open)));
  return sessions;
}

/** The turns start within a second, and not in step with each other. */
const streamAll = (sessions, chunks) =>
  Promise.all(
    sessions.slice(0, TURNS).map(async ({ connection, id }, index) => {
      await setTimeout((index * 1000) / TURNS);
      await connection.stream(id, chunks);
    }),
  );

/** Starts the service, warms it up, and gives `measure` the load to run. */
const underLoad = (store, measure) =>
  withPacedAgent(store, async ({ connect, cpuOf }) => {
    const sessions = await openSessions(connect, CONNECTIONS);
    await streamAll(sessions, 60);
    return measure({ load: () => streamAll(sessions, TURN_CHUNKS), cpuOf, ...sessions.at(-1) });
  });

const cpuPerChunk = (store) =>
  underLoad(store, async ({ load, cpuOf }) => (await cpuOf(load)) / (TURNS * TURN_CHUNKS));

const delay = (store, method) =>
  underLoad(store, async ({ load, connection }) => {
    await connection.request(method, {});
    await load();
    return (await connection.request(method, {})).p99;
  });

const neighbourTurn = (store) =>
  underLoad(store, async ({ load, connection, id }) => {
    const loaded = load();
    const latencies = [];
    for (const end = Date.now() + TURN_CHUNKS * CHUNK_PAUSE_MS; Date.now() < end;) {
      latencies.push(await timeOf(() => connection.ask(id, 'Hello')));
      await setTimeout(20);
    }
    await loaded;
    return latencies.toSorted((a, b) => a - b)[Math.floor(latencies.length * 0.99)];
  });

/** What `work` adds to each database's write-ahead log, in bytes. */
const LOGGED = {
  async sqlite(path, work) {
    new Database(path).exec('pragma wal_checkpoint(truncate)').close();
    await work();
    return statSync(`${path}-wal`).size;
  },
  async postgres(url, work) {
    const [{ start }] = await query(url, 'select pg_current_wal_insert_lsn() as start');
    await work();
    return (await query(url, 'select pg_current_wal_insert_lsn() - $1 as size', [start]))[0].size;
  },
};

const writtenBesideState = (store) =>
  withPacedAgent(store, async ({ connect }, target) => {
    const [{ connection, id }] = await openSessions(connect, 1);
    await connection.ask(id, 'remember');
    return (await LOGGED[store](target, () => connection.ask(id, 'Hello'))) / 1e6;
  });

const sentBesideDiff = () =>
  withPacedAgent('no store', async ({ connect }) => {
    const [{ connection, id }] = await openSessions(connect, 1);
    let bytes = 0;
    await connection.prompt(id, 'edit', (update) => (bytes += JSON.stringify(update).length));
    return bytes / 1e6;
  });

/** The model gets the same request after any of these numbers of turns, since `memory` is full. */
const modelTurn = (earlier) =>
  withPacedAgent('sqlite', async ({ connect }) => {
    const [warmUp, { connection, id }] = await openSessions(connect, 2);
    for (let i = earlier; i < 3000; i++) await warmUp.connection.ask(warmUp.id, 'model');
    for (let i = 0; i < earlier; i++) await connection.ask(id, 'model');
    const runs = [];
    for (let i = 0; i < 51; i++) runs.push(await timeOf(() => connection.ask(id, 'model')));
    return median(runs);
  });

/** The time for 5,000 short turns in 50 sessions, which are spread over the replicas. */
const shortTurns = (replicas) =>
  withPostgres(async function start(url, started = []) {
    if (started.length < replicas) {
      return withAgent('paced', ['ws', url], ({ connect }) => start(url, [...started, connect]));
    }
    const sessions = await Promise.all(started.map((it) => openSessions(it, 50 / replicas)));
    const run = (turns) =>
      Promise.all(
        sessions.flat().map(async ({ connection, id }) => {
          for (let i = 0; i < turns; i++) await connection.ask(id, 'Hello');
        }),
      );
    await run(20);
    return timeOf(() => run(100));
  });

export const PACE_CASES = [
  ...['sqlite', 'postgres'].flatMap((store) => [
    {
      name: `pace-cpu-${store}`,
      unit: 'µs CPU',
      sides: { [store]: () => cpuPerChunk(store), 'no store': () => cpuPerChunk('no store') },
      targets: { 'no store': store === 'sqlite' ? 1.8 : 1.5 },
    },
    {
      name: `pace-stored-p99-${store}`,
      unit: 'ms',
      sides: { [store]: () => delay(store, '_store_delay') },
      targets: { value: 100 },
    },
    {
      name: `state-${store}`,
      unit: 'MB written beside a state of 1 MB',
      sides: { [store]: () => writtenBesideState(store) },
      targets: { value: 0.2 },
    },
  ]),
  {
    name: 'pace-loop-p99',
    unit: 'ms',
    sides: { sqlite: () => delay('sqlite', '_loop_delay') },
    targets: { value: 30 },
  },
  {
    name: 'pace-turn-p99',
    unit: 'ms',
    sides: { postgres: () => neighbourTurn('postgres') },
    targets: { value: 100 },
  },
  {
    name: 'model-turn',
    unit: 'ms',
    sides: { 'after 3,000': () => modelTurn(3000), 'after 100': () => modelTurn(100) },
    targets: { 'after 100': 1.5 },
  },
  {
    name: 'progress-sent',
    unit: 'MB',
    sides: { ours: sentBesideDiff },
    targets: { value: 1.5 },
  },
  {
    name: 'replicas',
    unit: 'ms',
    sides: { two: () => shortTurns(2), one: () => shortTurns(1) },
    targets: {},
  },
].map((it) => ({ ...it, rounds: 3 }));
