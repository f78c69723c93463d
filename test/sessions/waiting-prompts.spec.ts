import { memoryStore } from 'nestjs-acp';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { serve } from '../agent/support.js';
import { gate } from '../support/app.js';
import { MB, pair, replica } from './replicas.js';

describe("a dead replica's waiting prompts", () => {
  it.each(['ran the turn', 'only waited'])(
    'are ended if it %s, and the next one runs',
    async (role) => {
      const release = gate();
      const [a, b] = await pair('memory', {
        promptOptions: { whenBusy: 'queue' },
        onPrompt: (_, turn) => turn.sendMessage('…').then(() => release),
      });
      const [dead, alive] = role === 'ran the turn' ? [a, b] : [b, a];
      const { id } = await a.mine.create({ cwd: '/work' });
      const data = async () => JSON.parse((await alive.link.store.get({ agent: 'test', id })).data);
      await (await a.mine.get(id)).prompt('first')[Symbol.asyncIterator]().next();
      void (await dead.mine.get(id)).prompt('lost');
      await expect.poll(async () => (await data()).waiting).toHaveLength(1);
      const session = await alive.mine.get(id);
      const last = session.prompt('last');
      await expect.poll(async () => (await data()).waiting).toHaveLength(2);
      dead.link.pause();
      await dead.link.expire();
      release.open();
      const real = Date.now;
      let skipped = 0;
      const clock = vi.spyOn(Date, 'now').mockImplementation(() => real() + (skipped += 100));
      onTestFinished(() => clock.mockRestore());

      expect((await last).stopReason).toBe('end_turn');
      const entries = await session.transcript();
      const index = entries.findIndex(({ content }) => content?.[0].text === 'lost');
      expect(entries[index + 1].error.message).toContain('the prompt did not run');
    },
  );
});

describe('a prompt right after an outage of the store', () => {
  it.each(['the same', 'another'])(
    'is not refused for one that waited on %s replica, and failed',
    async (where) => {
      const [started, release] = [gate(), gate()];
      const [a, b] = await pair('memory', {
        onPrompt: (_, { text }) => (text === 'first' ? (started.open(), release) : 'Back'),
      });
      const peer = await a.as('ada');
      const id = await peer.newSession();
      const first = peer.prompt(id, 'first');
      await started;
      const session = await (where === 'the same' ? a : b).mine.get(id);
      const lost = session.prompt('lost');
      const data = async () => JSON.parse((await a.link.store.get({ agent: 'test', id })).data);
      await expect.poll(async () => (await data()).waiting).toHaveLength(1);

      a.link.before = b.link.before = () => Promise.reject(new Error('down'));
      release.open();
      await expect(first).rejects.toThrow('the session store failed');
      await expect(lost).rejects.toThrow('the session store failed');
      a.link.before = b.link.before = undefined;
      // Another replica's prompt counts as abandoned only after some seconds.
      const real = Date.now;
      let skipped = 0;
      const clock = vi.spyOn(Date, 'now').mockImplementation(() => real() + skipped);
      onTestFinished(() => clock.mockRestore());
      a.link.before = (name) => name === 'get' && (skipped += 5000);

      expect(await peer.ask(id, 'again')).toBe('Back');
      const entries = await session.transcript();
      const index = entries.findIndex(({ content }) => content?.[0].text === 'lost');
      expect(entries[index + 1].error.message).toContain('the prompt did not run');
    },
  );

  it('does not start because another replica cancels the one that it waits behind', async () => {
    const [ran, release] = [[], gate()];
    const [a, b] = await pair('memory', { onPrompt: (_, { text }) => (ran.push(text), release) });
    const peer = await a.as('ada');
    const id = await peer.newSession();
    const key = { agent: 'test', id };
    const { store } = a.link;
    const { epoch, data } = await store.acquire(key, 'dead', 60_000);
    const waiting = [{ id: 'lost', origin: 'dead', owner: 'user:ada', at: Date.now() }];
    const queued = JSON.stringify({ ...JSON.parse(data), waiting, idleSince: Date.now() + 60_000 });
    await store.write(key, { holder: 'dead', epoch }, { data: queued, leaseMs: 0 });
    const answer = peer.prompt(id, 'next');
    await expect.poll(async () => JSON.parse((await store.get(key)).data).waiting).toHaveLength(2);
    await (await b.mine.get(id)).cancel();
    release.open();
    expect(await answer).toEqual({ stopReason: 'cancelled' });
    expect(ran).toEqual([]);
  });

  it("is still refused once another replica's waiting prompt runs", async () => {
    const releases = { first: gate(), second: gate() };
    const [a, b] = await pair('memory', { onPrompt: (_, { text }) => releases[text] });
    const peer = await a.as('ada');
    const id = await peer.newSession();
    const data = async () => JSON.parse((await a.link.store.get({ agent: 'test', id })).data);
    const first = peer.prompt(id, 'first');
    await expect.poll(async () => (await data()).running).not.toBeNull();
    const second = (await b.mine.get(id)).prompt('second');
    await expect.poll(async () => (await data()).waiting).toHaveLength(1);
    b.link.pause();
    releases.first.open();
    await first;
    a.link.before = (name) => name === 'write' && b.link.resume();
    await expect(peer.prompt(id, 'third')).rejects.toMatchObject({ code: -32600 });
    releases.second.open();
    expect((await second).stopReason).toBe('end_turn');
  });
});

