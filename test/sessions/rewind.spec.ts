import { ConflictException, NotFoundException } from '@nestjs/common';
import { AcpClient, AcpSessions, memoryStore, Transcript } from 'nestjs-acp';
import { streamTurn, uiChat } from 'nestjs-acp/ai';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startServer } from '../a2a/serving/support.js';
import { linesOf, modelAt, says } from '../ai/support.js';
import { startModel } from '../apps/model-server.js';
import { converse, linesOf as pageLines } from '../browser/support.js';
import { gate } from '../support/app.js';
import { MB, pair, replica } from './replicas.js';
import { lazyPostgres, startKeeper, STORES } from './support.js';

const postgres = lazyPostgres();
const echo = { onPrompt: (_, turn) => `Echo: ${turn.text}` };
const RECONNECTS = { capabilities: { _meta: { 'nestjs-acp/reconnect': {} } } };

const outline = (entries) =>
  entries.map((it) => `${it.rewound ? '-' : ''}${it.stopReason ?? it.content[0].text}`).join(', ');

function folded(updates) {
  const conversation = new Transcript();
  for (const update of updates) conversation.apply(update);
  return outline(conversation.entries.filter(({ type }) => type === 'message'));
}

async function sessionWith(sessions, ...ids) {
  const session = await sessions.create();
  for (const id of ids) await session.prompt(id, { id });
  return session;
}

