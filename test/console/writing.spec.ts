import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { agentWith, openConsole, skipBrowser, stored, throughProxy } from './support/browser.js';

const echo = (_, turn) => `Echo: ${turn.text}`;

describe.skipIf(skipBrowser)('what is written in the console', () => {
  it('reaches the agent once, across an outage and a reload', async () => {
    const { ui, page, proxy } = await throughProxy(echo, stored());
    await page.locator('.welcome').waitFor();
    proxy.state = 'deaf';
    await ui.say('Lost');
    proxy.cut();
    await ui.is('Reconnecting');
    await ui.prompt.fill('Offline');
    await ui.prompt.press('Enter');
    await ui.prompt.fill('Draft');
    await ui.has(page.locator('.queue .title'), 'Offline');
    await ui.reloadUnheard(proxy);
    await ui.shows('Lost', 'Echo: Lost', 'Offline', 'Echo: Offline');
    await ui.holds('Draft');
  });

  it('goes into the new session when an agent without a store has lost the old one', async () => {
    const { ui, page, proxy } = await throughProxy(echo);
    await ui.say('One');
    await ui.shows('One', 'Echo: One');
    proxy.state = 'deaf';
    await ui.say('Lost');
    await ui.prompt.fill('Draft');
    proxy.cut();
    proxy.state = 'up';
    await ui.button('Start a new session').click();
    await ui.holds('Lost\n\nDraft');

    proxy.state = 'deaf';
    await ui.button('Send').click();
    await ui.prompt.fill('More');
    proxy.state = 'up';
    await page.reload();
    await ui.holds('Lost\n\nDraft\n\nMore');
  });

  it('waits in line while a turn runs, and comes back when that is stopped', async () => {
    const first = gate();
    const { ui, page } = await openConsole(async (_, turn) => {
      await (turn.text === 'One'
        ? first
        : turn.sendMessage('Working').then(() => new Promise((done) => turn.onCancel(done))));
    });
    await ui.say('One');
    for (const text of ['Two', 'Three', 'Four']) {
      await ui.prompt.fill(text);
      await ui.button('Queue').click();
    }
    await ui.button('Take back').nth(2).click();
    await ui.has(page.locator('.queue .title'), 'Two', 'Three');
    first.open();
    await ui.shows('One', 'The agent gave no answer.', 'Two', 'Working');
    await ui.button('Stop').click();
    await ui.shows('One', expect.any(String), 'Two', 'Working', 'Stopped.');
    await ui.holds('Three\n\nFour');
  });

  it('keeps pasted text beside its picture, and accounts for every attachment', async () => {
    const agent = agentWith(echo, {}, { image: true, embeddedContext: true });
    const profile = {
      viewport: { width: 400, height: 600 },
      permissions: ['clipboard-read', 'clipboard-write'],
    };
    const { ui, page } = await openConsole(agent, stored(), profile);
    await ui.prompt.click();
    await page.evaluate(`(async () => {
      const canvas = new OffscreenCanvas(1, 1);
      canvas.getContext('2d');
      const parts = { 'text/plain': new Blob(['Look'], { type: 'text/plain' }), 'image/png': await canvas.convertToBlob() };
      await navigator.clipboard.write([new ClipboardItem(parts)]);
    })()`);
    await page.keyboard.press('ControlOrMeta+v');
    await ui.button('Remove image.png').waitFor();
    await ui.holds('Look');

    await page.reload();
    await ui.has(
      page.getByRole('alert'),
      'Attachments don’t outlast a reload. Attach again: image.png',
    );

    await page.evaluate(`{
      const dataTransfer = new DataTransfer();
      for (let n = 1; n <= 60; n++) dataTransfer.items.add(new File([new Uint8Array(n <= 3 ? 9e6 : 1)], n + '.bin'));
      document.querySelector('.composer').dispatchEvent(new DragEvent('drop', { dataTransfer }));
    }`);
    await ui.has(
      page.getByRole('alert'),
      '3.bin would take the message past 30 MiB, as it is sent.',
    );
    expect(await page.locator('.attachments li').count()).toBe(59);
    const { y, height } = (await ui.button('Send').boundingBox())!;
    expect(y + height).toBeLessThan(600);
  });
});

