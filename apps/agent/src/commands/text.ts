/** The first word, and the rest as it was typed. Quotes keep spaces in the word. */
export function firstWord(input: string): [word: string, rest: string] {
  const [taken = '', double, single, bare] =
    /^\s*(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))[ \t]*(?:\r?\n)?/.exec(input) ?? [];
  return [double ?? single ?? bare ?? '', input.slice(taken.length)];
}

export function words(input: string): string[] {
  const matches = input.matchAll(/"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)/g);
  return [...matches].map(([, double, single, bare]) => double ?? single ?? bare ?? '');
}

/** A Markdown code block, with a fence that the text can't close. */
export function codeBlock(text: string): string {
  const longest = [...text.matchAll(/`+/g)].reduce((most, [run]) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return `${fence}\n${text}${text.endsWith('\n') ? '' : '\n'}${fence}\n`;
}

export function numbered(text: string): string {
  const lines = text.replace(/\r?\n$/, '').split('\n');
  const width = String(lines.length).length;
  return lines.map((line, index) => `${String(index + 1).padStart(width)}  ${line}`).join('\n');
}
