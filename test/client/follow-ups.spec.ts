import { AcpAgentBuilder, AcpCapabilityError, memoryStore } from 'nestjs-acp';
import { createTestClient, FakeAgent } from 'nestjs-acp/testing';
import { filter, firstValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startApp } from '../support/app.js';
import { startProxy } from '../support/cuttable-proxy.js';
import { chunk, connect, cwd, gate, open, rawAgent, script, textOf } from './support.js';

const queue = { whenBusy: 'queue' } as const;
const STEERS = { _meta: { steering: { supported: true } } };

describe("whenBusy: 'queue'", () => {
  it('runs prompts one after another, each with its own result, past a failure', async () => {
    const { session } = await open('websocket');
    const prompts = [script(['count', 50]), script(['fail', 429, 'Quota']), 'c', 'd'];
    const turns = prompts.map((prompt) => session.prompt(prompt, queue));
    await expect(session.prompt('e')).rejects.toMatchObject({ code: -32600 });
    expect(await Promise.allSettled(turns)).toMatchObject([
      { value: { text: expect.stringMatching(/^0 .* 49 $/) } },
      { reason: { code: 429 } },
      { value: { text: 'Echo: c' } },
      { value: { text: 'Echo: d' } },
    ]);
  });

  it('lets one waiting prompt be cancelled, which keeps the order of the others', async () => {
    const { agent, session } = await open('websocket');
    const first = session.prompt(script(['untilCancelled']));
    const [second, third] = [session.prompt('b', queue), session.prompt('c', queue)];
    second.cancel();
    expect((await second).stopReason).toBe('cancelled');
    await expect.poll(() => agent.methods().slice(2)).toEqual(['session/prompt']);
    first.cancel();
    expect((await third).text).toBe('Echo: c');
    expect(agent.calls('session/prompt')).toHaveLength(2);
  });

  it.each(['cancel', 'close'])('ends every waiting prompt on %s()', async (method) => {
    const { agent, session } = await open('websocket');
    const turns = [script(['untilCancelled']), 'b', 'c'].map((it) => session.prompt(it, queue));
    await session[method]();
    expect((await Promise.all(turns)).map((it) => it.stopReason)).toEqual(
      Array(3).fill('cancelled'),
    );
    expect(agent.calls('session/prompt')).toHaveLength(1);
  });

  it('goes on with a new process after the one before it died', async () => {
    const { session } = await open('subprocess');
    const [first, second] = [session.prompt(script(['exit', 1, ''])), session.prompt('b', queue)];
    await expect(first).rejects.toThrow('exited with code 1');
    expect((await second).text).toBe('Echo: b');
  });
});

describe('steer()', () => {
  async function steering(answer, greeting: object = STEERS) {
    const end = gate();
    const agent = await rawAgent(
      {
        'session/prompt': async ({ prompt: [{ text }] }, { update }) => {
          await update(chunk(text));
          if (text === 'bad') throw { code: 500, message: 'Broken' };
          if (text === 'first') await end.opened;
          return { stopReason: 'end_turn' };
        },
        'session/cancel': () => end.open(),
        '_session/steering': answer,
      },
      greeting,
    );
    const client = await connect(agent.transport);
    const session = await client.newSession({ cwd });
    const prompts = () => agent.calls('session/prompt').map(({ prompt }) => prompt[0].text);
    return { agent, client, session, end, prompts, turn: session.prompt('first') };
  }

  it.each([
    ['injected', 'injected'],
    ['startedNewTurn', 'queued'],
  ])('sends no prompt after the outcome %s', async (outcome, result) => {
    const { agent, session, end, prompts } = await steering(() => ({ outcome }));
    expect(await session.steer('more')).toBe(result);
    end.open();
    await session.prompt('last', queue);
    expect(prompts()).toEqual(['first', 'last']);
    expect(agent.calls('_session/steering')).toEqual([
      {
        sessionId: session.id,
        prompt: [{ type: 'text', text: 'more' }],
        _meta: { steering: { idleBehavior: 'promptRequired' } },
      },
    ]);
  });

  it.each([
    ['has just finished', () => ({ outcome: 'promptRequired' }), STEERS],
    ['lacks the method that it advertised', undefined, STEERS],
    ["can't steer", () => ({ outcome: 'injected' }), {}],
  ])('runs the content as a turn when the agent %s', async (_name, answer, greeting) => {
    const { client, session, end, prompts } = await steering(answer, greeting);
    const queued = gate();
    expect(await session.steer('bad')).toBe('queued');
    expect(await session.steer('more', { onQueued: queued.open })).toBe('queued');
    end.open();
    expect((await queued.opened).text).toBe('more');
    expect([prompts(), client.logs]).toEqual([['first', 'bad', 'more'], ['Broken']]);
  });

  it('starts no turn for a follow-up that came before a cancel', async () => {
    const { session, end, prompts } = await steering(async () => {
      await end.opened;
      return { outcome: 'promptRequired' };
    });
    const steered = session.steer('more');
    session.cancel();
    await steered;
    await session.prompt('last');
    expect(prompts()).toEqual(['first', 'last']);
  });

  it('keeps its place while the agent decides, and is not overtaken once it waits', async () => {
    const decided = gate();
    const { agent, session, end, prompts } = await steering(async () => {
      await decided.opened;
      return { outcome: 'promptRequired' };
    });
    const steered = session.steer('a');
    const later = session.prompt('b', queue);
    decided.open();
    expect([await steered, await session.steer('c')]).toEqual(['queued', 'queued']);
    end.open();
    await Promise.all([later, session.prompt('d', queue)]);
    expect(prompts()).toEqual(['first', 'a', 'b', 'c', 'd']);
    expect(agent.calls('_session/steering')).toHaveLength(1);
  });

  it("rejects when another client's cancel ends the offer, and not at its own", async () => {
    const { session, turn, prompts } = await steering(() => {
      throw { code: -32800, message: 'Request cancelled' };
    });
    await expect(session.steer('theirs')).rejects.toMatchObject({ code: -32800 });
    const queued = gate();
    const steered = session.steer('ours', { onQueued: queued.open });
    turn.cancel();
    expect([await steered, (await queued.opened).stopReason]).toEqual(['queued', 'cancelled']);
    expect(prompts()).toEqual(['first']);
  });

  it('passes through an agent that delegates, to a fake one that steers', async () => {
    const fake = new FakeAgent({ whenBusy: 'steer' }).reply(async (turn) => {
      await turn.sendMessage('Go on. ');
      let taken = [];
      await expect.poll(async () => (taken = await turn.takeFollowUps())).toHaveLength(1);
      return `Took ${taken[0].text}`;
    });
    const inner = fake.createClient();
    onTestFinished(() => inner.close());
    const front = new AcpAgentBuilder()
      .onPrompt(async (_, turn) => turn.delegate(await inner.newSession({ cwd })), {
        whenBusy: 'steer',
      })
      .build();
    const client = await createTestClient((await startApp({ acp: { agents: { front } } })).app);
    const turn = client.prompt('first');
    await firstValueFrom(turn.updates$);
    expect(await client.steer('more')).toBe('injected');
    expect((await turn).text).toBe('Go on. Took more');
    expect(fake.prompts).toHaveLength(1);
  });
});

