import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { replica } from '../resumable/support.js';
import { gate } from '../support/app.js';
import { startProxy } from '../support/cuttable-proxy.js';
import { skipBrowser, visit } from './support/browser.js';

const FORM = {
  message: 'Whom to pay?',
  requestedSchema: { type: 'object', properties: { payee: { type: 'string' } } },
};

/** Replicas on one store, and a console that reaches the first through a load balancer. */
async function deployment(handler) {
  const store = memoryStore();
  const options = { platform: 'express', console: true, identify: () => ({ id: 'ada' }) };
  const start = () => replica(store, handler, options);
  const first = await start();
  const proxy = await startProxy(first.address);
  const ui = await visit(proxy.url);
  return { first, start, proxy, ui, page: ui.page };
}

async function paying(turn) {
  await turn.sendMessage('Looked. ');
  const { content } = await turn.elicit(FORM);
  await turn.writeFile('paid.txt', content.payee);
  return `Paid ${content.payee} in attempt ${turn.attempt}.`;
}

describe.skipIf(skipBrowser)('a resumable turn in the console', () => {
  it('is one turn across a restart, and its form stays as it was', async () => {
    const { first, start, proxy, ui, page } = await deployment(paying);
    await ui.say('Pay');
    await page.getByLabel('payee').fill('Ada');
    await first.close();
    await ui.is('Reconnecting');
    await page.keyboard.type(' Love');
    proxy.target = (await start()).address;
    await ui.is('Waiting for you');
    await page.keyboard.type('lace\n');
    await ui.shows('Pay', 'Looked. Paid Ada Lovelace in attempt 2.');
    await ui.is('Connected');
    await page.reload();
    await ui.shows('Pay', 'Looked. Paid Ada Lovelace in attempt 2.');
  });

  it('keeps its form while the replica that runs it hands it over', async () => {
    const { first, start, proxy, ui, page } = await deployment(paying);
    await ui.say('Pay');
    await page.getByLabel('payee').fill('Ada');
    proxy.cut();
    await ui.is('Reconnecting');
    [proxy.target, proxy.state] = [(await start()).address, 'up'];
    await ui.inspect('Messages');
    const asked = page.locator('.received').getByText('elicitation/create');
    await expect.poll(() => asked.count()).toBe(2);
    await page.getByLabel('payee').press('End');
    await first.close();
    await expect.poll(() => asked.count()).toBe(3);
    await page.keyboard.type(' Lovelace\n');
    await ui.shows('Pay', 'Looked. Paid Ada Lovelace in attempt 2.');
  });

  it('shows whom a call waits for across a restart, and who answered', async () => {
    const { first, start, proxy, ui, page } = await deployment(async (turn) => {
      for (const title of ['Refund', 'Delete'])
        await turn.tool({ title, permission: { approver: 'managers' } }, () => {}).catch(() => {});
    });
    await ui.say('Go');
    await ui.is('Waiting for approval');
    await first.close();
    const { address, sessions } = await start();
    proxy.target = address;
    await page.reload();
    await ui.has(
      page.locator('.tool'),
      'RefundWaits for approvalWaiting for approval by managers.',
    );
    await ui.has(page.locator('nav .badge, .question'), 'Waiting');
    for (const approved of [true, false]) {
      await ui.has(page.locator('.tool .status').nth(approved ? 0 : 1), 'Waits for approval');
      const [{ id }] = (await sessions.questions({ approver: 'managers' })).questions;
      await sessions.answer(id, approved, { by: 'bob', reason: approved ? 'Fine' : 'Too much' });
    }
    await ui.is('Connected');
    await page.reload();
    await ui.has(
      page.locator('.tool'),
      expect.stringMatching(/^RefundDoneApproved by bob for managers: “Fine” \w+ \d+, \d{4}/),
      expect.stringMatching(/^DeleteRefusedRefused by bob for managers.*Too much/),
    );
  });

  it('shows a call that a crash has cut as unknown, and runs what was queued', async () => {
    const { first, ui, page } = await deployment(async (turn) => {
      if (turn.text !== 'Pay') return 'Next done';
      return turn.tool('Transfer', () => gate()).catch(({ name }) => name);
    });
    await ui.say('Pay');
    await ui.has(page.locator('.tool .status'), 'Running');
    await ui.prompt.fill('Next');
    await ui.button('Queue').click();
    await first.restart({ crash: true });
    await ui.shows('Pay', 'AcpOutcomeUnknownError', 'Next', 'Next done');
    await ui.has(
      page.locator('.tool'),
      expect.stringMatching(/Outcome unknown.*may have taken effect/),
    );
  });
});
