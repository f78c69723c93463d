// What resumable turns cost: a pause, a parked turn, a step and a later attempt.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule, AcpSessions } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { restartTurns } from 'nestjs-acp/testing';
import { startPostgres } from '../support/postgres.js';
import { startProgram } from './driver.js';
import { median, times, withDatabase } from './measures.js';

const PLACES = {
  sqlite: withDatabase,
  async postgres(measure) {
    const server = await startPostgres();
    return measure(server.url).finally(() => server.close());
  },
};

/** From the last step of a replica that gets `signal` to the first of one that is up already. */
const pause = (kind, signal) =>
  PLACES[kind](async (place) => {
    const spare = startProgram('replica', [place, 'spare'], []);
    await once(spare, 'message');
    let last;
    const first = startProgram('replica', [place], []).on('message', ({ at }: any) => (last = at));
    await once(first, 'message');
    // So that the stop falls anywhere between two of the spare's looks at the store.
    await sleep(500 + 1000 * Math.random());
    first.kill(signal);
    const [{ at }] = await once(spare, 'message');
    spare.kill('SIGKILL');
    await once(spare, 'exit');
    return at - last;
  });

/** An app in this process, which counts its calls of the store. */
const withApp = (kind, onPrompt, measure) =>
  PLACES[kind](async (place) => {
    const store = kind === 'sqlite' ? sqliteStore(place) : postgresStore(place);
    const calls = { all: 0, write: 0 };
    const count = (target, name) => {
      const original = target[name].bind(target);
      target[name] = (...args) => (
        calls.all++,
        name === 'write' && calls.write++,
        original(...args)
      );
    };
    for (const name of ['get', 'acquire', 'write', 'read', 'takeDue', 'takeEvents'])
      count(store, name);
    count(store.relay, 'receive');
    const agents = { bench: new AcpAgentBuilder().onPrompt(onPrompt, { resumable: true }).build() };
    const module = AcpModule.forRoot({ agents, sessions: { store, findUser: (id) => ({ id }) } });
    const app = await NestFactory.createApplicationContext(module, { logger: ['error'] });
    const sessionOf = (id) => app.get(AcpSessions).of({ id }).create({ cwd: '/work' });
    return measure({ app, calls, sessionOf }).finally(() => app.close());
  });

async function heap() {
  setFlagsFromString('--expose-gc');
  for (let i = 0; i < 3; i++) await sleep(100).then(runInNewContext('() => gc()'));
  return process.memoryUsage().heapUsed / 1e6;
}

const askManagers = (_, turn) =>
  turn.askPermission({ title: 'Refund', approver: 'managers' }).then(String);

/** Starts turns, each for a user of its own, and waits until they are parked. */
async function park({ app, calls, sessionOf }, count, prefix) {
  let next = 0;
  await times(16, async () => {
    while (next < count) void (await sessionOf(`${prefix}${next++}`)).prompt('Refund my order');
  });
  await sleep(30_000);
  for (let before; before !== calls.write; await sleep(2500)) before = calls.write;
  const { sessions } = await app.get(AcpSessions).all({ status: 'waiting' });
  assert.equal(sessions.length, 50);
}

const parkedHeap = (kind) =>
  withApp(kind, askManagers, async (rig) => {
    await park(rig, 200, 'warm');
    const before = await heap();
    await park(rig, 10_000, 'user');
    return (await heap()) - before;
  });

const idleCalls = (count) =>
  withApp('sqlite', askManagers, async (rig) => {
    if (count > 0) await park(rig, count, 'user');
    // Right after a look at the store, so that both sides count the same number of seconds.
    for (const seen = rig.calls.all; rig.calls.all === seen;) await sleep(5);
    const before = rig.calls.all;
    await sleep(10_500);
    return rig.calls.all - before;
  });

async function steps({ prompt }, turn) {
  for (let left = Number(prompt[0].text); left > 0; left--) {
    await turn.sendMessage(`Step ${left}. `);
    await turn.tool('Look up', () => ({ left }));
  }
}

const writesPerStep = () =>
  withApp('sqlite', steps, async ({ calls, sessionOf }) => {
    const writesOf = async (count) => {
      const [session, before] = [await sessionOf('ada'), calls.write];
      await session.prompt(`${count}`);
      return calls.write - before;
    };
    return ((await writesOf(200)) - (await writesOf(100))) / 100;
  });

/** From the end of one attempt until the next has passed all the finished steps. */
function resumeTime(kind, count) {
  const [runs, rig]: any[] = [[], {}];
  const onPrompt = async (request, turn) => {
    await steps(request, turn);
    if (turn.attempt > 1) runs.push(performance.now() - rig.leftAt);
    if (turn.attempt > 30) return;
    rig.leftAt = performance.now();
    await restartTurns(rig.app, { crash: true }).then(() => new Promise(() => {}));
  };
  return withApp(kind, onPrompt, async ({ app, sessionOf }) => {
    rig.app = app;
    await (await sessionOf('ada')).prompt(`${count}`);
    return median(runs.slice(10));
  });
}

export const RESUME_CASES = [
  ...Object.keys(PLACES).flatMap((kind) => [
    {
      name: `hand-over-${kind}`,
      unit: 'ms',
      sides: { pause: () => pause(kind, 'SIGTERM') },
      targets: { value: 1000 },
    },
    {
      name: `kill-${kind}`,
      unit: 'ms',
      sides: { pause: () => pause(kind, 'SIGKILL') },
      targets: { value: 10_000 },
      rounds: 3,
    },
    {
      name: `resume-${kind}`,
      unit: 'ms',
      sides: {
        '1,000 steps': () => resumeTime(kind, 1000),
        '100 steps': () => resumeTime(kind, 100),
      },
      targets: { '100 steps': 12 },
      rounds: 3,
    },
  ]),
  {
    name: 'parked-heap',
    unit: 'MB',
    sides: { heap: () => parkedHeap('sqlite') },
    targets: { value: 5 },
    rounds: 1,
  },
  {
    name: 'parked-queries',
    unit: 'calls in 10 s',
    sides: { '10,000': () => idleCalls(10_000), none: () => idleCalls(0) },
    targets: { none: 1 },
    rounds: 1,
  },
  {
    name: 'step-commits',
    unit: 'writes',
    sides: { step: writesPerStep },
    targets: { value: 2 },
    rounds: 1,
  },
];
