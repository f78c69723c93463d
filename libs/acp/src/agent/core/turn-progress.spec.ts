import { describe, expect, it } from 'vitest';
import { ENDING, ENDING_TEXT } from '../../protocol/tool-endings.js';
import { TurnProgress } from './turn-progress.js';

const call = (fields): any => ({ sessionUpdate: 'tool_call', toolCallId: 'a', ...fields });
const update = (fields): any => call({ sessionUpdate: 'tool_call_update', ...fields });
const text = (text) => ({ type: 'content', content: { type: 'text', text } });

describe("a turn's open tool calls", () => {
  it.each([
    ['is pending', [call({ status: 'pending' })], undefined, 'notRun'],
    ['only got a title', [call({ status: 'pending' }), update({ title: 'x' })], 'tool', 'notRun'],
    ['is in progress', [call({ status: 'in_progress' })], undefined, 'unknown'],
    [
      'began later',
      [call({ status: 'pending' }), update({ status: 'in_progress' })],
      'tool',
      'unknown',
    ],
    ['has no status', [call({})], undefined, 'unknown'],
    ["is another agent's", [call({ status: 'pending' })], 'delegate', 'unknown'],
    ['has completed', [call({}), update({ status: 'completed' })], undefined, undefined],
    ['is of an earlier turn', [update({ status: 'in_progress' })], undefined, undefined],
  ])('one that %s', (_, updates, reporter: any, ending) => {
    const progress = new TurnProgress();
    for (const it of updates) progress.track(it, reporter);
    for (const it of [progress, new TurnProgress(progress.toRecord())])
      expect(it.endings().map(({ _meta }) => _meta[ENDING])).toEqual(ending ? [ending] : []);
  });

  it('start again after a wait for an approval, but not with each progress', () => {
    const progress = new TurnProgress();
    progress.track(call({ status: 'in_progress' }));
    const statuses = ['in_progress', 'pending', 'in_progress', 'in_progress'];
    const changes = statuses.map((status) => progress.track(update({ status })));
    expect(changes).toEqual([undefined, undefined, 'started', undefined]);
  });

  it('keep what they show', () => {
    const progress = new TurnProgress();
    progress.track(call({ content: [text('so far')] }));
    expect(progress.endings()[0].content).toEqual([text('so far'), text(ENDING_TEXT.unknown)]);
    const [afterCrash] = new TurnProgress(progress.toRecord()).endings();
    expect([afterCrash.content, afterCrash.rawOutput]).toEqual([undefined, ENDING_TEXT.unknown]);
  });
});

it('adds up tokens, and skips counts that are no numbers', () => {
  const progress = new TurnProgress();
  progress.addUsage({ inputTokens: 1, outputTokens: 2, totalTokens: 3 });
  progress.addUsage({ inputTokens: 1, outputTokens: NaN, totalTokens: 1, thoughtTokens: 5 });
  expect(new TurnProgress(progress.toRecord()).usage).toEqual({
    inputTokens: 2,
    outputTokens: 2,
    totalTokens: 4,
    thoughtTokens: 5,
  });
});
