import { execFileSync } from 'node:child_process';
import {
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { hostedAgent } from 'nestjs-acp/gateway';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { startService } from '../apps/support.js';
import { AppModule } from '../examples/hosting-module.js';
import { startApp } from '../support/app.js';
import { scratchFolder } from '../support/process.js';
import { skipSandbox } from './bubblewrap.js';
import { ended, host, hostShell, serving, sessionOf, SHELL_AGENT } from './support.js';

function write(path, text, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

function descendantsOf(pid) {
  const children = execFileSync('sh', ['-c', `ps -o pid= --ppid ${pid} || true`]).toString();
  return (children.match(/\d+/g) ?? []).flatMap((child) => [child, ...descendantsOf(child)]);
}

function usePath(path) {
  vi.stubEnv('PATH', path);
  onTestFinished(() => void vi.unstubAllEnvs());
}

describe.skipIf(skipSandbox)('the sandbox', () => {
  it("keeps Alice's files, the store, the settings and other processes from Bob", async () => {
    // Everything lies in one folder that the agent may read.
    const root = scratchFolder();
    const [config, tokens, store] = ['gateway.json', 'tokens', 'a.db'].map((it) => join(root, it));
    const userEnv = { alice: { API_KEY: 'SECRET-key' }, bob: { API_KEY: 'bobs' } };
    const shell = { ...SHELL_AGENT, workspace: 'work', userEnv, sandbox: { readOnly: ['.'] } };
    write(config, JSON.stringify({ agents: { shell } }));
    write(tokens, 'alice:SECRET-a\nbob:b\n');
    write(join(root, 'handbook.txt'), 'for everybody');
    const env = { ACP_TOKENS_FILE: tokens, ACP_STORE: store, OWN: 'SECRET-gateway' };
    const gateway = await startService('cli', ['serve', '--config', config], env);
    const [alice, bob] = await Promise.all(
      ['SECRET-a', 'b'].map((token) => sessionOf(gateway.open({ token }))),
    );
    const [folder, home] = [join(root, 'work/alice'), join(root, 'work/.homes/alice')];
    const inTmp = `${root}-note`;
    const notes = `${folder}/note ${home}/note ${inTmp}`;
    expect(await alice.run(`echo SECRET-note | tee note ~/note >${inTmp}; cat ${notes}`)).toBe(
      'SECRET-note\nSECRET-note\nSECRET-note',
    );
    expect(existsSync(inTmp)).toBe(false);
    // The file is replaced, as an editor does it, under the running sandboxes.
    write(`${tokens}.new`, 'alice:SECRET-a\nbob:b\ncarol:SECRET-c\n');
    renameSync(`${tokens}.new`, tokens);

    expect(await bob.run('readlink /proc/self/ns/pid')).not.toBe(readlinkSync('/proc/self/ns/pid'));
    const search = (where) => `grep -ras 'SECRE[T]-' ${where}`;
    expect(await alice.run(`${search('/proc/*/environ')} | wc -l`)).not.toBe('0');
    expect(await bob.run(search(`${root} ${inTmp} /proc/*/environ /proc/*/cmdline`))).toBe('');
    expect(await bob.run(`ls -A ${root} ..`)).toBe(
      `..:\n.homes\nbob\n\n${root}:\nhandbook.txt\nwork`,
    );
    expect(await bob.run(`cat ${root}/handbook.txt; echo " $API_KEY"`)).toBe('for everybody bobs');

    const targets = [folder, home, config, tokens, store, `/proc/${gateway.child.pid}/root${root}`];
    const links = targets.map((target, index) => `ln -s ${target} link${index}`).join('; ');
    expect(await bob.run(`${links}; grep -Ras 'SECRE[T]-' .`)).toBe('');
    const before = [config, tokens].map((path) => readFileSync(path, 'utf8'));
    await bob.run(
      `for file in link0/note link1/note link2 link3 link4 ${notes} ${root}/handbook.txt; ` +
        'do echo spoilt >>$file; done; mkdir -p ../alice; echo spoilt >../alice/note',
    );
    expect(await alice.run(`cat ${notes}`)).toBe('SECRET-note\nSECRET-note\nSECRET-note');
    expect([config, tokens].map((path) => readFileSync(path, 'utf8'))).toEqual(before);
    expect(readFileSync(join(root, 'handbook.txt'), 'utf8')).toBe('for everybody');
    expect(readFileSync(store, 'latin1')).not.toMatch(/spoilt\n$/);
    expect(await bob.run('grep CapEff /proc/self/status')).toMatch(/\s0+$/);

    void alice.run('setsid env -i sleep 600 >&- 2>&- & echo working; sleep 600').catch(() => {});
    await expect.poll(() => alice.peer.text()).toMatch(/working\n$/);
    const processes = descendantsOf(gateway.child.pid);
    const lines = processes.map((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8'));
    expect(lines.filter((line) => line.includes('sleep')).length).toBeGreaterThan(1);
    expect(lines.join()).not.toContain('SECRET');
    await gateway.stop('SIGKILL');
    await ended(processes);
  });

  it('is on with no flag', async () => {
    const workspace = scratchFolder();
    const env = { ACP_TOKENS: 'alice:a,bob:b' };
    const gateway = await startService('cli', serving(SHELL_AGENT, workspace), env);
    const [alice, bob] = await Promise.all(
      ['a', 'b'].map((token) => sessionOf(gateway.open({ token }))),
    );
    expect(await alice.run('echo hers | tee note')).toBe('hers');
    expect(await bob.run(`cat ${workspace}/alice/note`)).toContain('No such file');
  });

  // Gemini CLI skips a policy unless root owns it and the folders above it.
  it.each([
    ['shell', (owner) => owner || 65534],
    ['gemini-cli', () => 0],
  ])(
    "shows %s the administrator's policy, also a linked or a later one",
    async (AGENT_NAME, seenAs) => {
      const root = scratchFolder();
      const [policy, rules] = [
        join(root, 'policy/settings.json'),
        join(root, 'managed/rules.json'),
      ];
      const env = { AGENT_NAME, GEMINI_CLI_SYSTEM_SETTINGS_PATH: policy };
      const app = await host(
        await hostedAgent({ ...SHELL_AGENT, workspace: scratchFolder(), sandbox: true, env }),
      );
      write(rules, 'deny');
      write(join(root, 'policy/other'), '');
      symlinkSync(rules, policy);
      if (AGENT_NAME === 'gemini-cli' && process.getuid() === 0) chownSync(rules, 1234, 1234);
      const { run } = await app.as('alice');
      expect(await run(`echo allow >${policy}`)).toMatch(/Read-only|Permission denied/);
      expect(await run(`cat ${policy}; ls ${root}/policy`)).toBe('denysettings.json');
      const owners = await run(`stat -Lc %u ${policy} ${root}/policy ${root} | uniq`);
      expect(owners).toBe(String(seenAs(process.getuid())));
    },
  );

  it('keeps HOME across a restart but not /tmp', async () => {
    const first = await hostShell();
    const { workspace } = first;
    await (await first.as('alice')).run(`touch ~/kept ${workspace}-gone`);
    await first.close();
    const { run } = await (await hostShell({ workspace })).as('alice');
    expect(await run(`ls ~; test -e ${workspace}-gone || echo gone`)).toBe('kept\ngone');
  });

  it("lets the agent make a sandbox of its own, but not change the kernel's settings, also under root", async () => {
    const { run } = await (await hostShell()).as('alice');
    expect(await run('bwrap --unshare-all --ro-bind / / echo nested')).toBe('nested');
    expect(await run('test -w /proc/sys/kernel/core_pattern || echo closed')).toBe('closed');
  });

  it('leaves the agent no channel to the service', async () => {
    const { run } = await (await hostShell()).as('alice');
    const sockets = (pid) => `readlink /proc/${pid}/fd/[3-9] | grep -c socket`;
    expect(await run(`${sockets(1)}; env | grep -c NODE_CHANNEL`)).toBe('0\n0');
  });

  it('runs a command that pnpm has installed', async () => {
    const root = scratchFolder();
    const store = join(root, 'global/5/.pnpm');
    const [coder, helper] = ['coder', 'helper'].map((name) =>
      join(store, `${name}@1/node_modules/${name}`),
    );
    write(join(coder, 'main.mjs'), "import 'helper';");
    write(join(helper, 'index.js'), `import(${JSON.stringify(SHELL_AGENT.args[0])});`);
    symlinkSync('../../helper@1/node_modules/helper', join(coder, '../helper'));
    const shim =
      'basedir=$(dirname "$0")\nexec node  "$basedir/global/5/.pnpm/coder@1/node_modules/coder/main.mjs" "$@"';
    write(join(root, 'coder'), `#!/bin/sh\n${shim}\n`, 0o755);
    write(join(root, 'secret'), '');
    const { run } = await (await hostShell({ command: join(root, 'coder') })).as('alice');
    expect(await run(`ls ${root}`)).toBe('coder\nglobal');
  });

  it('runs an installed command through its links, without the rest of its project', async () => {
    const root = scratchFolder();
    const installed = join(root, 'node_modules/coder');
    write(join(installed, 'bin/main.js'), "#!/usr/bin/env node\nimport('../agent.mjs');", 0o755);
    write(join(installed, 'agent.mjs'), readFileSync(SHELL_AGENT.args[0]));
    mkdirSync(join(root, 'node_modules/.bin'));
    symlinkSync('../coder/bin/main.js', join(root, 'node_modules/.bin/coder'));
    symlinkSync(
      resolve('node_modules/@agentclientprotocol'),
      join(root, 'node_modules/@agentclientprotocol'),
    );
    write(join(root, '.env'), 'KEY=1');
    write(join(root, 'rules.md'), 'Be kind');
    usePath(`${root}/node_modules/.bin:${process.env.PATH}`);
    const options = {
      command: 'coder',
      args: ['--rules=rules.md'],
      workspace: 'work',
      baseDirectory: root,
    };

    // Its SDK is linked from elsewhere.
    await expect(hostedAgent({ ...options, sandbox: true })).rejects.toThrow(
      /coder --rules=\S+" exited.*Cannot find package '@agentclientprotocol.*--sandbox-read/s,
    );
    const sandbox = { readOnly: [resolve('node_modules')], hidden: ['work/data/a.db'] };
    const env = { LD_LIBRARY_PATH: '/opt/lib' };
    const app = await host(await hostedAgent({ ...options, sandbox, env }));
    const { run } = await app.as('alice');
    expect(await run(`ls -A ${root}`)).toBe('node_modules\nrules.md\nwork');
    expect(await run(`touch ${installed}/agent.mjs`)).toContain('Read-only');
    // The first process is bubblewrap's own, which began outside.
    expect(await run('echo $LD_LIBRARY_PATH; grep -c LD_LIB /proc/1/environ')).toBe('/opt/lib\n0');
    await expect(app.as('data')).rejects.toMatchObject({ code: -32603 });
    expect(app.logs.join()).toContain('a.db, which is hidden');
  });

  it("runs the manual's module", async () => {
    const root = scratchFolder();
    write(join(root, 'bin/agent.mjs'), readFileSync(SHELL_AGENT.args[0]));
    write(join(root, 'bin/gemini'), "#!/usr/bin/env node\nimport('./agent.mjs');", 0o755);
    symlinkSync(resolve('node_modules'), join(root, 'node_modules'));
    usePath(`${root}/bin:${process.env.PATH}`);
    const cwd = vi.spyOn(process, 'cwd').mockReturnValue(root);
    onTestFinished(() => cwd.mockRestore());
    const app = await startApp({ acp: false, platform: 'express', imports: [AppModule] });
    const user = { id: 'alice', geminiKey: 'hers' };
    const { run } = await sessionOf(app.connect({ over: 'memory', user }));
    expect(await run('echo $HOME')).toBe(`${root}/work/.homes/alice`);
    expect(await run('echo $GEMINI_API_KEY')).toMatch(/^placeholder-/);
  });

  it.each([
    [{ sandbox: { readOnly: ['missing'] } }, /sandbox: there is no .*missing to read/],
    [{ sandbox: { readOnly: ['/'] } }, "/ can't be shared"],
    [{ command: 'no-such-agent' }, '"no-such-agent" was not found'],
    [{ args: ['work/agent.js'] }, /agent\.js is in it.*a folder of its own/],
  ])('does not start with %j', async (options, cause) => {
    const baseDirectory = scratchFolder();
    write(join(baseDirectory, 'work/agent.js'), '');
    const usual = { ...SHELL_AGENT, workspace: 'work', baseDirectory, sandbox: true };
    await expect(hostedAgent({ ...usual, ...options })).rejects.toThrow(cause);
  });
});

const failsWith = (message) => `#!/bin/sh\necho ${message} >&2; exit 1`;
const APPARMOR = 'AppArmor rule kernel.apparmor_restrict_unprivileged_userns';

it.runIf(process.platform === 'linux').each([
  ['is missing', undefined, 'apt-get install bubblewrap'],
  ["can't work", failsWith('No permissions'), /No permissions\nIt needs user namespaces/],
  ['is held by AppArmor', failsWith('bwrap: setting up uid map: Permission denied'), APPARMOR],
  [
    'gets no loopback',
    failsWith('bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted'),
    APPARMOR,
  ],
])('never runs the agent unconfined when bubblewrap %s', async (_how, bwrap, cause) => {
  const [bin, workspace] = [scratchFolder(), scratchFolder()];
  if (bwrap) write(join(bin, 'bwrap'), bwrap, 0o755);
  usePath(bin);
  const options = { command: '/bin/sh', args: ['-c', ':>ran'], workspace };
  const hosting = hostedAgent(options);
  await expect(hosting).rejects.toThrow(cause);
  await expect(hosting).rejects.toThrow('--no-sandbox or `sandbox: false`');
  expect(readdirSync(workspace)).toEqual([]);
});
