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
