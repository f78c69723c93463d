// How much of the page's main thread a streamed answer takes, and how long a Stop does. Run
// `npm run build` first.
import { setTimeout } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { chromium } from 'playwright-core';

const CHUNKS = {
  markdown: (n) => `${String(n).padStart(12, '0')} is **some** \`text\`${n % 10 ? ' ' : '\n\n'}`,
  // As the agent service's `/stream`.
  plain: (n) => `${String(n).padStart(31, '.')}\n`,
};
const agent = new AcpAgentBuilder({ name: 'bench' })
  .onPrompt(async function* (_, turn) {
    const [kind, count] = turn.text.split(' ');
    for (let index = 0; index < Number(count); index++) yield CHUNKS[kind](index);
  })
  .build();
class AppModule {}
Module({ imports: [AcpModule.forRoot({ websocket: true, console: true, agents: { agent } })] })(
  AppModule,
);
const app = await NestFactory.create(AppModule, { logger: false });
await app.listen(0, '127.0.0.1');
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium',
});

async function start(prompt) {
  const page = await browser.newPage({ reducedMotion: 'reduce' });
  await page.goto(`${await app.getUrl()}/acp`);
  await page.locator('#prompt').fill(prompt);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  // The time at which the header first shows each status.
  await page.evaluate(() => {
    const status = document.querySelector('.connection');
    window.shown = {};
    const note = () => (window.shown[status.textContent] ??= Date.now());
    new MutationObserver(note).observe(status, { subtree: true, characterData: true });
  });
  await page.keyboard.press('Enter');
  const ended = async () => {
    await page.waitForFunction(() => window.shown.Connected, null, { polling: 200, timeout: 0 });
    return page.evaluate(() => window.shown);
  };
  return { page, devtools, ended };
}

for (const chunks of [10_000, 50_000]) {
  const { page, devtools, ended } = await start(`markdown ${chunks}`);
  await ended();
  const { metrics } = await devtools.send('Performance.getMetrics');
  const seconds = metrics.find(({ name }) => name === 'TaskDuration').value;
  console.log(
    `${chunks} chunks: ${seconds.toFixed(1)} s of CPU, ${Math.round((seconds / chunks) * 1e6)} µs each`,
  );
  await page.close();
}

for (const after of [100, 300, 500, 700, 900]) {
  const { page, ended } = await start('plain 200000');
  await setTimeout(after);
  const pressed = Date.now();
  await page.keyboard.press('Escape');
  const { Connected, Stopping = Connected } = await ended();
  console.log(
    `Stop ${after} ms into 200,000 chunks: shown in ${Stopping - pressed} ms, over in ${Connected - pressed} ms`,
  );
  await page.close();
}
await browser.close();
await app.close();
