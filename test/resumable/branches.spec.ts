import { afterEach, describe, expect, it, vi } from 'vitest';
import { elapse } from '../sessions/random-world.js';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { conversation, lastLine, replica } from './support.js';

const titlesIn = async ({ sessions }) =>
  (await sessions.questions()).questions.map(({ toolCall }) => toolCall.title).sort();

async function approve({ sessions }, title) {
  const { questions } = await sessions.questions();
  await sessions.answer(questions.find(({ toolCall }) => toolCall.title === title).id, true);
}

describe('parallel branches whose steps have one name', () => {
  it('each get their own result, whichever was answered first', async () => {
    const paid = [];
    const refund = async (turn, order) => {
      await turn.askPermission({ title: order, approver: 'managers' });
      return turn.step('refund', () => (paid.push(order), order));
    };
    const app = await conversation((turn) =>
      Promise.all(['a', 'b', 'c'].map((order) => refund(turn, order))).then(String),
    );
    const result = app.session.prompt('go');
    await expect.poll(() => titlesIn(app)).toEqual(['a', 'b', 'c']);
    for (const order of ['c', 'b', 'a']) {
      await app.restart();
      await approve(app, order);
      await expect.poll(() => paid).toContain(order);
    }
    expect([(await result).text, paid]).toEqual(['a,b,c', ['c', 'b', 'a']]);
  });

  it.each([true, false])('also if one was cut (repeatable: %s)', async (repeatable) => {
    const paid = [];
    const app = await conversation(async (turn) => {
      const refund = async (order) => {
        const isCut = order === 'a' && turn.attempt === 1;
        await turn.step('look up', () => isCut && never(), { repeatable }).catch(() => {});
        const result = await turn.tool('Refund', () => (paid.push(order), order));
        if (paid.length === turn.attempt) await app.restart({ crash: true }).then(never);
        return result;
      };
      return String(await Promise.all([refund('a'), refund('b')]));
    });
    expect([(await app.session.prompt('go')).text, paid]).toEqual(['a,b', ['b', 'a']]);
  });
});

describe("a branch that works beside another's question", () => {
  afterEach(() => void vi.useRealTimers());

  it('goes on after a shutdown that comes between its steps', async () => {
    const [asked, isBetween] = [gate(), gate()];
    const handler = async (turn) => {
      const answer = turn.askPermission({ title: 'Refund', approver: 'managers' });
      await turn.step('draft', () => asked);
      isBetween.open();
      if (turn.attempt === 1) await never();
      await turn.tool('Tell the customer', () => {});
      await answer;
    };
    const app = await conversation(handler);
    app.session.prompt('go').catch(() => {});
    await expect.poll(() => titlesIn(app)).toEqual(['Refund']);
    asked.open();
    await isBetween;
    await app.close();
    const next = await replica(app.store, handler);
    await expect.poll(() => lastLine(next, app.id)).toBe('Tell the customer: completed');
  });

  it('keeps the turn from being parked until it is done', async () => {
    vi.useFakeTimers({
      toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'],
    });
    let polls = 0;
    const app = await conversation(async (turn) => {
      const answer = turn.askPermission({ title: 'Refund', approver: 'managers' });
      while ((await turn.step('poll', () => ++polls)) < 10)
        await new Promise((resolve) => setTimeout(resolve, 4000));
      await answer;
    });
    app.peer.close();
    app.session.prompt('go').catch(() => {});
    await elapse(61_000);
    const { lease } = await app.store.get({ agent: 'test', id: app.id });
    expect([polls, lease]).toEqual([10, null]);
  });
});