it('stores a waiting prompt once, and steers with all of it on another replica', async () => {
  const go = gate();
  let written = 0;
  const [a, b] = await pair('memory', {
    promptOptions: { whenBusy: 'steer' },
    async onPrompt(_, turn) {
      await turn.sendThought('…');
      await go;
      const before = written;
      for (let i = 0; i < 20; i++) await turn.tool('Step', () => {});
      const perCall = (written - before) / 20;
      return JSON.stringify([perCall, (await turn.takeFollowUps()).map(({ text }) => text.length)]);
    },
  });
  a.link.before = (name, _key, _lease, change) =>
    name === 'write' && (written += JSON.stringify(change).length);
  const { id } = await a.mine.create({ cwd: '/work' });
  const [here, there] = [await a.mine.get(id), await b.mine.get(id)];
  const first = here.prompt('first');
  await first[Symbol.asyncIterator]().next();
  const large = there.prompt(MB);
  await expect.poll(() => written).toBeGreaterThan(MB.length);
  go.open();
  const [perCall, lengths] = JSON.parse((await first).text);
  expect(lengths).toEqual([MB.length]);
  expect(perCall).toBeLessThan(2000);
  await large;
  expect(JSON.stringify(await there.transcript())).toContain(MB);
});

describe("the app's prompts that are cancelled behind a turn", () => {
  async function behindTurn(acp = {}) {
    const go = gate();
    const onPrompt = (_, turn) => turn.sendMessage(`<${turn.text.length}>`).then(() => go);
    const [a, b] = await pair('memory', { onPrompt }, acp);
    const { id } = await a.mine.create({ cwd: '/work' });
    const first = (await a.mine.get(id)).prompt('first');
    await first[Symbol.asyncIterator]().next();
    const session = await b.mine.get(id);
    const record = () => b.link.store.get({ agent: 'test', id });
    const waiting = async () => JSON.parse((await record()).data).waiting;
    async function sendAndCancel(content) {
      const turn = session.prompt(content);
      await Promise.race([turn, expect.poll(waiting).toHaveLength(1)]);
      turn.cancel();
      return turn;
    }
    return { a, b, go, first, session, record, waiting, sendAndCancel };
  }
  const outline = async (session) =>
    (await session.transcript()).map((it) => it.stopReason ?? it.content[0].text.slice(-3));

  it.each(['ends', 'dies'])('enter the history whole and in order when it %s', async (how) => {
    const { a, go, first, session, record, sendAndCancel } = await behindTurn();
    for (const end of ['one', 'two']) await sendAndCancel(MB + end);
    expect((await record()).data.length).toBeLessThan(2000);
    if (how === 'dies') {
      a.link.pause();
      await a.link.expire();
    }
    go.open();
    if (how === 'ends') await first;
    await session.prompt('end');
    expect((await outline(session)).join(' ')).toBe(
      `rst <5> ${how === 'ends' ? 'end_turn' : 'error'} one cancelled two cancelled end <3> end_turn`,
    );
    expect(JSON.stringify(await session.transcript())).toContain(`${MB}two`);
  });

  it("fail the next prompt, and spin nothing, while the store can't read them", async () => {
    const { a, b, go, first, session, sendAndCancel, waiting } = await behindTurn();
    await sendAndCancel('one');
    const next = session.prompt('next');
    await expect.poll(waiting).toHaveLength(1);
    let reads = 0;
    a.link.before = b.link.before = (name) =>
      name === 'readBack' && ++reads < 100 && Promise.reject(new Error('down'));
    go.open();
    await first;
    await expect(next).rejects.toThrow('the session store failed');
    a.link.before = b.link.before = undefined;
    expect(reads).toBeLessThan(100);
    expect((await session.prompt('end')).text).toBe('<3>');
    expect(await outline(session)).toContain('one');
  });

  it('count against sessions.maxBytes', async () => {
    const { go, first, sendAndCancel } = await behindTurn({ sessions: { maxBytes: 5_000_000 } });
    for (let i = 0; i < 2; i++) await sendAndCancel(MB);
    await expect(sendAndCancel(MB)).rejects.toMatchObject({ status: 429 });
    go.open();
    expect((await first).stopReason).toBe('end_turn');
  });

  it("and an empty one that runs gets nothing of the earlier turn's text", async () => {
    const go = gate();
    const onPrompt = async (_, { text }) => (await go, `answer to "${text}"`);
    const { mine } = await replica(memoryStore(), { onPrompt });
    const session = await mine.create({ cwd: '/work' });
    const turns = [session.prompt('one'), session.prompt([])];
    await session.questions();
    await setTimeout(20);
    go.open();
    expect((await Promise.all(turns)).map(({ text }) => text)).toEqual([
      'answer to "one"',
      'answer to ""',
    ]);
  });
});

