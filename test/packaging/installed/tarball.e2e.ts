import { expect, it } from 'vitest';
import { root } from '../manifest.js';
import { tarball } from './checks.js';
import { Folder } from './folder.js';

const checkout = new Folder(root);

it('passes publint', async () => {
  expect(await checkout.bin('publint', [tarball, '--strict'])).toContain('All good!');
});

it('passes @arethetypeswrong/cli in every resolution mode', async () => {
  // That rule is for versions of Node that can't `require` an ES module, which `engines` excludes.
  const args = [tarball, '--ignore-rules', 'cjs-resolves-to-esm'];
  expect(await checkout.bin('attw', args)).toContain('No problems found');
});

it('holds the build and its licences, and no source, test or app', async () => {
  const listing = await checkout.run('tar', ['-tzf', tarball]);
  const files = listing.trim().replaceAll('package/', '').split('\n');
  const built = /^dist\/(libs|apps\/(cli|service))\/.*(?<!\.spec)\.(js|d\.ts)$/;
  const others = files.filter((file) => !built.test(file) && !/^[A-Z]+\.md$/.test(file));
  expect(others.sort()).toEqual([
    'LICENSE',
    'dist/libs/console/LICENSES.txt',
    'libs/acp/otel-api.cjs',
    'package.json',
  ]);
});