describe.each([1, 2])("with this package's agent, in version %i", (version) => {
  /** An agent whose first turn waits for `take` to take its follow-ups, and then for `end`. */
  async function steerable({ delegates = false } = {}) {
    const [take, end, seen] = [gate(), gate(), []];
    async function* work(_, turn) {
      seen.push(turn.text);
      if (turn.text === 'one') {
        yield 'Working. ';
        await take.opened;
        for (const { text } of await turn.takeFollowUps())
          yield `took ${(seen.push(text), text)}, `;
        yield 'done: ';
        await end.opened;
      }
      yield `answer to ${turn.text}`;
      return { stopReason: 'end_turn', _meta: { 'nestjs-acp/output': turn.text } };
    }
    const serve = async (onPrompt) => {
      const only = new AcpAgentBuilder().onPrompt(onPrompt, { whenBusy: 'steer' }).build();
      const sessions = { store: memoryStore(), anonymous: true };
      const acp = { agents: { only }, sessions, protocolVersions: [1, 2], shutdownTimeout: 0 };
      const { address } = await startApp({ acp, platform: 'express' });
      const proxy = await startProxy(address);
      const options = { protocolVersions: [version] };
      const client = await connect({ url: proxy.url.replace('http', 'ws') }, options);
      return { address, proxy, client, session: await client.newSession({ cwd }) };
    };
    const inner = await serve(work);
    const front = delegates ? await serve((_, turn) => turn.delegate(inner.session)) : inner;
    const turn = front.session.prompt('one');
    const says = (text) =>
      firstValueFrom(turn.updates$.pipe(filter((it) => textOf(it)?.includes(text))));
    await says('Working. ');
    /** Resolves when the agent has had what was sent before. */
    const arrived = async () => {
      await new Promise(setImmediate);
      await front.client.ping();
      await inner.client.ping();
    };
    return { ...front, turn, take, end, seen, says, arrived };
  }

  it.each([false, true])(
    'a follow-up behind the last takeFollowUps() gets a turn of its own, with delegate(): %s',
    async (delegates) => {
      const { session, turn, take, end, says, arrived } = await steerable({ delegates });
      take.open();
      await says('done: ');
      const queued = gate();
      const steered = session.steer('two', { onQueued: queued.open });
      await arrived();
      const third = session.prompt('three', queue);
      end.open();
      expect(await steered).toBe('queued');
      expect([await turn, await queued.opened, await third].map(({ text }) => text)).toEqual([
        'Working. done: answer to one',
        'answer to two',
        'answer to three',
      ]);
    },
  );

  it('a follow-up is taken back by its signal, and the others are taken in order', async () => {
    const { session, turn, take, end, seen, arrived } = await steerable();
    const abort = new AbortController();
    const steered = ['a', 'b', 'c'].map((text) =>
      session.steer(text, text === 'b' ? { signal: abort.signal } : {}),
    );
    await arrived();
    abort.abort();
    await steered[1];
    take.open();
    end.open();
    expect(await Promise.all(steered)).toEqual(['injected', 'queued', 'injected']);
    expect((await turn).output).toBe('one');
    await session.prompt('last', queue);
    expect(seen).toEqual(['one', 'a', 'c', 'last']);
  });

  it.each(['on its way', 'waiting', 'taken'])(
    'a follow-up that is %s when the connection drops runs once',
    async (when) => {
      const { session, proxy, turn, take, end, seen, says, arrived } = await steerable();
      if (when === 'on its way') proxy.state = 'deaf';
      const steered = session.steer('two');
      if (when !== 'on its way') await arrived();
      // The agent takes it before it has heard of the drop.
      if (when === 'taken') take.open();
      proxy.cut();
      if (when === 'taken') await expect.poll(() => seen).toContain('two');
      proxy.state = 'up';
      await session.rename('Back').catch(() => session.rename('Back'));
      await arrived();
      take.open();
      await says('done: ');
      end.open();
      expect(await steered).toBe('injected');
      expect(await turn).toMatchObject({
        text: 'Working. took two, done: answer to one',
        output: 'one',
      });
      await session.prompt('last', queue);
      expect(seen).toEqual(['one', 'two', 'last']);
    },
  );

  it("a turn whose answer the agent has forgotten fails, and doesn't run again", async () => {
    const { session, address, proxy, turn, take, end, seen } = await steerable();
    const other = await connect({ url: `ws://${address}/acp` });
    const theirs = await other.loadSession({ sessionId: session.id, cwd });
    proxy.cut();
    take.open();
    end.open();
    await expect.poll(async () => (await theirs.prompt('x', queue)).text).toBe('answer to x');
    for (let i = 0; i < 20; i++) await theirs.prompt('x');
    proxy.state = 'up';
    await expect(turn).rejects.toThrow('The turn ran');
    expect(seen.filter((text) => text === 'one')).toHaveLength(1);
  });
});

