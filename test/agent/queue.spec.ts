import { BadRequestException } from '@nestjs/common';
import { APP_GUARD, APP_PIPE } from '@nestjs/core';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { emptyStore, lazyPostgres, STORES, transcript } from '../sessions/support.js';
import { gate, startApp } from '../support/app.js';
import { agentOf } from './support.js';

const postgres = lazyPostgres();
const END = { stopReason: 'end_turn' };
const CANCELLED = { stopReason: 'cancelled' };
const blocks = (text) => [{ type: 'text', text }];

/**
 * An agent whose turn waits for `release()` if its prompt begins with "hold", and then takes the
 * follow-ups if the prompt ends in "take". With a store there are two replicas, and a client on each.
 */
async function setUp(kind, whenBusy, { providers = [], ...acp }: any = {}) {
  const ran = [];
  let held = gate();
  const agent = () =>
    agentOf({
      promptOptions: { whenBusy },
      onLoadSession() {},
      onCloseSession() {},
      onDeleteSession() {},
      async onPrompt(_, turn) {
        const release = held;
        ran.push(turn.text);
        await turn.sendMessage(`<${turn.text}`);
        if (turn.text.startsWith('hold'))
          await Promise.race([release, new Promise((resolve) => turn.onCancel(resolve))]);
        const taken = turn.text.endsWith('take') ? await turn.takeFollowUps() : [];
        await turn.sendMessage(`${taken.map(({ text }) => `+${text}`).join('')}>`);
      },
    });
  const open = kind === 'no store' ? undefined : await emptyStore(kind, postgres);
  const start = () =>
    startApp({
      providers,
      acp: { agents: { test: agent() }, sessions: open && { store: open() }, ...acp },
    });
  const first = await start();
  const second = open ? await start() : first;
  const [peer, other] = [await first.connect(), await second.connect()];
  const id = await peer.newSession();
  await other.load(id);
  return {
    first,
    second,
    peer,
    other,
    id,
    ran,
    release: () => {
      held.open();
      held = gate();
    },
    hold: async (text = 'hold') => {
      const answer = peer.prompt(id, text);
      await expect.poll(() => peer.text()).toContain(`<${text}`);
      return { answer };
    },
    steer: (client, text, _meta?) =>
      client.request('_session/steering', { sessionId: id, prompt: blocks(text), _meta }),
    /** Waits until this many prompts have their place in the queue. */
    queued: async (count) => {
      if (!open) return other.request('_ping').catch(() => {});
      const store = open();
      await store.open?.();
      const waiting = async () => JSON.parse((await store.get({ agent: 'test', id })).data).waiting;
      await expect.poll(waiting).toHaveLength(count);
      if (kind !== 'memory') await store.close();
    },
    history: async () => {
      const reader = await second.connect();
      await reader.load(id);
      return transcript(reader);
    },
  };
}

