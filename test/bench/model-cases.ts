// What streamTurn adds to the AI SDK, and how much of a conversation a provider can cache.
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { CHUNK } from './agents/work.js';
import { withAgent } from './driver.js';
import { times, withDatabase } from './measures.js';

const TURNS = 50;

async function answer(connection, kind, count) {
  let length = 0;
  const id = await connection.newSession();
  await connection.prompt(
    id,
    `${kind} ${count}`,
    ({ content }) => (length += content?.text.length ?? 0),
  );
  assert.equal(length, count * CHUNK.length);
}

const cpuPerChunk = (side, kind, turns, count) =>
  withAgent('model', ['ws', side], async ({ connect, cpuOf }) => {
    const connections = await times(turns, connect);
    const load = (chunks) =>
      Promise.all(
        connections.map(async (connection, index) => {
          await setTimeout(index * 7);
          await answer(connection, kind, chunks);
        }),
      );
    await load(count / 2);
    return (await cpuOf(() => load(count))) / (turns * count);
  });

const withStoredAgent = (measure) =>
  withDatabase((path) =>
    withAgent('model', ['ws', 'ours', path], async ({ connect }) => measure(await connect())),
  );

/** Each turn has a prompt of 200 characters, a result of 3,000 and an answer of 800. */
const newInput = () =>
  withStoredAgent(async (connection) => {
    const id = await connection.newSession();
    for (let turn = 0; turn < 300; turn++)
      await connection.prompt(id, `talk ${turn}`.padEnd(200), () => {});
    return (await connection.request('_new_input', {})).percent;
  });

const stall = () =>
  withStoredAgent(async (connection) => {
    await answer(connection, 'burst', 10);
    await connection.request('_stall', {});
    await answer(connection, 'burst', 120_000);
    return (await connection.request('_stall', {})).ms;
  });

const beside = (...load: [string, number, number]) => ({
  unit: 'µs CPU',
  sides: { ours: () => cpuPerChunk('ours', ...load), bare: () => cpuPerChunk('bare', ...load) },
  targets: { bare: 1.3 },
  rounds: 3,
});

export const MODEL_CASES = [
  {
    name: 'model-cache',
    unit: '% of the input is not a repeated start',
    sides: { ours: newInput },
    targets: { value: 10 },
    rounds: 1,
  },
  { name: 'model-chunk-paced', ...beside('paced', TURNS, 300) },
  { name: 'model-chunk-burst', ...beside('burst', 1, 10_000) },
  { name: 'model-stall', unit: 'ms', sides: { ours: stall }, targets: {}, rounds: 3 },
];