describe.each(STORES)('a rewind on two replicas, in %s', (kind) => {
  it('takes a message and all after it out of each way to read, and keeps the state', async () => {
    const read = [];
    const onPrompt = async (_, turn) => {
      turn.session.state.turns = (turn.session.state.turns ?? 0) + 1;
      turn.remember(turn.text);
      const notes = async (newestFirst) => {
        const items = [];
        for await (const it of turn.history({ newestFirst }))
          if (typeof it.note === 'string') items.push(it.note);
        return items.join('');
      };
      read.push([await notes(false), await notes(true), folded(await turn.session.history())]);
      return `#${turn.session.state.turns}`;
    };
    const [first, second] = await pair(kind, { onPrompt }, { protocolVersions: [1, 2] }, postgres);
    const session = await sessionWith(first.mine, 'a', 'b', 'c');
    const there = await second.mine.get(session.id);
    await there.rewind('c');
    await session.prompt('d', { id: 'c' });
    await there.rewind('b');
    await session.prompt('e', { id: 'b' });
    await session.prompt('f', { id: 'f' });
    await there.rewind('f');
    await session.prompt('g');
    expect(read.at(-1)).toEqual(['aeg', 'gea', 'a, #1, e, #5, g']);
    const left = 'a, #1, e, #5, g, #7';
    for (const version of [1, 2]) {
      const peer = await second.connect({ user: { id: 'ada' }, version });
      await peer.load(session.id);
      expect(folded(peer.updates())).toBe(left);
    }
    const peer = await first.as('ada');
    const { sessionId } = await peer.request('session/fork', {
      sessionId: session.id,
      cwd: '/',
      mcpServers: [],
    });
    const fork = await second.mine.get(sessionId);
    expect(outline(await fork.transcript())).toBe(outline(await there.transcript()));
    await fork.rewind('b');
    expect(outline(await fork.transcript())).toBe('a, #1, end_turn');
    const all = (await there.transcript({ rewound: true })).filter(({ role }) => role === 'user');
    expect(outline(all)).toBe('a, -b, -c, -d, e, -f, g');
  });

  it('is refused for an unknown message and while a turn runs, and counts once', async () => {
    const goOn = gate();
    const onPrompt = (_, turn) => (turn.text === 'wait' ? goOn : 'Hi');
    const [first, second] = await pair(kind, { onPrompt }, {}, postgres);
    const session = await sessionWith(first.mine, 'a', 'b');
    const there = await second.mine.get(session.id);
    const agents = (await there.transcript())[1].messageId;
    for (const id of ['z', agents, undefined])
      await expect(there.rewind(id)).rejects.toThrow(NotFoundException);
    const turn = session.prompt('wait');
    await expect.poll(async () => (await second.mine.list()).sessions[0].status).toBe('running');
    for (const it of [session, there])
      await expect(it.rewind('b')).rejects.toThrow(ConflictException);
    goOn.open();
    await turn;
    const both = await Promise.allSettled([session.rewind('b'), there.rewind('b')]);
    expect(both.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
    expect(outline(await there.transcript())).toBe('a, Hi, end_turn');
  });
});

describe('a rewind', () => {
  it('reaches the clients that are attached, and those that come back from any position', async () => {
    const [first, second] = await pair('memory', echo, { protocolVersions: [1, 2] });
    const session = await sessionWith(first.mine, 'a', 'b', 'c');
    const connect = (app, options) => app.connect({ user: { id: 'ada' }, ...options });
    const peers = [await connect(first, RECONNECTS), await connect(second, { version: 2 })];
    const editor = await connect(second, { capabilities: { session: { notices: {} } } });
    for (const peer of [...peers, editor]) await peer.load(session.id);
    await session.rewind('c');
    await session.prompt('d');
    await expect.poll(() => folded(peers[1].updates())).toContain('Echo: d');
    await session.rewind('b');
    await session.prompt('e');
    const left = 'a, Echo: a, e, Echo: e';
    for (const peer of peers) await expect.poll(() => folded(peer.updates())).toBe(left);
    await expect.poll(() => editor.updates('notice')).not.toEqual([]);

    const seen = peers[0].wire.filter((it) => it.params?._meta?.['nestjs-acp/position']);
    for (const [index, { params }] of seen.entries()) {
      const back = await connect(second, RECONNECTS);
      await back.load(session.id, {
        _meta: { 'nestjs-acp/after': params._meta['nestjs-acp/position'] },
      });
      const before = seen.slice(0, index + 1).map((it) => it.params.update);
      expect(folded([...before, ...back.updates()])).toBe(left);
    }
  });

  it("reaches a Transcript of the Node client's, which has no ids for its own prompts", async () => {
    const { app, address } = await startKeeper(memoryStore());
    const client = await AcpClient.builder()
      .withTransport({ url: `ws://${address}/acp`, headers: { authorization: 'ada' } })
      .build();
    onTestFinished(() => client.close());
    const [session, updates] = [await client.newSession({ cwd: '/work' }), []];
    session.updates$.subscribe((update) => updates.push(update));
    for (const text of ['a', 'b']) {
      updates.push({ sessionUpdate: 'user_message_chunk', content: { type: 'text', text } });
      await session.prompt(text);
    }
    const stored = await app.get(AcpSessions).of({ id: 'ada' }).get(session.id);
    const { messageId } = (await stored.transcript())[3];
    await stored.rewind(messageId);
    await stored.prompt('c', { id: messageId });
    await expect.poll(() => folded(updates)).toBe('a, Echo: a, c, Echo: c');
  });

  it('reaches the browser client, live and after a cut, also where an id comes again', async () => {
    const { app, proxy, session } = await converse(echo.onPrompt);
    const stored = await app.get(AcpSessions).of(undefined).get(session.id);
    const replace = async (index, text) => {
      const { messageId } = (await stored.transcript())[index] as any;
      await stored.rewind(messageId);
      await stored.prompt(text, { id: messageId });
    };
    const shows = (...texts) =>
      expect
        .poll(() => pageLines(session))
        .toEqual(texts.flatMap((it) => [it, `Echo: ${it}`, '[end_turn]']));
    for (const text of ['a', 'b']) await session.prompt(text);
    await replace(3, 'c');
    await shows('a', 'c');
    proxy.cut();
    await replace(3, 'd');
    await replace(0, 'e');
    proxy.state = 'up';
    await shows('e');
    await session.prompt('f');
    await shows('e', 'f');
  });

  it("takes an A2A task out of its context's list", async () => {
    const { app, official } = await startServer();
    const peer = await official();
    const first = await peer.send('one');
    const { id, contextId } = await peer.send('two', { contextId: first.contextId });
    const listed = async (query) => (await peer.list(query)).tasks.map((task) => task.id);
    expect([await listed({}), await listed({ contextId })]).toEqual(Array(2).fill([id, first.id]));
    const session = await app.get(AcpSessions).of({ id: 'alice' }).get(contextId);
    await session.rewind(((await session.transcript())[3] as any).messageId);
    expect([await listed({}), await listed({ contextId })]).toEqual(Array(2).fill([first.id]));
    await expect(peer.get(id)).rejects.toThrow(/not found|no such/i);
  });

  it('is refused while a turn is parked, and leaves a resumable turn its own prompt', async () => {
    const store = memoryStore();
    const onPrompt = async (_, turn) =>
      turn.text === 'a' ? 'Hi' : `${turn.text} ${await turn.askPermission('Go on?')}`;
    const start = () =>
      replica(
        store,
        { onPrompt, promptOptions: { resumable: true } },
        { sessions: { findUser: (id) => ({ id }) } },
      );
    const first = await start();
    const session = await sessionWith(first.mine, 'a');
    const edit = {
      messageId: 'a',
      messages: [{ id: 'a', role: 'user', parts: [{ type: 'text', text: 'b' }] }],
    };
    await uiChat(first.mine, session.id).send(edit);
    await expect.poll(() => session.questions()).toHaveLength(1);
    await first.close();
    const there = await (await start()).mine.get(session.id);
    await expect(there.rewind('a')).rejects.toThrow(ConflictException);
    await there.answer((await there.questions())[0].id, true);
    await expect.poll(async () => outline(await there.transcript())).toBe('b, b true, end_turn');
  });

  it('skips parts of many pages, in a replay that the rewind overtakes too', async () => {
    const onPrompt = async (_, turn) => {
      for (let i = 0; i < (turn.text === 'long' ? 40 : 1); i++)
        await turn.sendMessage(turn.text === 'long' ? MB.slice(0, 100_000) : 'Hi');
    };
    const { mine, connect } = await replica(memoryStore(), { onPrompt });
    const session = await sessionWith(mine, 'a', 'long', 'b');
    const peer = await connect({ user: { id: 'ada' }, ...RECONNECTS });
    const loading = peer.load(session.id);
    await expect.poll(() => peer.updates().length, { interval: 1 }).toBeGreaterThan(3);
    await session.rewind('long');
    await session.prompt('c');
    await loading;
    await expect.poll(() => folded(peer.updates()).slice(0, 50)).toBe('a, Hi, c, Hi');
    expect(outline(await session.transcript())).toBe('a, Hi, end_turn, c, Hi, end_turn');
  });

  it('ends the turn that had taken the message as a follow-up', async () => {
    const onPrompt = async (_, turn) => {
      await turn.sendMessage('Hm');
      await expect.poll(() => turn.takeFollowUps()).toHaveLength(1);
      return 'Both';
    };
    const { mine } = await replica(memoryStore(), {
      onPrompt,
      promptOptions: { whenBusy: 'steer' },
    });
    const session = await mine.create();
    await Promise.all([session.prompt('a'), session.prompt('b', { id: 'b' })]);
    await session.rewind('b');
    expect(outline(await session.transcript())).toBe('a, Hm, cancelled');
  });

  it('takes a summary back with the turn that made it, and keeps an earlier one', async () => {
    const endpoint = await startModel(says('x'.repeat(300)));
    const summarize = (messages) =>
      JSON.stringify(messages)
        .match(/note \d+;/g)
        .join('');
    const onPrompt = (_, turn) =>
      streamTurn(turn, { model: modelAt(endpoint), memory: 2000, summarize });
    const { mine } = await replica(memoryStore(), { onPrompt });
    const notes = Array.from({ length: 16 }, (_, i) => `note ${i};`);
    const session = await sessionWith(mine, ...notes);
    const firstTime = endpoint.requests.map(linesOf);
    expect(firstTime[15].length).toBeLessThan(16);
    for (const index of [15, 11, 7, 6, 2, 0]) {
      await session.rewind(notes[index]);
      await session.prompt(notes[index], { id: notes[index] });
      expect(linesOf(endpoint.requests.at(-1))).toEqual(firstTime[index]);
    }
  });
});
