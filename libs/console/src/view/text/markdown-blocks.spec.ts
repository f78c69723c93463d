import fc from 'fast-check';
import { Lexer } from 'marked';
import { expect, it } from 'vitest';
import { MarkdownBlocks } from './markdown-blocks.js';

const BLOCKS = [
  '## Heading',
  'A paragraph\nof two lines. '.repeat(40).trim(),
  `Before\n\n${'- item\n\n  more\n'.repeat(30)}\nAfter`,
  `| a |\n|---|\n${'| 1 |\n'.repeat(50)}`,
  '> quote\nlazy\n> - list\n',
  `\`\`\`ts\n${'code\n\n# not a heading\n'.repeat(40)}\`\`\``,
  `~~~~\n${'```\n\nlonger than a window\n'.repeat(800)}~~~~`,
];

const outline = (tokens) =>
  tokens.filter(({ type }) => type !== 'space').map(({ type, raw }) => `${type} ${raw.trim()}`);

const many = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join('\n');
const LONG = {
  list: many(3000, (n) => `- item **${n}**`),
  'numbered list': many(1500, (n) => `${n + 1}. item\n   - inner ${n}\n   - inner`),
  'loose list': many(1500, (n) => `- item ${n}\n\n  more\n`),
  'nested list': `- outer\n${many(3000, (n) => `  - inner ${n}`)}`,
  table: `| a | b |\n|---|--:|\n${many(3000, (n) => `| ${n} | \`x\` |`)}`,
  quote: many(3000, (n) => `> - item ${n}`),
};

const contents = (tokens) =>
  tokens
    .filter(({ type }) => type !== 'space')
    .map(({ type, start, items, rows, text }) => [
      type,
      start,
      items?.map((item) => item.text.trim()) ?? rows?.map((row) => row[0].text) ?? text.trim(),
    ]);

it.each(Object.keys(LONG))('keeps a %s whole that is longer than the window', (kind) => {
  for (const lineEnd of ['\n', '\r\n']) {
    const text = `Before\n\n${LONG[kind]}\n\nAfter`.replaceAll('\n', lineEnd);
    const parser = new MarkdownBlocks();
    for (let end = 9001; end < text.length; end += 9001) parser.parse(text.slice(0, end));
    const { settled, latest } = parser.parse(text);
    expect(contents([...settled.flat(), ...latest])).toEqual(contents(Lexer.lex(text)));
  }
});

it('starts over when the text is replaced', () => {
  const parser = new MarkdownBlocks();
  parser.parse(LONG.list);
  expect(parser.parse('New')).toEqual({ settled: [], latest: Lexer.lex('New') });
});

it('gives the blocks of the whole text, however it is cut into chunks', () => {
  const blocks = fc.array(fc.constantFrom(...BLOCKS), { minLength: 30, maxLength: 60 });
  fc.assert(
    fc.property(
      blocks,
      fc.constantFrom('\n', '\r\n'),
      fc.integer({ min: 2000, max: 90_000 }),
      (parts, lineEnd, step) => {
        const text = parts.join('\n\n---\n\n').replaceAll('\n', lineEnd);
        const parser = new MarkdownBlocks();
        for (let end = step; end < text.length; end += step) parser.parse(text.slice(0, end));
        const { settled, latest } = parser.parse(text);
        expect(outline([...settled.flat(), ...latest])).toEqual(outline(Lexer.lex(text)));
      },
    ),
    { seed: 1, numRuns: 30 },
  );
});

it.each([
  ['after', (uses, filler, definitions) => [uses, filler, definitions]],
  ['before', (uses, filler, definitions) => [definitions, filler, uses]],
  ['twice', (uses, filler, definitions) => [uses, definitions, filler, '[1]: /later', uses]],
])('follows the references whose definitions come %s', (_, arrange) => {
  const uses = 'See [one][1], [Two  Words] and [none][constructor].';
  const definitions = '[1]: https://example.com/one\n[two words]: https://example.com/two "Two"';
  const linksIn = (tokens) => JSON.stringify(tokens).match(/"type":"link".*?"title":[^,]*/g);
  for (const filler of [LONG.list, 'A paragraph.\n\n'.repeat(3000)]) {
    const text = arrange(uses, filler, definitions).join('\n\n');
    const parser = new MarkdownBlocks();
    for (const end of [9000, 30_000, -30, -20, -10]) parser.parse(text.slice(0, end));
    const { settled, latest } = parser.parse(text);
    const [ours, whole] = [[...settled.flat(), ...latest], Lexer.lex(text)];
    expect(linksIn(ours)).toEqual(linksIn(whole));
    const isText = ({ type }) => type !== 'def';
    expect(contents(ours.filter(isText))).toEqual(contents(whole.filter(isText)));
  }
});
