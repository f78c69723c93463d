import { describe, expect, it } from 'vitest';
import { configFile } from '../../../../test/hosting/config-file.js';
import { SettingError } from '../setting-error.js';
import { readArguments } from './arguments.js';

describe('the arguments of serve', () => {
  const read = (...args) => readArguments(args, { KEY: 'k', A2A_TOKEN: 'a secret' });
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

  it('has the sandbox unless a flag or the file turns it off', () => {
    const config = configFile({ agents: { a: coder, b: { ...coder, sandbox: false } } });
    const confined = (...args) =>
      Object.values<any>(read(...args).targets.agents).map(({ sandbox }) => sandbox !== false);
    expect(confined('--workspace', 'w', '--', 'agent')).toEqual([true]);
    expect(confined('--workspace', 'w', '--sandbox', '--', 'agent')).toEqual([true]);
    expect(confined('--workspace', 'w', '--no-sandbox', '--', 'agent')).toEqual([false]);
    expect(confined('--config', config)).toEqual([true, false]);
    expect(confined('--config', config, '--sandbox-no-network')).toEqual([true, true]);
    expect(confined('--config', config, '--no-sandbox')).toEqual([false, false]);
  });

  it('hands the flags of a command on, with times in milliseconds', () => {
    const flags = '--env KEY --auth key --max-processes 1 --idle-timeout 0.3 --wait-timeout 0.1';
    expect(
      read('--workspace', 'w', ...flags.split(' '), '--', 'agent', '--acp').targets.agents,
    ).toMatchObject({
      gateway: {
        command: 'agent',
        args: ['--acp'],
        env: { KEY: 'k' },
        auth: 'key',
        maxProcesses: 1,
        idleTimeout: 300,
        waitTimeout: 100,
      },
    });
  });

  it("takes the manual's config file", () => {
    const env = { GEMINI_API_KEY: 'ours', OPENAI_API_KEY: 'k' };
    const args = ['--config', 'test/examples/hosting-config.json'];
    const { gemini }: any = readArguments(args, env).targets.agents;
    expect(['alice', 'constructor'].map((id) => gemini.keys({ id }))).toEqual([
      { GEMINI_API_KEY: { value: 'her-own-key' } },
      { GEMINI_API_KEY: { value: 'ours' } },
    ]);
  });

  it("reads the sandbox's network and limits from flags, over those of the file", () => {
    const sandbox = { network: { allow: ['a'] }, memory: '1.5G', tmp: 1000 };
    const config = configFile({ sandbox, agents: { coder } });
    const sandboxOf = (flags) =>
      (read('--config', config, ...flags.split(' ')).targets.agents.coder as any).sandbox;
    expect(sandboxOf('--sandbox')).toMatchObject({ ...sandbox, memory: 1.5 * 2 ** 30 });
    expect(sandboxOf('--sandbox-host-network').network).toBe('host');
    expect(sandboxOf('--sandbox-no-network').network).toBe(false);
    expect(
      sandboxOf(
        '--sandbox-allow * --sandbox-allow b:1 --sandbox-memory 512MiB --sandbox-processes 9 --sandbox-tmp 2k',
      ),
    ).toMatchObject({
      network: { allow: ['*', 'b:1'] },
      memory: 2 ** 29,
      processes: 9,
      tmp: 2048,
    });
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
    [['--no-sandbox', '--sandbox-no-network', '--', 'agent'], 'or --no-sandbox, not both'],
    [['--no-sandbox', '--sandbox', '--', 'agent'], 'or --no-sandbox, not both'],
    [[], 'Name the agent to host'],
    [['--', 'agent'], '--workspace DIR is missing'],
    [['--workspace', 'w', 'agent'], 'goes after --'],
    [['--workspace', 'w', 'agent', '--acp'], "'--acp'. The agent's command goes after --"],
    [['--workspace', 'w', '--env', 'NOT_SET', '--', 'agent'], '--env NOT_SET'],
    [['--workspace', 'w', '--env', 'KEY=secret', '--', 'agent'], "a variable's name"],
    [['--workspace', 'w', '--max-processes', '0', '--', 'agent'], '--max-processes'],
    [['--workspace', 'w', '--idle-timeout', 'soon', '--', 'agent'], '--idle-timeout'],
    [['--workspace', 'w', '--key', 'NOT_SET', '--', 'agent'], '--key NOT_SET'],
    [
      ['--workspace', 'w', '--sandbox-memory', 'much', '--', 'agent'],
      '--sandbox-memory must be a size',
    ],
    [['--sandbox-allow', 'a', '--sandbox-host-network', '--', 'agent'], 'not both'],
    [['--a2a', 'example.com'], '--a2a must be'],
    [['--a2a', 'https://a.example', '--', 'agent'], 'not both'],
    [['--a2a', 'https://a.example'], /^A2A_TOKEN/],
    [['--workspace', 'w', '--wait-timeout', '', '--', 'agent'], '--wait-timeout must be'],
    [['--a2a', 'https://a.example', '--sandbox'], '--sandbox is for a command'],
  ])('refuses %j', (args, cause) => {
    expect(() => read(...args)).toThrow(SettingError);
    expect(() => read(...args)).toThrow(cause);
    expect(() => read(...args)).not.toThrow('secret');
  });
});
