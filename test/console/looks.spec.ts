// With SCREENSHOTS set to a folder, this also saves what it sees. docs/console.png is light-asking.png.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { AcpSessions } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { scratchRepository } from '../hosting/repository.js';
import { newProfile, openConsole, skipBrowser, stored, visit } from './support/browser.js';
import { showcase } from './support/showcase.js';
import { startTeamService } from './support/team.js';

const AXE = createRequire(import.meta.url)('axe-core').source;
const wide = { width: 1360, height: 880 };
const LOOKS = {
  light: { colorScheme: 'light', viewport: wide },
  dark: { colorScheme: 'dark', viewport: wide },
  narrow: {
    colorScheme: 'light',
    viewport: { width: 360, height: 740 },
    isMobile: true,
    hasTouch: true,
  },
};

const folder = process.env.SCREENSHOTS;
const profileFor = (look) => ({ ...LOOKS[look], deviceScaleFactor: folder ? 1.5 : 1 });

/** Gives a function that checks a scene, once its `sign` is on screen. */
async function checker(page, look) {
  // The dark page differs from the light one only in its colours.
  const runOnly = look === 'dark' ? ['color-contrast', 'link-in-text-block'] : undefined;
  const options = JSON.stringify({ preload: false, resultTypes: ['violations'], runOnly });
  await page.evaluate(AXE);
  return async (scene, sign) => {
    await sign.waitFor();
    await page.mouse.move(0, 0);
    const problems = await page.evaluate(`axe.run(${options}).then(({ violations }) => [
      ...violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => id + ': ' + html)),
      ...[...document.querySelectorAll('.app, .frame, .dock, .panel, .tabs')]
        .filter((box) => box.scrollWidth > box.clientWidth).map((box) => 'overflow: ' + box.className),
    ])`);
    if (folder) await page.screenshot({ path: join(folder, `${look}-${scene}.png`) });
    expect.soft(problems, scene).toEqual([]);
  };
}

describe.skipIf(skipBrowser)('how the console looks', () => {
  it.each(Object.keys(LOOKS))(
    'fits the screen and passes axe in %s',
    async (look) => {
      const identify = ({ headers }) => headers.authorization === 'Bearer secret' && { id: 'ada' };
      const { ui, page, app } = await openConsole(
        showcase(),
        { ...stored(), identify },
        profileFor(look),
      );
      const isNarrow = look === 'narrow';
      const check = await checker(page, look);

      await check('sign-in', page.getByText('This agent needs a token.'));
      await ui.useToken('secret');
      await ui.prompt.fill('/');
      await check('welcome', page.getByRole('listbox'));
      for (const text of ['Explain the auth guard', 'Add paging to GET /orders']) {
        await ui.say(text);
        await ui.shows(text, 'Done.');
        if (isNarrow) await ui.button('Sessions').click();
        await check('sessions', ui.button('New session'));
        await ui.button('New session').click();
        await ui.shows();
      }
      if (!isNarrow) await ui.inspect('Messages');
      await ui.say('GET /orders/7 answers 500 when there is no such order. Fix it.');
      const allow = page.locator('.question .primary');
      await check('asking', allow);
      await allow.click();
      await ui.is('Connected');
      await check('done', page.getByRole('table'));
      await ui.say('Refund both orders');
      await ui.is('Waiting for approval');
      const sessions = app.get(AcpSessions);
      const [{ id }] = (await sessions.questions({ approver: 'managers' })).questions;
      await sessions.answer(id, true, { by: 'grace', reason: 'It came broken.' });
      await check('approval', page.getByText('Refund 900'));
      await ui.button('Stop').click();
      await ui.say('Release it');
      await ui.prompt.fill('Then close the ticket');
      await ui.button('Queue').click();
      await ui.prompt.fill('And tell the team');
      await check('queue', page.getByLabel('Release notes'));
      await ui.inspect('Files');
      await check('files', page.locator('#file-text'));
      await ui.inspect('Agent');
      await check('agent', ui.button('Send request'));
    },
    120_000,
  );

  it.each(Object.keys(LOOKS))(
    'does so for a hosted agent in %s',
    async (look) => {
      const url = await startTeamService(scratchRepository().path);
      const ui = await visit(url, await newProfile(profileFor(look)));
      const { page } = ui;
      const check = await checker(page, look);
      await ui.useToken('r');
      await page.locator('.welcome').waitFor();
      if (look === 'narrow') await ui.button('Sessions').click();
      await check('team', ui.button('reviewer'));
      await page.keyboard.press('Escape');
      await ui.say(`mkdir src; echo new >a.txt; rm c.txt; mv b.txt src
      for n in $(seq 60); do echo "export const line$n = 'A line that is longer than the panel is wide';"; done >src/a.ts
      echo 'See [a.ts](src/a.ts:3).'`);
      await ui.button('a.ts').click();
      await check('file', page.locator('.lines mark'));
      await ui.button('All files').click();
      await check('folder', ui.button('src'));
      await ui.inspect('Changes');
      await check('changes', ui.button('Download patch'));
      await ui.inspect('Admin');
      await check('admin', ui.button('Stop root').first());
    },
    120_000,
  );
});
