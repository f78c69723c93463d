import { readFileSync } from 'node:fs';
import { RequestError } from 'nestjs-acp';
import { connect, RequestError as PageError } from 'nestjs-acp/browser';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { browserSize } from '../bench/browser-size.js';
import { gate } from '../support/app.js';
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
  until,
} from './support.js';

describe('the built entry', () => {
  it('imports nothing, and stays within 20 kB', async () => {
    const script = readFileSync(
      new URL('../../dist/libs/browser/index.js', import.meta.url),
      'utf8',
    );
    expect(script).not.toMatch(/^import |\b(require|import)\(|\bprocess\.|\bBuffer\b/m);
    expect(await browserSize()).toBeLessThan(20);
  });
});

describe('connect', () => {
  const identify = ({ headers }) => ({ id: headers.authorization ?? '' });

  it.each(['plain', 'c2VjcmV0+/8==', 'a (b), ü'])('sends the token %s', async (token) => {
    const whoAmI = (_, { user }) => user.id;
    const { session } = await converse(whoAmI, { identify }, { token: ` ${token}\n` });
    await session.prompt('Who?');
    expect(linesOf(session)[1]).toBe(`Bearer ${token}`);
  });

  it('says why it can’t', async () => {
    const { address } = await serve(echo, { identify: () => undefined });
    const url = `http://${address}/acp`;
    await expect(open(url)).rejects.toThrow(/Could not connect.*401/);
    await expect(open(url, { token: () => Promise.reject(Error('No login')) })).rejects.toThrow(
      'No login',
    );
    await expect(open('/acp')).rejects.toThrow('`url` must be');
    await expect(open(url, { tokn: 'x' })).rejects.toThrow('no option `tokn`');
    await expect(open((await scriptedAgent({}, { protocolVersion: 2 })).url)).rejects.toThrow(
      'version 2',
    );
  });

  it('tries again for as long as `retry` says, and stops when its signal aborts', async () => {
    const { address } = await serve(echo, { identify: () => undefined });
    const leaving = new AbortController();
    const retry = vi.fn(() => (retry.mock.calls.length === 2 && leaving.abort(), true));
    const options = { url: `ws://${address}/acp`, WebSocket, retry, signal: leaving.signal };
    await expect(connect(options)).rejects.toThrow('closed');
    expect(retry).toHaveBeenCalledTimes(2);
  });
});

describe('a session', () => {
  it('keeps the identity of a snapshot, and of its parts, until they change', async () => {
    const more = gate();
    const { session, agent } = await converse(async function* () {
      yield 'One.';
      await more;
      yield ' Two.';
    });
    const { getSnapshot, subscribe, prompt } = session;
    const ended = prompt('Count');
    expect(linesOf(session)).toEqual(['Count']);
    const before = await shows(session, 'One.');
    await agent.listSessions();
    expect(getSnapshot()).toBe(before);
    const [kept, removed] = [vi.fn(), vi.fn()];
    subscribe(kept);
    subscribe(removed)();
    more.open();
    expect(await ended).toMatchObject({ stopReason: 'end_turn' });
    expect(linesOf(session)).toEqual(['Count', 'One. Two.', '[end_turn]']);
    expect(before).toMatchObject({
      status: 'running',
      entries: [{}, { content: [{ text: 'One.' }] }],
    });
    expect(getSnapshot().entries[0]).toBe(before.entries[0]);
    expect(getSnapshot().questions).toBe(before.questions);
    await expect.poll(() => kept).toHaveBeenCalled();
    expect(removed).not.toHaveBeenCalled();
  });

  it('is listed across pages, opened in its own folder, and deleted', async () => {
    const { session, agent, proxy } = await converse((_, turn) => turn.session.cwd);
    await session.prompt('First');
    for (let count = 0; count < 55; count++) await agent.newSession();
    const other = await open(proxy.url);
    const [again, twice] = await Promise.all([1, 2].map(() => other.loadSession(session.id)));
    expect(twice).toBe(again);
    await again.prompt('Where?');
    expect(linesOf(again).filter((line) => line[0] !== '[')).toEqual([
      'First',
      '/work',
      'Where?',
      '/work',
    ]);
    expect(await other.listSessions()).toHaveLength(56);
    expect(await other.listSessions({ limit: 1 })).toMatchObject([
      { id: session.id, title: 'First' },
    ]);

    await again.delete();
    expect(again.getSnapshot().status).toBe('ended');
    await expect(other.loadSession(session.id)).rejects.toMatchObject({ code: -32002 });
    await expect(session.prompt('Hello?')).rejects.toThrow('no longer has this session');
    expect(session.getSnapshot().unsent).toMatchObject([{ content: [{ text: 'Hello?' }] }]);
  });

  it('answers permission requests and forms, each only once', async () => {
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
    const { session } = await converse(async (_, turn) => {
      const answers = [await turn.askPermission('One?'), await turn.askPermission('Two?')];
      const form = await turn.elicit({ message: 'Name?', requestedSchema });
      return `${answers.join()} ${form.content.name}`;
    });
    void session.prompt('Go');
    const first = await asked(session);
    expect(session.getSnapshot().status).toBe('waiting');
    expect(() => session.answer(first.id, 'maybe')).toThrow('one of the options');
    expect(session.answer(first.id, true)).toBe(true);
    const second = await asked(session);
    expect(session.answer(first.id, true)).toBe(false);
    session.answer(second.id, false);
    session.answer((await asked(session)).id, { action: 'accept', content: { name: 'Ada' } });
    await shows(session, 'true,false Ada');
  });

  it('runs queued prompts in order, and returns them at a cancel', async () => {
    const { session } = await converse((_, turn) =>
      turn.text === 'Wait' ? turn.askPermission('Go on?').then(() => {}) : turn.text.toUpperCase(),
    );
    const results = ['a', 'b', 'Wait', 'c', 'd'].map(session.prompt);
    await asked(session);
    expect(session.withdraw(session.getSnapshot().unsent[1].id)).toBe(true);
    session.cancel();
    expect((await Promise.all(results)).map(({ stopReason }) => stopReason)).toEqual([
      ...Array(2).fill('end_turn'),
      ...Array(3).fill('cancelled'),
    ]);
    expect(linesOf(session).join(' ')).toBe('a A [end_turn] b B [end_turn] Wait [cancelled]');
    expect(session.getSnapshot()).toMatchObject({
      status: 'idle',
      questions: [],
      unsent: [{ status: 'returned', content: [{ text: 'c' }] }],
    });
  });

  it.each([false, true])(
    'gets a burst of chunks whole, in few messages (resumable: %s)',
    async (resumable) => {
      const parts = Array.from({ length: 20_000 }, (_, n) => `"${n}" \\ 🙂\n`);
      let messages = 0;
      const handler = async (_, turn) => {
        await turn.sendThought('Hm');
        for (const part of parts) await turn.sendMessage(part);
        await turn.tool('Look', () => {});
        return 'Done';
      };
      const { session } = await converse(
        agentWith(handler, { resumable }),
        {},
        { onMessage: () => messages++ },
      );
      await session.prompt('Go');
      expect(linesOf(session)).toEqual(['Go', parts.join(''), 'Done', '[end_turn]']);
      expect(messages).toBeLessThan(parts.length / 10);
    },
  );

  it('records a failed turn, and returns a prompt that was refused', async () => {
    const { session } = await converse(async (_, turn) => {
      await turn.sendMessage('Well');
      throw new RequestError(429, 'Slow down');
    });
    await expect(session.prompt('Go')).rejects.toBeInstanceOf(PageError);
    await expect(session.prompt(' ')).rejects.toThrow('empty');
    const image = { type: 'image', mimeType: 'image/png', data: '' } as const;
    await expect(session.prompt(image)).rejects.toMatchObject({ code: -32602 });
    expect(session.getSnapshot()).toMatchObject({
      entries: [{}, {}, { stopReason: 'error', error: { code: 429, message: 'Slow down' } }],
      unsent: [{ status: 'returned', content: [image], error: { code: -32602 } }],
    });
  });

  it('rejects a prompt whose text block has no text, and goes on', async () => {
    const { session } = await converse(echo);
    const malformed = { type: 'text' } as never;
    await expect(session.prompt([malformed])).rejects.toThrow('The prompt is empty.');
    await expect(session.prompt([malformed, 'Hi'])).rejects.toMatchObject({ code: -32602 });
    await session.prompt('Next');
    expect(linesOf(session)).toEqual(['Next', 'Echo: Next', '[end_turn]']);
  });

  it('shows two pages the same conversation when both prompt at once', async () => {
    const { session, proxy } = await converse(async (_, turn) => {
      await turn.sendMessage(turn.text.toUpperCase());
      await turn.session.history();
    });
    const other = await (await open(proxy.url)).loadSession(session.id);
    await Promise.all(
      [session, other].flatMap((page, at) => [1, 2, 3].map((n) => page.prompt(`${'ab'[at]}${n}`))),
    );
    for (const page of [session, other]) await until(page, ({ entries }) => entries.length >= 18);
    expect(linesOf(other)).toEqual(linesOf(session));
    expect(
      linesOf(session)
        .filter((line) => /^[ab]/.test(line))
        .sort((a, b) => a.localeCompare(b)),
    ).toEqual(['a1', 'a2', 'a3', 'b1', 'b2', 'b3']);
  });

  it('is renamed for every page, and listed with its status', async () => {
    const { session, proxy } = await converse((_, turn) =>
      turn.askPermission('May I?').then(String),
    );
    const other = await open(proxy.url);
    const watching = await other.loadSession(session.id);
    void session.prompt('Go');
    await asked(session);
    await session.rename('Deploy');
    await until(watching, ({ title }) => title === 'Deploy');
    await expect
      .poll(() => other.listSessions())
      .toMatchObject([{ title: 'Deploy', status: 'waiting' }]);
  });

  it.each([
    ['a store', {}],
    ['no store', { sessions: undefined }],
  ])('steers the running turn, with %s', async (_, acp) => {
    const [taken, over] = [gate(), gate()];
    const steered = async (_, turn) => {
      if (turn.text !== 'Go') return echo(_, turn);
      await turn.sendMessage('Working');
      await taken;
      await turn.sendMessage(
        (await turn.takeFollowUps()).map(({ text }) => text.replace('\n', '').toUpperCase()).join(),
      );
      await over;
    };
    const { session, arrived } = await converse(agentWith(steered, { whenBusy: 'steer' }), acp);
    void session.prompt('Go');
    await shows(session, 'Working');
    const injected = session.steer(['Le', 'ft']);
    await arrived();
    taken.open();
    expect(await injected).toBe('injected');
    await shows(session, 'LEFT');
    const late = session.steer('Too late');
    await arrived();
    over.open();
    expect(await late).toBe('queued');
    await shows(session, 'Echo: Too late');
    await settled(session);
    expect(linesOf(session).join()).toBe(
      'Go,Working,Left,LEFT,[end_turn],Too late,Echo: Too late,[end_turn]',
    );
  });

  it('returns a follow-up that a stopped turn never took', async () => {
    const waiting = (_, turn) =>
      turn.sendMessage('Working').then(() => new Promise((done) => turn.onCancel(done)));
    const { session, arrived } = await converse(agentWith(waiting, { whenBusy: 'steer' }));
    const ended = session.prompt('Go');
    await shows(session, 'Working');
    void session.steer('Left');
    await arrived();
    session.cancel();
    await ended;
    const { unsent } = await until(session, ({ status }) => status === 'idle');
    expect(linesOf(session).join()).toBe('Go,Working,[cancelled]');
    expect(unsent).toEqual([
      { id: expect.any(String), status: 'returned', content: [{ type: 'text', text: 'Left' }] },
    ]);
  });

  it("tells the agent of a handler's failure, and not its text", async () => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const secret = new Error('The token is swordfish.');
    const { session } = await converse(
      (_, turn) => turn.connection.request('_app/fail').catch(({ message }) => message),
      {},
      { onRequest: { '_app/fail': () => Promise.reject(secret) } },
    );
    await session.prompt('Go');
    expect([linesOf(session)[1], logged.mock.calls]).toEqual(['Internal error', [[secret]]]);
  });

  it('sets modes and options, and serves the agent’s own requests', async () => {
    const modes = {
      currentModeId: 'a',
      availableModes: ['a', 'b'].map((id) => ({ id, name: id })),
    };
    const configOptions = [{ id: 'brief', name: 'Brief', type: 'boolean', currentValue: false }];
    const helper = agentWith(
      async (_, turn) =>
        `${turn.session.modeId} ${turn.session.config.brief} ${await turn.readFile('x')}`,
    ).onNewSession(() => ({ modes, configOptions }));
    const { session } = await converse(
      helper,
      {},
      {
        capabilities: { fs: { readTextFile: true } },
        onRequest: { 'fs/read_text_file': ({ path }) => ({ content: path }) },
      },
    );
    await session.setMode('b');
    await session.setConfigOption('brief', true);
    await expect(session.setMode('c')).rejects.toMatchObject({ code: -32602 });
    await session.prompt('Now?');
    const now = session.getSnapshot();
    expect([
      linesOf(session)[1],
      now.modes.currentModeId,
      now.configOptions[0].currentValue,
    ]).toEqual(['b true /work/x', 'b', true]);
  });
});

