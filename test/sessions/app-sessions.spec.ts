import {
  BadRequestException,
  ConflictException,
  ForbiddenException,
  InternalServerErrorException,
  NotFoundException,
  UnauthorizedException,
} from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { agentOf } from '../agent/support.js';
import { KeeperAgent } from '../fixtures/keeper-agent.js';
import { gate, startApp } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { pair } from './replicas.js';
import { emptyStore, lazyPostgres, startKeeper, STORES, transcript } from './support.js';

const postgres = lazyPostgres();
const ADA = { id: 'ada' };
const PERMISSION = 'session/request_permission';
const abstain = () => ({
  outcome: { outcome: 'cancelled' },
  _meta: { 'nestjs-acp/abstain': true },
});

async function replicas(kind, options = {}) {
  const open = await emptyStore(kind, postgres);
  const [first, second] = [await startKeeper(open(), options), await startKeeper(open(), options)];
  const [here, there] = [first, second].map(({ app }) => app.get(AcpSessions).of(ADA));
  return { first, second, here, there };
}

async function one(options = {}, store = memoryStore()) {
  const started = await startKeeper(store, options);
  const sessions = started.app.get(AcpSessions);
  return { ...started, sessions, mine: sessions.of(ADA) };
}

const statusOf = async (sessions) => (await sessions.list()).sessions[0].status;

async function questionOf(session) {
  await expect.poll(() => session.questions()).toHaveLength(1);
  return (await session.questions())[0];
}

const outline = (entries) =>
  entries.map((it) => it.stopReason ?? it.status ?? `${it.role}: ${it.content[0].text}`);

describe.each(STORES)('AcpSessions on two replicas, in %s', (kind) => {
  it('runs turns in order, and lists and reads them from either', async () => {
    const { here, there } = await replicas(kind);
    const session = await here.create({ cwd: '/srv' });
    const turns = [session.prompt('one'), session.prompt('fail'), session.prompt('count 3')];
    expect(await turns[0]).toMatchObject({ stopReason: 'end_turn', text: 'Echo: one' });
    await expect(turns[1]).rejects.toThrow('It failed');
    expect((await turns[2]).text).toBe('0 1 2 ');

    expect(await there.list({ cwd: '/srv/' })).toEqual({
      sessions: [
        {
          id: session.id,
          title: 'one',
          cwd: '/srv',
          updatedAt: expect.any(String),
          status: 'idle',
        },
      ],
    });
    const entries = await (await there.get(session.id)).transcript();
    expect(outline(entries)).toEqual([
      'user: one',
      'agent: Echo: one',
      'end_turn',
      'user: fail',
      'error',
      'user: count 3',
      'agent: 0 1 2 ',
      'end_turn',
    ]);
    const ids = entries.filter(({ type }) => type === 'message').map(({ messageId }) => messageId);
    expect(new Set(ids.filter(Boolean)).size).toBe(5);
  });

  it("answers the other's question once, and refuses what doesn't fit", async () => {
    const { here, there, second } = await replicas(kind);
    const turn = (await here.create({ cwd: '/srv' })).prompt('ask; form');
    await expect.poll(() => statusOf(there)).toBe('waiting');
    const session = await there.get((await there.list()).sessions[0].id);
    const question = await questionOf(session);
    expect(question).toMatchObject({ type: 'permission', toolCall: { title: 'Go on?' } });

    const bobs = second.app.get(AcpSessions).of({ id: 'bob' });
    await expect(bobs.get(session.id)).rejects.toThrow(NotFoundException);
    await expect(session.answer('other', true)).rejects.toThrow(NotFoundException);
    await expect(session.answer(question.id, 'maybe')).rejects.toThrow(BadRequestException);
    const both = await Promise.allSettled(
      [true, false].map((it) => session.answer(question.id, it)),
    );
    expect(both).toMatchObject([
      { status: 'fulfilled' },
      { reason: expect.any(ConflictException) },
    ]);
    await expect(session.answer(question.id, true)).rejects.toThrow(ConflictException);

    const form = await questionOf(session);
    expect(form).toMatchObject({ type: 'elicitation', message: 'Who?' });
    await expect(session.answer(form.id, 'yes')).rejects.toThrow(BadRequestException);
    const stray = { action: 'accept', content: { isAdmin: true } } as const;
    await expect(session.answer(form.id, stray)).rejects.toThrow('isAdmin');
    await session.answer(form.id, { action: 'accept', content: {} });
    expect((await turn).text).toBe('[true][accept]');
    expect(await session.questions()).toEqual([]);
  });

  it("watches, renames, cancels and deletes an editor's session", async () => {
    const { first, there } = await replicas(kind);
    const editor = await first.connect();
    const id = await editor.newSession();
    const session = await there.get(id);
    const [seen, ended] = [[], gate()];
    session.updates$.subscribe({ next: (update) => seen.push(update), complete: ended.open });
    await session.questions();
    const answer = editor.prompt(id, 'hi; wait');
    await expect.poll(() => seen.map((it) => it.content?.text)).toContain('Echo: hi');
    expect(await statusOf(there)).toBe('running');

    await session.rename(' The\r\nincident ');
    await expect
      .poll(() => editor.updates('session_info_update'))
      .toMatchObject([{ title: 'The incident' }]);
    const queued = session.prompt('never');
    await session.cancel();
    expect(await answer).toEqual({ stopReason: 'cancelled' });
    expect((await queued).stopReason).toBe('cancelled');
    expect((await there.list()).sessions).toMatchObject([
      { title: 'The incident', status: 'idle' },
    ]);

    await session.delete();
    await ended;
    await expect(session.delete()).rejects.toThrow(NotFoundException);
    await expect(session.prompt('late')).rejects.toThrow(NotFoundException);
  });
});

