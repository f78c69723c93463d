import { RequestError } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { gate } from '../support/app.js';
import {
  agentWith,
  openConsole,
  serve,
  skipBrowser,
  stored,
  throughProxy,
  visit,
} from './support/browser.js';

const echo = (_, turn) => `Echo: ${turn.text}`;

/** An agent that stops after each of its first two chunks, until the test lets it go on. */
function halting() {
  const steps = [gate(), gate()];
  const prompts: string[] = [];
  async function* agent(_, turn) {
    prompts.push(turn.text);
    yield 'One. ';
    await steps[0];
    yield 'Two. ';
    await steps[1];
    yield 'Three.';
  }
  return { agent, steps, prompts };
}

describe.skipIf(skipBrowser)('stored sessions in the console', () => {
  it('lists, opens and deletes sessions', async () => {
    const { ui, page, url } = await openConsole(echo, stored());
    await ui.say('First');
    await ui.shows('First', 'Echo: First');
    await ui.button('New session').click();
    await ui.shows();
    await ui.say('Second');
    await ui.shows('Second', 'Echo: Second');

    await page.goto('about:blank');
    await page.goto(url);
    await ui.shows('Second', 'Echo: Second');
    await ui.has(ui.sessions, 'Second', 'First');
    await ui.sessions.last().click();
    await ui.shows('First', 'Echo: First');
    page.once('dialog', (dialog) => void dialog.accept());
    await ui.button('Delete First').click();
    await ui.has(ui.sessions, 'Untitled', 'Second');
    await page.reload();
    await ui.has(ui.sessions, 'Untitled', 'Second');
  });

  it('leaves the list as it is when a session is opened, and when the user signs in again', async () => {
    let loads = 0;
    const agent = agentWith(echo).onLoadSession((_, { session }) => {
      const availableCommands = [{ name: `load${++loads}`, description: '' }];
      return session.update({ sessionUpdate: 'available_commands_update', availableCommands });
    });
    const identify = ({ headers }) => headers.authorization && { id: 'ada' };
    const { ui, page } = await openConsole(agent, { ...stored(), identify });
    await ui.signIn('ada');
    for (const text of ['First', 'Second']) {
      await ui.say(text);
      await ui.shows(text, `Echo: ${text}`);
      await ui.button('New session').click();
      await ui.shows();
    }
    await page.reload();
    await ui.sessions.getByText('First').click();
    await ui.shows('First', 'Echo: First');
    await ui.button('Sign out').click();
    await page.locator('.sign-in').waitFor();
    await ui.signIn('ada');
    await page.locator('.welcome').waitFor();
    await ui.has(ui.sessions, 'Untitled', 'Second', 'First');
  });

  it('loads a session by itself once the agent can', async () => {
    let isDown = true;
    const agent = agentWith(echo).onLoadSession(() => {
      if (isDown) throw new RequestError(503, 'Not now');
    });
    const { ui, page } = await openConsole(agent, stored());
    await ui.say('Hi');
    await ui.shows('Hi', 'Echo: Hi');
    await page.reload();
    await page.getByText('The session can’t be loaded: Not now').waitFor();
    isDown = false;
    await page.evaluate('dispatchEvent(new Event("focus"))');
    await ui.shows('Hi', 'Echo: Hi');
    await ui.has(page.locator('.ended'));
  });

  it('pages through a long list', async () => {
    const { url, connect } = await serve(echo, stored());
    const peer = await connect();
    for (let count = 0; count < 120; count++) await peer.newSession();
    const ui = await visit(url);
    await ui.prompt.waitFor();
    for (let shown; (shown = await ui.sessions.count()) < 121;) {
      await ui.button('Show older sessions').click();
      await expect.poll(() => ui.sessions.count()).toBeGreaterThan(shown);
    }
    await ui.has(ui.button('Show older sessions'));
  });

  it('carries on after a reload in the middle of a turn, with the draft', async () => {
    const { agent, steps, prompts } = halting();
    const { ui, page } = await openConsole(agent, stored());
    await ui.say('Count');
    await ui.shows('Count', 'One.');
    await ui.prompt.fill('Half a thought');
    await page.reload();
    await ui.shows('Count', 'One.');
    await ui.is('Working');
    steps[0].open();
    await ui.shows('Count', 'One. Two.');
    steps[1].open();
    await ui.is('Connected');
    await ui.shows('Count', 'One. Two. Three.');
    expect(prompts).toEqual(['Count']);
    expect(await ui.prompt.inputValue()).toBe('Half a thought');
  });

  it('asks an open question again after a reload, and can stop the turn', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      await turn.tool({ title: 'Write', permission: true }, () => turn.writeFile('a.txt', 'Saved'));
      await turn.sendMessage(await turn.readFile('a.txt'));
      await new Promise((resolve) => turn.onCancel(resolve));
    }, stored());
    await ui.say('Go');
    await ui.is('Waiting for you');
    await page.reload();
    await ui.button('Allow').click();
    await ui.shows('Go', 'Saved');
    await ui.button('Stop').click();
    await ui.shows('Go', 'Saved', 'Stopped.');
  });

  it('shows a turn in two tabs, and takes either one’s answer', async () => {
    const { ui, page } = await openConsole(
      async (_, turn) => `${await turn.askPermission('May I?')}`,
      stored(),
    );
    await ui.prompt.waitFor();
    const other = await visit(page.url(), page.context());
    await other.page.locator('.welcome').waitFor();
    await ui.say('Ask');
    await ui.is('Waiting for you');
    await other.button('Allow').click();
    for (const tab of [ui, other]) {
      await tab.shows('Ask', 'true');
      await tab.is('Connected');
    }
  });

  it('marks a session that waits while another is on screen', async () => {
    const later = gate();
    const { ui, page } = await openConsole(
      async (_, turn) => `${await later.then(() => turn.askPermission('May I?'))}`,
      stored(),
    );
    await ui.say('Slow');
    await ui.button('New session').click();
    await ui.shows();
    later.open();
    await page.getByRole('button', { name: 'Slow Waiting' }).click();
    await ui.button('Allow').click();
    await ui.shows('Slow', 'true');
  });

  it('shows after a reload how turns ended, what was refused, and which session waits', async () => {
    const { ui, page } = await openConsole(async (_, turn) => {
      if (turn.text === 'Fail') throw new RequestError(429, 'Slow down');
      await turn.tool({ title: turn.text, permission: true }, () => {});
    }, stored());
    await ui.say('Wait');
    await ui.is('Waiting for you');
    await ui.button('New session').click();
    await ui.shows();
    await ui.say('Refuse');
    await ui.button('Reject').click();
    await ui.say('Stop');
    await ui.is('Waiting for you');
    await ui.button('Stop').click();
    await ui.say('Fail');
    await ui.holds('Fail');
    await page.reload();
    await ui.shows('Refuse', 'Stop', 'Stopped.', 'Fail', 'Slow down (429)');
    await ui.has(page.locator('.tool .status'), 'Refused', 'Not run');
    await page.getByRole('button', { name: 'Wait Waiting' }).waitFor();
  });

  it('steers a running turn, and renames its session', async () => {
    const typed = gate();
    const steered = async (_, turn) => {
      await turn.sendPlan(['Drive']);
      await typed;
      return `Going ${(await turn.takeFollowUps())[0].text}`;
    };
    const { ui, page } = await openConsole(agentWith(steered, {}, { whenBusy: 'steer' }), stored());
    await ui.say('Go');
    await ui.prompt.fill('left');
    await ui.button('Steer').click();
    await ui.has(page.locator('.queue li'), 'Steeringleft');
    await ui.button('Rename').click();
    await page.getByLabel('Title').fill('Trip');
    await page.keyboard.press('Enter');
    await ui.has(ui.sessions, 'Trip');
    typed.open();
    await ui.shows('Go', 'left', 'Going left');
    await page.reload();
    await ui.shows('Go', 'left', 'Going left');
    await ui.has(page.locator('header h2, .plan strong'), 'Trip', 'Plan');
  });

  it('rides out a cut connection, with the text once and whole', async () => {
    const { agent, steps, prompts } = halting();
    const { ui, proxy } = await throughProxy(agent, stored());
    await ui.say('Count');
    await ui.shows('Count', 'One.');
    proxy.cut();
    await ui.is('Reconnecting');
    steps[0].open();
    proxy.state = 'up';
    await ui.shows('Count', 'One. Two.');
    await ui.is('Working');
    steps[1].open();
    await ui.is('Connected');
    await ui.shows('Count', 'One. Two. Three.');
    expect(prompts).toEqual(['Count']);
  });

  it('learns how a turn ended while it was away', async () => {
    const away = gate();
    const { ui, proxy } = await throughProxy(async function* () {
      yield 'Well';
      await away;
      yield { stopReason: 'refusal' };
    }, stored());
    await ui.say('Go');
    await ui.shows('Go', 'Well');
    proxy.cut();
    await ui.is('Reconnecting');
    away.open();
    proxy.state = 'up';
    await ui.shows('Go', 'Well', 'The agent refused to go on.');
  });

  it('sends a prompt again that never arrived', async () => {
    const { ui, proxy } = await throughProxy(echo, stored());
    await ui.prompt.waitFor();
    proxy.state = 'deaf';
    await ui.say('Lost');
    await ui.shows('Lost');
    proxy.cut();
    proxy.state = 'up';
    await ui.shows('Lost', 'Echo: Lost');
  });

  it('notices, while idle, that another tab has deleted its session and made one', async () => {
    const { ui, page } = await openConsole(echo, stored());
    await ui.say('Doomed');
    await ui.shows('Doomed', 'Echo: Doomed');
    await ui.prompt.fill('Hello?');
    const other = await visit(page.url(), page.context());
    await other.shows('Doomed', 'Echo: Doomed');
    other.page.once('dialog', (dialog) => void dialog.accept());
    await other.sessions.hover();
    await other.button('Delete Doomed').click();
    await other.has(other.sessions, 'Untitled');
    await other.say('Newer');
    await page.getByText('The agent no longer has this session.').waitFor();
    await ui.has(ui.sessions, 'Newer', 'Doomed');
    await ui.button('Start a new session').click();
    await expect.poll(() => ui.prompt.inputValue()).toBe('Hello?');
  });

  it('says so if the address names a session that is gone', async () => {
    const { url } = await serve(echo, stored());
    const ui = await visit(`${url}#session=gone`);
    await ui.has(
      ui.page.getByRole('alert'),
      'The agent doesn’t have that session, so this is a new one.',
    );
    await ui.say('Hi');
    await ui.shows('Hi', 'Echo: Hi');
    await ui.has(ui.sessions, 'Hi');
    await ui.button('New session').click();
    await ui.page.getByRole('alert').waitFor({ state: 'detached' });
  });
});

