import { EventEmitter, on } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { RequestError } from 'nestjs-acp';
import { concat, finalize, map, NEVER, of, range, takeUntil, throwError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { chunk, withPrompt } from './support.js';

const IMAGE = { type: 'image', data: 'AA==', mimeType: 'image/png' };
const PIECES = [
  'a',
  '',
  IMAGE,
  chunk('b', 'agent_thought_chunk'),
  { stopReason: 'max_tokens' },
  'never',
];
const CANCELLED = { stopReason: 'cancelled' };

describe("a prompt handler's result", () => {
  it.each([
    ['nothing', () => {}, '', 'end_turn'],
    ['an empty string', () => '', '', 'end_turn'],
    ['a promise of a string', async () => 'Hi', 'Hi', 'end_turn'],
    ['a response', () => ({ stopReason: 'refusal', extra: 1 }), '', 'refusal'],
    ['a promise of an Observable', async () => of('a', 'b'), 'ab', 'end_turn'],
    [
      'a generator that returns a response',
      async function* () {
        yield 'a';
        return { stopReason: 'refusal' };
      },
      'a',
      'refusal',
    ],
    [
      'a web stream',
      () => new Response('Hi').body.pipeThrough(new TextDecoderStream()),
      'Hi',
      'end_turn',
    ],
  ])('may be %s', async (_, handler, text, stopReason) => {
    const { peer, sessionId } = await withPrompt(handler);
    expect(await peer.prompt(sessionId, 'hi')).toEqual({ stopReason });
    expect(
      peer
        .updates()
        .map(({ content }) => content.text)
        .join('|'),
    ).toBe(text.replace('ab', 'a|b'));
  });

  it.each([
    ['an Observable', () => of(...PIECES)],
    [
      'an async iterable',
      async function* () {
        yield* PIECES;
      },
    ],
  ])('streams strings, blocks and updates from %s, up to a response', async (_, handler) => {
    const { peer, sessionId } = await withPrompt(handler);
    expect(await peer.prompt(sessionId, 'hi')).toEqual({ stopReason: 'max_tokens' });
    expect(peer.updates()).toEqual([
      chunk('a'),
      { sessionUpdate: 'agent_message_chunk', content: IMAGE },
      chunk('b', 'agent_thought_chunk'),
    ]);
  });

  it.each([
    [() => 42, 'must return'],
    [() => ({ stopReason: 'done' }), '"done" is no stop reason'],
    [() => of({ some: 'object' }), 'may stream only'],
    [() => of({ sessionUpdate: 'tool_call' }), 'does not fit the protocol'],
    [
      async function* () {
        yield { sessionUpdate: 'tool_call', toolCallId: 't', title: 'T', rawInput: 1n };
      },
      "can't be turned into JSON",
    ],
    [() => ({ stopReason: 'end_turn', _meta: { big: 1n } }), 'Internal error'],
    [
      () =>
        concat(
          of('a'),
          throwError(() => new Error('secret')),
        ),
      /^Internal error$/,
    ],
  ])('is -32603 when it is wrong, and the session goes on (%#)', async (handler, message) => {
    const { peer, sessionId } = await withPrompt((_, turn) =>
      turn.text === 'ok' ? 'Fine' : handler(),
    );
    const failing = peer.prompt(sessionId, 'hi');
    await expect(failing).rejects.toMatchObject({
      code: -32603,
      data: { errorId: expect.any(String) },
    });
    await expect(failing).rejects.toThrow(message);
    expect(await peer.ask(sessionId, 'ok')).toBe('Fine');
  });
});

describe('a turn', () => {
  it('sends in order, awaited or not, and nothing after its answer', async () => {
    let kept;
    const { peer, sessionId } = await withPrompt((_, turn) => {
      kept ??= turn;
      void turn.sendThought('think');
      void turn.writeFile('a', 'b');
      void turn.sendPlan(['one', { content: 'two', priority: 'high' }]);
      void turn.sendMessage([turn.text, turn.content[1]]);
      return 'end';
    });
    const link = { type: 'resource_link', uri: 'file:///a', name: 'a' };
    await peer.prompt(sessionId, [{ type: 'text', text: 'x' }, link, { type: 'text', text: 'y' }]);
    await kept.sendMessage('late');
    await expect(kept.readFile('a')).rejects.toThrow('the turn has ended');
    await peer.newSession();
    expect(peer.outline.slice(2)).toEqual([
      'agent_thought_chunk',
      'fs/write_text_file',
      'plan',
      ...Array(3).fill('agent_message_chunk'),
      'answer',
      'answer',
    ]);
    expect(peer.text()).toBe('x\nyend');
    expect(peer.updates('plan')[0].entries[1]).toEqual({
      content: 'two',
      priority: 'high',
      status: 'pending',
    });
  });

  it('refuses content that was not advertised, and a second prompt while it runs', async () => {
    const done = gate();
    const { peer, sessionId } = await withPrompt(() => done);
    await expect(peer.prompt(sessionId, [IMAGE])).rejects.toMatchObject({ code: -32602 });
    const first = peer.prompt(sessionId, 'one');
    await expect(peer.prompt(sessionId, 'two')).rejects.toMatchObject({ code: -32600 });
    done.open();
    expect(await first).toEqual({ stopReason: 'end_turn' });
  });

  it('fails when it runs far ahead of its reader without waiting', async () => {
    const { peer, sessionId } = await withPrompt(() => range(0, 1e9).pipe(map(String)), {
      limits: { bufferedBytes: 10_000 },
    });
    await expect(peer.prompt(sessionId, 'hi')).rejects.toThrow('limits.bufferedBytes (10000)');
  });
});

describe('cancelling', () => {
  it.each([
    ['throws', (turn) => setTimeout(1e6, 0, { signal: turn.signal })],
    [
      'ends normally',
      (turn) => new Promise((resolve) => turn.onCancel(() => resolve({ stopReason: 'end_turn' }))),
    ],
    [
      'polls',
      async (turn) => {
        while (!turn.isCancelled) await turn.sendMessage('.');
      },
    ],
    ['uses cancelled$', (turn) => NEVER.pipe(takeUntil(turn.cancelled$))],
  ])('right behind the prompt gives `cancelled` when the handler %s', async (_, handler) => {
    const { peer, sessionId, logs } = await withPrompt((_request, turn) => handler(turn), {
      cancelGrace: Infinity,
    });
    const running = peer.prompt(sessionId, 'hi');
    void peer.cancel(sessionId);
    expect(await running).toEqual(CANCELLED);
    expect(logs).toEqual([]);
  });

  it('unsubscribes from an Observable, and closes an iterable that is waiting', async () => {
    const stopped = [];
    const events = new EventEmitter();
    const { peer, sessionId } = await withPrompt(
      (_, turn) =>
        turn.text === 'rx'
          ? concat(of('a'), NEVER).pipe(finalize(() => stopped.push('rx')))
          : (void turn.sendMessage('b'), on(events, 'x')),
      { cancelGrace: Infinity },
    );
    for (const [text, seen] of [
      ['rx', 'a'],
      ['events', 'ab'],
    ]) {
      const running = peer.prompt(sessionId, text);
      await expect.poll(() => peer.text()).toBe(seen);
      await peer.cancel(sessionId);
      expect(await running).toEqual(CANCELLED);
    }
    expect([stopped, events.listenerCount('x')]).toEqual([['rx'], 0]);
  });

  it('answers for a deaf handler after cancelGrace, drops its output, and then starts the prompt behind', async () => {
    let deaf;
    const cancels = [];
    const { peer, sessionId } = await withPrompt(
      async (_, turn) => {
        if (deaf) return deaf.sendMessage('late').then(() => 'next');
        deaf = turn;
        await turn.sendUpdate({ sessionUpdate: 'tool_call', toolCallId: 't', title: 'Open' });
        await never();
      },
      {
        cancelGrace: 30,
        handlers: { onCancel: (_, { session }) => void cancels.push(session.id) },
      },
    );
    const first = peer.prompt(sessionId, 'one');
    await expect.poll(() => deaf).toBeDefined();
    void peer.cancel('unknown');
    void peer.cancel(sessionId);
    expect(await Promise.all([first, peer.prompt(sessionId, 'two')])).toEqual([
      CANCELLED,
      { stopReason: 'end_turn' },
    ]);
    expect(peer.outline.slice(2)).toEqual([
      'tool_call',
      'tool_call_update',
      'answer',
      'agent_message_chunk',
      'answer',
    ]);
    expect([peer.text(), cancels]).toEqual(['next', [sessionId]]);
  });

  it('by $/cancel_request or maxTurnDuration is -32800, and reaches nested requests', async () => {
    const { peer, sessionId } = await withPrompt(
      (_, turn) => turn.askPermission('May I?').then(String),
      {
        maxTurnDuration: 500,
        client: { handlers: { 'session/request_permission': never } },
        handlers: { _slow: (_, { signal }) => setTimeout(1e6, 0, { signal }) },
      },
    );
    const stop = new AbortController();
    const calls = [
      peer.prompt(sessionId, 'hi', { cancellationSignal: stop.signal }),
      peer.request('_slow', {}, { cancellationSignal: stop.signal }),
    ];
    await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(1);
    stop.abort();
    for (const call of calls) await expect(call).rejects.toMatchObject({ code: -32800 });
    expect(peer.calls('$/cancel_request')).toHaveLength(1);
    await peer.notify('$/cancel_request', { requestId: 999 });
    await expect(peer.prompt(sessionId, 'hi')).rejects.toMatchObject({
      code: -32800,
      message: expect.stringContaining('maxTurnDuration'),
    });
  });
});

describe('errors', () => {
  it('keep the code and data of a RequestError, on one line, and mask and log any other', async () => {
    const { peer, sessionId, logs } = await withPrompt((_, turn) => {
      throw turn.text === 'known'
        ? new RequestError(42, 'One\n  two', { a: 1 })
        : new Error('password=secret');
    });
    await expect(peer.prompt(sessionId, 'known')).rejects.toMatchObject({
      code: 42,
      message: 'One two',
      data: { a: 1 },
    });
    const { data } = await peer.prompt(sessionId, 'private words').catch((error) => error);
    expect(JSON.stringify(peer.wire)).not.toContain('secret');
    expect(logs).toEqual([expect.stringMatching(new RegExp(`${data.errorId}[^]*password=secret`))]);
    expect(logs.join()).not.toContain('private words');
  });
});
