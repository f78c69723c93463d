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

  it.each(['c2VjcmV0+/8==', 'a b,(c):"d"', 'pässwörd 🔑', '100%25'])(
    'sends the token %s as typed',
    async (token) => {
      const { ui } = await openConsole(whoAmI, tokens({ ada: token }));
      await ui.has(ui.page.getByRole('alert'), 'This agent needs a token.');
      await ui.useToken(token);
      await ui.say('Who?');
      await ui.shows('Who?', 'You are ada');
    },
  );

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

  it('asks again when the token expires, and then goes back to the session', async () => {
    const users = { ada: 'old' };
    const { ui, page } = await openConsole(whoAmI, {
      ...tokens(users),
      limits: { reidentify: 100 },
    });
    await ui.has(page.getByRole('alert'), 'This agent needs a token.');
    await ui.useToken('old');
    await ui.say('Who?');
    await ui.shows('Who?', 'You are ada');
    await ui.prompt.fill('Next');
    users.ada = 'new';
    await ui.has(page.getByRole('alert'), 'The token was not accepted.');
    await ui.useToken('new');
    await ui.shows('Who?', 'You are ada');
    expect(await ui.prompt.inputValue()).toBe('Next');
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
