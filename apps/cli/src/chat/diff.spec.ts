import { expect, it } from 'vitest';
import { changedLines } from './diff.js';

it.each([
  ['a\r\nb\r\n', 'a\nb\n', ['The line ends change from CRLF to LF.']],
  ['a\nb\n', 'a\r\nc\r\n', ['The line ends change from LF to CRLF.', '- b', '+ c']],
  ['a\r\nb\n', 'a\nb\r\n', ['Only line ends change.']],
  ['a\n', 'a', ['The newline at the end is removed.']],
  ['a', 'a', ['No changes.']],
])('shows what changes from %j to %j', (oldText, newText, lines) => {
  expect(changedLines(oldText, newText)).toEqual(lines);
});