describe('AcpSessions', () => {
  it("shows its turn live in the user's editor, which can answer its question", async () => {
    const { mine, connect } = await one();
    const editor = await connect();
    const id = await editor.newSession();
    const { text } = await (await mine.get(id)).prompt('ask; write a.txt');
    expect(text).toMatch(/^\[true\]\[.*fs\.writeTextFile/);
    await expect.poll(() => transcript(editor)[0]).toBe('user: ask; write a.txt');
    expect(editor.files.size).toBe(0);
  });

  it('changes nothing by reading, and lists with one query', async () => {
    const store = memoryStore();
    const { mine, connect } = await one({}, store);
    const editor = await connect({ handlers: { [PERMISSION]: never } });
    const id = await editor.newSession({ cwd: '/home/ada' });
    await editor.prompt(id, 'hi');
    const before = await store.get({ agent: 'keeper', id });
    const session = await mine.get(id);
    await Promise.all([session.transcript(), session.questions()]);
    expect(await store.get({ agent: 'keeper', id })).toEqual(before);

    void editor.prompt(id, 'ask');
    await questionOf(session);
    const calls = [vi.spyOn(store, 'list'), vi.spyOn(store, 'get')];
    expect(await statusOf(mine)).toBe('waiting');
    expect(calls.map((spy) => spy.mock.calls.length)).toEqual([1, 0]);
    await session.cancel();
  });

  it("withdraws the editor's question when it answers, and checks a form's schema", async () => {
    const requestedSchema = {
      type: 'object',
      properties: { count: { type: 'integer', minimum: 1, maximum: null } },
      required: ['count'],
    };
    const test = agentOf({
      onPrompt: async (_, turn) =>
        JSON.stringify(await turn.elicit({ message: '?', requestedSchema })),
    });
    const { mine, connect } = await one({ acp: { agents: { test }, defaultAgent: 'test' } });
    const editor = await connect({ handlers: { 'elicitation/create': never } });
    const id = await editor.newSession();
    const answer = editor.ask(id, 'go');
    const session = await mine.get(id);
    const question = await questionOf(session);
    for (const bad of [true, { action: 'accept', content: { count: 0 } }]) {
      await expect(session.answer(question.id, bad)).rejects.toThrow(
        'does not fit the form: count',
      );
    }
    await session.answer(question.id, { action: 'accept', content: { count: 2 } });
    expect(JSON.parse(await answer)).toEqual({ action: 'accept', content: { count: 2 } });
    expect(editor.calls('$/cancel_request')).toHaveLength(1);
  });

  it('skips guards, but not interceptors or limits, and opens no connection', async () => {
    const seen = [];
    const intercept = (context, next) => {
      seen.push(`${context.getMethod()} ${context.getContext().user.id}`);
      if (context.getParams().cwd === '/secret') throw new ForbiddenException('Not there');
      return next.handle();
    };
    const { mine } = await one({
      acp: { globalEnhancers: ['guards', 'interceptors'], limits: { queue: 1 } },
      providers: [
        KeeperAgent,
        { provide: APP_GUARD, useValue: { canActivate: () => false } },
        { provide: APP_INTERCEPTOR, useValue: { intercept } },
      ],
    });
    await expect(mine.create({ cwd: '/secret' })).rejects.toThrow(ForbiddenException);
    await expect(mine.create({ cwd: 'relative' })).rejects.toThrow(BadRequestException);
    await expect(mine.create({ cwd: 7 })).rejects.toThrow(BadRequestException);
    const session = await mine.create({ cwd: '/srv' });
    await expect(session.prompt({ type: 'text' })).rejects.toThrow(BadRequestException);
    const turns = ['wait', 'next', 'too many'].map((text) => session.prompt(text));
    await expect(turns[2]).rejects.toMatchObject({ status: 429 });
    turns[0].cancel();
    expect((await turns[0]).stopReason).toBe('cancelled');
    expect((await turns[1]).text).toBe('Echo: next');
    expect(new Set(seen)).toEqual(new Set(['session/new ada', 'session/prompt ada']));
  });

  it('lets its turn run with no client, but not a question wait for ever', async () => {
    const { mine } = await one({ sessions: { detachedTimeout: 20 } });
    const session = await mine.create({ cwd: '/srv' });
    expect((await session.prompt('count 5 20')).stopReason).toBe('end_turn');
    expect((await session.prompt('ask')).stopReason).toBe('cancelled');
  });

  it("erases a user's sessions with every agent, whatever their handlers say", async () => {
    const deleted = [];
    const test = agentOf({
      onDeleteSession({ sessionId }) {
        deleted.push(sessionId);
        throw new ForbiddenException();
      },
    });
    const { sessions } = await one({ acp: { agents: { test } } });
    const create = (user, agent) => sessions.of(user, agent).create({ cwd: '/srv' });
    const [kept, running] = [await create(ADA, 'test'), await create(ADA, 'keeper')];
    await create({ id: 'bob' }, 'keeper');
    await expect(kept.delete()).rejects.toThrow(ForbiddenException);
    const turn = running.prompt('hi; wait');
    await turn[Symbol.asyncIterator]().next();
    await sessions.erase(ADA);
    expect((await turn).stopReason).toBe('cancelled');
    expect(deleted).toEqual([kept.id, kept.id]);
    const lists = [
      [ADA, 'test'],
      [ADA, 'keeper'],
      [{ id: 'bob' }, 'keeper'],
    ].map(async ([user, agent]) => (await sessions.of(user, agent).list()).sessions.length);
    expect(await Promise.all(lists)).toEqual([0, 0, 1]);
  });

  it('cancels the turn of a session whose handler refuses to be erased', async () => {
    const started = gate();
    const test = agentOf({
      onDeleteSession: () => Promise.reject(new ForbiddenException()),
      onPrompt: (_, turn) => (started.open(), new Promise((it) => turn.onCancel(it))),
    });
    const { sessions } = await one({ acp: { agents: { test } } });
    const mine = sessions.of(ADA, 'test');
    const turn = (await mine.create({ cwd: '/srv' })).prompt('go');
    await started;
    await sessions.erase(ADA);
    expect((await turn).stopReason).toBe('cancelled');
    expect(await mine.list()).toEqual({ sessions: [] });
  });

  it('starts `updates$` behind the turns of another replica that it has not heard of', async () => {
    const [a, b] = await pair('memory', { onPrompt: (_, { text }) => `Echo: ${text}` });
    const editor = await a.as('ada');
    const id = await editor.newSession();
    const [here, there] = [await a.mine.get(id), await b.mine.get(id)];
    a.link.pause();
    await there.prompt('before');
    a.link.resume();
    const first = firstValueFrom(here.updates$);
    await here.prompt('after');
    expect(await first).toMatchObject({ content: { text: 'after' } });
  });

  it('streams a turn with `collect: false`, and keeps none of it in the result', async () => {
    const { mine } = await one();
    const session = await mine.create({ cwd: '/srv' });
    const turn = session.prompt('count 3', { collect: false });
    let streamed = '';
    for await (const update of turn) streamed += update.content?.text ?? '';
    expect(streamed).toBe('0 1 2 ');
    expect(await turn).toMatchObject({ stopReason: 'end_turn', text: '', messages: [] });
  });

  it('lists from the start for an empty cursor or cwd, as a query string gives them', async () => {
    const { mine } = await one();
    const { id } = await mine.create({ cwd: '/srv' });
    for (const query of [{ cursor: '' }, { cwd: '' }]) {
      expect(await mine.list(query)).toMatchObject({ sessions: [{ id }] });
    }
    await expect(mine.list({ cursor: 'made up' })).rejects.toThrow(BadRequestException);
  });

  it('says what is missing, and masks what is unexpected', async () => {
    const test = agentOf({ onPrompt: () => Promise.reject(new Error('password')) });
    const bare = await startApp({ acp: { agents: { test } } });
    expect(() => bare.app.get(AcpSessions).of(ADA)).toThrow('Set `sessions: { store }`');
    const { sessions, mine } = await one({ acp: { agents: { test } } });
    await expect(mine.list()).rejects.toThrow('no default agent. Its agents: keeper, test');
    await expect(sessions.of(undefined, 'test').list()).rejects.toThrow(UnauthorizedException);
    const session = await sessions.of(ADA, 'test').create({ cwd: '/srv' });
    const error = await session.prompt('go').catch((it) => it);
    expect(error).toBeInstanceOf(InternalServerErrorException);
    expect(JSON.stringify([error.getResponse(), await session.transcript()])).not.toContain(
      'password',
    );
  });
});

describe('a client that abstains', () => {
  it('leaves the question to those who can answer', async () => {
    const { connect } = await one();
    const decided = gate();
    const allow = (request) => decided.then(() => choose('allow_once')(request));
    const able = await connect({ handlers: { [PERMISSION]: allow } });
    const watcher = await connect({ handlers: { [PERMISSION]: abstain } });
    const id = await able.newSession();
    await watcher.load(id);
    const answers = [];
    for (const prompter of [able, watcher]) {
      const asked = watcher.calls(PERMISSION).length;
      const answer = prompter.ask(id, 'ask');
      await expect.poll(() => watcher.calls(PERMISSION)).toHaveLength(asked + 1);
      await watcher.request('session/list');
      decided.open();
      answers.push(await answer);
    }
    expect(answers).toEqual(['[true]', '[true]']);
  });

  it("refuses only its own turn's question, when nobody else is there", async () => {
    const { connect, mine } = await one();
    const watcher = await connect({ handlers: { [PERMISSION]: abstain } });
    const id = await watcher.newSession();
    expect(await watcher.ask(id, 'ask')).toBe('[false]');
    const session = await mine.get(id);
    const turn = session.prompt('ask');
    await expect.poll(() => watcher.calls(PERMISSION)).toHaveLength(2);
    await watcher.request('session/list');
    await session.answer((await questionOf(session)).id, true);
    expect((await turn).text).toBe('[true]');
  });
});

describe('session/set_title', () => {
  it("renames the owner's session for good", async () => {
    const test = agentOf({
      onPrompt: (_, turn) =>
        turn.sendUpdate({ sessionUpdate: 'session_info_update', title: 'Auto' }),
    });
    const { connect } = await one({ acp: { agents: { test }, defaultAgent: 'test' } });
    const [peer, other, bob] = [await connect(), await connect(), await connect({ as: 'bob' })];
    expect(peer.initialized.agentCapabilities.sessionCapabilities.title).toEqual({});
    const sessionId = await peer.newSession();
    const rename = (client, title) => client.request('session/set_title', { sessionId, title });
    await expect(rename(bob, 'Mine')).rejects.toMatchObject({ code: -32002 });
    await expect(rename(other, ' \n')).rejects.toMatchObject({ code: -32602 });
    expect(await rename(other, ' Ours ')).toEqual({ title: 'Ours' });
    await peer.prompt(sessionId, 'go');
    expect(peer.updates('session_info_update').map(({ title }) => title)).toEqual(['Ours', 'Ours']);
    expect((await peer.request('session/list')).sessions).toMatchObject([{ title: 'Ours' }]);
  });
});

it('lets the calls through that were made before a shutdown', async () => {
  const open = await emptyStore('sqlite', postgres);
  const { mine, close } = await one({}, open());
  const session = await mine.create({ cwd: '/srv' });
  const [turn, listing] = [session.prompt('nightly'), mine.list()];
  await close();
  expect((await turn).text).toBe('Echo: nightly');
  expect((await listing).sessions).toHaveLength(1);
  await expect(mine.list()).rejects.toMatchObject({ status: 503 });
});