describe('two clients of one stored session', () => {
  async function shared(work, options = {}, watching = {}) {
    const only = new AcpAgentBuilder().onPrompt((_, turn) => work(turn)).build();
    const acp = {
      agents: { only },
      sessions: { store: memoryStore() },
      identify: () => ({ id: 'a' }),
    };
    const { address } = await startApp({ acp, platform: 'express' });
    const transport = { url: `ws://${address}/acp` };
    const [client, watcher] = [
      await connect(transport, options),
      await connect(transport, watching),
    ];
    const session = await client.newSession({ cwd });
    const watched = await watcher.loadSession({ sessionId: session.id, cwd });
    return { client, watcher, session, watched };
  }
  const asking = async (turn) => ((await turn.askPermission('Deploy')) ? 'Allowed' : 'Refused');

  it("a queued prompt waits for the other's turn, and gets none of its updates", async () => {
    const end = gate();
    const { watcher, session, watched } = await shared(async function* ({ text }) {
      yield `${text} 1, `;
      if (text === 'first') await end.opened;
      yield `${text} 2`;
    });
    const first = session.prompt('first');
    await firstValueFrom(first.updates$);
    await expect(watched.prompt('refused')).rejects.toMatchObject({ code: -32600 });
    const second = watched.prompt('second', queue);
    await watcher.ping();
    end.open();
    expect([(await first).text, (await second).text]).toEqual([
      'first 1, first 2',
      'second 1, second 2',
    ]);
  });

  it.each(['has no handler', 'closes'])('a watcher that %s refuses nothing', async (how) => {
    const [answer, asked, watcherAsked] = [gate(), gate(), gate()];
    const onPermission = () => (asked.open(), answer.opened);
    const hanging = { onPermission: () => (watcherAsked.open(), new Promise(() => {})) };
    const { watcher, session } = await shared(
      asking,
      { onPermission },
      how === 'closes' ? hanging : {},
    );
    const turn = session.prompt('x');
    await asked.opened;
    // The answer to the second ping is behind the watcher's own answer.
    if (how === 'closes') await watcherAsked.opened.then(() => watcher.close());
    else await watcher.ping().then(() => watcher.ping());
    answer.open(true);
    expect((await turn).text).toBe('Allowed');
  });

  it('the one that prompted still rejects when nobody can answer', async () => {
    const { session } = await shared(asking);
    expect((await session.prompt('x')).text).toBe('Refused');
  });

  it('either renames it for both', async () => {
    const { client, watcher, session, watched } = await shared(() => 'Hi');
    expect([await session.rename('Deploy'), session.title]).toEqual(['Deploy', 'Deploy']);
    await expect.poll(() => watched.title).toBe('Deploy');
    await watched.close();
    await watcher.renameSession(session.id, 'Rollback');
    expect(await client.listSessions()).toMatchObject([{ title: 'Rollback' }]);
    await expect(client.renameSession('missing', 'x')).rejects.toMatchObject({ code: -32002 });
  });
});

it("doesn't rename where the agent can't", async () => {
  const { session } = await open('websocket');
  await expect(session.rename('x')).rejects.toBeInstanceOf(AcpCapabilityError);
});
