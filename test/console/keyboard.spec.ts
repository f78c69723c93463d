import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { openConsole, serve, skipBrowser, stored, visit } from './support/browser.js';
import { showcase } from './support/showcase.js';

const focusIsOn = (page, selector) => page.locator(`${selector}:focus`).waitFor();

describe.skipIf(skipBrowser)('the console from the keyboard', () => {
  it('sends with Enter, breaks a line with Shift+Enter, and recalls with the up arrow', async () => {
    const { ui, page } = await openConsole((_, turn) => JSON.stringify(turn.text));
    await focusIsOn(page, '#prompt');
    for (const key of ['Enter', 'a', 'Shift+Enter', 'b', 'Enter']) await page.keyboard.press(key);
    await ui.shows('a\nb', '"a\\nb"');
    await page.keyboard.press('ArrowUp');
    expect(await ui.prompt.inputValue()).toBe('a\nb');
  });

  it('completes commands', async () => {
    const { ui, page } = await openConsole(showcase());
    await page.locator('.suggestions button').first().waitFor();
    await page.keyboard.type('/e');
    await ui.has(
      page.getByRole('listbox').locator('code'),
      '/explain TOPIC',
      '/review PATH',
      '/test',
    );
    for (const key of ['ArrowDown', 'Tab', 'x']) await page.keyboard.press(key);
    expect(await ui.prompt.inputValue()).toBe('/review x');
    await ui.has(page.locator('.hint'), '/review PATH Review a file');

    await ui.prompt.fill('/te');
    await page.getByRole('listbox').waitFor();
    await page.keyboard.press('Escape');
    await ui.has(page.getByRole('listbox'));
    await page.keyboard.type('st');
    await page.keyboard.press('Enter');
    await ui.shows('/test', 'Done.');
  });

  it('answers a question with Tab and Enter, and stops with Escape', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      await turn.sendMessage(`${await turn.askPermission('May I?')}`);
      await new Promise((resolve) => turn.onCancel(resolve));
    });
    await focusIsOn(page, '#prompt');
    for (const key of ['a', 'Enter']) await page.keyboard.press(key);
    await focusIsOn(page, '.question');
    // The first Enter is a stray one, which must not pick the first button.
    for (const key of ['Enter', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await ui.shows('a', 'false');
    await focusIsOn(page, '#prompt');
    await page.keyboard.press('Escape');
    await ui.shows('a', 'false', 'Stopped.');
  });

  it('leaves the focus with somebody who is typing', async () => {
    const typing = gate();
    const { ui, page } = await openConsole((_, turn) =>
      typing.then(() => turn.askPermission('May I?')).then(String),
    );
    await ui.say('Go');
    await page.keyboard.type('And ');
    typing.open();
    await ui.is('Waiting for you');
    await page.keyboard.type('then');
    expect(await ui.prompt.inputValue()).toBe('And then');
  });

  it('has one stop for all sessions, and a way past it', async () => {
    const { url, connect } = await serve(() => 'Hello', stored());
    const peer = await connect();
    for (let n = 0; n < 49; n++) await peer.prompt(await peer.newSession(), `Session ${n}`);
    const ui = await visit(url);
    const { page } = ui;
    await focusIsOn(page, '#prompt');
    await ui.button('Skip to the message field').press('Enter');
    await focusIsOn(page, '#prompt');
    await ui.button('New session').focus();
    for (const key of ['Tab', 'ArrowDown', 'ArrowDown', 'ArrowUp']) await page.keyboard.press(key);
    await ui.has(page.locator(':focus .title'), 'Session 48');
    await page.locator('.item[tabindex="0"]:focus').waitFor();
    for (const key of ['Tab', 'Tab']) await page.keyboard.press(key);
    await ui.has(page.locator('.items :focus'));
  });

  it('opens and closes the drawers of a narrow screen', async () => {
    const { ui, page } = await openConsole(
      showcase(),
      {},
      { viewport: { width: 400, height: 700 } },
    );
    await focusIsOn(page, '#prompt');
    await ui.button('Sessions').press('Enter');
    await focusIsOn(page, '#close-sessions');
    await page.keyboard.press('Escape');
    await focusIsOn(page, '#open-sessions');
    await ui.button('Files and raw messages').press('Enter');
    await focusIsOn(page, '#tab-Files');
    await page.keyboard.press('ArrowLeft');
    await ui.has(page.getByRole('tab', { selected: true }), 'Agent');
    await page.keyboard.press('Escape');
    await focusIsOn(page, '#open-inspector');
  });

  it('remembers a theme that differs from the system’s', async () => {
    const { ui, page } = await openConsole(showcase(), {}, { colorScheme: 'light' });
    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    expect(await background()).toBe('rgb(255, 255, 255)');
    await ui.button('Switch between light and dark').press('Space');
    await page.reload();
    expect(await background()).toBe('rgb(23, 23, 27)');
  });
});
