import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { startService } from '../apps/support.js';
import { isRunning } from '../client/support.js';
import { scratchFolder } from '../support/process.js';
import { skipSandbox } from './bubblewrap.js';
import { configFile } from './config-file.js';
import { ended, hostShell, serving, sessionOf, SHELL_AGENT } from './support.js';

const IN_BACKGROUND = 'setsid sleep 600 >&- 2>&- & echo $!';

describe('an operator', () => {
  it.each([false, !skipSandbox])(
    'lists and stops users, and a living command is not idle (sandbox: %s)',
    async (sandbox) => {
      const ownerOf = ({ tenant, id }) => `${tenant}-${id}`;
      const { as, hosted, workspace } = await hostShell({ sandbox }, { ownerOf });
      const [ada, bob] = ['ada', 'bob'].map((id) => ({ tenant: 'north', id }));
      const [hers, his] = [await as(ada), await as(bob)];
      const pid = await hers.run(IN_BACKGROUND);
      await his.run('true');
      expect(hosted.list()).toEqual([
        { user: 'north-ada', sessions: [hers.sessionId], memory: expect.any(Number), isBusy: true },
        { user: 'north-bob', sessions: [his.sessionId], memory: expect.any(Number), isBusy: false },
      ]);
      expect(hosted.list()[0].memory).toBeGreaterThan(process.platform === 'linux' ? 1e7 : -1);
      expect(hosted.processes()).toMatchObject({ running: 1, idle: 1 });
      await hers.run(`kill ${pid}`);
      await expect.poll(() => hosted.processes()).toMatchObject({ running: 0, idle: 2 });
      expect([ada, 'north-ada'].map((user) => hosted.folderOf(user))).toEqual(
        Array(2).fill(join(workspace, 'north-ada')),
      );

      const beat = "setsid sh -c 'while :; do echo >>beats; sleep 0.02; done' >&- 2>&- &";
      const turn = expect(hers.run(`${beat} echo busy; sleep 600`)).rejects.toThrow(
        'The hosted agent was stopped: an operator',
      );
      await expect.poll(() => hers.peer.text()).toMatch(/busy\n$/);
      await Promise.all([hosted.stop(ada), hosted.stop(ada), hosted.stop('nobody'), turn]);
      expect(hosted.list().map(({ user }) => user)).toEqual(['north-bob']);
      expect(await hers.run('rm -f beats; sleep 0.1; ls')).toBe('');
    },
  );

  it('lets an idle process make way before one whose command lives', async () => {
    const { as, hosted } = await hostShell({ sandbox: false, maxProcesses: 2 });
    await (await as('alice')).run(IN_BACKGROUND);
    await as('bob');
    await as('carol');
    expect(hosted.list().map(({ user }) => user)).toEqual(['alice', 'carol']);
  });

  it('does so over HTTP if ACP_ADMINS names them, and a client is told that', async () => {
    const config = configFile({
      workspace: 'work',
      agents: { one: SHELL_AGENT, two: SHELL_AGENT },
    });
    const env = { ACP_TOKENS: 'root:r,a/b:a', ACP_ADMINS: 'other, root' };
    const service = await startService('cli', ['serve', '--config', config], env);
    const [admin, user] = [
      await service.open({ token: 'r' }),
      await sessionOf(service.open({ token: 'a' })),
    ];
    const agents = [
      { name: 'one', path: '/acp/one', isCurrent: true },
      { name: 'two', path: '/acp/two', isCurrent: false },
    ];
    expect(
      [admin, user.peer].map(({ initialized }) => initialized._meta['nestjs-acp/service']),
    ).toEqual([
      { user: 'root', isAdmin: true, agents },
      { user: 'a/b', isAdmin: false, agents },
    ]);
    const pid = await user.run(IN_BACKGROUND);
    const ask = (method, token, query = '?user=a%2Fb') =>
      fetch(`http://${service.address}/admin/processes${query}`, {
        method,
        headers: { authorization: `Bearer ${token}` },
      });
    const refused = [
      ask('GET', 'a'),
      ask('DELETE', 'a'),
      ask('GET', 'x'),
      ask('DELETE', 'x'),
      ask('DELETE', 'r', ''),
    ];
    expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([
      403, 403, 401, 401, 400,
    ]);
    expect(await (await ask('GET', 'r', '')).json()).toMatchObject({
      processes: [{ agent: 'one', user: 'a/b', sessions: [user.sessionId], isBusy: true }],
    });
    expect([(await ask('DELETE', 'r')).status, isRunning(pid)]).toEqual([204, false]);
  });

  it("ends a user's processes by revoking their last token, and what they had queued doesn't run", async () => {
    const [file, workspace] = [join(scratchFolder(), 'tokens'), scratchFolder()];
    writeFileSync(file, 'alice:a\nbob:b\nbob:b2\ncarol:c\n');
    const service = await startService('cli', serving(SHELL_AGENT, workspace, '--no-sandbox'), {
      ACP_TOKENS_FILE: file,
      ACP_TOKENS: 'carol:c2',
    });
    const [alice, bob] = await Promise.all(
      ['a', 'b'].map((token) => sessionOf(service.open({ token }))),
    );
    const [hers, his] = [await alice.run(IN_BACKGROUND), await bob.run(IN_BACKGROUND)];
    const running = expect(alice.run('sleep 600')).rejects.toThrow('was stopped');
    const prompt = [{ type: 'text', text: 'touch ran' }];
    const queued = alice.peer.request('session/prompt', {
      sessionId: alice.sessionId,
      prompt,
      _meta: { 'nestjs-acp/queue': true },
    });
    const refused = expect(queued).rejects.toThrow('revoked');
    await alice.peer.request('session/list');
    writeFileSync(file, 'bob:b2\n');
    await Promise.all([ended(hers), running, refused]);
    expect(isRunning(his)).toBe(true);
    expect(service.log().match(/\w+(?=" has no token left)/g)).toEqual(['alice']);
    await service.stop();
  });
});
