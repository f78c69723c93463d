import { join } from 'node:path';
import { expect, it } from 'vitest';
import { isolated } from '../../apps/support.js';
import { skipSandbox } from '../../hosting/bubblewrap.js';
import { scratchRepository } from '../../hosting/repository.js';
import { listen } from '../../hosting/listen.js';
import { Peer, streamTo } from '../../support/peer.js';
import { startProcess } from '../../support/process.js';
import { install, scratch, tarball } from './checks.js';

it('hosts an agent on a repository, with its key outside, after the one install that it asks for', async () => {
  const app = scratch('serve');
  await install(app, [tarball]);
  app.copy('test/fixtures/shell-agent.mjs', 'agent.mjs');
  const sandbox = skipSandbox ? ['--no-sandbox'] : [];
  const [origin, model] = [scratchRepository(), await listen()];
  const flags = ['--workspace', 'work', '--repository', origin.path, '--key', 'GEMINI_API_KEY'];
  const args = ['serve', ...sandbox, ...flags, '--', 'node', 'agent.mjs'];
  const serve = (ACP_STORE) =>
    startProcess([join(app.path, 'node_modules/.bin/nestjs-acp'), ...args], {
      cwd: app.path,
      env: isolated({ ACP_STORE, GEMINI_API_KEY: 'real', GOOGLE_GEMINI_BASE_URL: model.url }),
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
  const url = `ws://${address}/acp`;
  const input = 'curl -s $GOOGLE_GEMINI_BASE_URL -H "x-goog-api-key: $GEMINI_API_KEY" >a.txt; pwd';
  expect(await app.bin('nestjs-acp', ['chat', url], { input })).toContain('/work/_anonymous/');
  expect(model.requests.map(({ headers }) => headers['x-goog-api-key'])).toEqual(['real']);
  const [{ sessionId }] = (await (await Peer.open(streamTo(url))).request('session/list')).sessions;
  const patch = await app.bin('nestjs-acp', ['pull', url, sessionId]);
  expect(origin.run('git apply; cat a.txt', patch)).toBe('reached');
});
