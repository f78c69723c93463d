import { expect, it } from 'vitest';
import { partAt, skipAhead, skipBack } from './rewind.js';

const parts = [
  [1, 3],
  [3, 6],
  [7, 9],
] as const;
const each = (measure) => Array.from({ length: 11 }, (_, position) => measure(parts, position));

it('counts a mark, and not the position before the message, as part of a rewind', () => {
  expect(each(partAt).map((part) => part?.[1] ?? 0)).toEqual([0, 0, 3, 3, 6, 6, 6, 0, 9, 9, 0]);
});

it('skips parts that adjoin as one, and stops a reader inside a part before its mark', () => {
  expect(each(skipBack)).toEqual([0, 1, 1, 1, 1, 1, 1, 7, 7, 7, 10]);
  expect(each(skipAhead)).toEqual([0, 6, 2, 6, 5, 5, 6, 9, 8, 9, 10]);
});
