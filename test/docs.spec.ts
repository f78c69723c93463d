import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { marked, type Token } from 'marked';
import { describe, expect, it } from 'vitest';

const root = fileURLToPath(new URL('..', import.meta.url));
const read = (path) => readFileSync(join(root, path), 'utf8');
const manual = readdirSync(join(root, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

function tokensOf(page) {
  const tokens: (Token & Record<string, any>)[] = [];
  void marked.walkTokens(marked.lexer(read(page)), (token) => void tokens.push(token));
  return tokens.filter(({ type }) => type !== 'space');
}

const linesOf = (text) =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

/** The lines of `excerpt` that `source` doesn't have in that order. */
function missingLines(excerpt, source) {
  const lines = linesOf(source);
  let next = 0;
  return linesOf(excerpt).filter((line) => {
    const at = lines.indexOf(line, next);
    if (at !== -1) next = at + 1;
    return at === -1;
  });
}

const anchorsOf = (page) =>
  tokensOf(page)
    .filter(({ type }) => type === 'heading')
    .map(({ text }) =>
      text
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );

describe.each(['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', 'examples/README.md', ...manual])(
  '%s',
  (page) => {
    const tokens = tokensOf(page);

    it('takes its TypeScript from files that are compiled', () => {
      const faults = tokens.flatMap(({ type, lang, text }, index) => {
        const file = /<!-- example: (\S+) -->/.exec(tokens[index - 1]?.raw ?? '')?.[1];
        if (type !== 'code') return [];
        if (!file) return lang === 'ts' ? [`no example is named for ${linesOf(text)[0]}`] : [];
        return missingLines(text, read(file)).map((line) => `${file} lacks ${line}`);
      });
      expect(faults).toEqual([]);
    });

    it('links only to files and headings that exist', () => {
      const broken = tokens
        .filter(({ href }) => href && !/^\w+:/.test(href))
        .map(({ href }) => href)
        .filter((href) => {
          const [path, anchor] = href.split('#');
          const target = path ? join(dirname(page), path) : page;
          return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
        });
      expect(broken).toEqual([]);
    });
  },
);

it('lists every page of the manual in the README', () => {
  expect(tokensOf('README.md').map(({ href }) => href)).toEqual(expect.arrayContaining(manual));
});
