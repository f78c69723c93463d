import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { agentWith, openConsole, serve, skipBrowser, visit } from './support/browser.js';

const whoAmI = (_, { user }) => `You are ${user.id}`;

function tokens(users: Record<string, string>) {
  const identify = ({ headers }) => {
    const id = Object.keys(users).find((name) => headers.authorization === `Bearer ${users[name]}`);
    return id && { id };
  };
  return { identify, sessions: { store: memoryStore() } };
}

/** Leaves something of the user's in every place that the page has. */
async function scribble(ui) {
  const { page } = ui;
  await page.getByLabel('Folder for new sessions').fill('/private');
  await ui.say('private prompt');
  await ui.answers.waitFor();
  await ui.inspect('Files');
  await page.getByLabel('New file’s path').fill('private.md');
  await ui.button('Add file').click();
  await page.locator('#file-text').fill('private text');
  await ui.prompt.fill('private draft');
}

/** The page's text and what its fields hold. */
const onScreen = ({ page }) =>
  page.evaluate(
    `document.body.innerText + [...document.querySelectorAll('input, textarea')].map((it) => it.value)`,
  );
const kept = ({ page }) => page.evaluate('JSON.stringify([localStorage, sessionStorage])');

async function showsNothingPrivate(ui) {
  for (const tab of ['Messages', 'Agent', 'Files']) {
    await ui.inspect(tab);
    await ui.page.getByRole('tabpanel', { name: tab }).waitFor();
    expect(await onScreen(ui)).not.toContain('private');
  }
}

