import { build } from 'esbuild';
import { AcpSessions } from 'nestjs-acp';
import { streamTurn, uiChat } from 'nestjs-acp/ai';
import { expect, it, vi } from 'vitest';
import { serveChat } from '../ai/chat-support.js';
import { calls, linesOf, lookup, modelAt, says } from '../ai/support.js';
import { startModel } from '../apps/model-server.js';
import { newProfile, openConsole, skipBrowser, stored } from '../console/support/browser.js';
import { emptyStore } from '../sessions/support.js';
import { gate } from '../support/app.js';
import { startProxy } from '../support/cuttable-proxy.js';
import { chatIn, PAGE } from './chat-page.js';

it.skipIf(skipBrowser)(
  'runs the manual’s useChat page on two replicas, through a deploy',
  async () => {
    const { outputFiles } = await build({
      entryPoints: ['test/examples/browser/ui-chat.tsx'],
      bundle: true,
      format: 'esm',
      write: false,
    });
    const reloaded = gate();
    const model = await startModel(
      ...['A', 'B', 'C', 'D'].map(says),
      calls('lookup'),
      says('E'),
      (answer) => reloaded.then(says(' and F').bind(null, answer.say('Half'))),
      (answer) => answer.say('Cut'),
      says(' and G'),
      says('H'),
    );
    const execute = vi.fn(() => 'a row');
    const tools = { lookup: lookup(execute, { needsApproval: true }) };
    const open = await emptyStore('sqlite');
    const replica = (platform) =>
      serveChat((_, turn) => streamTurn(turn, { model: modelAt(model), tools }), {
        platform,
        store: open(),
        takes: { resumable: true },
        acp: { shutdownTimeout: 200 },
      });
    const [first, second] = [await replica('express'), await replica('fastify')];
    const proxy = await startProxy(first.address);
    const page = await (await newProfile()).newPage();
    await page.route('**/chat.js', (it) =>
      it.fulfill({ contentType: 'text/javascript', body: outputFiles[0].text }),
    );
    await page.route('**/acp', (it) => it.fulfill({ contentType: 'text/html', body: PAGE }));
    await page.goto(proxy.url);
    const chat = chatIn(page);
    const press = (name) => page.getByRole('button', { name }).last().click();
    const moveTo = ({ address }) => {
      proxy.cut();
      Object.assign(proxy, { state: 'up', target: address });
    };
    const given = () => linesOf(model.requests.at(-1)).join('\n');
    async function agree(lines, request) {
      await chat.shows(...lines);
      await chat.is('ready');
      const messages = JSON.parse(await page.evaluate('JSON.stringify(chat.messages)'));
      expect(messages).toEqual(await second.page.request('/support').then((it) => it.json()));
      expect(given().split('\n')).toEqual(request);
    }

    const attached = { name: 'notes.txt', mimeType: 'text/plain', buffer: Buffer.from('Buy tea') };
    await page.getByLabel('Files').setInputFiles(attached);
    await chat.say('one');
    const lines = ['notes.txt', 'one', 'A'];
    const request = [
      'user: <attachment uri="attachment:///notes.txt">',
      'Buy tea',
      '</attachment>',
      'one',
    ];
    await agree(lines, request);
    await chat.say('two');
    await agree([...lines, 'two', 'B'], [...request, 'assistant: A', 'user: two']);

    moveTo(second);
    await page.getByLabel('Message').fill('2');
    await press('Replace');
    request.push('assistant: A', 'user: 2');
    await agree([...lines, '2', 'C'], request);
    await press('Regenerate');
    lines.push('2', 'D');
    await agree(lines, request);

    await chat.say('three');
    request.push('assistant: D', 'user: three');
    await agree([...lines, 'three', 'lookup'], request);
    moveTo(first);
    await page.reload();
    await press('Allow');
    lines.push('three', 'lookup: output-available', 'E');
    request.push('assistant: lookup()', 'tool: a row');
    await agree(lines, request);
    expect(execute).toHaveBeenCalledOnce();

    await chat.say('four');
    await chat.shows(...lines, 'four', 'Half');
    await page.reload();
    await chat.is('streaming');
    reloaded.open();
    lines.push('four', 'Half and F');
    request.push('assistant: E', 'user: four');
    await agree(lines, request);

    await chat.say('five');
    await chat.shows(...lines, 'five', 'Cut');
    proxy.target = second.address;
    await first.close();
    await expect
      .poll(async () => await page.locator('article').last().textContent())
      .toBe('Cut and G');
    await chat.is('ready');
    await chat.say('six');
    await expect.poll(() => model.requests).toHaveLength(10);
    await expect.poll(() => page.locator('p').last().textContent()).toBe('H');
    await agree(await page.locator('p').allTextContents(), expect.arrayContaining(request));
    expect(given()).toMatch(/user: five\nassistant: Cut[^]* and G\nuser: six$/);
  },
);

it.skipIf(skipBrowser)('shows an edit in a console that has the session open', async () => {
  const { app, ui } = await openConsole((_, turn) => `**${turn.text}**\n\nis noted`, stored());
  const noted = (text) => [text, `${text}is noted`];
  await ui.say('one');
  await ui.shows(...noted('one'));
  await ui.say('two');
  await ui.shows(...noted('one'), ...noted('two'));
  const sessions = app.get(AcpSessions).of(undefined);
  const chat = uiChat(sessions, (await sessions.list()).sessions[0].id);
  for (const [index, text] of [
    [2, 'three'],
    [0, 'four'],
  ] as const) {
    const { id } = (await chat.messages())[index];
    await chat.send({
      messageId: id,
      messages: [{ id, role: 'user', parts: [{ type: 'text', text }] }],
    });
    await ui.shows(...(index > 0 ? noted('one') : []), ...noted(text));
    await ui.is('Connected');
  }
});