describe.each(['no store', ...STORES])('a prompt while a turn runs, with %s', (kind) => {
  const isStored = kind !== 'no store';

  it('is refused by default, on any connection', async () => {
    const { peer, other, id, ran, hold, release } = await setUp(kind, undefined);
    const { answer } = await hold();
    await expect(peer.prompt(id, 'a')).rejects.toMatchObject({ code: -32600 });
    await expect(other.prompt(id, 'b')).rejects.toMatchObject({ code: -32600 });
    release();
    expect(await answer).toEqual(END);
    expect(await other.prompt(id, 'c')).toEqual(END);
    expect(ran).toEqual(['hold', 'c']);
  });

  it('queues in order of arrival, up to limits.queue, and a cancel answers them all', async () => {
    const context = await setUp(kind, 'queue', { limits: { queue: 3 } });
    const { peer, other, id, ran, hold, release, queued } = context;
    for (const isCancelled of [false, true]) {
      const answers = [(await hold(`hold ${isCancelled}`)).answer];
      for (const [index, client] of [other, peer, other].entries()) {
        answers.push(client.prompt(id, `${index}`));
        await queued(index + 1);
      }
      await expect(other.prompt(id, 'too many')).rejects.toMatchObject({
        code: 429,
        message: expect.stringContaining('limits.queue (3)'),
      });
      if (isCancelled) await other.cancel(id);
      else release();
      const after = isCancelled && other.prompt(id, 'after');
      expect(await Promise.all(answers)).toEqual(
        answers.map(() => (isCancelled ? CANCELLED : END)),
      );
      if (after) expect(await after).toEqual(END);
    }
    expect(ran).toEqual(['hold false', '0', '1', '2', 'hold true', 'after']);
  });

  it('interrupts the turn', async () => {
    const { other, id, ran, hold } = await setUp(kind, 'interrupt');
    const { answer } = await hold();
    expect(await other.prompt(id, 'now')).toEqual(END);
    expect(await answer).toEqual(CANCELLED);
    expect(ran).toEqual(['hold', 'now']);
  });

  it('steers: a follow-up is taken into the turn, or else runs next', async () => {
    const { peer, other, id, ran, hold, release, steer, queued, history } = await setUp(
      kind,
      'steer',
    );
    // With no store, a turn takes only its own connection's follow-ups.
    const sender = isStored ? other : peer;
    expect(peer.initialized._meta).toEqual({ steering: { supported: true } });
    const { answer } = await hold('hold take');
    const prompted = sender.prompt(id, 'a');
    await queued(1);
    const taken = steer(sender, 'b');
    await queued(2);
    release();
    expect(await Promise.all([answer, prompted, taken])).toEqual([
      END,
      END,
      { outcome: 'injected' },
    ]);
    expect(peer.text()).toBe('<hold take+a+b>');

    const second = await hold('hold only');
    const offered = steer(sender, 'x', { steering: { idleBehavior: 'promptRequired' } });
    const left = steer(sender, 'c');
    await queued(2);
    release();
    await second.answer;
    expect([(await offered).outcome, (await left).outcome]).toEqual([
      'promptRequired',
      'startedNewTurn',
    ]);
    await expect.poll(() => sender.text()).toContain('<c>');
    expect(ran).toEqual(['hold take', 'hold only', 'c']);
    if (!isStored) return;
    expect(await history()).toEqual([
      'user: hold take',
      'agent: <hold take',
      'user: a',
      'user: b',
      'agent: +a+b>',
      'user: hold only',
      'agent: <hold only>',
      'user: c',
      'agent: <c>',
    ]);
  });

  it('answers the waiting prompts when the session is deleted', async () => {
    const { peer, other, id, ran, hold, queued } = await setUp(kind, 'queue');
    const { answer } = await hold();
    const waiting = other.prompt(id, 'a').catch(({ code }) => code);
    await queued(1);
    await peer.request('session/delete', { sessionId: id });
    expect(await answer).toEqual(CANCELLED);
    // Another replica may find the session gone before it reads that the prompt was cancelled.
    expect([CANCELLED, -32002]).toContainEqual(await waiting);
    expect(ran).toEqual(['hold']);
  });
});

