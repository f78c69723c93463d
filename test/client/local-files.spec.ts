import fc from 'fast-check';
import { localFiles } from 'nestjs-acp';
import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { open, scratch, script } from './support.js';

const read = (path, range = {}) => ['call', 'fs/read_text_file', { path, ...range }];
const write = (path, content = 'new') => ['call', 'fs/write_text_file', { path, content }];
const OUTSIDE = { code: -32602, message: expect.stringContaining("outside the session's") };

async function workspace(options = {}) {
  const base = scratch();
  const [root, outside] = [join(base, 'work'), join(base, 'work-other')];
  for (const directory of [root, outside]) mkdirSync(directory);
  writeFileSync(join(outside, 'secret'), 'secret');
  const opened = await open('websocket', { directory: root, files: localFiles(options) });
  return { ...opened, base, root, outside };
}

it('creates a file with its directories, replaces it and reads it', async () => {
  const { run, root } = await workspace();
  const path = join(root, 'a/..b/é.txt');
  expect(await run(write(path, 'long text'), write(path, '\uFEFFé\r\n'), read(path))).toEqual([
    {},
    {},
    { content: '\uFEFFé\r\n' },
  ]);
});

it('reads any range of lines', async () => {
  const root = scratch();
  const context = { cwd: root, additionalDirectories: [], signal: new AbortController().signal };
  const line = fc.constantFrom('\n', 'a\n', 'é\r\n', `${'€'.repeat(30_000)}\n`);
  const number = fc.option(fc.nat(9));
  const property = fc.asyncProperty(
    fc.array(line, { maxLength: 7 }),
    number,
    number,
    async (lines, line, limit) => {
      const path = join(root, 'file');
      const all = [...lines, 'end'];
      writeFileSync(path, all.join(''));
      const { content } = await localFiles().readTextFile(
        { sessionId: 's', path, line, limit },
        context,
      );
      const start = Math.max((line ?? 1) - 1, 0);
      expect(content).toBe(all.slice(start, start + (limit ?? Infinity)).join(''));
    },
  );
  await fc.assert(property, { seed: 1 });
});

it.each([
  [{}, { code: -32002 }],
  [{ missing: 'empty' }, { content: '' }],
])('answers for a missing file with %j', async (options, answer) => {
  const { run, root } = await workspace(options);
  expect(await run(read(join(root, 'no/file')))).toMatchObject([answer]);
});

it('refuses every path that leads out of the roots', async () => {
  const { run, root, outside } = await workspace({ missing: 'empty' });
  symlinkSync(outside, join(root, 'directory'));
  symlinkSync(join(outside, 'secret'), join(root, 'file'));
  symlinkSync('../work-other/new', join(root, 'dangling'));
  symlinkSync('dangling', join(root, 'chain'));
  symlinkSync('loop', join(root, 'loop'));
  const inside = ['../work-other/secret', 'directory/secret', 'directory/../new', 'directory/a/b'];
  const paths = [
    ...inside,
    'file',
    'dangling',
    'dangling/a',
    'chain',
    'loop',
    'no/../directory/new',
  ]
    .map((path) => `${root}/${path}`)
    .concat(join(outside, 'secret'));
  const steps = paths.flatMap((path) => [read(path), write(path)]);
  expect(await run(...steps)).toEqual(steps.map(() => OUTSIDE));
  expect(readdirSync(outside)).toEqual(['secret']);
  expect(readFileSync(join(outside, 'secret'), 'utf8')).toBe('secret');
});

it('follows links that stay inside, and serves additional and linked roots', async () => {
  const { client, base, root, outside } = await workspace();
  symlinkSync('target', join(root, 'link'));
  symlinkSync(root, join(base, 'alias'));
  const cwd = join(base, 'alias');
  const session = await client.newSession({ cwd, additionalDirectories: [outside] });
  const { _meta } = await session.prompt(
    script(write(join(cwd, 'link')), read(join(outside, 'secret'))),
  );
  expect(_meta.results).toEqual([{}, { content: 'secret' }]);
  expect(existsSync(join(root, 'target'))).toBe(true);
});

it("names the cause for what it can't serve", async () => {
  const { run, root } = await workspace({ maxBytes: 10 });
  execFileSync('mkfifo', [join(root, 'fifo')]);
  const large = join(root, 'large');
  writeFileSync(large, 'line\n'.repeat(10));
  const results = await run(
    read('~/notes.txt'),
    read(root),
    read(join(root, 'fifo')),
    read(large),
    read(large, { limit: 1 }),
    read(large, { sessionId: 'unknown' }),
  );
  expect(results.map(({ message, content }) => content ?? message)).toEqual([
    expect.stringContaining('not an absolute path'),
    expect.stringContaining('not a regular file'),
    expect.stringContaining('not a regular file'),
    expect.stringContaining('maxBytes (10)'),
    'line\n',
    expect.stringMatching(/not found/i),
  ]);
});