describe.skipIf(skipBrowser)('access to the console', () => {
  it('asks for a token, and keeps it for this tab only', async () => {
    const { ui, page, url } = await openConsole(whoAmI, tokens({ ada: 'secret' }));
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    await ui.useToken('wrong');
    await ui.has(page.getByRole('alert'), 'The token was not accepted.');
    await ui.useToken(' Bearer secret ');
    await ui.say('Who?');
    await ui.shows('Who?', 'You are ada');
    await page.reload();
    await ui.shows('Who?', 'You are ada');

    await ui.inspect('Messages');
    expect(page.url() + (await page.evaluate('JSON.stringify(localStorage)'))).not.toContain(
      'secret',
    );
    const other = await visit(url, page.context());
    await other.has(other.page.getByRole('alert'), 'This agent needs a token.');
  });

  it('sends a token as typed', async () => {
    const users = { a: 'c2VjcmV0+/8==', b: 'a b,(c):"d"', c: 'pässwörd 🔑', d: '100%25' };
    const { ui } = await openConsole(whoAmI, tokens(users));
    await ui.has(ui.page.getByRole('alert'), 'This agent needs a token.');
    for (const [id, token] of Object.entries(users)) {
      await ui.useToken(token);
      await ui.page.locator('.welcome').waitFor();
      await ui.say('Who?');
      await ui.shows('Who?', `You are ${id}`);
    }
  });

  it("shows nothing of one user's sessions to the next", async () => {
    const { ui, page } = await openConsole(whoAmI, tokens({ ada: 'one', bob: 'two' }));
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    await ui.useToken('one');
    await ui.say('Private');
    await ui.shows('Private', 'You are ada');
    await ui.prompt.fill('A private draft');
    await ui.inspect('Agent');
    await page.getByLabel('Method').fill('session/list');
    await ui.button('Send request').click();
    await page.locator('output').getByText('Private').waitFor();
    await ui.useToken('two');
    await ui.has(ui.sessions, 'Untitled');
    await page.locator('.welcome').waitFor();
    expect(await ui.prompt.inputValue()).toBe('');
    await ui.has(page.locator('output'), '');
    expect(await page.getByLabel('Method').inputValue()).toBe('');
    expect(await page.evaluate('JSON.stringify(sessionStorage)')).not.toContain('private');
    await ui.inspect('Messages');
    await page.getByLabel('Filter messages').fill('private');
    await page.getByText('No messages.').waitFor();

    await ui.prompt.fill('Bob’s draft');
    await ui.button('Sign out').click();
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    expect(await page.evaluate('JSON.stringify(sessionStorage)')).not.toMatch(/Bob|two/);
  });

  it('signs out of every agent and every tab, and deletes what the user left', async () => {
    const agents = { helper: agentWith(whoAmI).build(), beta: agentWith(whoAmI).build() };
    const acp = { ...tokens({ ada: 'private-token' }), agents, defaultAgent: 'helper' };
    const { ui, page, url } = await openConsole(whoAmI, acp);
    await ui.signIn('private-token');
    await scribble(ui);
    const other = await visit(url, page.context());
    await other.signIn('private-token');
    await other.prompt.fill('private draft');
    await page.goto(`${url}/beta`);
    await ui.signIn('private-token');
    await ui.button('Sign out').click();
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    await page.goBack();

    for (const tab of [ui, other]) {
      await tab.has(tab.page.getByRole('alert'), 'This agent needs a token.');
      await showsNothingPrivate(tab);
      expect(await kept(tab)).not.toContain('private');
    }
  });

  it("keeps each user's files and folder, from the others, when nobody signs out", async () => {
    const { ui, page, url } = await openConsole(whoAmI, tokens({ ada: 'one', bob: 'two' }));
    await ui.signIn('one');
    await scribble(ui);
    const next = await visit(url, page.context());
    await page.close();
    await showsNothingPrivate(next);
    await next.signIn('two');
    await showsNothingPrivate(next);

    await next.useToken('one');
    await next.shows('private prompt', 'You are ada');
    await expect.poll(() => onScreen(next)).toMatch(/\/private,.*private text/);
  });

  it('notices that a cookie has changed the user', async () => {
    let id = 'ada';
    const { ui, page } = await openConsole(whoAmI, { identify: () => ({ id }) });
    await scribble(ui);
    id = 'bob';
    await page.reload();
    await page.locator('.welcome').waitFor();
    await showsNothingPrivate(ui);
  });

  it('keeps files from the next token where the server names no user', async () => {
    const { ui, page } = await openConsole(() => 'Hello');
    await ui.signIn('one');
    await scribble(ui);
    await ui.useToken('two');
    await page.locator('.welcome').waitFor();
    await showsNothingPrivate(ui);
    expect(await kept(ui)).not.toContain('private');
  });

  it('keeps a draft from the next user where the agent has no store', async () => {
    const { identify } = tokens({ ada: 'one', bob: 'two' });
    const { ui, page } = await openConsole(whoAmI, { identify });
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    await ui.useToken('one');
    await ui.prompt.fill('A private draft');
    await ui.useToken('wrong');
    await page.reload();
    await ui.has(page.getByRole('alert'), 'The token was not accepted.');
    await ui.useToken('two');
    await page.locator('.welcome').waitFor();
    expect(await ui.prompt.inputValue()).toBe('');
  });

  it('hides all when the token expires, and with a new one goes back to the session', async () => {
    const users = { ada: 'old' };
    const { ui, page } = await openConsole(whoAmI, {
      ...tokens(users),
      limits: { reidentify: 100 },
    });
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    await ui.useToken('old');
    await scribble(ui);
    users.ada = 'new';
    await ui.has(page.getByRole('alert'), 'The token was not accepted.');
    await showsNothingPrivate(ui);
    expect(await ui.button('Sign out').isVisible()).toBe(true);
    await ui.useToken('new');
    await ui.shows('private prompt', 'You are ada');
    expect(await onScreen(ui)).toMatch(/private draft.*private text/);
  });

  it("signs in and out with the agent's own methods", async () => {
    const authMethods = [{ id: 'guest', name: 'As a guest' }];
    const agent = agentWith(whoAmI, { authMethods, requireAuth: true })
      .onAuthenticate(({ methodId }, context) => void (context.user = { id: methodId }))
      .onLogout(() => {});
    const { ui } = await openConsole(agent);
    await ui.button('As a guest').click();
    await ui.say('Who?');
    await ui.shows('Who?', 'You are guest');
    await ui.button('Sign out').click();
    await ui.button('As a guest').waitFor();
    await ui.has(ui.sessions);
  });

  it('names the origin that has to be allowed', async () => {
    const { url } = await serve(whoAmI);
    // Chromium resolves this name to loopback, but the server doesn't count it as its own.
    const named = new URL(url.replace('127.0.0.1', 'agents.localhost'));
    const ui = await visit(named.href);
    await ui.has(
      ui.page.getByRole('alert'),
      `This origin is not in \`allowedOrigins\`. Add ${named.origin} to it.`,
    );
    await ui.is('Not connected');
  });

  it('waits for room on a full server', async () => {
    const { url, connect } = await serve(whoAmI, { limits: { connections: 1 } });
    const peer = await connect();
    const ui = await visit(url);
    await ui.has(ui.page.getByRole('alert'), expect.stringContaining('too many connections'));
    peer.close();
    await ui.is('Connected');
  });
});
