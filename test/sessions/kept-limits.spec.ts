import { memoryStore } from 'nestjs-acp';
import { describe, expect, it, vi } from 'vitest';
import { serve } from '../agent/support.js';
import { emptyStore, lazyPostgres, STORES, transcript } from './support.js';
import { MB, replica } from './replicas.js';

const postgres = lazyPostgres();

describe('limits on what is kept', () => {
  it('count the states of open sessions, and leave room for others', async () => {
    const a = await replica(
      memoryStore(),
      { onPrompt: (_, { session }) => void (session.state.text = MB) },
      { limits: { heldBytes: 10_000_000 } },
    );
    const [ada, bob] = [await a.as('ada'), await a.as('bob')];
    const sessionId = await ada.newSession();
    await ada.prompt(sessionId, 'keep');
    const fork = () => ada.request('session/fork', { sessionId, cwd: '/work' });
    const first = await fork();
    await expect(fork()).rejects.toThrow('limits.heldBytes');
    await bob.prompt(await bob.newSession(), 'keep');
    bob.close();
    await ada.request('session/close', { sessionId: first.sessionId });
    await expect.poll(() => fork().catch(String)).toHaveProperty('sessionId');
  });

  it('count small setups too, and still let their owner close them', async () => {
    const { peer } = await serve({ onCloseSession() {} }, { limits: { heldBytes: 100_000 } });
    const ids = [];
    const fill = async () => {
      while (ids.length < 100) ids.push(await peer.newSession());
    };
    await expect(fill()).rejects.toThrow('limits.heldBytes');
    await peer.request('session/close', { sessionId: ids[0] });
    expect(await peer.newSession()).toEqual(expect.any(String));
  });

  it('refuse a setup past limits.setupBytes', async () => {
    const { peer, connect } = await serve({});
    const big = 'x'.repeat(300_000);
    const mcpServers = [{ name: 'm', command: '/m', args: [big], env: [] }];
    for (const params of [{ mcpServers }, { cwd: `/${big}` }]) {
      await expect(peer.newSession(params)).rejects.toThrow('limits.setupBytes (262144)');
    }
    await expect(connect({ capabilities: { _meta: { big } } })).rejects.toThrow(
      'limits.setupBytes',
    );
  });

  it("bound the sum of one owner's setups and prompts, and leave room for others", async () => {
    const { connect } = await serve(
      { onCloseSession() {}, onPrompt: () => 'Hi' },
      { limits: { heldBytes: 1_000_000 } },
    );
    const [ada, bob] = [
      await connect({ user: { id: 'ada' } }),
      await connect({ user: { id: 'bob' } }),
    ];
    const open = (peer) => peer.newSession({ cwd: `/${'x'.repeat(100_000)}` });
    const ids = [await open(ada), await open(ada), await open(ada)];
    await expect(open(ada)).rejects.toMatchObject({
      code: 429,
      message: expect.stringContaining('limits.heldBytes (1000000)'),
    });
    await expect(ada.prompt(ids[0], 'x'.repeat(300_000))).rejects.toMatchObject({ code: 429 });
    expect(await bob.ask(await open(bob), 'hi')).toBe('Hi');
    for (const sessionId of ids) await ada.request('session/close', { sessionId });
    expect(await ada.ask(await open(ada), 'x'.repeat(300_000))).toBe('Hi');
  });

  it('count the state in sessions.maxBytes', async () => {
    const onPrompt = (_, { text, session }) => {
      if (text === 'grow') session.state.big = MB;
      return Object.keys(session.state).join() || 'empty';
    };
    const { peer } = await serve(
      { onPrompt },
      { sessions: { store: memoryStore(), maxBytes: 500_000 } },
    );
    const id = await peer.newSession();
    await expect(peer.prompt(id, 'grow')).rejects.toThrow(
      /session\.state was undone.*sessions\.maxBytes/,
    );
    expect(await peer.ask(id, 'show')).toBe('empty');
  });

  it.each(STORES)(
    'give each owner a quota in %s, under which old sessions still open',
    async (kind) => {
      const open = await emptyStore(kind, postgres);
      const start = (maxOwnerBytes) =>
        replica(open(), { onPrompt: () => MB }, { sessions: { maxOwnerBytes } });
      const { as } = await start(3_500_000);
      const [ada, bob] = [await as('ada'), await as('bob')];
      const sessionId = await ada.newSession();
      await ada.prompt(sessionId, 'go');
      const forks = await Promise.allSettled(
        Array.from({ length: 8 }, () => ada.request('session/fork', { sessionId, cwd: '/work' })),
      );
      const made = forks.filter(({ status }) => status === 'fulfilled');
      expect(made).toHaveLength(2);
      expect(forks.find(({ status }) => status === 'rejected')).toMatchObject({
        reason: { code: 429, message: expect.stringContaining('sessions.maxOwnerBytes (3500000)') },
      });
      await expect(ada.prompt(sessionId, 'more')).rejects.toThrow('sessions.maxOwnerBytes');
      await bob.prompt(await bob.newSession(), 'go');

      const strict = await (await start(1000)).as('ada');
      await strict.load(sessionId);
      expect(transcript(strict)[1]).toHaveLength('agent: '.length + MB.length);
      await ada.request('session/delete', (made[0] as any).value);
      expect(await ada.prompt(sessionId, 'more')).toEqual({ stopReason: 'end_turn' });
    },
  );
});

it('writes none of a state that a turn leaves as it is', async () => {
  const store = memoryStore();
  const { peer } = await serve(
    { onNewSession: (_, { session }) => void (session.state.big = MB) },
    { sessions: { store } },
  );
  const id = await peer.newSession();
  const write = vi.spyOn(store, 'write');
  await peer.prompt(id, 'go');
  expect(JSON.stringify(write.mock.calls).length).toBeLessThan(5000);
});
