import { expect, it } from 'vitest';
import { runAction, writeAction } from './actions.js';

const sessionId = 's';
const diff = (more = {}): any => [
  { type: 'diff', path: '/a', oldText: 'old', newText: 'new', ...more },
];
const RM = { command: 'rm', args: ['a b'] };

it.each([
  [{ title: 'Run rm "a b"' }, {}, true],
  [{ title: 'Tidy up', rawInput: RM }, {}, true],
  [{ title: 'Run ls' }, {}, false],
  [{ title: 'Run rm a b' }, {}, false],
  [{ rawInput: { command: 'rm', args: ['a'] } }, {}, false],
  [{ rawInput: RM, content: diff() }, {}, false],
  [{ title: 'Run rm "a b"', rawInput: RM }, { env: [{ name: 'PATH', value: '.' }] }, false],
])('tells whether %j shows the command with %j', (call, more, expected) => {
  const { isShownBy } = runAction({ sessionId, ...RM, ...more });
  expect(isShownBy({ toolCallId: 'c', ...call })).toBe(expected);
});

it.each([
  [diff(), true],
  [diff({ path: '/b' }), false],
  [diff({ newText: 'other' }), false],
  [diff({ oldText: 'new' }), false],
  [undefined, false],
])('tells whether %j shows the write', (content, expected) => {
  const { isShownBy } = writeAction({ sessionId, path: '/a', content: 'new' }, diff());
  expect(isShownBy({ toolCallId: 'c', title: 'Write /a', content })).toBe(expected);
});
