import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { advance, dueAtOf, MOST_DROPPED } from './advance.js';
import { EMPTY_QUEUE, outcomeOf, phaseOf, statusOf, turnOf, unclaimedOf } from './queue.js';

const DONE = { result: { stopReason: 'end_turn' } };
const LOST = { error: { code: -32603, message: 'lost' } };
const KEPT = { isKept: true, stored: { position: 1, bytes: 1 } };
const HERE: any = { now: 0, origin: 'here', limit: 2, readiness: () => 'ready' };

const submit = (id, whenBusy = 'queue', ticket = {}) => ({
  type: 'submit',
  whenBusy,
  ticket: {
    id,
    origin: 'here',
    at: 0,
    refusesToWait: whenBusy === 'reject' || undefined,
    ...ticket,
  },
});
const elsewhere = (id, ticket = {}) => submit(id, 'queue', { origin: 'there', ...ticket });
const [start, join, cancel, settle] = ['start', 'join', 'cancel', 'settle'].map(
  (type) => (id?) => ({ type, id }),
);
const withdraw = (id, at = 0) => ({ type: 'withdraw', id, at, outcome: LOST });
const ask = (id) => ({ type: 'ask', question: { id, method: 'ask', params: {} } });
const end = { type: 'end', outcome: DONE };
const sweep = { type: 'sweep', outcome: LOST };
const recorded = { type: 'recorded' };

/** The last command's transition. */
function run(commands, last = {}) {
  return commands.reduce(
    ({ queue }, command, i) =>
      advance(queue, command, i === commands.length - 1 ? { ...HERE, ...last } : HERE),
    { queue: EMPTY_QUEUE },
  );
}

const phases = ({ queue }) => ['a', 'b', 'c'].map((id) => phaseOf(queue, id)).join(' ');
const a = submit('a');

