// No effect without a record, and a record that says what became of the effect.
import { memoryStore } from 'nestjs-acp';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { withPrompt } from '../agent/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { pair, replica } from './replicas.js';
import { lazyPostgres, STORES } from './support.js';

const postgres = lazyPostgres();
const ENDING = 'nestjs-acp/ending';
const USAGE = { inputTokens: 10, outputTokens: 5, totalTokens: 15 };

/** Each tool call's title, with one of the four endings. */
async function endingsOf(session) {
  const calls = (await session.transcript()).filter(({ type }) => type === 'tool_call');
  return Object.fromEntries(calls.map((it) => [it.title, it._meta?.[ENDING] ?? it.status]));
}

describe.each(STORES)('a replica that loses its link to %s', (kind) => {
  it.each(['tool', 'sendUpdate'])('runs no call that it has not recorded, by %s', async (way) => {
    const [ran, cut] = [[], gate()];
    const onPrompt = async (_, turn) => {
      for (const title of turn.text === 'pay' ? ['1', '2', '3'] : []) {
        const pay = () => {
          ran.push(title);
          if (title === '2') cut.open(a.link.pause());
        };
        if (way === 'tool') await turn.tool(title, pay);
        else {
          const call = { toolCallId: title, title };
          await turn.sendUpdate({ sessionUpdate: 'tool_call', ...call, status: 'in_progress' });
          pay();
          void turn.sendUpdate({ sessionUpdate: 'tool_call_update', ...call, status: 'completed' });
        }
      }
    };
    const [a, b] = await pair(kind, { onPrompt }, {}, postgres);
    const peer = await a.as('ada');
    const id = await peer.newSession();
    const paying = peer.prompt(id, 'pay');
    await cut;
    await a.link.expire();
    const session = await b.mine.get(id);
    await session.prompt('next');
    a.link.resume();
    await expect(paying).rejects.toThrow('another process has taken it over');
    expect(ran).toEqual(['1', '2']);
    expect(await endingsOf(session)).toEqual({ 1: 'completed', 2: 'unknown' });
  });

  it.each(['tool', 'askPermission'])(
    'does not act on an answer that comes late, in %s',
    async (way) => {
      const [ran, asked, allowed] = [[], gate(), gate()];
      const onPrompt = async (_, turn) => {
        if (turn.text !== 'pay') return;
        const pay = () => void ran.push('paid');
        if (way === 'tool') await turn.tool({ title: 'Pay', permission: true }, pay);
        else if (await turn.askPermission('Pay')) pay();
      };
      const [a, b] = await pair(kind, { onPrompt }, {}, postgres);
      const peer = await a.as('ada');
      peer.handlers['session/request_permission'] = (request) => (
        asked.open(),
        allowed.then(() => choose('allow_once')(request))
      );
      const id = await peer.newSession();
      const paying = peer.prompt(id, 'pay');
      await asked;
      a.link.pause();
      await a.link.expire();
      const session = await b.mine.get(id);
      await session.prompt('next');
      allowed.open();
      await peer.request('_sync').catch(() => {});
      a.link.resume();
      await expect(paying).rejects.toThrow('another process has taken it over');
      expect(ran).toEqual([]);
      expect(await endingsOf(session)).toEqual(way === 'tool' ? { Pay: 'notRun' } : {});
    },
  );
});

describe('after a cancel, a tool call', () => {
  const afterCancel = (turn) =>
    new Promise((resolve) => turn.onCancel(() => resolve(setTimeout(20))));
  const declined = () => Promise.reject(new Error('Declined'));

  it.each([
    ['that commits is completed', 'completed', (turn) => afterCancel(turn)],
    ['that fails by itself is failed', 'failed', (turn) => afterCancel(turn).then(declined)],
    ['that is aborted is unknown', 'unknown', ({ signal }) => setTimeout(60_000, 0, { signal })],
    ['that outlasts cancelGrace is unknown', 'unknown', never],
  ])('%s, also if the handler has stopped waiting for it', async (_, ending, work) => {
    const started = gate();
    const onPrompt = (_, turn) => {
      void turn.tool('Pay', () => (started.open(), work(turn)));
      return new Promise((resolve) => turn.onCancel(() => resolve(undefined)));
    };
    const cancelGrace = work === never ? 50 : 30_000;
    const { mine } = await replica(memoryStore(), { onPrompt }, { cancelGrace });
    const session = await mine.create({ cwd: '/work' });
    const turn = session.prompt('pay');
    await started;
    turn.cancel();
    expect((await turn).stopReason).toBe('cancelled');
    expect(await endingsOf(session)).toEqual({ Pay: ending });
  });

  it('that waited for permission was not run, and says so', async () => {
    const asked = gate();
    const { peer, sessionId } = await withPrompt(
      (_, turn) => turn.tool({ title: 'Pay', permission: true }, () => expect.unreachable()),
      { client: { handlers: { 'session/request_permission': () => (asked.open(), never()) } } },
    );
    const answer = peer.prompt(sessionId, 'pay');
    await asked;
    await peer.cancel(sessionId);
    await answer;
    expect(peer.updates('tool_call_update')).toMatchObject([
      {
        status: 'failed',
        content: [{ content: { text: 'It was not run.' } }],
        _meta: { [ENDING]: 'notRun' },
      },
    ]);
  });
});

