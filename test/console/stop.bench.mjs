// How long a Stop takes during the agent service's `/stream 200000`. Run `npm run build` first.
import { spawn } from 'node:child_process';
import { on } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { chromium } from 'playwright-core';

const service = spawn(process.execPath, ['dist/apps/agent/main.js'], {
  env: { HOST: '127.0.0.1', PORT: '0', ACP_STORE: 'memory' },
  stdio: ['ignore', 'pipe', 'inherit'],
});
let address;
for await (const [output] of on(service.stdout, 'data')) {
  if ((address = /127\.0\.0\.1:\d+/.exec(output)?.[0])) break;
}
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium',
});

for (const after of [100, 200, 300, 400, 500]) {
  const page = await browser.newPage({ reducedMotion: 'reduce' });
  await page.goto(`http://${address}/acp`);
  await page.locator('.suggestions').waitFor();
  await page.locator('#prompt').fill('/stream 200000');
  // The time at which the header first shows each status.
  await page.evaluate(`{
    const status = document.querySelector('.connection');
    window.shown = {};
    const note = () => (shown[status.textContent] ??= Date.now());
    new MutationObserver(note).observe(status, { subtree: true, characterData: true });
  }`);
  await page.keyboard.press('Enter');
  await setTimeout(after);
  const pressed = Date.now();
  await page.keyboard.press('Escape');
  await page.waitForFunction(() => window.shown.Connected, null, { polling: 200, timeout: 0 });
  const { Connected, Stopping = Connected } = await page.evaluate(() => window.shown);
  const times = `shown in ${Stopping - pressed} ms, over in ${Connected - pressed} ms`;
  const wasStopped = await page.getByText('Stopped.').isVisible();
  console.log(`Stop after ${after} ms: ${wasStopped ? times : 'the turn ended first'}`);
  await page.close();
}
await browser.close();
service.kill();
