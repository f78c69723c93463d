import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { scratchFolder } from '../../../test/support/process.js';
import { hostingSettings } from './options.js';

const USUAL = { workspace: 'work', command: 'agent' };

it('has the sandbox unless it is turned off', () => {
  const sandboxes = [undefined, true, {}, false].map(
    (sandbox) => hostingSettings({ ...USUAL, sandbox }).sandbox,
  );
  const on = {
    readOnly: [],
    hidden: [],
    network: ['*'],
    memory: 4 * 2 ** 30,
    processes: 512,
    tmp: 2 ** 30,
  };
  expect(sandboxes).toEqual([on, on, on, undefined]);
});

it("makes the paths among the agent's arguments absolute, but for the dot", () => {
  const baseDirectory = scratchFolder();
  const pkg = join(baseDirectory, 'pkg');
  mkdirSync(pkg);
  const args = ['./pkg', '--from=./pkg', 'pkg', '.', './missing'];
  expect(hostingSettings({ ...USUAL, args, baseDirectory }).args).toEqual([
    pkg,
    `--from=${pkg}`,
    'pkg',
    '.',
    './missing',
  ]);
});

it.each([
  [{ workspace: ' ' }, 'workspace: Expected some text'],
  [{ maxProcesses: 0 }, 'maxProcesses'],
  [{ sandboxed: true }, '"sandboxed"'],
  [{ sandbox: { netwrk: false } }, '"netwrk"'],
  [{ sandbox: { network: { allow: ['https://a.example'] } } }, 'Expected a host'],
  [{ sandbox: { memory: '4G' } }, 'sandbox.memory: Expected a number of bytes'],
  [{ sandbox: { network: 'none' } }, "Expected true, false, 'host' or { allow }"],
  [{ idleTimeout: '1m' }, 'Expected a number of milliseconds'],
])('refuses %j', (options: any, cause) => {
  expect(() => hostingSettings({ ...USUAL, ...options })).toThrow(cause);
});

it.each([
  'https://robot:se/cret@git.test/a.git',
  'https://robot:123/cret@git.test/a.git',
  'https://robot:se@cret@git.test/a.git',
  'https://robot:se#cret@git.test/a.git',
  'https://robot:secret@git.test:port/a.git',
  'helper::https://robot:secret@git.test/a.git',
])('refuses %s, whose password git would quote', (repository) => {
  const read = () => hostingSettings({ ...USUAL, repository });
  expect(read).toThrow('repository: Percent-encode');
  expect(read).not.toThrow('cret');
});

it.each([
  'https://robot:se%2Fcret@git.test/a.git',
  'ssh://me@corp.test@git.test/a.git',
  'git@git.test:a.git',
  'file:///srv/@scope/a.git',
])('takes the repository %s', (repository) => {
  expect(hostingSettings({ ...USUAL, repository: ` ${repository}\n` })).toMatchObject({
    repository,
  });
});
