import { AcpAgentBuilder, memoryStore } from 'nestjs-acp';
import { type Browser, type BrowserContext, chromium, type Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { startApp } from '../../support/app.js';
import { startProxy } from '../../support/cuttable-proxy.js';
import { executablePath } from './chromium.js';

export { skipBrowser } from './chromium.js';

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

export function stored() {
  return { sessions: { store: memoryStore(), anonymous: true } };
}

export function agentWith(onPrompt, options = {}, takes = {}) {
  return new AcpAgentBuilder({ name: 'helper', version: '1.2.0', ...options }).onPrompt(
    onPrompt,
    takes,
  );
}

/** A real app with the console on. `agent` is a builder, or a prompt handler. */
export async function serve(agent, acp = {}, rest = {}) {
  const helper = (typeof agent === 'function' ? agentWith(agent) : agent).build();
  const started = await startApp({
    platform: 'express',
    acp: { console: true, shutdownTimeout: 0, agents: { helper }, ...acp },
    ...rest,
  });
  return { ...started, url: `http://${started.address}/acp` };
}

async function openProfile(options) {
  if (!executablePath)
    throw new Error('Chromium is not installed: it is not on PATH or in CHROMIUM.');
  browser ??= chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  // Without a GPU, a spinner keeps a core busy.
  const defaults = { viewport: { width: 1280, height: 800 }, reducedMotion: 'reduce' };
  const context = await (await browser).newContext({ ...defaults, ...options });
  context.setDefaultTimeout(20_000);
  const faults: string[] = [];
  context.on('weberror', (error) => faults.push(String(error.error().stack)));
  await context.exposeFunction('reportViolation', (text) => faults.push(text));
  await context.addInitScript(
    `addEventListener('securitypolicyviolation', (event) => reportViolation(event.violatedDirective + ' ' + event.blockedURI))`,
  );
  // A profile is slow to start again after its last page has closed.
  return { context, faults, blank: await context.newPage() };
}

let usual: ReturnType<typeof openProfile> | undefined;

/**
 * An empty browser profile. Without `options`, a file's tests take turns at one. The test fails if a
 * page throws, or breaks its security policy.
 */
export async function newProfile(options?: object) {
  const { context, faults, blank } = await (options
    ? openProfile(options)
    : (usual ??= openProfile({})));
  onTestFinished(async () => {
    for (const page of context.pages().filter((it) => it !== blank)) {
      // A later test's server may get the same port.
      await page.evaluate('localStorage.clear()').catch(() => {});
      await page.close();
    }
    if (options) await context.close();
    if (faults.length > 0) throw new Error(`The page had faults:\n${faults.splice(0).join('\n')}`);
  });
  return context;
}

export async function visit(url: string, context?: BrowserContext) {
  const page = await (context ?? (await newProfile())).newPage();
  await page.goto(url);
  return new ConsolePage(page);
}

/** An app, and its console in a browser. */
export async function openConsole(agent, acp = {}, profile?: object) {
  const served = await serve(agent, acp);
  const ui = await visit(served.url, await newProfile(profile));
  return { ...served, ui, page: ui.page };
}

/** The same, behind a network that can be cut. */
export async function throughProxy(agent, acp = {}) {
  const served = await serve(agent, acp);
  const proxy = await startProxy(served.address);
  const ui = await visit(proxy.url);
  return { ...served, proxy, ui, page: ui.page };
}

/** The console as its user sees it. */
export class ConsolePage {
  constructor(readonly page: Page) {}

  get prompt() {
    return this.page.getByRole('textbox', { name: 'Message', exact: true });
  }

  get answers() {
    return this.page.getByRole('article', { name: 'Agent' });
  }

  get sessions() {
    return this.page.locator('nav .item .title');
  }

  button(name: string | RegExp) {
    return this.page.getByRole('button', { name, exact: true });
  }

  async say(text: string) {
    await this.prompt.fill(text);
    await this.button('Send').click();
  }

  /** Waits until the conversation is these messages and notices. */
  async shows(...texts: unknown[]) {
    await this.has(this.page.locator('.entries > :is(.message, .notice)'), ...texts);
  }

  async has(locator, ...texts: unknown[]) {
    const trimmed = async () => (await locator.allTextContents()).map((text) => text.trim());
    await expect.poll(trimmed, { interval: 30 }).toEqual(texts);
  }

  async is(status: string) {
    await this.has(this.page.locator('header').getByRole('status'), status);
  }

  async inspect(tab: string) {
    if (!(await this.page.getByRole('tablist').isVisible()))
      await this.button('Files and raw messages').click();
    await this.page.getByRole('tab', { name: tab }).click();
  }

  /** The second click comes once `next` is on screen, and may be pressed. */
  async doubleClick(target, next) {
    await target.click();
    await next.waitFor();
    await this.page.locator('[data-unseen]').waitFor({ state: 'detached' });
    await this.page.mouse.down({ clickCount: 2 });
    await this.page.mouse.up({ clickCount: 2 });
  }

  /** Mends the network for the next page, and not for this one. */
  async reloadUnheard(proxy) {
    await this.page.evaluate('window.WebSocket.prototype.send = () => {}; 0');
    proxy.state = 'up';
    await this.page.reload();
  }

  async holds(text: string) {
    await expect.poll(() => this.prompt.inputValue()).toBe(text);
  }

  /** Waits until the page has asked for a token or done without, and then until it has a session. */
  async signIn(token: string) {
    await this.page.locator('.sign-in, .welcome').waitFor();
    await this.useToken(token);
    await this.button('Sign out').waitFor();
    await this.prompt.waitFor();
  }

  async useToken(token: string) {
    await this.page.getByLabel('Token', { exact: true }).fill(token);
    await this.button('Connect').click();
  }
}
