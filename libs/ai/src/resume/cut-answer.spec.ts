import { expect, it } from 'vitest';
import { Repeat } from './cut-answer.js';

const SHOWN = 'It was late. The second sentence is longer, and';

it.each([
  ['goes on', ' it ends here.', ' it ends here.'],
  ['starts again', `${SHOWN} it ends.`, ' it ends.'],
  ['repeats its last sentence', 'The second sentence is longer, and it ends.', ' it ends.'],
  ['only repeats', SHOWN, ''],
  ['has a word twice', 'and so on.', 'and so on.'],
  ['ends with words that it had before', 'It was late.', 'It was late.'],
])('keeps what is new of an answer that %s, however it is split', (_, text, fresh) => {
  for (const pieces of [[text], text.split('')]) {
    const repeat = new Repeat(SHOWN);
    expect(pieces.map((piece) => repeat.add(piece)).join('') + repeat.end()).toBe(fresh);
  }
});