describe('the tokens of finished steps', () => {
  async function spending(then, acp = {}) {
    const spent = gate();
    const onPrompt = async (_, turn) => {
      if (turn.text === 'ends') {
        const ends = [];
        for await (const item of turn.history()) if ('end' in item) ends.push(item.end);
        return JSON.stringify(ends);
      }
      turn.reportUsage(USAGE);
      await turn.tool('Step', () => spent.open());
      return then(turn);
    };
    const [a, b] = await pair('memory', { onPrompt }, acp);
    const peer = await a.as('ada');
    const id = await peer.newSession();
    const answer = peer.prompt(id, 'go');
    await spent;
    const ends = async () => JSON.parse((await (await b.mine.get(id)).prompt('ends')).text);
    return { a, peer, id, answer, ends };
  }

  it('stay with a cancelled turn', async () => {
    const { peer, id, answer, ends } = await spending((turn) => setTimeout(60_000, 0, turn));
    await peer.cancel(id);
    expect(await answer).toEqual({ stopReason: 'cancelled', usage: USAGE });
    expect(await ends()).toEqual([await answer]);
  });

  it('stay with a failed turn', async () => {
    const { answer, ends } = await spending(() => Promise.reject(new Error('Broken')));
    await expect(answer).rejects.toMatchObject({ code: -32603, data: { usage: USAGE } });
    expect(await ends()).toMatchObject([{ error: { code: -32603 }, usage: USAGE }]);
  });

  it('are the sum of those reported, whatever the last step returns', async () => {
    const { answer } = await spending((turn) => {
      turn.reportUsage(USAGE);
      return { stopReason: 'end_turn', usage: USAGE };
    });
    expect((await answer).usage.totalTokens).toBe(30);
  });

  it('stay with a turn that ran too long', async () => {
    const { answer } = await spending((turn) => setTimeout(60_000, 0, turn), {
      maxTurnDuration: 300,
    });
    await expect(answer).rejects.toMatchObject({ code: -32800, data: { usage: USAGE } });
  });

  it("are a delegate's too, and count once over a turn and its follow-up", async () => {
    const target = {
      prompt: () => setTimeout(1, { stopReason: 'end_turn', usage: USAGE, output: 7 }),
    };
    const onPrompt = async (_, turn) => {
      await expect.poll(() => turn.takeFollowUps()).toHaveLength(1);
      return turn.delegate(target);
    };
    const handlers = { promptOptions: { whenBusy: 'steer' } };
    const { peer, sessionId } = await withPrompt(onPrompt, { handlers });
    const answers = await Promise.all(['one', 'two'].map((text) => peer.prompt(sessionId, text)));
    expect(answers.map(({ usage }) => usage)).toEqual([USAGE, undefined]);
    expect(answers[0]._meta).toEqual({ 'nestjs-acp/output': 7 });
  });

  it('stay with a turn whose process has died', async () => {
    const { a, ends } = await spending(never);
    a.link.pause();
    await a.link.expire();
    expect(await ends()).toMatchObject([{ isCut: true, usage: USAGE }]);
  });
});

it('gives a handler its notes, the answers and the ends of turns, from either end', async () => {
  const onPrompt = async (_, turn) => {
    if (turn.text === 'ask') return turn.remember({ allowed: await turn.askPermission('Pay') });
    const items = [];
    for await (const item of turn.history({ newestFirst: turn.text === 'back' })) items.push(item);
    return JSON.stringify(items.map((it) => it.note ?? it.end ?? it.update.content.text));
  };
  const peer = await (await replica(memoryStore(), { onPrompt })).as('ada');
  const id = await peer.newSession();
  await peer.prompt(id, 'ask');
  const answer = { answer: { outcome: { optionId: 'allow' } } };
  expect(JSON.parse(await peer.ask(id, 'back'))).toMatchObject([
    'back',
    { stopReason: 'end_turn' },
    { allowed: true },
    { 'nestjs-acp/answer': answer },
    'ask',
  ]);
  expect(JSON.stringify(peer.updates('user_message_chunk'))).not.toContain('allowed');
});
