import { memoryStore } from 'nestjs-acp';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { serve } from './support.js';

describe.each(['no store', 'a store'])('session.resource(), with %s', (kind) => {
  async function setUp(open = (number): unknown => number) {
    const log = [];
    let [count, kept] = [0, undefined];
    const get = (session) =>
      (kept = session).resource(
        'browser',
        async () => open(++count),
        async (value) => void log.push(`closed ${await value}`),
      );
    const started = await serve(
      {
        onPrompt: async (_, { session }) => String(await Promise.all([get(session), get(session)])),
        onLoadSession() {},
        onCloseSession: async (_, { session }) => void log.push(`closing ${await get(session)}`),
      },
      kind === 'a store' ? { sessions: { store: memoryStore() } } : {},
    );
    return { ...started, log, again: () => get(kept), id: await started.peer.newSession() };
  }

  it('is opened once for each live session, and closed behind the close handler', async () => {
    const { peer, id, log, again } = await setUp();
    expect([await peer.ask(id, 'a'), await peer.ask(id, 'b')]).toEqual(['1,1', '1,1']);
    await peer.request('session/close', { sessionId: id });
    await expect.poll(() => log).toEqual(['closing 1', 'closed 1']);
    await expect(again()).rejects.toThrow('needs a live session');
    await peer.load(id);
    expect(await peer.ask(id, 'c')).toMatch(/2,2$/);
    peer.close();
    await expect.poll(() => log.at(-1)).toBe('closed 2');
  });

  it('is opened again after a failure', async () => {
    const { peer, id } = await setUp((number) =>
      number === 1 ? Promise.reject(new Error()) : number,
    );
    await expect(peer.prompt(id, 'a')).rejects.toMatchObject({ code: -32603 });
    expect(await peer.ask(id, 'b')).toBe('2,2');
  });

  it('is closed before a shutdown ends, also if it was still opening', async () => {
    const [begun, opening] = [gate(), gate()];
    const { peer, id, log, close } = await setUp((number) => {
      begun.open();
      return opening.then(() => number);
    });
    const answer = peer.prompt(id, 'a');
    await begun;
    const closed = close();
    opening.open();
    await Promise.all([answer, closed]);
    expect(log).toEqual(['closed 1']);
  });
});

it("a stored session's resource opens behind its last close, and a shutdown outlasts one that hangs", async () => {
  const [log, closed] = [[], gate()];
  const open = () => log.push('open');
  const close = (count) => (count === 1 ? closed.then(() => log.push('closed')) : gate());
  const started = await serve(
    {
      onPrompt: (_, { session }) => session.resource('file', open, close).then(String),
      onLoadSession() {},
      onCloseSession() {},
    },
    { shutdownTimeout: 0, sessions: { store: memoryStore() } },
  );
  const { peer } = started;
  const sessionId = await peer.newSession();
  await peer.prompt(sessionId, 'a');
  await peer.request('session/close', { sessionId });
  await peer.load(sessionId);
  const second = peer.prompt(sessionId, 'b');
  await setTimeout(50);
  closed.open();
  await second;
  expect(log.slice(0, 3)).toEqual(['open', 'closed', 'open']);
  await started.close();
});