describe('the phases of the prompts a, b and c', () => {
  // prettier-ignore
  it.each([
    ['a first prompt runs', [a], 'done', 'running arrived arrived'],
    ['the next ones wait', [a, submit('b'), submit('c')], 'done', 'running waiting waiting'],
    ['an end starts nothing', [a, submit('b'), end], 'done', 'ended waiting arrived'],
    ['the first in line starts', [a, submit('b'), submit('c'), end, start('b')], 'done', 'ended running waiting'],
    ['no other does', [a, submit('b'), submit('c'), end, start('c')], 'missing', 'ended waiting waiting'],
    ['nor one beside a turn', [a, submit('b'), start('b')], 'missing', 'running waiting arrived'],
    ["nor another process's", [elsewhere('a'), start('a')], 'missing', 'waiting arrived arrived'],
    ['a full queue refuses', [a, submit('b'), submit('d'), submit('c')], 'queueFull', 'running waiting arrived'],

    ['a cancel at an open question counts', [a, ask('q'), { ...cancel('a'), question: 'q' }, submit('b', 'reject')], 'done', 'running waiting arrived'],
    ['one at a closed question does not', [a, ask('q'), settle('q'), { ...cancel('a'), question: 'q' }, submit('b', 'reject')], 'busy', 'running arrived arrived'],

    ['reject: refused during a turn', [a, submit('b', 'reject')], 'busy', 'running arrived arrived'],
    ['reject: waits for a cancelled turn', [a, cancel(), submit('b', 'reject')], 'done', 'running waiting arrived'],
    ['reject: waits to see if a waiting one lives', [elsewhere('a'), submit('b', 'reject')], 'done', 'waiting waiting arrived'],
    ['reject: leaves when that one starts', [a, submit('b'), end, submit('c', 'reject'), start('b')], 'done', 'ended running arrived'],
    ['interrupt: ends those that wait', [a, submit('b'), submit('c', 'interrupt')], 'done', 'running ended waiting'],

    ['a follow-up joins', [a, submit('b'), join('b')], 'done', 'running joined arrived'],
    ['and ends with its turn', [a, submit('b'), join('b'), end], 'done', 'ended ended arrived'],
    ['an offer needs a turn', [submit('a', 'steer', { needsTurn: true })], 'missing', 'arrived arrived arrived'],
    ['and leaves if that does not take it', [a, submit('b', 'steer', { needsTurn: true }), end], 'done', 'ended arrived arrived'],

    ['a cancel ends all that wait', [a, submit('b'), submit('c'), cancel()], 'done', 'running ended ended'],
    ['or one', [a, submit('b'), submit('c'), cancel('b')], 'done', 'running ended waiting'],
    ["but not another owner's", [a, submit('b', 'queue', { owner: 'bob' }), cancel()], 'done', 'running waiting arrived'],
    ['a withdrawn prompt leaves no trace', [a, submit('b'), withdraw('b')], 'done', 'running arrived arrived'],
    ['unless it is kept', [a, submit('b', 'queue', KEPT), withdraw('b')], 'done', 'running ended arrived'],
    ['a late withdrawal spares a later prompt', [a, submit('b'), withdraw('b', 5)], 'missing', 'running waiting arrived'],
    ['a dropped prompt holds up the next', [a, submit('b', 'queue', KEPT), cancel('b'), end, submit('c')], 'done', 'ended ended waiting'],
    ['until it is in the history', [a, submit('b', 'queue', KEPT), cancel('b'), end, recorded, submit('c')], 'done', 'ended ended running'],

    ['a repeat of a running prompt', [a, a], 'known', 'running arrived arrived'],
    ['of a waiting one', [a, submit('b'), submit('b', 'interrupt')], 'known', 'running waiting arrived'],
    ['of an ended one', [a, end, a], 'known', 'ended arrived arrived'],
    ['of a forgotten one', [{ ...a, isInHistory: true }], 'known', 'arrived arrived arrived'],
    ['of a withdrawn one is none', [a, submit('b'), withdraw('b'), submit('b')], 'done', 'running waiting arrived'],
  ])('%s', (_, commands, verdict, expected) => {
    const step = run(commands);
    expect([step.verdict, phases(step)]).toEqual([verdict, expected]);
  });

  // prettier-ignore
  it.each([
    ["spares a process that may yet start its prompt", [elsewhere('a')], { now: 7999 }, 'waiting arrived arrived'],
    ["ends an overdue process's prompts", [elsewhere('a', KEPT), submit('b'), elsewhere('c')], { now: 8000, limit: 3 }, 'ended waiting arrived'],
    ["ends those of a cut turn's process", [a, submit('b', 'queue', KEPT), elsewhere('c')], { origin: 'there' }, 'running ended waiting'],
    ['ends its own that have lost their caller', [a, submit('b', 'queue', KEPT), end], { readiness: () => 'gone' }, 'ended ended arrived'],
  ])('a sweep %s', (_, commands, here, expected) => {
    expect(phases(run([...commands, sweep], here))).toBe(expected);
  });
});

it.each([
  [[a], ['started']],
  [[a, submit('b')], ['waits']],
  [
    [a, submit('b', 'interrupt')],
    ['cancelled', 'waits'],
  ],
  [[a, cancel()], ['cancelled']],
  [[a, submit('b'), join('b'), cancel('b')], ['cancelled']],
  [[a, submit('b'), cancel('b')], []],
])('tells its process what to act on (%#)', (commands, events) => {
  expect(run(commands).events.map(({ type }) => type)).toEqual(events);
});

it.each([
  [[a, ask('q')], 'done', 'waiting'],
  [[a, ask('q'), settle('q')], 'done', 'running'],
  [[a, ask('q'), settle('q'), settle('q')], 'known', 'running'],
  [[a, ask('q'), end, settle('q')], 'known', 'idle'],
  [[a, settle('q')], 'missing', 'running'],
])('settles a question once (%#)', (commands, verdict, status) => {
  const step = run(commands);
  expect([step.verdict, statusOf(step.queue)]).toEqual([verdict, status]);
});

