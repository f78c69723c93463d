// Playwright drives only its own build of Firefox, and Puppeteer an ordinary one.
import { launch } from 'puppeteer-core';
import { expect, it, onTestFinished } from 'vitest';
import { startProxy } from '../support/cuttable-proxy.js';
import { serve, stored } from './support/browser.js';
import { firefoxPath, skipFirefox } from './support/chromium.js';
import { showcase } from './support/showcase.js';

it.skipIf(skipFirefox)('holds a conversation in Firefox', { timeout: 120_000 }, async () => {
  if (!firefoxPath) throw new Error('Firefox is not installed: it is not on PATH or in FIREFOX.');
  const identify = ({ headers }) => headers.authorization === 'Bearer a/b=' && { id: 'ada' };
  const { address } = await serve(showcase(), { ...stored(), identify });
  const proxy = await startProxy(address);
  const defaultViewport = { width: 1280, height: 800 };
  const browser = await launch({
    browser: 'firefox',
    executablePath: firefoxPath,
    defaultViewport,
    timeout: 90_000,
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const faults: unknown[] = [];
  page.on('pageerror', (error) => void faults.push(error));
  const has = (selector, ...texts) =>
    expect
      .poll(() => page.$$eval(selector, (all: any[]) => all.map((it) => it.textContent.trim())), {
        interval: 50,
      })
      .toEqual(texts);
  const enter = async (selector, text) => {
    await page.locator(selector).click();
    await page.keyboard.type(`${text}\n`);
  };

  await page.goto(proxy.url);
  await enter('.sign-in input', 'a/b=');
  await page.waitForSelector('.welcome');
  await enter('#prompt', 'Fix the 500');
  await has('.connection', 'Waiting for you');
  await page.reload();
  await has('.question figcaption', 'src/orders.service.ts+3−1');
  proxy.cut();
  await has('.connection', 'Reconnecting');
  await enter('#prompt', 'Thanks');
  proxy.state = 'up';
  await page.locator('.question:not([data-unseen]) .primary').click();
  const answers = ['404', 'What changed'].map((part) => expect.stringContaining(part));
  await has('.message', 'Fix the 500', ...answers, 'Thanks', 'Done.');
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/firefox.png` });
  // Firefox reports each attempt during the cut.
  expect(faults.filter((fault) => !/establish a connection/.test(String(fault)))).toEqual([]);
});