describe.each(['no store', 'memory'])('waiting prompts, with %s', (kind) => {
  it('start a turn when steering finds none, unless the client asks for a prompt', async () => {
    const { peer, ran, steer } = await setUp(kind, 'steer');
    expect(await steer(peer, 'no', { steering: { idleBehavior: 'promptRequired' } })).toEqual({
      outcome: 'promptRequired',
      reason: 'noRunningTurn',
    });
    expect(await steer(peer, 'yes')).toEqual({ outcome: 'startedNewTurn' });
    await expect.poll(() => peer.text()).toBe('<yes>');
    expect(ran).toEqual(['yes']);
    await expect(peer.request('_session/steering', { prompt: 1 })).rejects.toMatchObject({
      code: -32602,
    });
  });

  it('get no steering from an agent that only queues', async () => {
    const { peer, steer } = await setUp(kind, 'queue');
    expect(peer.initialized._meta).toBeUndefined();
    await expect(steer(peer, 'a')).rejects.toMatchObject({ code: -32601 });
  });

  it("send their updates only behind the last turn's answer", async () => {
    const { peer, id } = await setUp(kind, 'queue');
    peer.wire.length = 0;
    await Promise.all(['a', 'b', 'c'].map((text) => peer.prompt(id, text)));
    const order = peer.wire.map(({ params }) => params?.update.content.text ?? '|').join('');
    expect(order).toBe('<a>|<b>|<c>|');
  });

  it('keep their order behind slow guards, and interrupt nothing if a guard refuses', async () => {
    const canActivate = async (context) => {
      const text = context.getParams().prompt?.[0].text;
      if (text === 'slow') await setTimeout(30);
      return text !== 'refused';
    };
    const providers = [{ provide: APP_GUARD, useValue: { canActivate } }];
    const queue = await setUp(kind, 'queue', { providers });
    await Promise.all(['slow', 'fast'].map((text) => queue.peer.prompt(queue.id, text)));
    expect(queue.ran).toEqual(['slow', 'fast']);

    const { peer, id, hold, release } = await setUp(kind, 'interrupt', { providers });
    const { answer } = await hold();
    await expect(peer.prompt(id, 'refused')).rejects.toMatchObject({ code: 403 });
    release();
    expect(await answer).toEqual(END);
  });

  it('pass the pipes before another handler can take them', async () => {
    const transform = (params) => {
      if (params.prompt?.[0].text === 'bad') throw new BadRequestException('Not that');
      return params;
    };
    const providers = [{ provide: APP_PIPE, useValue: { transform } }];
    const { peer, hold, release, steer } = await setUp(kind, 'steer', { providers });
    const { answer } = await hold('hold take');
    await expect(steer(peer, 'bad')).rejects.toThrow('Not that');
    release();
    await answer;
    expect(peer.text()).toBe('<hold take>');
  });

  it('pass the pipes once if they run as a turn of their own', async () => {
    const piped = [];
    const transform = (params) => {
      if (params.prompt) piped.push(params.prompt[0].text);
      return params;
    };
    const providers = [{ provide: APP_PIPE, useValue: { transform } }];
    const { peer, id, ran, hold, release, queued } = await setUp(kind, 'steer', { providers });
    await hold();
    const next = peer.prompt(id, 'next');
    await queued(1);
    release();
    expect(await next).toEqual(END);
    expect({ ran, piped }).toEqual({ ran: ['hold', 'next'], piped: ['hold', 'next'] });
  });

  it('can be taken back one by one, and are all answered at a close', async () => {
    const { peer, id, ran, hold, queued } = await setUp(kind, 'queue');
    const { answer } = await hold();
    const stop = new AbortController();
    const withdrawn = peer.prompt(id, 'a', { cancellationSignal: stop.signal });
    const waiting = peer.prompt(id, 'b');
    await queued(2);
    stop.abort();
    await expect(withdrawn).rejects.toMatchObject({ code: -32800 });
    await peer.request('session/close', { sessionId: id });
    expect(await Promise.all([answer, waiting])).toEqual([CANCELLED, CANCELLED]);
    expect(ran).toEqual(['hold']);
  });

  it('are answered at shutdown', async () => {
    const { first, peer, id, hold, queued } = await setUp(kind, 'queue', { shutdownTimeout: 0 });
    const { answer } = await hold();
    const waiting = peer.prompt(id, 'a');
    await queued(1);
    await first.close();
    for (const it of [answer, waiting]) await expect(it).rejects.toMatchObject({ code: -32800 });
  });

  it("don't count their wait towards maxTurnDuration", async () => {
    const { peer, id, hold } = await setUp(kind, 'queue', { maxTurnDuration: 500 });
    const answers = [(await hold()).answer, peer.prompt(id, 'hold too'), peer.prompt(id, 'a')];
    const outcomes = await Promise.all(answers.map((it) => it.catch(({ code }) => code)));
    expect(outcomes).toEqual([-32800, -32800, END]);
  });
});

it('tells the sender of a follow-up that a cancel has ended it', async () => {
  const { other, id, hold, steer, queued, history } = await setUp('memory', 'steer');
  const { answer } = await hold();
  const steered = steer(other, 'never taken');
  await queued(1);
  await other.cancel(id);
  await expect(steered).rejects.toMatchObject({ code: -32800 });
  await answer;
  expect(await history()).toEqual(['user: hold', 'agent: <hold>']);
});

it('passes follow-ups on to a delegate that steers, and queues the rest', async () => {
  const injected = [];
  const done = gate();
  const target = {
    async prompt([{ text }], { onSteerable, onUpdate }) {
      onSteerable(async ([block]) => injected.push(block.text) === 1);
      await onUpdate({ sessionUpdate: 'agent_message_chunk', content: blocks(`<${text}>`)[0] });
      await done;
      return END;
    },
  };
  const test = agentOf({
    promptOptions: { whenBusy: 'steer' },
    onPrompt: (_, turn) => turn.delegate(target),
  });
  const peer = await (await startApp({ acp: { agents: { test } } })).connect();
  const id = await peer.newSession();
  const answers = ['first', 'taken', 'declined'].map((text) => peer.prompt(id, text));
  await expect.poll(() => injected).toEqual(['taken', 'declined']);
  done.open();
  expect(await Promise.all(answers)).toEqual([END, END, END]);
  expect(peer.text()).toBe('<first><declined>');
});
