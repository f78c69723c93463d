import { Injectable, Scope } from '@nestjs/common';
import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { agentOf } from '../agent/support.js';
import { emptyStore, lazyPostgres, STORES } from '../sessions/support.js';
import { gate, startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import { conversation, linesOf, listener, replica } from './support.js';

const postgres = lazyPostgres();
const USAGE = { inputTokens: 3, outputTokens: 4, totalTokens: 7 };
const ISO = expect.stringMatching(/^\d{4}-.*Z$/);

async function handler(turn) {
  turn.reportUsage(USAGE);
  if (turn.text === 'ask') await turn.askPermission('Deploy');
  if (turn.text === 'fail') throw new Error('secret');
  if (turn.text === 'hang') await turn.tool('Hang', () => new Promise((end) => turn.onCancel(end)));
}

function log() {
  const events = [];
  return {
    events,
    onEvent: (event) => void events.push(event),
    types: () => events.map(({ type }) => type),
  };
}

describe.each(STORES)('on %s', (kind) => {
  it("one of two replicas gets each event, and a session's come in order", async () => {
    const open = await emptyStore(kind, postgres);
    const { events, onEvent, types } = log();
    await replica(open(), handler, { onEvent });
    const { peer, id } = await conversation(handler, { store: open(), onEvent });
    await peer.prompt(id, 'ask');
    await peer.request('session/delete', { sessionId: id });
    await expect.poll(types).toEqual(['question', 'answer', 'turnEnd', 'delete']);
    const base = { id: expect.any(String), at: ISO, agent: 'test', owner: 'ada', sessionId: id };
    const about = { questionId: events[0].questionId, title: 'Deploy' };
    const response = { outcome: { outcome: 'selected', optionId: 'allow' } };
    const [request] = peer.calls('session/request_permission');
    expect(events).toEqual([
      { ...base, type: 'question', ...about, expiresAt: ISO, request },
      { ...base, type: 'answer', ...about, approved: true, by: 'ada', response },
      {
        ...base,
        type: 'turnEnd',
        turnId: expect.any(String),
        stopReason: 'end_turn',
        usage: USAGE,
      },
      { ...base, type: 'delete' },
    ]);
  });

  it('an event that keeps failing is logged, comes again after a restart, and holds up no other session', async () => {
    const open = await emptyStore(kind, postgres);
    const [failed, { events, onEvent }] = [[], log()];
    const first = await conversation(handler, {
      store: open(),
      onEvent: (event) =>
        event.sessionId === first.id
          ? (failed.push(event), Promise.reject(new Error('No webhook')))
          : onEvent(event),
    });
    await first.peer.prompt(first.id, 'go');
    await first.peer.prompt(await first.peer.newSession(), 'go');
    await expect.poll(() => [failed.length > 0, events.length]).toEqual([true, 1]);
    await first.close();
    expect(first.logs[0]).toMatch(/Listener.take failed on the event .* try 1.*No webhook/s);
    await replica(open(), handler, { onEvent });
    await expect.poll(() => events[1]).toEqual(failed[0]);
  });

  it('retention tells of what it deletes', async () => {
    const { onEvent, types } = log();
    const store = (await emptyStore(kind, postgres))();
    await conversation(handler, { store, onEvent, sessions: { retention: 300 } });
    await expect.poll(types).toEqual(['delete']);
  });
});

describe('turnEnd', () => {
  it('has the tokens of a turn that failed, was cancelled or lost its process', async () => {
    const [store, { events, onEvent }] = [memoryStore(), log()];
    const options = { store, onEvent, promptOptions: { resumable: false }, shutdownTimeout: 0 };
    const app = await conversation(handler, options);
    const hang = async () => {
      void app.peer.prompt(app.id, 'hang');
      await expect.poll(async () => (await linesOf(app, app.id)).at(-1)).toBe('Hang: in_progress');
    };
    await app.peer.prompt(app.id, 'fail').catch(() => {});
    await hang().then(() => app.session.cancel());
    await expect.poll(() => events).toHaveLength(2);
    await hang().then(() => app.die());
    await replica(store, handler, { onEvent, promptOptions: { resumable: false } });
    await expect
      .poll(() => events)
      .toMatchObject([
        { stopReason: 'error', usage: USAGE, error: { message: 'Internal error' } },
        { stopReason: 'cancelled', usage: USAGE },
        {
          stopReason: 'error',
          usage: USAGE,
          error: { message: expect.stringContaining('cut off') },
        },
      ]);
  });
});

describe('a handler', () => {
  it('never slows a turn', async () => {
    const slow = gate();
    const { peer, id } = await conversation(handler, { onEvent: () => slow });
    for (const text of ['ask', 'go'])
      expect((await peer.prompt(id, text)).stopReason).toBe('end_turn');
    slow.open();
  });

  it('that hangs gets shutdownTimeout, and is named as the reason', async () => {
    const isCalled = gate();
    const onEvent = () => (isCalled.open(), never());
    const app = await conversation(handler, { onEvent, shutdownTimeout: 50 });
    await app.peer.prompt(app.id, 'go');
    await isCalled;
    await app.close();
    expect(app.logs).toEqual([expect.stringContaining("without an event's handler")]);
  });

  it('is all that makes an event be stored', async () => {
    const store = memoryStore();
    const app = await conversation(handler, { store, providers: [listener(never, 'delete')] });
    await app.peer.prompt(app.id, 'ask');
    expect(await store.takeEvents(['test'], 10, 1)).toEqual([]);
  });

  it('gets each event once where there is no store, also if it throws', async () => {
    const { events, types } = log();
    const test = agentOf({ onPrompt: (_, turn) => handler(turn), onDeleteSession() {} });
    const failing = listener(
      (event) => (events.push(event), Promise.reject(new Error('No webhook'))),
    );
    const app = await startApp({ providers: [failing], acp: { agents: { test } } });
    const peer = await app.connect({ user: { id: 'ada' } });
    const sessionId = await peer.newSession();
    await peer.prompt(sessionId, 'ask');
    await peer.request('session/delete', { sessionId });
    await app.close();
    expect(types()).toEqual(['question', 'answer', 'turnEnd', 'delete']);
    expect(events).toMatchObject(Array(4).fill({ agent: 'test', owner: 'ada', sessionId }));
    expect(app.logs).toHaveLength(4);
  });

  it('stops the start if it names no event, or needs a request', async () => {
    const start = (provider) =>
      startApp({ providers: [provider], acp: { agents: { test: agentOf({}) } } });
    await expect(start(listener(never, 'turn_end'))).rejects.toThrow(
      'Listener.take: @OnSessionEvent() takes one or more of: question, answer, turnEnd, delete.',
    );
    const scoped = listener(never);
    Injectable({ scope: Scope.REQUEST })(scoped);
    await expect(start(scoped)).rejects.toThrow('is on a request-scoped or transient provider');
  });
});