it.each(['acquire', 'get'])(
  'takes a follow-up once, and answers it, though one %s fails',
  async (call) => {
    const [running, failed] = [gate(), gate()];
    const taken = [];
    const [a, b] = await pair('memory', {
      promptOptions: { whenBusy: 'steer' },
      async onPrompt(_, turn) {
        running.open();
        await expect.poll(async () => taken.push(...(await turn.takeFollowUps()))).toBe(1);
        await failed;
      },
    });
    const [peer, other] = [await a.as('ada'), await b.as('ada')];
    const id = await peer.newSession();
    await other.load(id);
    const turn = peer.prompt(id, 'one');
    await running;
    let isSent = false;
    let failures = call === 'get' ? 3 : 1;
    b.link.before = (name, _to, text) => {
      isSent ||= name === 'send' && text.includes('"submit"');
      if (!isSent || name !== call || (call === 'get' && taken.length === 0) || failures-- <= 0)
        return;
      if (failures === 0) failed.open();
      throw new Error('down');
    };
    expect(await Promise.all([other.prompt(id, 'pay'), turn])).toEqual(
      Array(2).fill({ stopReason: 'end_turn' }),
    );
    expect(taken).toHaveLength(1);
  },
);

it('runs the retry of a keyed prompt that failed with the store as it waited', async () => {
  const [ran, release] = [[], gate()];
  const onPrompt = (_, { text }) => (ran.push(text) === 1 ? release : undefined);
  const a = await replica(memoryStore(), { onPrompt }, { protocolVersions: [1, 2] });
  const peer = await a.connect({ user: { id: 'ada' }, version: 2 });
  const id = await peer.newSession();
  const pay = () => peer.submit(id, 'pay', { idempotencyKey: 'key' });
  await peer.submit(id, 'wait');
  const first = pay();
  await expect
    .poll(async () => JSON.parse((await a.link.store.get({ agent: 'test', id })).data).waiting)
    .toHaveLength(1);
  a.link.before = () => Promise.reject(new Error('down'));
  release.open();
  await expect(first).rejects.toThrow('the session store failed');
  a.link.before = undefined;
  await pay();
  await expect.poll(() => ran).toEqual(['wait', 'pay']);
});

