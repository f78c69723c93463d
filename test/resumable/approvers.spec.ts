import { memoryStore, Transcript } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { withPrompt } from '../agent/support.js';
import { emptyStore, lazyPostgres, STORES } from '../sessions/support.js';
import { conversation, lastLine, linesOf, questionIn, replica } from './support.js';

const postgres = lazyPostgres();
const ISO = expect.stringMatching(/^\d{4}-.*Z$/);

const refund = (turn) =>
  turn
    .tool(
      { title: 'Refund', content: '5 euros', permission: { approver: 'managers' } },
      () => 'Paid',
    )
    .catch((error) => `No: ${error.reason}`);

/** The tool call as a client's transcript has it. */
function callSeenBy(peer) {
  const transcript = new Transcript();
  for (const update of peer.updates()) transcript.apply(update);
  const call: any = transcript.entries.find(({ type }) => type === 'tool_call');
  return call && { ...call, texts: call.content?.map(({ content }) => content.text) };
}

async function waiting(handler = refund, options = {}) {
  const app = await conversation(handler, options);
  const answer = app.peer.prompt(app.id, 'go');
  return { ...app, answer, question: await questionIn(app, app.id) };
}

describe.each([true, false])("an approver's question (resumable: %s)", (resumable) => {
  const options = { promptOptions: { resumable } };

  it('goes to no client, which sees what the call waits for, and then who answered', async () => {
    const { peer, sessions, question, answer } = await waiting(refund, options);
    await expect
      .poll(() => callSeenBy(peer))
      .toMatchObject({
        status: 'pending',
        approval: { approver: 'managers' },
        texts: ['5 euros', 'Waiting for approval by managers.'],
      });
    await sessions.answer(question.id, true, { by: 7, reason: ' A good customer ' });
    await answer;
    const approval = {
      approver: 'managers',
      approved: true,
      by: '7',
      at: ISO,
      reason: 'A good customer',
    };
    expect(callSeenBy(peer)).toMatchObject({ status: 'completed', approval, texts: ['5 euros'] });
    expect([peer.text(), peer.calls('session/request_permission')]).toEqual(['Paid', []]);
  });

  it("gives a refusal's reason to the user and the handler", async () => {
    const { peer, sessions, question, answer } = await waiting(refund, options);
    await sessions.answer(question.id, false, { by: 'max', reason: 'Too late' });
    await answer;
    expect(callSeenBy(peer)).toMatchObject({
      status: 'failed',
      approval: { approved: false, by: 'max', reason: 'Too late' },
      texts: ['5 euros', 'Permission was not given. The reason: Too late'],
    });
    expect(peer.text()).toBe('No: Too late');
  });

  it.each([true, false])('has a call of its own if it comes with none (%s)', async (approved) => {
    const handler = async (turn) =>
      JSON.stringify(await turn.askApproval({ title: 'Refund', approver: 'managers' }));
    const { peer, sessions, question, answer } = await waiting(handler, options);
    await sessions.answer(question.id, approved, { by: 'max' });
    await answer;
    const approval = { approver: 'managers', approved, by: 'max', at: ISO };
    expect(JSON.parse(peer.text())).toEqual(approval);
    expect(callSeenBy(peer)).toMatchObject({ status: approved ? 'completed' : 'failed', approval });
  });

  it("can't be answered by its owner, in either way", async () => {
    const { session, sessions, question } = await waiting(refund, options);
    await expect(session.answer(question.id, true)).rejects.toMatchObject({ status: 403 });
    const own = sessions.answer(question.id, true, { by: 'ada' });
    await expect(own).rejects.toMatchObject({ status: 403 });
    expect(await session.questions()).toHaveLength(1);
    await session.cancel();
  });

  it('cancels its turn when it expires', async () => {
    const { answer } = await waiting(refund, { ...options, sessions: { questionTimeout: 300 } });
    expect(await answer).toEqual({ stopReason: 'cancelled' });
  });
});

describe.each(STORES)('on %s', (kind) => {
  it('the first of two answers on two replicas counts, and the other is a 409', async () => {
    const open = await emptyStore(kind, postgres);
    const first = await waiting(refund, { store: open() });
    await first.close();
    const apps = [await replica(open(), refund), await replica(open(), refund)];
    const answers = apps.map(({ sessions }, index) =>
      sessions.answer(first.question.id, index === 0, { reason: 'Mine' }).catch((it) => it.status),
    );
    const results = await Promise.all(answers);
    expect(results.filter(Boolean)).toEqual([409]);
    await expect.poll(() => lastLine(apps[0], first.id)).toBe('end: end_turn');
    expect(await linesOf(apps[0], first.id)).toContain(
      results[0] ? 'agent: No: Mine' : 'agent: Paid',
    );
  });
});

describe('sessions.answer()', () => {
  it('refuses what fits no question, and changes nothing', async () => {
    const { sessions, session, question } = await waiting();
    const statusOf = (...args) => sessions.answer(...args).catch(({ status }) => status);
    expect([
      await statusOf('missing', true),
      await statusOf(question.id, 'maybe'),
      await statusOf(question.id, undefined),
      await statusOf(question.id, true, { by: { id: 1 } }),
      await statusOf(question.id, true, { reason: 'x'.repeat(10_001) }),
      await statusOf(question.id, true, { approver: 'auditors' }),
    ]).toEqual([404, 400, 400, 400, 400, 403]);
    expect(await session.questions()).toHaveLength(1);
  });

  it('is not spared by an "always", and keeps the same question over a restart', async () => {
    const permission = { approver: 'managers', remember: 'refund' };
    const app = await waiting((turn) => turn.tool({ title: 'Refund', permission }, () => {}), {
      store: memoryStore(),
    });
    expect(app.question.options.map(({ kind }) => kind)).toEqual(['allow_once', 'reject_once']);
    await app.restart();
    await app.sessions.answer(app.question.id, true);
    expect(await app.answer).toEqual({ stopReason: 'end_turn' });
  });
});

it('a history with no room for the question fails the turn, and is no refusal', async () => {
  const { peer, id } = await conversation(
    (turn) => turn.askPermission({ title: 'x'.repeat(50_000), approver: 'managers' }).then(String),
    { sessions: { maxBytes: 20_000 } },
  );
  await expect(peer.prompt(id, 'go')).rejects.toThrow(/history is full/);
});

it('an approver needs a store', async () => {
  const { peer, sessionId } = await withPrompt((_, turn) =>
    turn.askPermission({ title: 'Refund', approver: 'managers' }),
  );
  await expect(peer.prompt(sessionId, 'go')).rejects.toThrow(
    'Set the option `sessions: { store }`',
  );
});
