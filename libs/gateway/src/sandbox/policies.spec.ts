import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { scratchFolder } from '../../../../test/support/process.js';
import { filesAt, policyPaths } from './policies.js';

it("names the agents' policy folders, and the files that variables move Gemini's to", () => {
  const usual = policyPaths({});
  expect(usual).toEqual(
    expect.arrayContaining(['/etc/claude-code', '/etc/codex', '/etc/gemini-cli']),
  );
  expect(policyPaths({ GEMINI_CLI_SYSTEM_SETTINGS_PATH: 'mine.json' })).toEqual(usual);
  expect(policyPaths({ GEMINI_CLI_SYSTEM_SETTINGS_PATH: '/opt/rules/a.json' })).toEqual([
    ...usual,
    '/opt/rules/a.json',
    join('/opt/rules/system-defaults.json'),
  ]);
});

it('finds files through links, past a loop and a link that leads nowhere', () => {
  const [folder, elsewhere] = [scratchFolder(), scratchFolder()];
  mkdirSync(join(folder, 'empty'));
  writeFileSync(join(elsewhere, 'deny.toml'), '');
  symlinkSync(elsewhere, join(folder, 'policies'));
  symlinkSync(folder, join(elsewhere, 'back'));
  symlinkSync('missing', join(folder, 'broken'));
  expect(filesAt(folder)).toEqual([join(folder, 'policies/deny.toml')]);
});
