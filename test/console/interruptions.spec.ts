import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { agentWith, skipBrowser, stored, throughProxy, visit } from './support/browser.js';

const untilStopped = (_, turn) =>
  turn.sendMessage('Working').then(() => new Promise((done) => turn.onCancel(done)));

const DEPLOY = {
  message: 'Ready?',
  requestedSchema: {
    type: 'object',
    properties: { name: { type: 'string' }, deploy: { type: 'boolean' } },
  },
};
const deploying = async (_, turn) => JSON.stringify((await turn.elicit(DEPLOY)).content);

describe.skipIf(skipBrowser)('a cut or a reload in the console', () => {
  it('leaves a waiting follow-up’s file calls to the new page', async () => {
    const slept = gate();
    const handler = (_, turn) => {
      if (turn.text === 'Read') return turn.readFile('x.md');
      return turn.writeFile('x.md', 'Found').then(() => slept.then(() => 'Slept'));
    };
    const { ui, page } = await throughProxy(
      agentWith(handler, {}, { whenBusy: 'steer' }),
      stored(),
    );
    await ui.say('Sleep');
    await ui.prompt.fill('Later');
    await ui.button('Queue').click();
    await ui.prompt.fill('Read');
    await ui.button('Steer').click();
    await ui.has(page.locator('.queue li'), 'SteeringRead', 'QueuedLater');
    await page.reload();
    await ui.has(page.locator('.queue li'), 'SteeringRead', 'QueuedLater');
    slept.open();
    await ui.shows('Sleep', 'Slept', 'Read', 'Found', 'Later', 'Slept');
  });

  it('leaves a form its focus and its answers, until the agent has them', async () => {
    const { ui, page, proxy } = await throughProxy(deploying, stored());
    await ui.say('Go');
    await page.getByLabel('name', { exact: true }).fill('Ada');
    proxy.cut();
    await ui.is('Reconnecting');
    await page.keyboard.type(' Love');
    proxy.state = 'up';
    await ui.is('Waiting for you');
    proxy.state = 'deaf';
    await page.keyboard.type('lace\n');
    await page.getByText('Sending your answer…').waitFor();
    expect(await page.getByLabel('name', { exact: true }).inputValue()).toBe('Ada Lovelace');
    proxy.cut();
    proxy.state = 'up';
    await ui.shows('Go', '{"name":"Ada Lovelace","deploy":false}');
    await ui.has(page.locator('.question'));
  });

  it('keeps a lost answer for its own form, and for no later one', async () => {
    const { ui, page, proxy } = await throughProxy(deploying, stored());
    await ui.say('Go');
    await page.getByLabel('deploy').check();
    proxy.state = 'deaf';
    await ui.button('Submit').click();
    await page.getByText('Sending your answer…').waitFor();
    await ui.reloadUnheard(proxy);
    expect(await page.getByLabel('deploy').isChecked()).toBe(true);
    await ui.button('Stop').click();
    await ui.shows('Go', 'Stopped.');
    await ui.say('Again');
    await ui.button('Submit').click();
    await ui.shows('Go', 'Stopped.', 'Again', '{"deploy":false}');
  });

  it('shows a Stop at once, and delivers it after a reload', async () => {
    const { ui, proxy } = await throughProxy(untilStopped, stored());
    await ui.say('Go');
    await ui.shows('Go', 'Working');
    proxy.cut();
    await ui.is('Reconnecting');
    await ui.button('Stop').click();
    await ui.shows('Go', 'Working', 'Stopping as soon as the connection is back…');
    await ui.reloadUnheard(proxy);
    await ui.shows('Go', 'Working', 'Stopped.');
  });

  it('says that a session wasn’t renamed, until it is', async () => {
    const { ui, page, proxy } = await throughProxy(() => 'Hi', stored());
    await ui.button('Rename').click();
    proxy.cut();
    await ui.is('Reconnecting');
    await page.getByLabel('Title').fill('Trip');
    await ui.button('Save').click();
    await page.getByRole('alert').getByText('The session wasn’t renamed.').waitFor();
    proxy.state = 'up';
    await ui.is('Connected');
    await ui.button('Save').click();
    await ui.has(ui.sessions, 'Trip');
    await ui.has(page.getByRole('alert'));
  });
});

describe.skipIf(skipBrowser)('a second tab of the console', () => {
  it('stops the first one’s queued message too', async () => {
    const { ui, page } = await throughProxy(untilStopped, stored());
    await ui.say('Go');
    await ui.prompt.fill('Next');
    await ui.button('Queue').click();
    const other = await visit(page.url(), page.context());
    await other.button('Stop').click();
    await ui.holds('Next');
    await ui.shows('Go', 'Working', 'Stopped.');
  });

  it('doesn’t turn what the first is typing into a prompt, by answering its form', async () => {
    const { ui, page } = await throughProxy(deploying, stored());
    await ui.say('Go');
    await page.getByLabel('name', { exact: true }).fill('Ada');
    const other = await visit(page.url(), page.context());
    await other.button('Submit').click();
    await ui.shows('Go', '{"deploy":false}');
    await page.keyboard.type(' Lovelace');
    expect(await ui.prompt.inputValue()).toBe('');
  });
});
