import { expect, it } from 'vitest';
import { startService } from '../apps/support.js';
import { skipBrowser, visit } from './support/browser.js';

it.skipIf(skipBrowser)(
  'gets from the agent service no /run, and paths as they were typed',
  async () => {
    const { address } = await startService('agent');
    const ui = await visit(`http://${address}/acp`);
    const offered = ui.page.locator('.suggestions code');
    await offered.first().waitFor();
    expect(await offered.allTextContents()).toContain('/write');
    expect(await offered.allTextContents()).not.toContain('/run');

    await ui.say('/write __init__.py pass');
    await ui.button('Allow').click();
    await ui.say('/read __main__.py');
    await ui.has(
      ui.answers,
      ...['__init__.py', '__main__.py'].map((path) => expect.stringContaining(path)),
    );
  },
);
