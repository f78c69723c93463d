import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { replica } from '../resumable/support.js';
import { startProxy } from '../support/cuttable-proxy.js';
import { asked, linesOf, open, settled, until } from './support.js';

/** A page whose turn waits for an answer. `restart` runs `meanwhile` while there is no server. */
async function asking(handler) {
  const store = memoryStore();
  const options = { platform: 'express', identify: () => ({ id: 'ada' }) };
  const start = () => replica(store, handler, { ...options, promptOptions: { whenBusy: 'steer' } });
  const first = await start();
  const proxy = await startProxy(first.address);
  const agent = await open(proxy.url);
  const session = await agent.newSession();
  const ended = session.prompt('Go');
  const question = await asked(session);
  const restart = async (meanwhile = () => {}) => {
    await agent.newSession();
    await first.close();
    await until(session, ({ isConnected }) => !isConnected);
    meanwhile();
    proxy.target = (await start()).address;
    await until(session, ({ isConnected }) => isConnected);
    await agent.newSession();
  };
  return { session, ended, question, restart };
}

describe('a restart in a resumable turn', () => {
  it('loses no follow-up, queued prompt or answer, and runs each once', async () => {
    const { session, ended, question, restart } = await asking(async (turn) => {
      if (turn.text !== 'Go') return `Echo: ${turn.text}`;
      const isAllowed = await turn.askPermission('May I?');
      return `${isAllowed} ${(await turn.takeFollowUps()).map(({ text }) => text).join()}`;
    });
    void session.prompt('Later');
    const steered = session.steer('Left');
    await restart();
    session.answer(question.id, true);
    expect([await steered, (await ended).stopReason]).toEqual(['injected', 'end_turn']);
    await settled(session);
    expect(linesOf(session).join()).toBe(
      'Go,Left,true Left,[end_turn],Later,Echo: Later,[end_turn]',
    );
  });

  it.each([
    ['an answer', (session, { id }) => session.answer(id, true), 'Go,true,[end_turn]'],
    ['a Stop', (session) => session.cancel(), 'Go,Stopped,[cancelled]'],
  ])('delivers %s that came while there was no server', async (_name, act, lines) => {
    const { session, ended, question, restart } = await asking((turn) =>
      turn.askPermission('May I?').then((it) => (turn.isCancelled ? 'Stopped' : String(it))),
    );
    await restart(() => act(session, question));
    await ended;
    expect(linesOf(session).join()).toBe(lines);
    expect(session.getSnapshot()).toMatchObject({ questions: [], answered: [] });
  });
});
