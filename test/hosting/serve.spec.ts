import { copyFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { AcpClient } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startAgent } from '../a2a/support/server.js';
import { runApp, runCli, startService } from '../apps/support.js';
import { isRunning } from '../client/support.js';
import { Peer, streamTo } from '../support/peer.js';
import { built, scratchFolder } from '../support/process.js';
import { configFile } from './config-file.js';
import { ended, HOSTED_AGENT, serving, sessionOf, SHELL_AGENT } from './support.js';

describe('nestjs-acp serve', () => {
  it('serves the agents of a config file from one port, and counts their processes', async () => {
    const folder = scratchFolder();
    copyFileSync(SHELL_AGENT.args[0], join(folder, 'agent.mjs'));
    symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
    const shell = { command: process.execPath, args: ['agent.mjs'], sandbox: false };
    const agents = {
      first: { ...shell, env: { AGENT_NAME: 'One' }, passEnv: ['KEY'], maxProcesses: 1 },
      second: { ...shell, env: { AGENT_NAME: 'Two' }, workspace: 'other' },
      travel: { a2a: (await startAgent()).url },
    };
    const config = configFile(`\ufeff${JSON.stringify({ workspace: 'work', agents })}\r\n`, folder);
    const env = { KEY: 'k', ACP_TOKENS: 'alice:a,bob:b' };
    const { address } = await startService('cli', ['serve', '--config', config], env);
    const at = (path, token = 'a') => {
      const headers = { authorization: `Bearer ${token}` };
      return sessionOf(Peer.open(streamTo(`ws://${address}${path}`, { headers })));
    };
    const all = await Promise.all(['/acp', '/acp/second', '/acp/travel'].map((path) => at(path)));
    const [first, second, travel] = all;
    expect(all.map(({ peer }) => peer.initialized.agentInfo.name)).toEqual(['One', 'Two', 'Demo']);
    expect(await first.run('echo $PWD $KEY')).toBe(`${folder}/work/alice k`);
    expect(await second.run('echo $PWD $KEY')).toBe(`${folder}/other/alice`);
    expect(await travel.run('book')).toContain('Where to?');
    await expect(second.peer.load(first.sessionId)).rejects.toMatchObject({ code: -32002 });

    const busy = first.run('echo busy; until [ -e done ]; do sleep 0.05; done');
    await expect.poll(() => first.peer.text()).toMatch(/busy\n$/);
    const bob = at('/acp/first', 'b');
    const health = async () => (await fetch(`http://${address}/health/ready`)).json();
    await expect.poll(health).toHaveProperty('processes', {
      first: { running: 1, idle: 0, waiting: 1, limit: 1 },
      second: { running: 0, idle: 1, waiting: 0, limit: 16 },
    });
    writeFileSync(join(folder, 'work/alice/done'), '');
    await Promise.all([busy, bob]);
  });

  it('joins versions 1 and 2 of ACP, and serves A2A, when it is asked to', async () => {
    const env = { ACP_PROTOCOL_VERSIONS: '2', ACP_STORE: 'memory' };
    const modern = {
      command: process.execPath,
      args: [built('apps/agent/main.js'), '--stdio'],
      env,
      sandbox: false,
    };
    const config = configFile({ workspace: 'work', agents: { modern, shell: SHELL_AGENT } });
    const flags = ['--config', config, '--serve-a2a', '--protocol-versions', '1,2'];
    const gateway = await startService('cli', ['serve', ...flags], { ACP_TOKENS: 'alice:a' });
    const editor = await sessionOf(gateway.open({ token: 'a' }));
    expect(await editor.run('hi')).toBe('Echo: hi');

    const headers = { authorization: 'Bearer a' };
    const client = await AcpClient.builder()
      .withTransport({ url: `${gateway.url}/shell`, headers })
      .protocolVersions([2])
      .build();
    onTestFinished(() => client.close());
    const session = await client.newSession({ cwd: '/' });
    expect((await session.prompt('echo two | tee note')).text).toBe('two\n');

    const send = (path, text, more = {}) =>
      fetch(`http://${gateway.address}${path}/message:send`, {
        method: 'POST',
        headers: { 'a2a-version': '1.0', 'content-type': 'application/json', ...more },
        body: JSON.stringify({
          message: { messageId: text, role: 'ROLE_USER', parts: [{ text }] },
        }),
      });
    const answerOf = async (path, text) =>
      ((await (await send(path, text, headers)).json()) as any).task.artifacts[0].parts[0].text;
    expect(await answerOf('/a2a', 'hi')).toBe('Echo: hi');
    expect(await answerOf('/a2a/shell', 'cat note')).toBe('two\n');
    expect((await send('/a2a/shell', 'true')).status).toBe(401);
  });

  it('ends what a killed gateway left running, and nothing of a live one', async () => {
    const workspace = scratchFolder();
    const start = () => startService('cli', serving(SHELL_AGENT, workspace, '--no-sandbox'));
    async function working() {
      const gateway = await start();
      const { peer, run } = await sessionOf(gateway.open());
      const line = 'setsid sleep 600 & A=$!; env -i sleep 600 & echo $PPID $$ $A $!; wait';
      void run(line).catch(() => {});
      await expect.poll(() => peer.text()).toMatch(/\n$/);
      const pids = peer.text().match(/\d+/g).map(Number);
      onTestFinished(() => pids.filter(isRunning).forEach((pid) => process.kill(pid, 'SIGKILL')));
      return { gateway, pids };
    }
    const [killed, live] = await Promise.all([working(), working()]);
    await killed.gateway.stop('SIGKILL');
    expect(killed.pids.filter(isRunning)).toHaveLength(4);

    const next = await start();
    await ended(killed.pids);
    expect(live.pids.filter(isRunning)).toHaveLength(4);
    expect(next.log()).toContain('a killed service left running: 4');
  });

  it('hosts an A2A agent, with stored sessions', async () => {
    const { url, calls } = await startAgent();
    const gateway = await startService('cli', ['serve', '--a2a', url], { A2A_TOKEN: 'theirs' });
    const peer = await gateway.open();
    expect(peer.initialized.agentInfo.name).toBe('Demo');
    const sessionId = await peer.newSession();
    expect(await peer.ask(sessionId, 'book')).toContain('Where to?');
    const later = await gateway.open({ over: 'http' });
    await later.request('session/resume', { sessionId, cwd: '/work' });
    expect(await later.ask(sessionId, 'Oslo')).toContain('Booked Oslo');
    expect(calls[0].headers.authorization).toBe('Bearer theirs');
  });

  it('passes on only the variables that it is told to, and ends its agents as it stops', async () => {
    const args = serving(HOSTED_AGENT, scratchFolder(), '--no-sandbox', '--env', 'SHARED');
    const gateway = await startService('cli', args, {
      ACP_TOKENS: 'alice:a',
      SHARED: 'yes',
      PRIVATE: 'no',
    });
    const { run } = await sessionOf(gateway.open({ token: 'a' }));
    const { env, pid } = JSON.parse(await run('report'));
    expect(['SHARED', 'PRIVATE', 'ACP_TOKENS', 'ACP_STORE'].filter((name) => name in env)).toEqual([
      'SHARED',
    ]);
    expect(env.SHARED).toBe('yes');
    await gateway.stop();
    expect(isRunning(pid)).toBe(false);
  });

  it('serves stdio, and ends with it', async () => {
    const gateway = runApp(
      'cli',
      serving(HOSTED_AGENT, scratchFolder(), '--no-sandbox', '--stdio'),
    );
    const { run } = await sessionOf(gateway.connect());
    const { pid, cwd } = JSON.parse(await run('report'));
    expect(cwd).toMatch(/_anonymous$/);
    gateway.child.stdin.end();
    expect((await gateway.exited).code).toBe(0);
    await ended(pid);
  });

  it.each([
    [['--', 'agent'], /^--workspace DIR is missing/],
    [
      ['--workspace', 'w', '--no-sandbox', '--', 'node agent.js'],
      /^The command after --.*give its arguments separately/s,
    ],
    [
      serving(HOSTED_AGENT, 'w', '--no-sandbox', '--auth', 'magic').slice(1),
      /^--auth: .*methods are key/,
    ],
  ])('stops on %j, with no stack', async (args, cause) => {
    const { code, stderr } = await runCli(['serve', ...args], { cwd: scratchFolder() });
    expect([code, stderr]).toEqual([1, expect.stringMatching(cause)]);
    expect(stderr).not.toMatch(/\n\s+at /);
  });

  it('prints its own usage, and names the key of an agent that does not start', async () => {
    const config = configFile({
      agents: { coder: { command: './missing', workspace: 'work', sandbox: false } },
    });
    const [help, broken] = await Promise.all([
      runCli(['serve', '--help'], { env: { PORT: 'wrong' } }),
      runCli(['serve', '--config', config]),
    ]);
    expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining('nestjs-acp serve --') });
    expect(broken.code).toBe(1);
    expect(broken.stderr).toContain(`${config}: agents.coder.command: did not start`);
  });
});
