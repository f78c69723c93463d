// A prompt of plain text skips the validator. Nobody may be able to tell.
import { AsyncLocalStorage } from 'node:async_hooks';
import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { serve, withPrompt } from './support.js';

describe.each([
  ['of plain text', {}],
  ['that needs validation', { _meta: null }],
])('a prompt %s', (_name, extra) => {
  const prompt = (peer, sessionId, text) =>
    peer.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }], ...extra });

  it('has its params, and nothing that the protocol lacks', async () => {
    const seen = [];
    const { peer, sessionId } = await withPrompt((params) => void seen.push(params));
    await prompt(peer, sessionId, 'Hi');
    const blocks = [{ type: 'text', text: 'Hi', odd: 1 }];
    await peer.request('session/prompt', { sessionId, prompt: blocks, ...extra });
    await peer.request('session/prompt', { sessionId, prompt: [], odd: 1, ...extra });
    const plain = { sessionId, prompt: [{ type: 'text', text: 'Hi' }], ...extra };
    expect(seen).toEqual([plain, plain, { ...plain, prompt: [] }]);
  });

  it.each([7, null, undefined])('is refused when its text is %s', async (text) => {
    const { peer, sessionId } = await withPrompt(() => 'Hi');
    await expect(prompt(peer, sessionId, text)).rejects.toMatchObject({ code: -32602 });
  });

  it.each([
    () => Object.create(null),
    () => Object.assign(new Error(), { stack: Object.create(null) }),
    () => Object.defineProperty(new Error(), 'stack', { get: () => expect.unreachable() }),
  ])("fails alone when its handler throws what can't be printed (%#)", async (odd) => {
    const { peer, sessionId } = await withPrompt((_params, turn) => {
      if (turn.text === 'throw') throw odd();
    });
    await expect(prompt(peer, sessionId, 'throw')).rejects.toMatchObject({ code: -32603 });
    expect(await prompt(peer, sessionId, 'Hi')).toEqual({ stopReason: 'end_turn' });
  });

  it('keeps its place among the messages that come with it', async () => {
    const order = [];
    const { peer } = await serve({
      onPrompt: async (_params, turn) => {
        for (let i = 0; i < 50; i++) await Promise.resolve();
        if (+turn.text % 2)
          for (let i = 0; i < 5; i++) await new Promise((resolve) => process.nextTick(resolve));
        order.push(turn.text);
      },
      '_test/note': ({ text }) => void order.push(text),
    });
    const sessionId = await peer.newSession();
    const texts = Array.from({ length: 150 }, (_, index) => `${index}`);
    await Promise.all(
      texts.map((text, index) =>
        index % 3 === 0 ? peer.request('_test/note', { text }) : prompt(peer, sessionId, text),
      ),
    );
    expect(order).toEqual(texts);
  });

  it('is answered behind the requests that its handler sent', async () => {
    const { peer, sessionId } = await withPrompt((_params, turn) => {
      for (const path of ['a.txt', 'b.txt', 'c.txt']) void turn.writeFile(path, '');
    });
    await prompt(peer, sessionId, 'Hi');
    const last = peer.wire.slice(2).map(({ method = 'answer' }) => method);
    expect(last.filter((method) => method !== '$/cancel_request')).toEqual([
      ...Array(3).fill('fs/write_text_file'),
      'answer',
    ]);
  });

  it("doesn't inherit what an earlier one entered into an AsyncLocalStorage", async () => {
    const storage = new AsyncLocalStorage<string>();
    const seen = [];
    const { peer, sessionId } = await withPrompt((_params, turn) => {
      seen.push(storage.getStore());
      storage.enterWith(turn.text);
    });
    await Promise.all([prompt(peer, sessionId, 'first'), prompt(peer, sessionId, 'second')]);
    expect(seen).toEqual([undefined, undefined]);
  });
});

it("gives a handler a prompt's `_meta` as the SDK's validator would", async () => {
  const seen = [];
  const { peer, sessionId } = await withPrompt(
    ({ _meta }) => void seen.push(JSON.stringify(_meta)),
  );
  for (const _meta of [{ a: [1] }, ['odd'], 'odd', JSON.parse('{"__proto__":{},"b":2}')])
    await peer.request('session/prompt', { sessionId, prompt: [], _meta });
  expect(seen).toEqual(['{"a":[1]}', undefined, undefined, '{"b":2}']);
});

it('opens a session for a client that names no MCP servers', async () => {
  const seen = [];
  const note = ({ mcpServers }) => void seen.push(mcpServers);
  const { peer } = await serve(
    { onNewSession: note, onLoadSession: note, onResumeSession: note, onForkSession: note },
    { sessions: { store: memoryStore() } },
  );
  const { sessionId } = await peer.request('session/new', { cwd: '/work' });
  for (const method of ['session/load', 'session/resume', 'session/fork'])
    await peer.request(method, { sessionId, cwd: '/work' });
  expect(seen).toEqual([[], [], [], []]);
});
