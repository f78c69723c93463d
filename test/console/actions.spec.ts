import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import { agentWith, openConsole, skipBrowser } from './support/browser.js';

const requestedSchema = { type: 'object', properties: {} };

describe.skipIf(skipBrowser)('an action in the console', () => {
  it('happens once for a double click', async () => {
    let sessions = 0;
    const created = gate();
    const agent = agentWith(async (_, turn) => {
      for (const name of ['a', 'b', 'c']) await turn.writeFile(name, name);
      const first = await turn.elicit({ message: 'One?', requestedSchema });
      const second = await turn.elicit({ message: 'Two?', requestedSchema });
      return `${first.action} ${second.action}`;
    }).onNewSession(() => (++sessions > 1 ? created : undefined));
    const { ui, page } = await openConsole(agent);
    await ui.say('Go');
    await ui.doubleClick(ui.button('Submit'), page.getByText('Two?'));
    await ui.button('Decline').click();
    await ui.shows('Go', 'accept decline');

    await ui.inspect('Files');
    const files = page.getByRole('list', { name: 'Scratch files' }).getByRole('listitem');
    await files.first().hover();
    await ui.doubleClick(ui.button('Delete a'), page.getByLabel('Text of b'));
    await ui.button('New session').dblclick();
    await ui.button('New session').click();
    created.open();
    await ui.has(ui.sessions, 'Untitled', 'Go');
    await ui.has(files, 'b', 'c');
    expect(sessions).toBe(2);
  });

  it('stays with the field, the file and the request that it was meant for', async () => {
    const [editing, slow] = [gate(), gate()];
    const agent = agentWith(async (_, turn) => {
      await turn.writeFile('m.txt', 'Mine');
      await editing;
      await turn.writeFile('a.txt', 'Other');
      return turn
        .elicit({
          message: 'Name?',
          requestedSchema: { type: 'object', properties: { name: { type: 'string' } } },
        })
        .then(({ action }) => action);
    })
      .onExtRequest('_slow', () => slow.then(() => ({ is: 'slow' })))
      .onExtRequest('_fast', () => ({ is: 'fast' }));
    const { ui, page } = await openConsole(agent);
    await ui.inspect('Files');
    await ui.say('Go');
    await page.getByLabel('Text of m.txt').fill('Half');
    editing.open();
    await ui.is('Waiting for you');
    await page.keyboard.type(' and half');
    expect(await page.getByLabel('Text of m.txt').inputValue()).toBe('Half and half');

    await ui.inspect('Agent');
    for (const method of ['_slow', '_fast']) {
      await page.getByLabel('Method').fill(method);
      await ui.button('Send request').click();
    }
    await page.locator('output').getByText('fast').waitFor();
    slow.open();

    for (const label of ['Folder for new sessions', 'name'])
      await page.getByLabel(label, { exact: true }).press('Escape');
    await ui.button('Submit').click();
    await ui.shows('Go', 'accept');
    await ui.has(page.locator('output'), expect.stringContaining('fast'));
  });
});
