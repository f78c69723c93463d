import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { chatIn, PAGE } from '../../browser/chat-page.js';
import { newProfile, skipBrowser } from '../../console/support/browser.js';
import { startProxy } from '../../support/cuttable-proxy.js';
import { startProcess } from '../../support/process.js';
import { manifest } from '../manifest.js';
import { compile, install, repository, scratch, tarball } from './checks.js';

const app = scratch('page');
const TOOLS = [
  'react',
  'react-dom',
  '@types/react',
  '@types/react-dom',
  'esbuild',
  'typescript',
].map((name) => `${name}@${manifest.devDependencies[name]}`);

describe('a web page with the tarball, and without Nest', () => {
  beforeAll(async () => {
    await install(app, [tarball, ...TOOLS, '--legacy-peer-deps']);
    app.copy('test/examples/browser/chat.tsx', 'chat.tsx');
  });

  it('has typings that need nothing of Node', async () => {
    const options = { types: [], lib: ['ESNext', 'DOM'], module: 'preserve', jsx: 'react-jsx' };
    expect([app.has('@nestjs/core'), await compile(app, ['chat.tsx'], options)]).toEqual([
      false,
      '',
    ]);
  });

  it.skipIf(skipBrowser)('holds a conversation across a restart of the server', async () => {
    await app.bin('esbuild', [
      'chat.tsx',
      '--bundle',
      '--format=esm',
      '--jsx=automatic',
      '--outdir=public',
    ]);
    app.write('public/index.html', PAGE);
    const start = () =>
      startProcess([join(repository, 'test/packaging/apps/chat-server.mjs'), app.path]);
    const first = start();
    const proxy = await startProxy(await first.address());
    const page = await (await newProfile()).newPage();
    const chat = chatIn(page);
    await page.goto(new URL('/', proxy.url).href);
    await chat.say('One');
    await chat.shows('One', 'Turn 1');
    await chat.is('idle');

    first.child.kill('SIGKILL');
    await chat.is('reconnecting');
    await chat.say('Two');
    proxy.target = await start().address();
    await chat.shows('One', 'Turn 1', 'Two', 'Turn 2');
    await page.reload();
    await chat.shows('One', 'Turn 1', 'Two', 'Turn 2');
  });
});
