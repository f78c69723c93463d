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
  const fence = fenceFor(text, 3);
  return `${fence}\n${text}${text.endsWith('\n') ? '' : '\n'}${fence}\n`;
}

/** Text for the middle of a line of Markdown. A word that would be read as markup becomes code. */
export function literal(text: string): string {
  return text.replaceAll(/\s+|\S+/g, (word) => {
    if (/[\r\n]/.test(word)) return ' ';
    if (!/[\\`*_~[\]<&$@|]|:\/\/|www\./.test(word)) return word;
    const fence = fenceFor(word, 1);
    return word.includes('`') ? `${fence} ${word} ${fence}` : fence + word + fence;
  });
}

function fenceFor(text: string, shortest: number): string {
  const runs = [...text.matchAll(/`+/g)];
  return '`'.repeat(runs.reduce((most, [run]) => Math.max(most, run.length + 1), shortest));
}

export function numbered(text: string): string {
  const lines = text.replace(/\r?\n$/, '').split('\n');
  const width = String(lines.length).length;
  return lines.map((line, index) => `${String(index + 1).padStart(width)}  ${line}`).join('\n');
}