describe('what a resumable turn needs', () => {
  const r = submit('a', 'queue', { isResumable: true });
  const behind = submit('b', 'queue', { isResumable: true, origin: 'there' });
  const expiring = (id, expiresAt, approver?) => ({
    type: 'ask',
    question: { id, expiresAt, approver },
  });
  const leave = (...waitsFor) => ({
    type: 'suspend',
    waitsFor: waitsFor.length > 0 ? waitsFor : undefined,
  });
  const claim = (id) => ({ type: 'claim', ticket: { id, origin: 'here', at: 0 } });
  const release = { type: 'release', id: 'b', at: 0 };

  // prettier-ignore
  it.each([
    ['while it runs: a process once its lease has gone', [r], 0, undefined, undefined],
    ['handed over: one now', [r, leave()], 0, 'a', 'a'],
    ['claimed again: none', [r, leave(), claim('a')], 0, undefined, undefined],
    ['parked: one at the first expiry, or for a client', [r, expiring('q', 9), expiring('p', 5), leave('q', 'p')], 5, undefined, 'a'],
    ['parked for an approver: none for a client', [r, expiring('q', 9, 'managers'), leave('q')], 9, undefined, undefined],
    ['answered while parked: one now', [r, expiring('q', 9), leave('q'), settle('q')], 0, 'a', 'a'],
    ['answered just before: one now', [r, expiring('q', 9), settle('q'), leave('q')], 0, 'a', 'a'],
    ['ended: nothing', [r, end], null, undefined, undefined],
    ["a prompt behind it: one if its own doesn't start it", [r, behind, end], 8000, undefined, undefined],
    ['a released one: one now', [r, behind, release, end], 0, 'b', 'b'],
    ['a claimed one: none', [r, behind, release, end, claim('b')], 0, undefined, undefined],
  ])('%s', (_, commands, dueAt, alone, withClients) => {
    const { queue } = run(commands);
    const unclaimed = [false, true].map((hasClients) => unclaimedOf(queue, hasClients)?.id);
    expect([dueAtOf(queue, false), ...unclaimed]).toEqual([dueAt, alone, withClients]);
  });

  it('is claimed only once', () => {
    expect(run([r, leave(), claim('a')]).queue.running.resume.attempt).toBe(2);
    expect(run([r, leave(), claim('a'), claim('a')]).verdict).toBe('missing');
    expect(run([r, behind, end, claim('b')]).verdict).toBe('missing');
  });

  it("releases a dead process's prompts, where it would end others", () => {
    const { queue } = run([r, behind, end, sweep], { now: 8000 });
    expect(queue.waiting).toMatchObject([{ id: 'b', origin: undefined }]);
  });
});

it('gives a follow-up the turn and the outcome of the prompt that took it', () => {
  const { queue } = run([a, submit('b'), submit('c'), join('b'), cancel('c'), end]);
  expect(['a', 'b', 'c'].map((id) => turnOf(queue, id))).toEqual(['a', 'a', undefined]);
  expect(outcomeOf(queue, 'b')).toMatchObject(DONE);
  expect(outcomeOf(queue, 'c')).toMatchObject({ result: { stopReason: 'cancelled' } });
});

it('bounds the prompts that were cancelled during one turn, and still knows each', () => {
  const ids = Array.from({ length: MOST_DROPPED }, (_, i) => `p${i}`);
  const commands = [a, ...ids.flatMap((id) => [submit(id, 'queue', KEPT), cancel(id)])];
  expect(run([...commands, submit('b')]).verdict).toBe('droppedFull');
  expect(run([...commands, submit('p0')]).verdict).toBe('known');
});

it('never changes its input, has a prompt in two places or starts one twice', () => {
  const id = fc.constantFrom('a', 'b', 'c', 'd');
  const whenBusy = fc.constantFrom('reject', 'queue', 'interrupt', 'steer');
  const command = fc.oneof(
    fc
      .tuple(id, whenBusy, fc.constantFrom({}, KEPT, { needsTurn: true }))
      .map((it) => submit(...it)),
    ...[start, join, cancel, withdraw].map((make) => id.map((it) => make(it))),
    fc.constantFrom<any>(end, cancel(), sweep, recorded),
  );
  const property = fc.property(fc.array(command, { maxLength: 40, size: 'max' }), (commands) => {
    const started = [];
    let queue = EMPTY_QUEUE;
    for (const it of commands) {
      const before = JSON.stringify(queue);
      const step = advance(queue, it, HERE);
      expect(JSON.stringify(queue)).toBe(before);
      ({ queue } = step);
      for (const event of step.events) if (event.type === 'started') started.push(event.ticket.id);
      const { running, waiting, dropped } = queue;
      const tickets = [...(running ? [running] : []), ...waiting, ...dropped.map((d) => d.ticket)];
      const ids = [...tickets.map((ticket) => ticket.id), ...(running?.followUps ?? [])];
      expect(new Set(ids).size).toBe(ids.length);
    }
    expect(new Set(started).size).toBe(started.length);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
