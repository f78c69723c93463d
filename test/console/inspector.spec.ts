import { describe, expect, it } from 'vitest';
import { agentWith, openConsole, skipBrowser } from './support/browser.js';

describe.skipIf(skipBrowser)("the console's inspector", () => {
  it('gives the agent the files that the user writes, after a reload and an undo too', async () => {
    const { ui, page } = await openConsole((_, turn) =>
      turn
        .readFile('/workspace/./src/../src/a.txt', { line: 2, limit: 2 })
        .then(JSON.stringify, ({ code }) => `Error ${code}`),
    );
    await ui.inspect('Files');
    await page.getByLabel('New file’s path').fill(' src/a.txt ');
    await ui.button('Add file').click();
    await page.getByLabel('Text of src/a.txt').fill('one\ntwo\nthree\nfour');
    await page.reload();
    await ui.say('Read');
    await ui.shows('Read', '"two\\nthree\\n"');
    await page.getByRole('list', { name: 'Scratch files' }).getByRole('listitem').hover();
    await ui.button('Delete src/a.txt').click();
    await ui.say('Again');
    await ui.shows('Read', expect.any(String), 'Again', 'Error -32002');
    await ui.button('Undo').click();
    expect(await page.getByLabel('Text of src/a.txt').inputValue()).toBe('one\ntwo\nthree\nfour');
  });

  it("refuses a write that the browser can't keep, and keeps the file as it was", async () => {
    const { ui } = await openConsole(async (_, turn) => {
      await turn.writeFile('a.txt', 'Kept');
      const failure = await turn
        .writeFile('a.txt', 'x'.repeat(8 * 2 ** 20))
        .catch(({ message }) => message);
      return `${failure} ${await turn.readFile('a.txt')}`;
    });
    await ui.say('Write');
    await ui.shows('Write', 'The browser’s storage has no room for /workspace/a.txt. Kept');
  });

  it('shows the raw messages in both directions, and keeps the latest 500', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      for (let n = 0; turn.text === 'Many' && n < 600; n++) await turn.sendPlan([`Step ${n}`]);
      return 'Hello';
    });
    const rows = page.locator('.wire .title');
    await ui.say('Hi');
    await ui.inspect('Messages');
    await ui.has(
      rows,
      'initialize #0',
      'initialize result #0',
      'session/new #1',
      'session/new result #1',
      'session/prompt #2',
      'session/update agent_message_chunk',
      '_nestjs-acp/turn_end',
      'session/prompt result #2',
    );
    await page.getByLabel('Filter messages').fill('"RESULT":{"STOP');
    await ui.has(rows, 'session/prompt result #2');
    await rows.click();
    expect(JSON.parse((await page.locator('.wire pre').textContent())!)).toEqual({
      jsonrpc: '2.0',
      id: 2,
      result: { stopReason: 'end_turn' },
    });
    await page.getByLabel('Filter messages').fill('');
    await ui.say('Many');
    await ui.has(rows.last(), 'session/prompt result #3');
    expect(await rows.count()).toBe(500);
    await ui.button('Clear').click();
    await ui.has(rows);
  });

  it('leaves Send free at 1024 px', async () => {
    const { ui, page } = await openConsole(
      () => 'Hello',
      {},
      { viewport: { width: 1024, height: 700 } },
    );
    await ui.inspect('Messages');
    await ui.say('Hi');
    await ui.shows('Hi', 'Hello');
    await ui.button('Sessions').click();
    await ui.has(page.getByRole('navigation').locator('.item .title'), 'Hi');
    expect(await page.getByRole('tablist').isVisible()).toBe(true);
  });

  it("calls the agent's extension methods", async () => {
    const agent = agentWith(() => {}).onExtRequest('_math/double', ({ n }) => ({ n: n * 2 }));
    const { ui, page } = await openConsole(agent);
    const call = async (method, params) => {
      await page.getByLabel('Method').fill(method);
      await page.getByLabel('Params').fill(params);
      await ui.button('Send request').click();
    };
    await ui.inspect('Agent');
    await call('_math/double', '{"n": 21}');
    await ui.has(page.locator('output'), '{\n  "n": 42\n}');
    await call('_math/double', '{n}');
    await ui.has(page.locator('output'), expect.stringContaining('The params are not JSON.'));
    await call('_math/halve', '');
    await ui.has(page.locator('output'), expect.stringContaining('-32601'));
  });
});