describe('with an agent that is not ours', () => {
  it('takes early updates, shows an echo once, and passes over what is malformed', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const { url } = await scriptedAgent({
      'session/new': (_, { update }) => {
        update({ sessionUpdate: 'available_commands_update', availableCommands: [{ name: 'go' }] });
        return { sessionId: 's' };
      },
      'session/prompt': ({ prompt }, { update, raw }) => {
        update(chunk('user', prompt[0].text));
        for (const text of ['not JSON', 'null', '{"id":99}']) raw(text);
        for (const odd of [
          null,
          { sessionUpdate: 'agent_message_chunk' },
          { sessionUpdate: 'new' },
        ])
          update(odd);
        update(chunk('agent', 'Hello'));
        return { stopReason: 'end_turn' };
      },
    });
    const session = await (await open(url)).newSession();
    expect(session.getSnapshot().commands).toEqual([{ name: 'go' }]);
    await session.prompt('Hi');
    expect(linesOf(session)).toEqual(['Hi', 'Hello', '[end_turn]']);
    expect(warn).toHaveBeenCalledTimes(2);
  });

  it.each([
    ['injected', true, ['Go', 'Also', '[end_turn]']],
    ['queued', true, ['Go', '[end_turn]', 'Also', '[end_turn]']],
    ['queued', false, ['Go', '[end_turn]', 'Also', '[end_turn]']],
  ])('gives %s for a follow-up where steering is %s', async (outcome, supported, lines) => {
    const done = gate();
    const { url } = await scriptedAgent(
      {
        'session/prompt': () => done.then(() => ({ stopReason: 'end_turn' })),
        '_session/steering': () => ({
          outcome: outcome === 'injected' ? outcome : 'promptRequired',
        }),
      },
      { _meta: { steering: { supported } } },
    );
    const session = await (await open(url)).newSession();
    void session.prompt('Go');
    expect(await session.steer('Also')).toBe(outcome);
    done.open();
    await settled(session);
    expect(linesOf(session)).toEqual(lines);
  });
});
