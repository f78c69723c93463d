import { copyFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { AcpClient } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { readArguments } from '../../apps/service/src/gateway/arguments.js';
import { startAgent } from '../a2a/support/server.js';
import { runCli, startService } from '../apps/support.js';
import { isRunning } from '../client/support.js';
import { Peer, streamTo } from '../support/peer.js';
import { built, scratchFolder } from '../support/process.js';
import { ended, sessionOf, SHELL_AGENT } from './support.js';

function configFile(content, folder = scratchFolder()) {
  const path = join(folder, 'gateway.json');
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

describe('nestjs-acp serve', () => {
  it('serves the agents of a config file from one port, and counts their processes', async () => {
    const folder = scratchFolder();
    copyFileSync(SHELL_AGENT.args[0], join(folder, 'agent.mjs'));
    symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
    const shell = { command: process.execPath, args: ['agent.mjs'] };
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
    const command = ['--', SHELL_AGENT.command, ...SHELL_AGENT.args];
    const start = () => startService('cli', ['serve', '--workspace', workspace, ...command]);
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
    expect(next.log()).toContain('a killed gateway left running: 4');
  });

  it('prints its own usage, and names the key of an agent that does not start', async () => {
    const config = configFile({ agents: { coder: { command: './missing', workspace: 'work' } } });
    const [help, broken] = await Promise.all([
      runCli(['serve', '--help']),
      runCli(['serve', '--config', config]),
    ]);
    expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining('nestjs-acp serve --') });
    expect(broken.code).toBe(1);
    expect(broken.stderr).toContain(`${config}: agents.coder.command: did not start`);
  });
});

describe("the gateway's arguments", () => {
  const read = (...args) => readArguments('serve', args, { KEY: 'k' });
  const coder = { command: 'coder', workspace: 'work' };

  it('lays flags over the config file, so that --sandbox leaves no agent out', () => {
    const config = configFile({
      idleTimeout: 5,
      sandbox: { network: false },
      agents: { a: coder, b: { ...coder, sandbox: false, idleTimeout: 7, maxProcesses: 9 } },
    });
    expect(read('--config', config).targets.agents).toMatchObject({
      a: { sandbox: { network: false }, idleTimeout: 5000 },
      b: { sandbox: false, idleTimeout: 7000, maxProcesses: 9 },
    });
    const flags = ['--sandbox', '--sandbox-read', '/opt/x', '--max-processes', '2'];
    expect(read('--config', config, ...flags).targets.agents).toMatchObject({
      a: { sandbox: { network: false, readOnly: ['/opt/x'] }, maxProcesses: 2 },
      b: { sandbox: { readOnly: ['/opt/x'] }, maxProcesses: 2 },
    });
  });

  it("takes the manual's config file", () => {
    const env = { GEMINI_API_KEY: 'ours', OPENAI_API_KEY: 'k' };
    const args = ['--config', 'test/examples/hosting-config.json'];
    const { gemini }: any = readArguments('serve', args, env).targets.agents;
    expect(['alice', 'constructor'].map((id) => gemini.env({ id }))).toEqual([
      { GEMINI_API_KEY: 'her own key' },
      { GEMINI_API_KEY: 'ours' },
    ]);
  });

  it.each([
    ['{ "agents": secret }', /json: it is not JSON\.$/],
    ['[]', 'the file: Invalid input'],
    [{ agents: {} }, 'agents: name at least one'],
    [{ agents: { coder }, port: 1 }, 'port: there is no such setting'],
    [{ agents: { coder }, defaultAgent: 'x' }, 'defaultAgent: it must be one of coder'],
    [{ agents: { 'a/b': coder } }, 'agents.a/b: a name has only'],
    [{ agents: { a: { command: 'a' } } }, 'agents.a.workspace is missing'],
    [{ agents: { a: { ...coder, args: ['-v', 1] } } }, 'agents.a.args.1: Invalid input'],
    [{ agents: { a: { ...coder, sandbox: { netwrk: 1 } } } }, 'agents.a.sandbox.netwrk: there is'],
    [{ agents: { a: { ...coder, passEnv: ['UNSET'] } } }, 'agents.a.passEnv UNSET: that variable'],
    [{ agents: { a: { a2a: 'example.com' } } }, 'agents.a.a2a must be an address'],
    [{ agents: { a: { a2a: 'https://a.example', sandbox: true } } }, 'agents.a.sandbox: there is'],
  ])('refuses the config %j', (content, cause) => {
    expect(() => read('--config', configFile(content))).toThrow(cause);
  });

  it.each([
    [['--config', 'missing.json'], 'missing.json: ENOENT'],
    [['--config', 'a.json', '--', 'agent'], 'not both'],
    [['--workspace', 'w', '--sandbox-no-network', '--', 'agent'], 'needs --sandbox'],
    [['--workspace', 'w', '--wait-timeout', '', '--', 'agent'], '--wait-timeout must be'],
    [['--a2a', 'https://a.example', '--sandbox'], '--sandbox is for a command'],
  ])('refuses %j', (args, cause) => {
    expect(() => read(...args)).toThrow(cause);
  });
});
