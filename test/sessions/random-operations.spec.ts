// `SEEDS=500` runs it long, and `FIRST_SEED` says where to begin.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { elapse, seeded, USERS, World } from './random-world.js';
import { ResumableWorld } from './resumable-world.js';

const FIRST_SEED = Number(process.env.FIRST_SEED ?? 1);
const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 8) }, (_, i) => FIRST_SEED + i);
const MODES = ['reject', 'queue', 'interrupt', 'steer'];
const STEPS = 120;

beforeEach(() => {
  const timers = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'] as const;
  vi.useFakeTimers({ toFake: [...timers, 'Date', 'performance'] });
});
afterEach(() => void vi.useRealTimers());

/** What a client can do. `id` is a session that it has open, and `any` one of anybody's. */
const CLIENT_OPERATIONS = {
  new: ({ open }) => open('session/new', {}),
  fork: ({ open, any }) => open('session/fork', { sessionId: any }),
  load: ({ open, any }) => open('session/load', { sessionId: any }),

  prompt({ world, client, id }) {
    const token = world.token(client.user);
    const acknowledge = world.acknowledger(client.user, id, token);
    world.track(token, client, client.peer.prompt(id, token), ({ stopReason }) => {
      if (stopReason === 'end_turn') acknowledge(true);
    });
  },

  steer({ world, client, id }) {
    const text = world.token(client.user);
    const acknowledge = world.acknowledger(client.user, id, text);
    const params = { sessionId: id, prompt: [{ type: 'text', text }] };
    const answer = client.peer.request('_session/steering', params);
    world.track(text, client, answer, () => acknowledge(false));
  },

  cancel: ({ client, id }) => void client.peer.cancel(id).catch(() => {}),
  close: ({ world, client, id }) =>
    world.track('close', client, client.peer.request('session/close', { sessionId: id })),

  delete({ world, client, any }) {
    const count = () => world.deletes.set(any, (world.deletes.get(any) ?? 0) + 1);
    // While deletes overlap or are cut off, the count stays odd.
    const isAlone = (world.deletes.get(any) ?? 0) % 2 === 0;
    if (isAlone) count();
    else world.deletes.set(any, NaN);
    const answer = client.peer.request('session/delete', { sessionId: any });
    world.track('delete', client, answer, () => isAlone && count());
  },

  async drop({ world, client }) {
    client.isGone = true;
    client.peer.close();
    world.clients = world.clients.filter((it) => it !== client);
    await world.addClient(world.random.pick(world.replicas), client.user);
  },
};

/** What only a deployment with a store can do. */
const STORE_OPERATIONS = {
  appPrompt({ world, client: { user, replica }, any }) {
    const token = world.token(user);
    const acknowledge = world.acknowledger(user, any, token);
    const turn = world
      .sessionsOf(replica, user)
      .get(any)
      .then((session) => session.prompt(token));
    world.track(
      token,
      replica,
      turn,
      ({ stopReason }) => stopReason === 'end_turn' && acknowledge(true),
    );
  },

  appAnswer({ world, client: { user, replica }, any }) {
    const answer = async () => {
      const session = await world.sessionsOf(replica, user).get(any);
      for (const { id } of await session.questions()) await session.answer(id, true);
    };
    world.track('answer', replica, answer());
  },

  async pause({ world, client: { replica } }) {
    if (replica.link.isPaused) return;
    world.stop(replica);
    setTimeout(
      () => replica.isDead || replica.link.resume(),
      world.random.pick([500, 9000, 12_000]),
    );
  },

  async kill({ world, client: { replica } }) {
    world.stop(replica);
    await replace(world, replica);
  },
};

/** What only makes sense where turns are resumable. */
const RESUMABLE_OPERATIONS = {
  async deploy({ world, client: { replica } }) {
    if (replica.link.isPaused) return;
    await replace(world, replica);
    world.track('shutdown', {}, replica.close());
  },

  approve: ({ world, client: { replica } }) =>
    world.track('approve', replica, world.answerAll(replica)),

  /** Long enough for turns to be parked. */
  async leave({ world }) {
    for (const client of world.clients) await CLIENT_OPERATIONS.drop({ world, client });
    await elapse(32_000);
  },
};

/** Starts another replica for the clients of one that is going. */
async function replace(world, replica) {
  replica.isDead = true;
  world.replicas = world.replicas.filter((it) => it !== replica);
  const lost = world.clients.filter((it) => it.replica === replica);
  world.clients = world.clients.filter((it) => it.replica !== replica);
  await world.addReplica();
  for (const { user } of lost) await world.addClient(world.replicas.at(-1), user);
}

const WEIGHTS = {
  new: 3,
  fork: 2,
  load: 10,
  prompt: 20,
  steer: 6,
  cancel: 4,
  close: 2,
  delete: 1,
  drop: 2,
  appPrompt: 6,
  appAnswer: 3,
  pause: 1,
  kill: 1,
  deploy: 4,
  approve: 4,
  leave: 1,
};

function step(world, operations) {
  const { pick, chance } = world.random;
  const client = pick(world.clients);
  const { peer, user, active } = client;
  const any = pick(world.ids[chance(0.9) ? user : pick(USERS)].slice(-3));
  const id = pick(active.slice(-2));
  const open = (method, params) => {
    const deletes = new Map(world.deletes);
    const answer = peer.request(method, { cwd: '/work', mcpServers: [], ...params });
    world.track(method, client, answer, ({ sessionId }) => {
      active.push(sessionId ?? params.sessionId);
      if (!sessionId) return;
      world.ids[user].push(sessionId);
      world.acknowledged.push({ user, id: sessionId, deletes: deletes.get(sessionId) ?? 0 });
    });
  };
  const names = Object.keys(operations).flatMap((name) => Array(WEIGHTS[name]).fill(name));
  // With no store, whose a session is would be for the agent's own handlers to check.
  const named = world.store ? any : pick(world.ids[user].slice(-3));
  const name = !named ? 'new' : !id ? 'load' : pick(names);
  return operations[name]({ world, client, id, any: named, open });
}

describe.each([
  ['no store', false, World],
  ['a store', true, World],
  ['resumable turns', true, ResumableWorld],
])('random operations with %s', (_, isStored, Kind) => {
  it.each(SEEDS)('keep every invariant (seed %i)', async (seed) => {
    const world = new Kind(seeded(seed), MODES[seed % MODES.length], isStored);
    const operations = {
      ...CLIENT_OPERATIONS,
      ...(isStored && STORE_OPERATIONS),
      ...(world.isResumable && RESUMABLE_OPERATIONS),
    };
    for (let i = isStored ? 2 : 1; i > 0; i--) await world.addReplica();
    for (const user of [...USERS, 'alice', 'alice']) {
      await world.addClient(world.replicas[world.clients.length % world.replicas.length], user);
    }
    try {
      for (let i = 0; i < STEPS; i++) {
        await step(world, operations);
        // Often none, so that operations overlap.
        if (world.random.chance(0.6)) await elapse(world.random.pick([0, 0, 100, 400, 1200]));
      }
      await world.settle();
      await world.check();
      expect(world.acknowledged.length).toBeGreaterThan(0);
    } finally {
      const all = new Set(world.everybody.map(({ replica }) => replica).concat(world.replicas));
      for (const { link } of all) link?.resume();
      const closing = Promise.all([...all].map((replica) => replica.close()));
      await elapse(10_000);
      await closing;
    }
  });
});
