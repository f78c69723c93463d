import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, it } from 'vitest';
import { root } from '../manifest.js';
import { tarball } from './checks.js';
import { Folder } from './folder.js';

const checkout = new Folder(root);

async function packedFiles() {
  const listing = await checkout.run('tar', ['-tzf', tarball]);
  return listing.trim().replaceAll('package/', '').split('\n');
}

it('passes publint', async () => {
  expect(await checkout.bin('publint', [tarball, '--strict'])).toContain('All good!');
});

it('passes @arethetypeswrong/cli in every resolution mode', async () => {
  // That rule is for versions of Node that can't `require` an ES module, which `engines` excludes.
  const args = [tarball, '--ignore-rules', 'cjs-resolves-to-esm'];
  expect(await checkout.bin('attw', args)).toContain('No problems found');
});

it('holds the build, its licences, the manual and the examples, and no source, test or app', async () => {
  const files = await packedFiles();
  const built = /^dist\/(libs|apps\/(cli|service))\/.*(?<!\.spec)\.(js|d\.ts)$/;
  const manual = /^((docs|examples)\/.*|[\w-]+\.md)$/;
  const others = files.filter((file) => !built.test(file) && !manual.test(file));
  expect(others.sort()).toEqual([
    'LICENSE',
    'dist/libs/acp/LICENSES.txt',
    'dist/libs/console/LICENSES.txt',
    'libs/acp/otel-api.cjs',
    'libs/sql/driver-path.cjs',
    'package.json',
  ]);
});

it('holds every file that its README and manual link to', async () => {
  const files = await packedFiles();
  const links = files
    .filter((file) => file.endsWith('.md'))
    .flatMap((page) => {
      const prose = readFileSync(posix.join(root, page), 'utf8').replace(/```.*?```/gs, '');
      const paths = [...prose.matchAll(/\]\((?!\w+:)([^)#]+)/g)].map(([, path]) => path);
      return paths.map((path) => ({ page, target: posix.join(posix.dirname(page), path) }));
    });
  expect(links).toContainEqual({ page: 'README.md', target: 'docs/installing.md' });
  expect(links.filter(({ target }) => !files.includes(target))).toEqual([]);
});
