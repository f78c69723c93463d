import { ForbiddenException } from '@nestjs/common';
import { memoryStore } from 'nestjs-acp';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { agentOf } from '../agent/support.js';
import { elapse } from '../sessions/random-world.js';
import { emptyStore, lazyPostgres, STORES } from '../sessions/support.js';
import { gate, startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import { conversation, lastLine, linesOf, questionIn, replica } from './support.js';

const postgres = lazyPostgres();
const UNANSWERED = { handlers: { 'session/request_permission': never } };

/** Asks, and then says what came of it. Prompts that begin with "quick" don't ask. */
async function asking(turn) {
  if (turn.text.startsWith('quick')) return `${turn.text} in attempt ${turn.attempt}`;
  await turn.sendMessage('Asking. ');
  await turn.tool({ title: 'Deploy', permission: true }, () => {});
  return 'Done.';
}
const ANSWERED = [
  'user: go',
  'agent: Asking. ',
  'Deploy: completed',
  'agent: Done.',
  'end: end_turn',
];

/** A turn that a shutdown has parked, and the app that came after. */
async function parked({ open = sharedMemory(), handler = asking, ...options }: any = {}) {
  const first = await conversation(handler, { store: open(), client: UNANSWERED, ...options });
  const answer = first.peer.prompt(first.id, 'go');
  const question = await questionIn(first, first.id);
  await options.before?.(first);
  await first.close();
  const attempts = [];
  const next = await replica(
    open(),
    (turn) => (attempts.push(turn.attempt), handler(turn)),
    options,
  );
  const { id, peer } = first;
  return { ...next, first: peer, id, answer, question, attempts, session: await next.mine.get(id) };
}

function sharedMemory() {
  const store = memoryStore();
  return () => store;
}

describe.each(STORES)('on %s', (kind) => {
  it('a question is answered after every process has been down', async () => {
    const app = await parked({ open: await emptyStore(kind, postgres) });
    expect((await app.mine.list()).sessions).toMatchObject([{ status: 'waiting' }]);
    expect(app.attempts).toEqual([]);
    await app.session.answer(app.question.id, true);
    await expect.poll(() => linesOf(app, app.id)).toEqual(ANSWERED);
    expect(app.attempts).toEqual([2]);
  });

  it('only one of several replicas takes each turn that a dead one has left', async () => {
    const open = await emptyStore(kind, postgres);
    const resumed = [];
    const handler = (turn) => (turn.attempt === 1 ? never() : void resumed.push(turn.session.id));
    const doomed = await conversation(handler, { store: open(), shutdownTimeout: 0 });
    const ids = await Promise.all(Array.from({ length: 12 }, () => doomed.peer.newSession()));
    const [survivor] = await Promise.all([1, 2, 3].map(() => replica(open(), handler)));
    for (const id of ids) void doomed.peer.prompt(id, 'go');
    for (const id of ids) await expect.poll(() => linesOf(survivor, id)).toEqual(['user: go']);
    await doomed.die();
    for (const id of ids) await expect.poll(() => lastLine(survivor, id)).toBe('end: end_turn');
    expect([resumed.length, new Set(resumed)]).toEqual([ids.length, new Set(ids)]);
  });
});

describe('a parked turn', () => {
  it('left its prompt unanswered, since any answer would say that it is over', async () => {
    const { first, answer } = await parked();
    await expect(answer).rejects.toThrow(/closed/i);
    expect(first.wire.filter(({ error }) => error)).toEqual([]);
  });

  it.each([1, 2])(
    'is running for a version %i client that opens it, which is asked',
    async (version) => {
      const app = await parked({ protocolVersions: [1, 2] });
      const peer = await app.as('ada', { version });
      const replayFrom = { type: 'start' };
      await (version === 1
        ? peer.load(app.id)
        : peer.request('session/resume', { sessionId: app.id, cwd: '/work', replayFrom }));
      await expect.poll(() => linesOf(app, app.id)).toEqual(ANSWERED);
      await expect.poll(() => peer.text()).toBe('Asking. Done.');
      const states = peer.updates('state_update').map(({ state }) => state);
      if (version === 2) expect(states.filter((it) => it === 'idle')).toEqual([states.at(-1)]);
    },
  );

  const CANCELLED = ['user: go', 'agent: Asking. ', 'Deploy: notRun', 'end: cancelled'];

  it('is cancelled with no call of its handler, and its question is then too late', async () => {
    const app = await parked();
    await app.session.cancel();
    expect([await linesOf(app, app.id), app.attempts]).toEqual([CANCELLED, []]);
    await expect(app.sessions.answer(app.question.id, true)).rejects.toMatchObject({ status: 409 });
    expect((await app.mine.list()).sessions).toMatchObject([{ status: 'idle' }]);
  });

  it("is cancelled by a client's close", async () => {
    const app = await parked();
    const peer = await app.as('ada', UNANSWERED);
    await peer.load(app.id);
    await peer.request('session/close', { sessionId: app.id });
    expect(await linesOf(app, app.id)).toEqual(CANCELLED);
  });

  it('goes on in the origin alone after a fork', async () => {
    const app = await parked();
    const params = { sessionId: app.id, cwd: '/work', mcpServers: [] };
    const { sessionId: fork } = await (await app.as('ada')).request('session/fork', params);
    await app.sessions.answer(app.question.id, true);
    await expect.poll(() => linesOf(app, app.id)).toEqual(ANSWERED);
    expect(await linesOf(app, fork)).toEqual(CANCELLED);
  });

  it.each([
    ['deleted', (app) => app.session.delete()],
    ['erased', (app) => app.sessions.erase({ id: 'ada' })],
  ])('ends when its session is %s', async (_, remove) => {
    const events = [];
    const app = await parked({ onEvent: (event) => void events.push(event) });
    await remove(app);
    await expect
      .poll(() => events.map(({ type }) => type))
      .toEqual(['question', 'turnEnd', 'delete']);
    await expect(app.sessions.answer(app.question.id, true)).rejects.toMatchObject({ status: 404 });
    expect(app.attempts).toEqual([]);
  });

  it('is no idle session to retention', async () => {
    const app = await parked({ sessions: { retention: 200 } });
    const idle = await app.mine.create({ cwd: '/work' });
    await expect.poll(() => app.mine.get(idle.id).catch(({ status }) => status)).toBe(404);
    expect(await app.session.questions()).toHaveLength(1);
  });

  it('is cancelled when its question expires, and the next prompt runs', async () => {
    const events = [];
    const app = await parked({
      sessions: { questionTimeout: 1000 },
      onEvent: (event) => void events.push(event),
      before: async ({ session }) => void session.prompt('quick'),
    });
    const ends = () => events.flatMap(({ stopReason }) => stopReason ?? []);
    await expect.poll(ends).toEqual(['cancelled', 'end_turn']);
    expect((await linesOf(app, app.id)).slice(0, 5)).toEqual([...CANCELLED, 'user: quick']);
  });

  it('keeps the prompts behind it, whole and in order', async () => {
    const seen = [];
    const image = { type: 'image', data: 'AAAA', mimeType: 'image/png' };
    const prompt = [{ type: 'text', text: 'quick 1' }, image];
    const app = await parked({
      handler: (turn) => (seen.push([turn.content, turn.session.cwd]), asking(turn)),
      promptOptions: { whenBusy: 'queue', image: true },
      async before({ as, id, session, store }) {
        const other = await as('ada', UNANSWERED);
        await other.load(id, { cwd: '/other' });
        void other.prompt(id, prompt);
        const waiting = async () =>
          JSON.parse((await store.get({ agent: 'test', id })).data).waiting;
        await expect.poll(waiting).toHaveLength(1);
        void session.prompt('quick 2');
        await expect.poll(waiting).toHaveLength(2);
      },
    });
    await app.session.answer(app.question.id, true);
    await expect.poll(() => linesOf(app, app.id)).toHaveLength(ANSWERED.length + 6);
    expect((await linesOf(app, app.id)).filter((it) => it.includes('attempt'))).toEqual([
      'agent: quick 1 in attempt 1',
      'agent: quick 2 in attempt 1',
    ]);
    expect(seen).toContainEqual([prompt, '/other']);
  });

  it('makes way for a prompt that interrupts', async () => {
    const app = await parked({ promptOptions: { whenBusy: 'interrupt' } });
    await app.session.prompt('quick');
    expect((await linesOf(app, app.id)).slice(3, 6)).toEqual([
      'end: cancelled',
      'user: quick',
      'agent: quick in attempt 1',
    ]);
  });

  it.each([
    ['nobody', () => undefined, 'did not give its user'],
    ['a refusal', () => Promise.reject(new ForbiddenException('Ada has left')), 'Ada has left'],
  ])('fails if findUser gives %s', async (_, findUser, message) => {
    const app = await parked({ sessions: { findUser } });
    await app.session.answer(app.question.id, true);
    await expect.poll(() => lastLine(app, app.id)).toContain(message);
    expect(app.attempts).toEqual([]);
  });
});

describe('with time', () => {
  const fakeTime = () =>
    vi.useFakeTimers({
      toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'],
    });
  afterEach(() => void vi.useRealTimers());
  const leaseOf = async ({ store, id }) => (await store.get({ agent: 'test', id })).lease;

  it('a turn is parked 30 s after its last client has gone, and frees its place', async () => {
    fakeTime();
    const app = await conversation(asking, { client: UNANSWERED, limits: { turns: 1 } });
    void app.peer.prompt(app.id, 'go');
    await elapse(40_000);
    app.peer.close();
    await elapse(29_000);
    expect(await leaseOf(app)).not.toBeNull();
    await elapse(1500);
    expect(await leaseOf(app)).toBeNull();

    const other = await app.mine.create({ cwd: '/work' });
    expect((await other.prompt('quick')).stopReason).toBe('end_turn');
    await app.session.answer((await app.session.questions())[0].id, true);
    await elapse(100);
    expect(await linesOf(app, app.id)).toEqual(ANSWERED);
  });

  it('a turn is not parked while a step runs, and needs no client', async () => {
    fakeTime();
    const finish = gate();
    const app = await conversation(
      (turn) =>
        Promise.all([turn.step('slow', () => finish), turn.askPermission('Deploy')]).then(String),
      { sessions: { detachedTimeout: 1000 } },
    );
    app.peer.close();
    void app.session.prompt('go');
    await elapse(40_000);
    expect(await leaseOf(app)).not.toBeNull();
    finish.open();
    await elapse(30_000);
    expect([await leaseOf(app), await app.session.questions()]).toMatchObject([null, [{}]]);
  });

  it('a turn waits for a findUser that is down, and for a place among the turns', async () => {
    fakeTime();
    let isDown = true;
    const findUser = (id) => (isDown ? Promise.reject(new Error('down')) : { id });
    const busy = gate();
    const app = await conversation((turn) => (turn.text === 'busy' ? busy : asking(turn)), {
      sessions: { findUser },
      limits: { turns: 1 },
    });
    app.peer.close();
    void app.session.prompt('go');
    await elapse(31_000);
    void (await app.mine.create({ cwd: '/work' })).prompt('busy');
    await app.session.answer((await app.session.questions())[0].id, true);
    await elapse(7000);
    isDown = false;
    await elapse(7000);
    expect(await lastLine(app, app.id)).toBe('Deploy: pending');
    busy.open();
    await elapse(7000);
    expect(await linesOf(app, app.id)).toEqual(ANSWERED);
    expect(app.logs.join()).toMatch(/will be tried again.*down.*Too many running turns/s);
  });

  it('a turn goes on after the store was down, and its client sees no error', async () => {
    fakeTime();
    let isDown = false;
    const app = await conversation(async (turn) => {
      await turn.sendMessage('one ');
      await turn.step('break it', () => void (isDown = turn.attempt === 1), { repeatable: true });
      return 'two';
    });
    app.link.before = () => (isDown ? Promise.reject(new Error('down')) : undefined);
    const answer = app.peer.prompt(app.id, 'go');
    await elapse(60_000);
    isDown = false;
    await elapse(2000);
    expect([await answer, app.peer.text()]).toEqual([{ stopReason: 'end_turn' }, 'one two']);
  });
});

describe('crashes', () => {
  /** Kills each replica that runs the turn, `times` over, and gives the last. */
  async function crash(times, handler) {
    const store = memoryStore();
    let reached = gate();
    const onPrompt = async (turn) => {
      await handler(turn);
      if (turn.attempt <= times)
        await turn.step('poison', () => (reached.open(), never()), { repeatable: true });
    };
    let app: any = await conversation(onPrompt, { store, shutdownTimeout: 0 });
    const { id } = app;
    void app.peer.prompt(id, 'go');
    for (let left = times; left > 0; left--) {
      await reached;
      reached = gate();
      await app.die();
      await new Promise((resolve) => setTimeout(resolve, 5));
      app = await replica(store, onPrompt, { shutdownTimeout: 0 });
    }
    await expect.poll(() => lastLine(app, id)).toContain('end: ');
    return lastLine(app, id);
  }

  it('fail a turn after three in a row with no progress', async () => {
    expect(await crash(2, () => {})).toBe('end: end_turn');
    expect(await crash(3, () => {})).toContain('stopped 3 times in a row');
  });

  it("don't fail one that gets further each time", async () => {
    expect(await crash(5, (turn) => turn.step(`step ${turn.attempt}`, () => {}))).toBe(
      'end: end_turn',
    );
  });

  it('fail one that asks the same question beside the step that kills it', async () => {
    expect(
      await crash(3, (turn) => void turn.askPermission({ title: 'Go', approver: 'managers' })),
    ).toContain('3 times');
  });

  it("don't fail one that only waits for an answer", async () => {
    const store = memoryStore();
    const first = await conversation(asking, { store, client: UNANSWERED });
    void first.peer.prompt(first.id, 'go');
    let [app, peer]: any[] = [first, first.peer];
    for (let left = 4; left > 0; left--) {
      await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(1);
      await expect
        .poll(async () => (await store.get({ agent: 'test', id: first.id })).data)
        .toContain('"crashes":0');
      await app.die();
      app = await replica(store, asking);
      peer = await app.as('ada', left > 1 ? UNANSWERED : {});
      await peer.load(first.id);
    }
    await expect.poll(() => linesOf(app, first.id)).toEqual(ANSWERED);
  });

  it("don't include hand-overs", async () => {
    const app = await conversation(async (turn) => {
      if (turn.attempt < 10) await app.restart({ crash: true }).then(never);
    });
    expect(await app.peer.prompt(app.id, 'go')).toEqual({ stopReason: 'end_turn' });
  });
});

it('a turn that streams without a pause lets the event loop run', async () => {
  const { peer, id } = await conversation(async (turn) => {
    let [sends, hasYielded] = [0, false];
    setImmediate(() => (hasYielded = true));
    // oxlint-disable-next-line no-unmodified-loop-condition
    for (; !hasYielded; sends++) await turn.sendMessage('.');
    return `${sends}`;
  });
  expect(Number((await peer.ask(id, 'go')).replaceAll('.', ''))).toBeLessThan(1000);
});

describe('the start', () => {
  const start = (acp, promptOptions = { resumable: true }) =>
    startApp({ acp: { agents: { test: agentOf({ promptOptions }) }, ...acp } });

  it("takes up a factory's turn, though nothing tells that its agent is resumable", async () => {
    const [store, attempts] = [memoryStore(), []];
    const onPrompt = (_, turn) => (attempts.push(turn.attempt) > 1 ? undefined : never());
    const agents = { test: () => agentOf({ onPrompt, promptOptions: { resumable: true } }) };
    const options = { agents, sessions: { store, anonymous: true }, shutdownTimeout: 0 };
    const first = await start(options);
    const peer = await first.connect();
    void peer.prompt(await peer.newSession(), 'go');
    await expect.poll(() => attempts).toEqual([1]);
    await first.close();
    await start(options);
    await expect.poll(() => attempts, { timeout: 3000 }).toEqual([1, 2]);
  });

  it('needs a store, and findUser unless all sessions are anonymous', async () => {
    const store = memoryStore();
    await expect(start({})).rejects.toThrow('`resumable` needs a session store. Set the option');
    await expect(start({ sessions: { store } })).rejects.toThrow('`sessions.findUser`');
    const anonymous = { sessions: { store, anonymous: true } };
    await expect(start({ ...anonymous, identify: () => 'ada' })).rejects.toThrow('findUser');
    const peer = await (await start(anonymous)).connect({ user: { id: 'ada' } });
    await expect(peer.prompt(await peer.newSession(), 'go')).rejects.toThrow('findUser');
  });
});