describe.skipIf(skipBrowser)('the console without a store', () => {
  it('switches between the sessions of its connection, and starts anew after a reload', async () => {
    const { ui, page } = await openConsole(echo);
    await ui.say('First');
    await ui.shows('First', 'Echo: First');
    await ui.button('New session').click();
    await ui.shows();
    await ui.sessions.last().click();
    await ui.say('More');
    await ui.shows('First', 'Echo: First', 'More', 'Echo: More');
    await ui.prompt.fill('A draft');
    await page.reload();
    await ui.has(ui.sessions, 'Untitled');
    await expect.poll(() => ui.prompt.inputValue()).toBe('A draft');
  });

  it('keeps a lost session on screen, and offers a new one', async () => {
    const { ui, page, proxy } = await throughProxy(async (_, turn) => {
      await turn.sendMessage('One.');
      await turn.tool('Wait', () => new Promise((resolve) => turn.onCancel(resolve)));
    });
    await ui.say('Count');
    await ui.has(page.locator('.tool .status'), 'Running');
    proxy.cut();
    await ui.has(page.getByRole('alert'), 'The server can’t be reached.');
    proxy.state = 'up';
    await page.getByText('This session ended with its connection').waitFor();
    await ui.shows('Count', 'One.', 'The turn ended with its connection.');
    await ui.has(page.locator('.tool .status'), 'Not finished');
    await ui.button('Start a new session').click();
    await ui.shows();
    await ui.say('Again');
    await ui.shows('Again', 'One.');
  });

  it("uses the agent's own load", async () => {
    const chunk = (sessionUpdate, text) => ({ sessionUpdate, content: { type: 'text', text } });
    const agent = agentWith(echo).onLoadSession(async ({ cwd }, { session }) => {
      await session.update(chunk('user_message_chunk', 'Earlier'));
      await session.update(chunk('agent_message_chunk', `In ${cwd}`));
    });
    const { ui, page } = await openConsole(agent);
    await page.getByLabel('Folder for new sessions').fill('/srv/app');
    await ui.prompt.click();
    await ui.button('New session').click();
    await page.getByText('/srv/app').waitFor();
    await page.reload();
    await ui.shows('Earlier', 'In /srv/app');
  });

  it("uses the agent's own resume, and keeps what is on screen", async () => {
    const { ui, proxy } = await throughProxy(agentWith(echo).onResumeSession(() => ({})));
    await ui.say('One');
    await ui.shows('One', 'Echo: One');
    await ui.is('Connected');
    proxy.cut();
    await ui.is('Reconnecting');
    proxy.state = 'up';
    await ui.say('Two');
    await ui.shows('One', 'Echo: One', 'Two', 'Echo: Two');
    await ui.page.reload();
    await ui.shows(expect.stringContaining('doesn’t show earlier messages'));
  });

  it('says why no session can be started, until one is', async () => {
    let tries = 0;
    const agent = agentWith(echo).onNewSession(() => {
      if (tries++ === 0) throw new Error('A secret');
    });
    const { ui, page } = await openConsole(agent);
    await ui.has(
      page.getByRole('alert'),
      expect.stringMatching(/^Internal error \(-32603 \{"errorId"/),
    );
    await ui.button('New session').click();
    await ui.has(page.getByRole('alert'));
  });
});
