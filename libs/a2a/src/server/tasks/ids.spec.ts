import { Message } from '@a2a-js/sdk';
import { expect, it } from 'vitest';
import { isUsableId, messageIdOf, turnOf } from './ids.js';

const turn = (fields) =>
  turnOf(Message.fromJSON({ messageId: '1', parts: [{ text: 'a' }], ...fields }));

it('gives each content a turn of its own', () => {
  const turns = [
    {},
    { messageId: '2' },
    { parts: [{ text: 'b' }] },
    { parts: [{ text: 'a' }, { text: '' }] },
    { parts: [{ url: 'a' }] },
    { parts: [{ data: 'a' }] },
    { parts: [{ raw: 'AQI=' }] },
    { parts: [{ raw: 'AQM=' }] },
    { parts: [{ raw: 'AQI=', filename: 'a' }] },
    { metadata: { order: 1 } },
    { referenceTaskIds: ['t'] },
  ].map(turn);

  expect(new Set(turns).size).toBe(turns.length);
});

it('knows a repeat that names its context, or orders its keys otherwise', () => {
  expect(turn({ contextId: 'c' })).toBe(turn({}));
  expect(turn({ parts: [{ data: { a: 1, b: [{ c: 1, d: 2 }] } }] })).toBe(
    turn({ parts: [{ data: { b: [{ d: 2, c: 1 }], a: 1 } }] }),
  );
});

it("gives a message's id back, and makes a usable turn of any", () => {
  expect(messageIdOf(turn({ messageId: 'a~b' }))).toBe('a~b');
  for (const messageId of ['x'.repeat(199), 'x'.repeat(999), 'a\0'])
    expect(isUsableId(turn({ messageId }))).toBe(true);
});
