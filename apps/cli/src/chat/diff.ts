/** The lines from the first change to the last: the old ones after `-`, the new ones after `+`. */
export function changedLines(oldText: string, newText: string): string[] {
  const [before, after] = [linesOf(oldText), linesOf(newText)];
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  while (start < shorter && before[start] === after[start]) start++;
  let end = 0;
  while (end < shorter - start && before.at(-1 - end) === after.at(-1 - end)) end++;
  return [
    ...(oldText && oldText === newText ? ['No changes.'] : unseenChanges(oldText, newText)),
    ...before.slice(start, before.length - end).map((line) => `- ${line}`),
    ...after.slice(start, after.length - end).map((line) => `+ ${line}`),
  ];
}

/** What a comparison of lines doesn't show. */
function unseenChanges(oldText: string, newText: string): string[] {
  if (!oldText || !newText) return [];
  const notes: string[] = [];
  const [from, to] = [lineEndsOf(oldText), lineEndsOf(newText)];
  if (from && to && from !== to) notes.push(`The line ends change from ${from} to ${to}.`);
  if (oldText.endsWith('\n') !== newText.endsWith('\n')) {
    notes.push(`The newline at the end is ${newText.endsWith('\n') ? 'added' : 'removed'}.`);
  }
  const hasSameLines = oldText.replaceAll('\r\n', '\n') === newText.replaceAll('\r\n', '\n');
  return notes.length === 0 && hasSameLines ? ['Only line ends change.'] : notes;
}

function lineEndsOf(text: string): string {
  const kinds = [text.includes('\r\n') && 'CRLF', /(?<!\r)\n/.test(text) && 'LF'];
  return kinds.filter(Boolean).join(' and ');
}

function linesOf(text: string): string[] {
  return text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : [];
}
