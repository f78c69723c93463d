import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchRepository } from '../hosting/repository.js';
import { skipBrowser, visit } from './support/browser.js';
import { startTeamService } from './support/team.js';

async function downloadBy(button) {
  const [file] = await Promise.all([button.page().waitForEvent('download'), button.click()]);
  return { name: file.suggestedFilename(), bytes: readFileSync(await file.path()) };
}

describe.skipIf(skipBrowser)('the console of a hosted agent', () => {
  it('shows the session’s own files and changes, and downloads them whole', async () => {
    const repository = scratchRepository();
    const ui = await visit(await startTeamService(repository.path));
    const { page } = ui;
    await ui.signIn('a');
    await ui.has(page.getByLabel('Folder for new sessions'));
    // An unused session from yesterday would have yesterday's clone.
    await page.evaluate('Date.now = () => new Date().getTime() + 86_400_000; 0');
    await ui.button('New session').click();
    await ui.has(ui.sessions, 'Untitled', 'Untitled');
    await ui.inspect('Changes');
    await page.getByText('Nothing has changed').waitFor();
    await ui.say(`echo new >a.txt; rm c.txt; mkdir src; mv b.txt 'src/é <b>.txt'
      head -c 2500000 /dev/urandom >big.log; printf 'a\\0' >data.bin; printf 'caf\\351\\n' >latin.txt
      echo "[there](<$PWD/src/é <b>.txt:40>) [folder](src) [outside](/etc/passwd)" | sed 's/<b>/%3Cb%3E/'`);
    await ui.has(
      page.locator('.inspector figcaption'),
      'a.txt+1−1',
      'c.txtDeleted+0−1',
      'data.binNew file+0−0',
      'latin.txtNew file+1−0',
      'src/é <b>.txt+0−0',
    );
    await ui.has(page.locator('.inspector .gap'), 'Not a text file', 'Renamed from b.txt');
    repository.run('git apply', (await downloadBy(ui.button('Download patch'))).bytes);
    expect(readFileSync(join(repository.path, 'latin.txt'), 'latin1')).toBe('café\n');

    await ui.has(ui.answers.locator('.file-link'), 'there', 'folder');
    await ui.button('there').click();
    await ui.has(page.locator('.crumbs > *, .lines mark'), 'All files', 'src', 'é <b>.txt', '40');
    await ui.button('folder').click();
    await ui.has(page.locator('.folder .title'), 'é <b>.txt');
    await ui.button('All files').click();
    await ui.button('big.log 2.5 MB').click();
    await page.getByText('is not text').waitFor();
    const { name, bytes } = await downloadBy(ui.button('Download'));
    writeFileSync(join(repository.path, name), bytes);
    await ui.say('cksum big.log; rm big.log');
    await ui.has(ui.answers.nth(1), repository.run('cksum big.log'));
    await ui.has(page.getByRole('alert'), "The session's folder has no big.log.");
  });

  it('says who is signed in, switches agents, and lets only an admin stop a user', async () => {
    const url = await startTeamService();
    const ada = await visit(url);
    await ada.signIn('a');
    await ada.button('reviewer').click();
    await ada.page.waitForURL(/\/acp\/reviewer/);
    await ada.has(ada.page.locator('.user'), 'Signed in as ada');
    await ada.say('echo Busy; sleep 600');
    await ada.inspect('Files');
    await ada.has(ada.page.getByRole('tab'), 'Files', 'Messages', 'Agent');
    await ada.has(ada.answers, 'Busy');

    const root = await visit(url);
    await root.signIn('r');
    await root.inspect('Admin');
    const busy = root.page.locator('.running li').filter({ hasText: 'Busy' });
    await root.has(busy, expect.stringMatching(/^ada Busyreviewer · 1 session · [\d.]+ \w+Stop$/));
    root.page.once('dialog', (dialog) => void dialog.accept());
    await busy.getByRole('button').click();
    await root.has(root.page.locator('.running strong'), 'root');
    await ada.has(ada.page.locator('.notice.error'), expect.stringContaining('was stopped'));
  });
});
