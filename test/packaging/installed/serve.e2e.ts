import { join } from 'node:path';
import { expect, it } from 'vitest';
import { isolated } from '../../apps/support.js';
import { skipSandbox } from '../../hosting/bubblewrap.js';
import { startProcess } from '../../support/process.js';
import { install, scratch, tarball } from './checks.js';

it('hosts an agent behind the console, after the one install that it asks for', async () => {
  const app = scratch('serve');
  await install(app, [tarball]);
  app.copy('test/fixtures/shell-agent.mjs', 'agent.mjs');
  const sandbox = skipSandbox ? ['--no-sandbox'] : [];
  const args = ['serve', ...sandbox, '--workspace', 'work', '--', 'node', 'agent.mjs'];
  const serve = (ACP_STORE) =>
    startProcess([join(app.path, 'node_modules/.bin/nestjs-acp'), ...args], {
      cwd: app.path,
      env: isolated({ ACP_STORE }),
    });

  const { exited, output } = serve(undefined);
  expect((await exited).code).toBe(1);
  const packages = output.stderr
    .replace(/.*Run: npm install /s, '')
    .trim()
    .split(' ');
  expect(packages).toHaveLength(skipSandbox ? 5 : 7);
  // Compiling SQLite takes a minute, so the run goes without it.
  await app.npm('install', '--ignore-scripts', ...packages);

  const address = await serve('memory').address();
  const page = await fetch(`http://${address}/acp`, { headers: { accept: 'text/html' } });
  expect(await page.text()).toMatch(/^<!doctype html>/i);
  const said = await app.bin('nestjs-acp', ['chat', `ws://${address}/acp`], { input: 'pwd' });
  expect(said.trim()).toMatch(/\/work\/_anonymous$/);
});
