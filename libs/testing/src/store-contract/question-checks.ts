import { randomBytes, randomUUID } from 'node:crypto';
import type { ListedQuestion, StoredQuestion } from 'nestjs-acp';
import { AWKWARD, type Checks, jsonOf, LONG, same } from './subject.js';

function question(at: number, approver?: string): StoredQuestion {
  const data = jsonOf(AWKWARD.join());
  return { id: randomUUID(), at, data, ...(approver !== undefined && { approver }) };
}

export const questionChecks: Checks = {
  async 'lists open questions as they were sent, the oldest first'(t) {
    const [first, second, third] = [question(9), question(10, 'managers'), question(2 ** 42)];
    const ours = await t.add({ dueAt: 0 });
    const theirs = await t.add({ dueAt: 0, agent: `${t.agent}x`, owner: 'bob' });
    await t.change(ours, { questions: [third, first] });
    await t.change(theirs, { questions: [second] });
    const listed = await t.store.questions({ agents: [t.agent, theirs.agent], limit: 2 });
    same(
      listed.map((it) => ({ ...it, approver: it.approver })),
      [
        { ...first, approver: undefined, agent: t.agent, sessionId: ours.id, owner: 'alice' },
        { ...second, agent: theirs.agent, sessionId: theirs.id, owner: 'bob' },
      ],
    );
    same(await t.asked(), [first.id, third.id]);
    same(await t.asked({ agents: [] }), []);
  },

  async "lists one approver's questions, and tells similar names apart"(t) {
    const approvers = [...AWKWARD, randomBytes(50_000).toString('hex')];
    const questions = approvers.map((approver) => question(1, approver));
    await t.change(await t.add({ dueAt: 0 }), { questions: [...questions, question(1)] });
    await t.change(await t.add({ dueAt: 0, agent: `${t.agent}x` }), {
      questions: [question(1, 'a')],
    });
    for (const { id, approver } of questions) same(await t.asked({ approver }), [id]);
  },

  async 'pages through questions that were asked at once, also as they are answered'(t) {
    const session = await t.add({ dueAt: 0 });
    let questions = Array.from({ length: 14 }, (_, index) => question(index % 3));
    await t.change(session, { questions });
    const all = await t.asked();
    same(all.length, 14);
    let after: ListedQuestion | undefined;
    for (let start = 0; start < all.length; start += 4) {
      const page = await t.store.questions({ agents: [t.agent], after, limit: 4 });
      same(
        page.map(({ id }) => id),
        all.slice(start, start + 4),
      );
      const last = (after = page.at(-1));
      questions = questions.filter(({ id }) => id !== last?.id);
      await t.change(session, { questions });
    }
  },

  async 'closes the questions that a write no longer names, and no others'(t) {
    const [session, other] = [await t.add({ dueAt: 0 }), await t.add({ dueAt: 0 })];
    const [first, second, third, theirs] = [question(1), question(2), question(3), question(4)];
    await t.change(other, { questions: [theirs] });
    await t.change(session, { questions: [first, second] });
    await t.change(session, { questions: [second, third] });
    await Promise.all([t.change(session, { data: '1' }), t.change(other, { questions: [theirs] })]);
    same(await t.asked(), [second.id, third.id, theirs.id]);
    await t.change(session, { questions: [] });
    same(await t.asked(), [theirs.id]);
    await t.change(session, { questions: [first] });
    same(await t.asked(), [first.id, theirs.id]);
  },

  async 'lists no question of a session that is neither leased nor due'(t) {
    const [session, asked] = [await t.add(), question(1)];
    await t.store.write(session, await t.lease(session), { questions: [asked], leaseMs: LONG });
    same(await t.asked(), [asked.id]);
    await t.expiredLease(session);
    same(await t.asked(), []);
    await t.change(session, { dueAt: 2 ** 50 });
    same(await t.asked(), [asked.id]);
  },

  async 'finds the session of a question, open or closed, until the session is deleted'(t) {
    const session = await t.add({ dueAt: 0 });
    const [closed, open] = [question(1), question(2)];
    await t.change(session, { questions: [closed] });
    await t.change(session, { questions: [open] });
    const key = { agent: t.agent, id: session.id, owner: 'alice' };
    for (const { id } of [closed, open]) same(await t.store.findQuestion(id), key);
    await t.store.delete(session);
    await t.add({ ...session, owner: 'bob' });
    for (const id of [closed.id, open.id, ...AWKWARD])
      same(await t.store.findQuestion(id), undefined);
    same(await t.asked(), []);
  },
};
