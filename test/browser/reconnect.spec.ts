import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { startProxy } from '../support/cuttable-proxy.js';
import {
  agentWith,
  asked,
  chunk,
  converse,
  echo,
  linesOf,
  open,
  scriptedAgent,
  serve,
  settled,
  shows,
  tabStorage,
  until,
} from './support.js';

const offline = (session) => until<any>(session, ({ isConnected }) => !isConnected);
const said = (session) => linesOf(session).filter((line) => line[0] !== '[');

function counting() {
  const prompts: string[] = [];
  return { prompts, handler: (_, turn) => (prompts.push(turn.text), echo(_, turn)) };
}

describe('a cut connection', () => {
  it('loses and repeats nothing, after whichever messages it comes', async () => {
    const prompts: string[] = [];
    let [count, cuts] = [0, [] as number[]];
    const onMessage = () => cuts.includes(count++) && (proxy.cut(), (proxy.state = 'up'));
    const { proxy, address } = await converse(async function* (_, turn) {
      prompts.push(turn.text);
      for (const word of ['one ', 'two ']) yield await setImmediate(word);
      yield String(await turn.askPermission('Go on?'));
    });
    const property = fc.asyncProperty(
      fc.uniqueArray(fc.nat(24), { minLength: 1, maxLength: 2 }),
      async (at) => {
        cuts = [];
        const agent = await open(proxy.url, { onMessage });
        const session = await agent.newSession();
        [count, cuts, prompts.length] = [0, at, 0];
        session.subscribe(() =>
          session.getSnapshot().questions.forEach(({ id }) => session.answer(id, true)),
        );
        await Promise.all(['a', 'b'].map(session.prompt));
        expect(linesOf(session)).toEqual(
          ['a', 'b'].flatMap((it) => [it, 'one two true', '[end_turn]']),
        );
        expect(prompts).toEqual(['a', 'b']);
        agent.close();
        expect(said(await (await open(`ws://${address}/acp`)).loadSession(session.id))).toEqual(
          said(session),
        );
      },
    );
    await fc.assert(property, {
      seed: 18,
      numRuns: Number(process.env.RUNS ?? 12),
      endOnFailure: true,
    });
  });

  it('sends a prompt that never arrived, and one written meanwhile, with a fresh token', async () => {
    const { prompts, handler } = counting();
    let valid = 'old';
    const identify = ({ headers }) => headers.authorization === `Bearer ${valid}` && { id: 'ada' };
    const { session, agent, proxy } = await converse(
      handler,
      { identify },
      { token: async () => valid },
    );
    proxy.state = 'deaf';
    void session.prompt('Lost');
    proxy.cut();
    expect((await offline(session)).status).toBe('running');
    expect(agent.getSnapshot().status).toBe('reconnecting');
    const [later, listed] = [session.prompt('Later'), agent.listSessions()];
    [valid, proxy.state] = ['new', 'up'];
    await later;
    expect(said(session)).toEqual(['Lost', 'Echo: Lost', 'Later', 'Echo: Later']);
    expect([prompts, (await listed).length]).toEqual([['Lost', 'Later'], 1]);
  });

  it('keeps an open question, and delivers a cancel made meanwhile', async () => {
    const { session, proxy } = await converse((_, turn) =>
      turn.askPermission('May I?').then(String),
    );
    const ended = session.prompt('Go');
    const question = await asked(session);
    proxy.cut();
    expect((await offline(session)).questions).toEqual([question]);
    session.cancel();
    expect(session.getSnapshot()).toMatchObject({ isStopping: true, questions: [] });
    proxy.state = 'up';
    expect(await ended).toMatchObject({ stopReason: 'cancelled' });
    expect(session.getSnapshot().isStopping).toBe(false);
  });

  it('sends a lost answer again, and none for the next question that reads the same', async () => {
    const form = { message: 'Deploy?', requestedSchema: { type: 'object', properties: {} } };
    const answers: string[] = [];
    const { session, proxy } = await converse(async (_, turn) => {
      while (answers.length < 3) answers.push((await turn.elicit(form)).action);
    });
    const ended = session.prompt('Go');
    const first = await asked(session);
    proxy.state = 'deaf';
    session.answer(first.id, true);
    expect(session.getSnapshot()).toMatchObject({ questions: [], answered: [first] });
    proxy.cut();
    proxy.state = 'up';
    // This answer arrives, and the page doesn't learn that.
    const second = await asked(session);
    proxy.state = 'mute';
    session.answer(second.id, true);
    await expect.poll(() => answers).toHaveLength(2);
    proxy.cut();
    proxy.state = 'up';
    const third = await asked(session);
    expect(session.getSnapshot().answered).toEqual([]);
    session.answer(third.id, false);
    await ended;
    expect(answers).toEqual(['accept', 'accept', 'decline']);
  });

  it('drops a question that another page has answered, and leaves that page its file calls', async () => {
    const back = gate();
    const page = (content) => ({
      capabilities: { fs: { readTextFile: true } },
      onRequest: { 'fs/read_text_file': () => ({ content }) },
    });
    const handler = async (_, turn) => {
      await turn.askPermission('May I?');
      return back.then(() => turn.readFile('a'));
    };
    const { session, proxy, address, arrived } = await converse(handler, {}, page('Watcher'));
    const other = await (await open(`ws://${address}/acp`, page('Sender'))).loadSession(session.id);
    void other.prompt('Go');
    await asked(session);
    proxy.cut();
    other.answer((await asked(other)).id, true);
    await until(other, ({ answered }) => answered.length === 0);
    proxy.state = 'up';
    await until(session, ({ questions }) => questions.length === 0);
    await arrived();
    back.open();
    await settled(session);
    expect(said(session)).toEqual(['Go', 'Sender']);
  });

  it.each(['lost', 'accepted'])(
    'gives the turn a follow-up once that was %s before it',
    async (fate) => {
      const taking = gate();
      const steered = async (_, turn) => {
        await turn.sendMessage('Working');
        await taking;
        return `Took ${(await turn.takeFollowUps()).length}`;
      };
      const { session, proxy, arrived } = await converse(agentWith(steered, { whenBusy: 'steer' }));
      void session.prompt('Go');
      await shows(session, 'Working');
      if (fate === 'lost') proxy.state = 'deaf';
      const injected = session.steer('Left');
      if (fate === 'accepted') await arrived();
      proxy.cut();
      await offline(session);
      expect(session.withdraw(session.getSnapshot().unsent[0].id)).toBe(false);
      proxy.state = 'up';
      await until(session, ({ isConnected }) => isConnected);
      await arrived();
      taking.open();
      await settled(session);
      expect([await injected, ...linesOf(session)].join()).toBe(
        'injected,Go,Working,Left,Took 1,[end_turn]',
      );
    },
  );

  it.each([0, 20])(
    'gives a turn its output, and runs it once, behind %i later turns',
    async (turns) => {
      const [end, prompts] = [gate(), [] as string[]];
      const { session, proxy, address } = await converse(async (_, turn) => {
        prompts.push(turn.text);
        await turn.sendMessage('Working');
        await end;
        return { stopReason: 'end_turn', _meta: { 'nestjs-acp/output': 7 } };
      });
      const other = await (await open(`ws://${address}/acp`)).loadSession(session.id);
      const ended = session.prompt('Mine');
      await shows(session, 'Working');
      proxy.cut();
      end.open();
      for (let i = 0; i < turns; i++) await other.prompt('Theirs');
      proxy.state = 'up';
      expect(await ended).toMatchObject({ stopReason: 'end_turn', output: 7 });
      expect(prompts.filter((text) => text === 'Mine')).toHaveLength(1);
    },
  );

  it('is noticed when the socket stays open and silent', async () => {
    const { session, agent, proxy } = await converse(echo);
    const watched = await open(proxy.url, { heartbeat: 200, retry: () => true });
    agent.close();
    const again = await watched.loadSession(session.id);
    proxy.state = 'deaf';
    const ended = again.prompt('Anyone?');
    const { error } = await until(watched, ({ error }) => error);
    proxy.state = 'up';
    await ended;
    expect([error.message, ...said(again)]).toEqual([
      'The server stopped answering.',
      'Anyone?',
      'Echo: Anyone?',
    ]);
  });

  it('returns a prompt that is too large for the server, and goes on', async () => {
    const { session } = await converse(echo, { limits: { messageBytes: 2000 } });
    const [large, small] = ['x'.repeat(3000), 'Hi'].map(session.prompt);
    await expect(large).rejects.toMatchObject({ closeCode: 1009 });
    await small;
    expect(said(session)).toEqual(['Hi', 'Echo: Hi']);
    expect(session.getSnapshot().unsent).toMatchObject([{ status: 'returned' }]);
  });

  it('ends a session that the agent can’t load, and returns what was not delivered', async () => {
    const { session, proxy } = await converse(
      (_, turn) => turn.sendMessage('One.').then(() => new Promise((done) => turn.onCancel(done))),
      { sessions: undefined },
    );
    const results = Promise.allSettled(['Count', 'Next'].map(session.prompt));
    await shows(session, 'One.');
    proxy.cut();
    proxy.state = 'up';
    expect((await results).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
    expect(linesOf(session)).toEqual(['Count', 'One.', '[error]']);
    expect(session.getSnapshot()).toMatchObject({
      status: 'ended',
      unsent: [{ status: 'returned', content: [{ text: 'Next' }] }],
    });
  });

  it('resumes without repeating history or a prompt, and chooses the mode again', async () => {
    const calls: string[] = [];
    const arrived = gate();
    const modes = { currentModeId: 'auto', availableModes: [{ id: 'auto' }, { id: 'ask' }] };
    const { url, cut } = await scriptedAgent(
      {
        'session/new': () => ({ sessionId: 's', modes }),
        'session/resume': (_, { update }) => (update(chunk('agent', 'Earlier')), { modes }),
        'session/set_mode': ({ modeId }) => void calls.push(modeId),
        'session/prompt': ({ prompt: [{ text }] }) => {
          calls.push(text);
          return text === 'Next' ? { stopReason: 'end_turn' } : (arrived.open(), gate());
        },
      },
      { agentCapabilities: { sessionCapabilities: { resume: {} } } },
    );
    const session = await (await open(url)).newSession();
    await session.setMode('ask');
    const [unsure, next] = ['Unsure', 'Next'].map(session.prompt);
    await arrived;
    cut();
    await expect(unsure).rejects.toThrow('may not have reached');
    await next;
    expect(calls).toEqual(['ask', 'Unsure', 'ask', 'Next']);
    expect(said(session)).toEqual(['Next']);
  });

  it('waits for a new sign-in where the agent has its own', async () => {
    const helper = agentWith(
      echo,
      {},
      { authMethods: [{ id: 'ada', name: 'Ada' }], requireAuth: true },
    );
    helper.onAuthenticate(({ methodId }, context) => void (context.user = { id: methodId }));
    const { address } = await serve(helper);
    const proxy = await startProxy(address);
    const agent = await open(proxy.url);
    await expect(agent.newSession()).rejects.toMatchObject({ code: -32000 });
    await agent.authenticate('ada');
    const session = await agent.newSession();
    proxy.cut();
    await offline(session);
    const ended = session.prompt('Hi');
    proxy.state = 'up';
    await until(agent, ({ authError }) => authError);
    await agent.authenticate('ada');
    await ended;
    expect(said(session)).toEqual(['Hi', 'Echo: Hi']);
  });
});

describe('a reload', () => {
  it('sends what was undelivered, once, and follows the running turn', async () => {
    const [started, more, prompts] = [gate(), gate(), [] as string[]];
    const storage = tabStorage();
    const handler = (_, turn) => (
      prompts.push(turn.text),
      started.open(),
      more.then(() => echo(_, turn))
    );
    const { session, agent, proxy } = await converse(handler, {}, { storage });
    for (const text of ['Arrived', 'Queued']) void session.prompt(text);
    await started;
    agent.close();
    const again = await (await open(proxy.url, { storage })).loadSession(session.id);
    expect(again.getSnapshot()).toMatchObject({
      status: 'running',
      unsent: [{ status: 'queued' }],
    });
    more.open();
    await settled(again);
    expect(said(again)).toEqual(['Arrived', 'Echo: Arrived', 'Queued', 'Echo: Queued']);
    expect([prompts, storage.items.size]).toEqual([['Arrived', 'Queued'], 0]);
  });

  it.each([
    ['a follow-up', 'steer', []],
    ["a prompt behind another page's", 'prompt', []],
    [
      'one whose attachments had no room',
      'prompt',
      [{ type: 'resource_link', name: 'a', uri: 'a'.repeat(2000) }],
    ],
  ])("doesn't give back %s that the agent may have, and runs it once", async (_name, how, more) => {
    const [end, prompts, storage] = [gate(), [] as string[], tabStorage(1000)];
    const handler = (_, turn) => (prompts.push(turn.text), end.then(() => 'Done'));
    const helper = agentWith(handler, { whenBusy: how === 'steer' ? 'steer' : 'queue' });
    const { session, agent, proxy, address, arrived } = await converse(helper, {}, { storage });
    const other = await (await open(`ws://${address}/acp`)).loadSession(session.id);
    void other.prompt('Go');
    // A prompt is sent at once only while the page has not heard of the other's turn.
    if (how === 'steer') await shows(session, 'Go');
    void session[how](['Mine', ...more]);
    await arrived();
    agent.close();
    const again = await (await open(proxy.url, { storage })).loadSession(session.id);
    const { unsent } = again.getSnapshot();
    expect(unsent.map(({ id }) => again.withdraw(id))).toEqual([false]);
    end.open();
    await settled(again);
    expect(prompts.map((text) => text.slice(0, 4))).toEqual(['Go', 'Mine']);
  });

  it('gives the new page its turn’s file calls while the old connection seems alive', async () => {
    const [back, storage] = [gate(), tabStorage()];
    const page = (content) => ({
      storage,
      capabilities: { fs: { readTextFile: true } },
      onRequest: { 'fs/read_text_file': () => ({ content }) },
    });
    const handler = (_, turn) =>
      turn.sendMessage('In ').then(() => back.then(() => turn.readFile('a')));
    const { session, proxy } = await converse(handler, {}, page('old'));
    void session.prompt('Go');
    await shows(session, 'In ');
    const agent = await open(proxy.url, page('new'));
    const again = await agent.loadSession(session.id);
    await agent.newSession();
    back.open();
    await settled(again);
    expect(said(again)).toEqual(['Go', 'In new']);
  });

  it.each([
    ['returns a prompt that waited for a turn which was stopped', true, ['Next']],
    ['sends a prompt that was written after a stop', false, []],
  ])('%s elsewhere', async (_name, isStopped, returned) => {
    const [storage, ends] = [tabStorage(), [gate(), gate()]];
    const handler = (_, turn) =>
      turn.sendMessage(`In ${turn.text}`).then(async () => {
        turn.onCancel(() => ends[turn.text]?.open());
        await ends[turn.text];
      });
    const { session, agent, proxy } = await converse(handler, {}, { storage });
    const other = await (await open(proxy.url)).loadSession(session.id);
    const first = other.prompt('0');
    await shows(session, 'In 0');
    other.cancel();
    await first;
    const second = other.prompt('1');
    await shows(session, 'In 1');
    void session.prompt('Next');
    agent.close();
    if (isStopped) other.cancel();
    else ends[1].open();
    await second;
    const again = await (await open(proxy.url, { storage })).loadSession(session.id);
    const { unsent } = await until(again, ({ status }) => status === 'idle');
    expect(unsent.map(({ content }: any) => content[0].text)).toEqual(returned);
    expect(said(again).includes('In Next')).toBe(!isStopped);
  });

  it('returns the text of a prompt whose attachments had no room', async () => {
    const storage = tabStorage(1000);
    const { session, agent, proxy } = await converse(echo, {}, { storage });
    proxy.state = 'deaf';
    void session.prompt(['See', { type: 'image', mimeType: 'image/png', data: 'A'.repeat(2000) }]);
    agent.close();
    proxy.state = 'up';
    const again = await (await open(proxy.url, { storage })).loadSession(session.id);
    await until(again, ({ status }) => status === 'idle');
    expect(again.getSnapshot().unsent).toMatchObject([
      {
        status: 'returned',
        content: [{ text: 'See' }],
        error: { message: expect.stringContaining('attachments') },
      },
    ]);
  });

  it("doesn't give one user's prompts to the next", async () => {
    const storage = tabStorage();
    const identify = ({ headers }) => ({ id: headers.authorization });
    const { session, agent, proxy } = await converse(echo, { identify }, { storage, token: 'ada' });
    proxy.state = 'deaf';
    void session.prompt('Secret');
    agent.close();
    proxy.state = 'up';
    const takenBy = async (token) => {
      const copy = tabStorage();
      for (const [key, text] of storage.items) copy.setItem(key, text);
      return (await open(proxy.url, { storage: copy, token })).takeUnsent(session.id).flat();
    };
    expect([await takenBy('bob'), await takenBy('ada')]).toMatchObject([[], [{ text: 'Secret' }]]);
  });

  it('gives back the prompts of a session that is gone', async () => {
    const storage = tabStorage();
    const { session, agent, proxy } = await converse(echo, { sessions: undefined }, { storage });
    proxy.state = 'deaf';
    void session.prompt('Kept');
    agent.close();
    proxy.state = 'up';
    const next = await open(proxy.url, { storage });
    await expect(next.loadSession(session.id)).rejects.toThrow('can’t load sessions');
    expect(next.takeUnsent(session.id)).toEqual([[{ type: 'text', text: 'Kept' }]]);
    expect(storage.items.size).toBe(0);
  });
});
