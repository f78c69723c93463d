import { RequestError } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { AppModule } from '../examples/console-module.js';
import { gate, startApp } from '../support/app.js';
import { agentWith, openConsole, skipBrowser, visit } from './support/browser.js';

describe.skipIf(skipBrowser)('a turn in the console', () => {
  it("works with the manual's example, on Fastify and under a prefix", async () => {
    const setup = (app) => app.setGlobalPrefix('api');
    const { address } = await startApp({
      acp: false,
      imports: [AppModule],
      platform: 'fastify',
      setup,
    });
    const ui = await visit(`http://${address}/api/acp/`);
    await ui.say('Hello');
    await ui.shows('Hello', 'Echo: Hello');
    expect(await ui.page.title()).toBe('echo-agent · ACP console');
  });

  it('shows thoughts, the plan and the answer as they come', async () => {
    const [thought, half] = [gate(), gate()];
    const { ui, page } = await openConsole(async (_, turn) => {
      await turn.sendPlan([{ content: 'Think', status: 'in_progress' }, 'Answer']);
      await turn.sendThought('Let me see');
      await thought;
      await turn.sendMessage('It is **for');
      await half;
      await turn.sendPlan([{ content: 'All', status: 'completed' }]);
      return 'ty-two**.';
    });
    await ui.say('Well?');
    await ui.has(page.locator('.thought'), 'ThinkingLet me see');
    await ui.has(page.locator('.plan li'), 'In progress: Think', 'To do: Answer');
    thought.open();
    await ui.shows('Well?', 'It is **for');
    await ui.is('Working');
    half.open();
    await ui.has(ui.answers.locator('strong'), 'forty-two');
    await ui.has(page.locator('.plan'), 'Plan1 of 1');
    await ui.button('Thought').click();
    await ui.has(page.locator('.thought .details'), 'Let me see');
  });

  it('shows the diff that it asks about, and writes only when allowed', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      const diff = { path: 'a.txt', oldText: 'one\r\ntwo\r\n', newText: 'one\n2\nthree\n' };
      await turn.tool({ title: 'Edit a.txt', diff, permission: true }, () =>
        turn.writeFile('a.txt', diff.newText),
      );
    });
    await ui.inspect('Files');
    await ui.say('Edit');
    await ui.has(page.locator('.question del'), 'two');
    await ui.has(page.locator('.question ins'), '2', 'three');
    await ui.has(page.locator('figcaption'), 'a.txt+2−1');
    expect(await page.title()).toMatch(/^● /);
    await ui.button('Reject').click();
    await ui.has(page.locator('.tool .status'), 'Refused');
    await page.getByText('No files yet.').waitFor();

    await ui.say('Again');
    await ui.button('Allow').click();
    await ui.has(page.locator('.tool .status'), 'Refused', 'Done');
    await ui.inspect('Agent');
    await page.locator('.file-link').last().click();
    expect(await page.getByLabel('Text of a.txt').inputValue()).toBe('one\n2\nthree\n');
  });

  it("replaces a tool call's progress, and shows its input on request", async () => {
    const seen = gate();
    const { ui, page } = await openConsole((_, turn) =>
      turn.tool({ title: 'Search', rawInput: { query: 'cats' } }, async (call) => {
        await call.progress('word '.repeat(10_000));
        await seen;
        await call.progress('Found 3');
      }),
    );
    await ui.say('Go');
    await ui.has(page.locator('.tool .markdown'), expect.stringContaining('word word'));
    seen.open();
    await ui.button('Search Done').click();
    await ui.has(page.locator('.tool .markdown'), 'Found 3');
    await ui.button('Input').click();
    await ui.has(page.locator('.tool pre'), '{\n  "query": "cats"\n}');
  });

  it('shows the output of a command that the agent ran itself, as Codex reports it', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      const send = (sessionUpdate, fields) =>
        turn.sendUpdate({ sessionUpdate, toolCallId: 'c', ...fields });
      await send('tool_call', {
        title: 'ls',
        kind: 'execute',
        _meta: { terminal_info: { terminal_id: 'c' } },
      });
      for (const data of ['\x1b[32ma.txt\x1b[0m\n', '<b>.txt\n'])
        await send('tool_call_update', {
          _meta: { terminal_output_delta: { terminal_id: 'c', data } },
        });
      await send('tool_call_update', {
        status: 'completed',
        _meta: { terminal_exit: { terminal_id: 'c', exit_code: 0 } },
      });
    });
    await ui.say('List');
    await ui.has(page.locator('.terminal > *'), 'a.txt\n<b>.txt', 'Exit code 0');
  });

  it('shows nothing of an earlier turn’s plan, or of its call with the same id', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      if (turn.text === 'Ask')
        return String(await turn.askPermission({ toolCallId: 'c', title: 'Delete b' }));
      await turn.sendPlan(['Never done']);
      const content = [{ type: 'diff', path: '/a', oldText: 'old', newText: 'new' }];
      await turn.sendUpdate({
        sessionUpdate: 'tool_call',
        toolCallId: 'c',
        title: 'Edit a',
        status: 'completed',
        content,
      });
    });
    await ui.say('Edit');
    await page.locator('.plan').waitFor();
    await ui.say('Ask');
    await ui.has(page.locator('.question h3'), 'Delete b');
    await ui.has(page.locator('.question .diff, .plan'));
    await ui.has(page.locator('.tool ins'), 'new');
  });

  it('stops a turn, and answers its open question with no', async () => {
    const answered = gate<unknown>();
    const { ui, page } = await openConsole(async (_, turn) => {
      await turn.sendUpdate({
        sessionUpdate: 'tool_call',
        toolCallId: 'a',
        title: 'Wait',
        status: 'in_progress',
      });
      answered.open(await turn.askPermission('Go on?').catch(() => false));
    });
    await ui.say('Start');
    await ui.is('Waiting for you');
    await ui.button('Stop').click();
    await ui.shows('Start', 'Stopped.');
    await ui.has(page.locator('.question'));
    await ui.has(page.locator('.tool .status'), 'Outcome unknown');
    expect(await answered).toBe(false);
  });

  it('shows a stop at a call’s question as no failure', async () => {
    const { ui, page } = await openConsole((_, turn) =>
      turn.tool({ title: 'Deploy', permission: true }, () => 'Deployed'),
    );
    await ui.say('Go');
    await ui.is('Waiting for you');
    await ui.button('Stop').click();
    await ui.shows('Go', 'Stopped.');
    await ui.has(page.locator('.tool .status'), 'Not run');
    await ui.has(page.locator('.failed, .error'));
  });

  it('says when there is no answer, and when the conversation is summarised', async () => {
    const summarised = gate();
    const { ui, page } = await openConsole(async (_, turn) => {
      const report = (fields) =>
        turn.sendUpdate({ sessionUpdate: 'compaction_update', compactionId: 'c', ...fields });
      await report({ status: 'in_progress' });
      await summarised;
      await report({
        status: 'completed',
        summary: [{ type: 'text', text: 'It was about cats.' }],
      });
      return ' \n';
    });
    await ui.say('Go');
    await ui.shows('Go', 'Summarising the earlier conversation…');
    summarised.open();
    await ui.shows('Go', '', 'The agent gave no answer.');
    await ui.button('Earlier conversation summarised').click();
    await ui.has(page.locator('.details'), 'It was about cats.');
  });

  it('links a long answer’s references to the definitions at its end', async () => {
    const seen = gate();
    const { ui } = await openConsole(async function* () {
      yield `See [the docs][1].\n\n${'A paragraph of some length.\n\n'.repeat(1000)}`;
      await seen;
      yield '[1]: https://example.com/docs';
    });
    await ui.say('Go');
    await ui.has(ui.answers.locator('p').first(), 'See [the docs][1].');
    seen.open();
    expect(await ui.answers.locator('a').getAttribute('href')).toBe('https://example.com/docs');
  });

  it('takes a double click as one', async () => {
    const { ui, page } = await openConsole(
      async (_, turn) => `${await turn.askPermission('One?')} ${await turn.askPermission('Two?')}`,
    );
    await ui.prompt.fill('Go');
    await ui.doubleClick(ui.button('Send'), page.getByText('One?'));
    await ui.doubleClick(ui.button('Allow'), page.getByText('Two?'));
    await ui.button('Reject').click();
    await ui.shows('Go', 'true false');
  });

  it('says why a turn failed or was cut short, and gives a failed prompt back', async () => {
    const { ui } = await openConsole((_, turn) => {
      if (turn.text === 'Long') return { stopReason: 'max_tokens' };
      throw new RequestError(429, 'Slow down', { retry: 3 });
    });
    await ui.say('Long');
    await ui.shows('Long', 'The agent reached its limit of tokens.');
    await ui.say('Fail');
    await ui.has(ui.page.locator('.notice.error'), 'Slow down (429 {"retry":3})');
    expect(await ui.prompt.inputValue()).toBe('Fail');
  });

  it('sets modes and options, and takes back what the agent refuses', async () => {
    const choices = (...names) => names.map((name) => ({ value: name, name }));
    const agent = agentWith(
      (_, { session }) => `${session.modeId} ${session.config.model} ${session.config.brief}`,
    )
      .onNewSession(() => ({
        modes: {
          currentModeId: 'ask',
          availableModes: ['ask', 'auto'].map((id) => ({ id, name: id })),
        },
        configOptions: [
          {
            id: 'model',
            name: 'Model',
            type: 'select',
            currentValue: 'small',
            options: [{ group: 'all', name: 'All', options: choices('small', 'large', 'huge') }],
          },
          { id: 'brief', name: 'Brief', type: 'boolean', currentValue: false },
        ],
      }))
      .onSetSessionConfigOption(({ value }) => {
        if (value === 'huge') throw new RequestError(402, 'Not in your plan');
      });
    const { ui, page } = await openConsole(agent);
    const select = (name) => page.getByRole('combobox', { name, exact: true });
    await select('Mode').selectOption('auto');
    await select('Model').selectOption('large');
    await page.getByLabel('Brief').click();
    await ui.say('Now?');
    await ui.shows('Now?', 'auto large true');
    // With slow frames, the refusal comes before the choice has been drawn.
    await page.evaluate('window.requestAnimationFrame = (draw) => setTimeout(draw, 300); 0');
    await select('Model').selectOption('huge');
    await ui.shows('Now?', 'auto large true', 'Not in your plan (402)');
    await expect.poll(() => select('Model').inputValue()).toBe('large');
  });

  it('fills in a form for the agent', async () => {
    const answered = gate<unknown>();
    const properties = {
      name: { type: 'string', title: 'Name' },
      note: { type: 'string' },
      count: { type: 'integer', minimum: 1, default: 2 },
      size: {
        type: 'string',
        oneOf: [
          { const: 's', title: 'Small' },
          { const: 'l', title: 'Large' },
        ],
      },
      extras: { type: 'array', items: { type: 'string', enum: ['milk', 'sugar'] } },
      hot: { type: 'boolean', default: true },
    };
    const { ui, page } = await openConsole(async (_, turn) => {
      const requestedSchema = { type: 'object', properties, required: ['name'] };
      answered.open(await turn.elicit({ message: 'Your order?', requestedSchema }));
    });
    await ui.say('Coffee');
    await ui.button('Submit').click();
    await page.getByLabel('Name').fill('Ada');
    await page.getByLabel('Large').check();
    await page.getByLabel('sugar').check();
    await ui.button('Submit').click();
    expect(await answered).toEqual({
      action: 'accept',
      content: { name: 'Ada', count: 2, size: 'l', extras: ['sugar'], hot: true },
    });
  });

  it('attaches the kinds of files that the agent takes', async () => {
    const sent = gate<unknown>();
    const agent = agentWith(
      (_, turn) => sent.open(turn.content),
      {},
      { image: true, embeddedContext: true },
    );
    const { ui, page } = await openConsole(agent);
    const file = (name, mimeType, content) => ({ name, mimeType, buffer: Buffer.from(content) });
    await page
      .locator('[type=file]')
      .setInputFiles(file('huge.txt', 'text/plain', 'x'.repeat(10 * 2 ** 20 + 1)));
    await ui.has(page.getByRole('alert'), 'huge.txt is larger than 10 MiB.');
    await page
      .locator('[type=file]')
      .setInputFiles([file('a.png', 'image/png', 'PNG'), file('my notes.txt', 'text/plain', 'Hi')]);
    await ui.button('Remove my notes.txt').waitFor();
    await ui.say('See');
    expect(await sent).toEqual([
      { type: 'text', text: 'See' },
      { type: 'image', mimeType: 'image/png', data: 'UE5H' },
      {
        type: 'resource',
        resource: { uri: 'file:///my%20notes.txt', mimeType: 'text/plain', text: 'Hi' },
      },
    ]);
  });

  it('follows a growing answer until the user scrolls up', async () => {
    const more = gate();
    const { ui, page } = await openConsole(async (_, turn) => {
      await turn.sendMessage('line\n\n'.repeat(200));
      await more;
      return `${'line\n\n'.repeat(200)}End`;
    });
    const frame = page.getByRole('region', { name: 'Conversation' });
    const below = () =>
      frame.evaluate(
        (box) =>
          box.scrollTop > 0 && Math.round(box.scrollHeight - box.scrollTop - box.clientHeight),
      );
    await ui.say('Go');
    await expect.poll(below).toBe(0);
    await ui.prompt.fill('a\n'.repeat(6));
    await ui.prompt.pressSequentially('typing', { delay: 20 });
    await expect.poll(below).toBe(0);
    await frame.press('Home');
    await expect.poll(() => frame.evaluate((box) => box.scrollTop)).toBe(0);
    more.open();
    await ui.is('Connected');
    expect(await frame.evaluate((box) => box.scrollTop)).toBe(0);
    await ui.button('Jump to the latest').click();
    await expect.poll(below).toBe(0);
  });
});
