// How much of the page's main thread a streamed answer takes. Run `npm run build` first.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AcpAgentBuilder, AcpModule } from 'nestjs-acp';
import { chromium } from 'playwright-core';

const agent = new AcpAgentBuilder({ name: 'bench' })
  .onPrompt(async function* (_, turn) {
    for (let index = 0; index < Number(turn.text); index++) {
      yield `${String(index).padStart(12, '0')} is **some** \`text\`${index % 10 ? ' ' : '\n\n'}`;
    }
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

for (const chunks of [10_000, 50_000]) {
  const page = await browser.newPage();
  await page.goto(`${await app.getUrl()}/acp`);
  await page.locator('#prompt').fill(String(chunks));
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  await page.keyboard.press('Enter');
  await page.waitForFunction(() => document.querySelector('.agent > button'), null, {
    polling: 200,
    timeout: 0,
  });
  const { metrics } = await devtools.send('Performance.getMetrics');
  const seconds = metrics.find(({ name }) => name === 'TaskDuration').value;
  console.log(
    `${chunks} chunks: ${seconds.toFixed(1)} s of CPU, ${Math.round((seconds / chunks) * 1e6)} µs each`,
  );
  await page.close();
}
await browser.close();
await app.close();
