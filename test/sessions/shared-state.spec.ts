// Changes to different keys all survive, whoever makes them.
import { describe, expect, it } from 'vitest';
import { modesOf, select } from '../agent/support.js';
import { gate } from '../support/app.js';
import { pair } from './replicas.js';
import { lazyPostgres, STORES } from './support.js';

const postgres = lazyPostgres();

async function twoClients(kind, handlers) {
  const _get = (_, { session }) => ({ ...session.state, ...session.config, mode: session.modeId });
  const [a, b] = await pair(kind, { _get, ...handlers }, {}, postgres);
  const [peer, other] = [await a.as('ada'), await b.as('ada')];
  const sessionId = await peer.newSession();
  await other.load(sessionId);
  const stored = async () => {
    const seen = await Promise.all([peer, other].map((it) => it.request('_get', { sessionId })));
    expect(seen[0]).toEqual(seen[1]);
    return seen[0];
  };
  return { a, b, peer, other, sessionId, stored };
}

describe.each(STORES)('on two replicas in %s', (kind) => {
  it.each(['a turn', 'a custom method'])(
    'a custom method keeps the key that %s set meanwhile',
    async (who) => {
      const [began, goOn] = [gate(), gate()];
      const set = (_, { session }) => void (session.state.theirs = 1);
      const { peer, other, sessionId, stored } = await twoClients(kind, {
        onPrompt: set,
        _set: set,
        async _slow(_, { session: { state } }) {
          state.before = 1;
          began.open();
          await goOn;
          state.after = 1;
        },
      });
      const slow = other.request('_slow', { sessionId });
      await began;
      await (who === 'a turn' ? peer.prompt(sessionId, 'go') : peer.request('_set', { sessionId }));
      goOn.open();
      await slow;
      expect(await stored()).toEqual({ before: 1, theirs: 1, after: 1 });
    },
  );

  it('short turns and custom methods at once lose no key', async () => {
    const { peer, other, sessionId, stored } = await twoClients(kind, {
      onPrompt: (_, { session, text }) => void (session.state[text] = 1),
      _set: ({ key }, { session }) => void (session.state[key] = 1),
    });
    for (let i = 0; i < 12; i++) {
      await Promise.all([
        peer.prompt(sessionId, `turn ${i}`),
        other.request('_set', { sessionId, key: `there ${i}` }),
        peer.request('_set', { sessionId, key: `here ${i}` }),
      ]);
    }
    expect(Object.keys(await stored())).toHaveLength(36);
  });
});

it("doesn't write a key again that the other replica's turn has changed since", async () => {
  const [running, goOn] = [gate(), gate()];
  const { peer, other, sessionId, stored } = await twoClients('memory', {
    async onPrompt(_, { session }) {
      running.open();
      await goOn;
      session.state.key += ', then the turn';
    },
    _set: (_, { session }) => void (session.state.key = 'the method'),
  });
  const turn = peer.prompt(sessionId, 'go');
  await running;
  await other.request('_set', { sessionId });
  goOn.open();
  await turn;
  await stored();
  expect(await stored()).toEqual({ key: 'the method, then the turn' });
});

it("undoes only the key that can't be stored, and tells every call that may have set it", async () => {
  const [running, goOn] = [gate(), gate()];
  const { peer, sessionId, stored } = await twoClients('memory', {
    onPrompt: (_, { session }) => ((session.state.paid = true), running.open(), goOn),
    _spoil: (_, { session }) => void (session.state.count = 1n),
  });
  const turn = peer.prompt(sessionId, 'go');
  await running;
  await expect(peer.request('_spoil', { sessionId })).rejects.toThrow('was undone');
  goOn.open();
  await expect(turn).rejects.toThrow('was undone');
  expect(await stored()).toEqual({ paid: true });
});

it('keeps a mode and an option that two replicas set at once', async () => {
  const { a, peer, other, sessionId, stored } = await twoClients('memory', {
    onNewSession: () => ({
      modes: modesOf('ask', 'auto'),
      configOptions: [select('size', ['s', 'l'])],
    }),
  });
  const [saving, goOn] = [gate(), gate()];
  a.link.before = (name) => name === 'acquire' && (saving.open(), goOn);
  const setting = peer.setMode(sessionId, 'auto');
  await saving;
  await other.request('session/set_config_option', { sessionId, configId: 'size', value: 'l' });
  goOn.open();
  await setting;
  expect(await stored()).toEqual({ mode: 'auto', size: 'l' });
});

it("logs why the turn's replica could not apply the other's command, and doesn't call it full", async () => {
  const [running, goOn] = [gate(), gate()];
  const { a, b, peer, other, sessionId } = await twoClients('memory', {
    onPrompt: () => (running.open(), goOn),
    _say: (_, { session }) =>
      session.update({
        sessionUpdate: 'agent_message_chunk',
        content: { type: 'text', text: 'x' },
      }),
  });
  const turn = peer.prompt(sessionId, 'go');
  await running;
  // As a replica of another release might send it.
  const { relay } = b.link.store;
  b.link.before = (name, to, text) => {
    if (name !== 'send' || !text.includes('"agent_message_chunk"')) return undefined;
    return relay.send(to, text.replace('agent_message_chunk', 'unheard_of'));
  };
  await expect(other.request('_say', { sessionId })).rejects.toThrow('refused it');
  expect([...a.logs, ...b.logs].join()).toContain('unheard_of');
  goOn.open();
  await turn;
});
