import { describe, expect, it } from 'vitest';
import { agentWith, openConsole, skipBrowser, stored } from './support/browser.js';

const MARKUP = '<img src=/probe onerror=alert(1)><script>alert(2)</script>';

describe.skipIf(skipBrowser)("an agent's text in the console", () => {
  it('is drawn as Markdown', async () => {
    const { ui } = await openConsole(() =>
      [
        '# Title',
        'A *b* ~~c~~ `<d> &amp;` &lt;e&gt; &copy; \\*',
        '3. x\n4. y',
        '> q',
        '| h |\n|--:|\n| 1 |',
        '```js\nlet a;\n```',
      ].join('\r\n\r\n'),
    );
    await ui.say('Go');
    await ui.is('Connected');
    await ui.answers.getByRole('table').waitFor();
    expect((await ui.answers.locator('.run').innerHTML()).replace(/<button.*<\/button>/, '')).toBe(
      '<h3>Title</h3><p>A <em>b</em> <del>c</del> <code>&lt;d&gt; &amp;amp;</code> &lt;e&gt; © *</p>' +
        '<ol start="3"><li>x</li><li>y</li></ol><blockquote><p>q</p></blockquote>' +
        '<div class="table"><table><thead><tr><th class="right">h</th></tr></thead>' +
        '<tbody><tr><td class="right">1</td></tr></tbody></table></div>' +
        '<div class="code"><pre tabindex="0"><code><span class="hljs-keyword">let</span> a;</code></pre></div>',
    );
  });

  it('says when a diff changes the line ends', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      for (const newText of ['a\nb\n', 'a\nc\n']) {
        const diff = { path: 'a.txt', oldText: 'a\r\nb\r\n', newText };
        await turn.tool({ title: 'Edit', kind: 'edit', diff }, () => {});
      }
    });
    await ui.say('Go');
    await expect
      .poll(() => page.locator('.diff .gap').allTextContents())
      .toEqual(['Only the line ends change', 'The line ends change from CRLF to LF']);
  });

  it('stays text wherever it is shown, and loads nothing', async () => {
    const agent = agentWith(
      async (_, turn) => {
        await turn.sendUpdate({ sessionUpdate: 'session_info_update', title: MARKUP });
        await turn.sendUpdate({ sessionUpdate: 'notice', severity: 'error', title: MARKUP });
        await turn.sendPlan([MARKUP]);
        await turn.sendMessage(`${MARKUP}\n\ninline ${MARKUP}\n\n\`\`\`html\n${MARKUP}\n\`\`\``);
        await turn.sendMessage({ type: 'resource_link', uri: 'javascript:alert(3)', name: MARKUP });
        await turn.writeFile(MARKUP, MARKUP);
        await turn.askChoice(MARKUP, [MARKUP, 'other']);
      },
      { title: MARKUP },
    );
    const { ui, page } = await openConsole(agent, stored());
    const requests: string[] = [];
    page.on('request', (request) => requests.push(request.url()));
    await ui.inspect('Files');
    await ui.say(MARKUP);
    await ui.has(page.locator('.question .actions button').first(), MARKUP);

    const places = [
      'h1',
      'header h2',
      '.message.user',
      '.notice',
      '.question h3',
      '.resource',
      '.markdown pre',
    ];
    for (const place of places) await ui.has(page.locator(place), MARKUP);
    await ui.has(page.locator('.markdown p'), MARKUP, `inline ${MARKUP}`);
    await ui.has(page.locator('.plan li'), `To do: ${MARKUP}`);
    expect(await page.locator('#console').locator('img, script, a').count()).toBe(0);
    expect(requests).toEqual([]);
  });

  it('links only to the web and to mail, and fetches no image', async () => {
    const { ui, url } = await openConsole(
      () =>
        `[a](${url}?a=1&amp;b=2) [b](javascript:alert(1)) [c](java&#115;cript:alert(1)) [d](data:text/html,x) [e](/logout) <ada@example.com> ![f](${url}/f.png)`,
    );
    await ui.say('Go');
    await ui.shows('Go', 'a b c d e ada@example.com Image: f');
    const links = await ui.answers
      .getByRole('link')
      .evaluateAll((all: any[]) => all.map(({ href, rel }) => `${href} ${rel}`));
    expect(links).toEqual(
      [`${url}?a=1&b=2`, 'mailto:ada@example.com', `${url}/f.png`].map(
        (href) => `${href} noopener noreferrer`,
      ),
    );
    expect(await ui.answers.locator('img').count()).toBe(0);
  });

  it('shows an image that comes inside the message', async () => {
    const data = btoa('<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>');
    const { ui } = await openConsole((_, turn) =>
      turn.sendMessage({ type: 'image', mimeType: 'image/svg+xml', data }),
    );
    await ui.say('Go');
    await expect
      .poll(() => ui.answers.getByRole('img').evaluate((image: any) => image.naturalWidth))
      .toBe(7);
  });

  it('arrives whole from a stream of 20,000 chunks', async () => {
    const lines = Array.from({ length: 20_000 }, (_, index) => String(index).padStart(31, '.'));
    const { ui } = await openConsole(async function* () {
      for (const line of lines) yield `${line}\n`;
    });
    await ui.say('Go');
    await ui.page.locator('.agent > button').waitFor({ timeout: 50_000 });
    expect((await ui.answers.locator('p').allTextContents()).join('\n').split('\n')).toEqual(lines);
  });

  it('keeps a long list and a long table whole', async () => {
    const numbers = Array.from({ length: 400 }, (_, index) => `${index} ${'x'.repeat(50)}`);
    const list = numbers.map((text) => `1. ${text}\n   - inner`).join('\n');
    const table = `| n |\n|---|\n${numbers.map((text) => `| ${text} |`).join('\n')}`;
    const { ui } = await openConsole(() => `${list}\n\n${table}`);
    await ui.say('Go');
    await ui.has(ui.answers.locator('td'), ...numbers);
    await ui.has(ui.answers.locator('ol > li'), ...numbers.map((text) => `${text}inner`));
    expect(await ui.answers.locator('ol, table').count()).toBe(2);
  });

  it('survives Markdown that is nested beyond reason', async () => {
    const { ui } = await openConsole(
      () => `${'>'.repeat(10_000)} deep\n\n${'*a '.repeat(10_000)}\n\nThe end`,
    );
    await ui.say('Go');
    await ui.shows('Go', expect.stringMatching(/deep[^]*The end$/));
  });

  it('keeps a long conversation within reach', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      for (let step = 0; step < 250; step++) await turn.tool(`Step ${step}`, () => {});
    });
    await ui.say('Go');
    await ui.button('Step 249 Done').waitFor();
    expect(await page.locator('.tool').count()).toBeLessThanOrEqual(200);
    await ui.button('Show earlier messages').click();
    await ui.shows('Go');
    expect(await page.locator('.tool').count()).toBe(250);
  });
});