it('runs a keyed prompt again that a dead replica never ran, but not in a fork', async () => {
  const ran = [];
  const onPrompt = (_, { text }) => (ran.push(text) === 1 ? gate() : undefined);
  const [a, b] = await pair(
    'memory',
    { onPrompt },
    { protocolVersions: [1, 2], shutdownTimeout: 0, cancelGrace: 0 },
  );
  const [peer, other] = await Promise.all(
    [a, b].map((it) => it.connect({ user: { id: 'ada' }, version: 2 })),
  );
  const id = await peer.newSession();
  const pay = (client, sessionId) => client.submit(sessionId, 'pay', { idempotencyKey: 'key' });
  await peer.submit(id, 'wait');
  pay(peer, id).catch(() => {});
  await expect
    .poll(async () => JSON.parse((await b.link.store.get({ agent: 'test', id })).data).waiting)
    .toHaveLength(1);
  a.link.pause();
  await a.link.expire();
  await other.resume(id);
  await pay(other, id);
  await other.prompt(id, 'after');
  const { sessionId } = await other.request('session/fork', { sessionId: id, cwd: '/work' });
  await pay(other, sessionId);
  await other.prompt(sessionId, 'last');
  expect(ran).toEqual(['wait', 'pay', 'after', 'last']);
});

it('runs the repeat of a keyed prompt whose first connection goes while it waits', async () => {
  const [ran, release] = [[], gate()];
  const onPrompt = (_, { text }) => (ran.push(text) === 1 ? release : undefined);
  const a = await replica(memoryStore(), { onPrompt }, { protocolVersions: [1, 2] });
  const connect = () => a.connect({ user: { id: 'ada' }, version: 2 });
  const [peer, other] = [await connect(), await connect()];
  const id = await peer.newSession();
  const pay = (client) => client.submit(id, 'pay', { idempotencyKey: 'key' });
  const data = async () => (await a.link.store.get({ agent: 'test', id })).data;
  await peer.submit(id, 'wait');
  pay(peer).catch(() => {});
  await expect.poll(async () => JSON.parse(await data()).waiting).toHaveLength(1);
  await other.resume(id);
  const repeat = pay(other);
  await setTimeout(50);
  peer.close();
  await setTimeout(50);
  release.open();
  await repeat;
  await expect.poll(() => ran).toEqual(['wait', 'pay']);
});

it("with no store, keeps a follow-up from another connection's turn", async () => {
  const release = gate();
  const { peer, connect } = await serve({
    promptOptions: { whenBusy: 'steer' },
    onLoadSession() {},
    async onPrompt(_, turn) {
      await turn.sendThought('…');
      await release;
      return [turn, ...(await turn.takeFollowUps())].map(({ text }) => text).join('+');
    },
  });
  const [id, other] = [await peer.newSession(), await connect()];
  await other.load(id);
  const answers = [peer.ask(id, 'first'), setTimeout(20).then(() => other.ask(id, 'second'))];
  await setTimeout(100);
  release.open();
  expect(await Promise.all(answers)).toEqual(['first', 'second']);
});
