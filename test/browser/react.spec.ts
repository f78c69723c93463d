import { build } from 'esbuild';
import { expect, it } from 'vitest';
import { newProfile, serve, skipBrowser, stored } from '../console/support/browser.js';
import { startProxy } from '../support/cuttable-proxy.js';
import { chatIn, PAGE } from './chat-page.js';

it.skipIf(skipBrowser)('runs the manual’s React chat across a cut and a reload', async () => {
  const { outputFiles } = await build({
    entryPoints: ['test/examples/browser/chat.tsx'],
    bundle: true,
    format: 'esm',
    write: false,
  });
  const setup = (app) => {
    app.use('/chat.js', (_, response) => response.type('js').send(outputFiles[0].text));
    app.use('/chat', (_, response) => response.send(PAGE));
  };
  const prompts: string[] = [];
  const agent = async (_, turn) => {
    prompts.push(turn.text);
    if (turn.text !== 'Restart') return `Echo: ${turn.text}`;
    return turn.tool({ title: 'Restart web', permission: true }, () => 'Restarted.');
  };
  const { address } = await serve(agent, { ...stored(), console: false }, { setup });
  const proxy = await startProxy(address);
  const page = await (await newProfile()).newPage();
  const chat = chatIn(page);
  await page.goto(proxy.url.replace('/acp', '/chat'));

  await chat.say('Restart');
  await chat.is('waiting');
  proxy.cut();
  await chat.is('reconnecting');
  await chat.say('Thanks');
  await chat.shows('Restart', 'Restart web (pending)', 'Restart web', 'A message is queued.');
  proxy.state = 'up';
  await page.reload();
  await page.getByRole('button', { name: 'Yes' }).click();
  await chat.shows('Restart', 'Restart web (completed)', 'Restarted.', 'Thanks', 'Echo: Thanks');
  expect(prompts).toEqual(['Restart', 'Thanks']);
});