describe.skipIf(skipBrowser)('a form in the console', () => {
  function asking(properties, required: string[] = []) {
    const answered = gate<any>();
    const requestedSchema = { type: 'object', properties, required };
    const agent = async (_, turn) =>
      answered.open(await turn.elicit({ message: 'Well?', requestedSchema }));
    return { agent, answered };
  }

  it('stays filled when it is asked again, and keeps a default’s lines', async () => {
    const { agent, answered } = asking({
      name: { type: 'string' },
      body: { type: 'string', default: 'One\r\nTwo' },
      hot: { type: 'boolean', default: true },
    });
    const { ui, page, proxy } = await throughProxy(agent, stored());
    await ui.say('Go');
    await page.getByLabel('name', { exact: true }).fill('Ada');
    proxy.cut();
    await ui.is('Reconnecting');
    proxy.state = 'up';
    await page.getByLabel('hot').uncheck();
    await page.reload();
    await ui.button('Submit').click();
    expect((await answered).content).toEqual({ name: 'Ada', body: 'One\r\nTwo', hot: false });
  });

  it('opens at its start, marks what is required, and lets an optional choice be cleared', async () => {
    const size = { type: 'string', enum: ['small', 'large'], default: 'small' };
    const notes = Array.from({ length: 20 }, (_, n) => [`note ${n}`, { type: 'string' }]);
    const properties = { name: { type: 'string' }, size, ...Object.fromEntries(notes) };
    const { agent, answered } = asking(properties, ['name']);
    const { ui, page } = await openConsole(agent);
    await ui.say('Go');
    await ui.button('Jump to the latest').waitFor();
    const frame = (await page.locator('.frame').boundingBox())!;
    expect((await page.locator('.question').boundingBox())!.y - frame.y).toBeCloseTo(12, -1);
    await page.getByRole('textbox', { name: 'name (required)' }).fill('Ada');
    await ui.button('Clear size').click();
    await ui.button('Submit').click();
    expect((await answered).content).toEqual({ name: 'Ada' });
  });

  it('sends nothing that its schema forbids', async () => {
    const items = { type: 'string', enum: ['red', 'green', 'blue'] };
    const { agent, answered } = asking(
      {
        slug: { type: 'string', pattern: '^[\\w-.]+$' },
        colours: { type: 'array', items, minItems: 1, maxItems: 2 },
        when: { type: 'string', format: 'date-time' },
        elements: { type: 'string', minLength: 3, default: 'ab' },
      },
      ['colours'],
    );
    const { ui, page } = await openConsole(agent, {}, { timezoneId: 'Europe/Berlin' });
    const field = (label) => page.getByLabel(label, { exact: true });
    const refuses = async (...problems) => {
      await ui.button('Submit').click();
      const invalid = page.locator('input:invalid');
      expect(
        await invalid.evaluateAll((all: any[]) => all.map((it) => it.validationMessage)),
      ).toEqual(problems);
    };
    await ui.say('Go');
    await field('slug').fill('a b');
    await field('when').fill('2026-02-30 09:30');
    await refuses(
      'Enter a text that matches ^[\\w-.]+$',
      'Choose at least 1.',
      'Enter a time such as 2026-03-14 09:30.',
      'Enter at least 3 characters.',
    );
    await field('slug').fill('a-b');
    await field('when').fill('2026-03-14 09:30');
    await field('elements').fill('abc');
    for (const colour of items.enum) await field(colour).check();
    await refuses('Choose at most 2.');
    await field('red').uncheck();
    await ui.button('Submit').click();
    expect((await answered).content).toEqual({
      slug: 'a-b',
      colours: ['green', 'blue'],
      when: '2026-03-14T08:30:00.000Z',
      elements: 'abc',
    });
  });
});
