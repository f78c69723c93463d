import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { ask, fixture, isRunning, script } from '../client/support.js';
import { scratchFolder } from '../support/process.js';
import { CLI, isolated, runApp, runCli, startService } from './support.js';

const scripted = (options = {}) => [
  '--',
  process.execPath,
  fixture('scripted-sdk-agent.mjs'),
  JSON.stringify({ journal: join(scratchFolder(), 'journal'), ...options }),
];
const HOSTED = ['--', process.execPath, fixture('hosted-agent.mjs'), 'none'];

describe('nestjs-acp', () => {
  it('has help and a version', async () => {
    expect(await runCli(['--help'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('nestjs-acp connect URL'),
    });
    const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
    expect(await runCli(['--version'])).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' });
  });

  it.each([
    [[], 'A command is missing'],
    [['talk'], 'no command "talk"'],
    [['chat'], 'a URL or -- COMMAND'],
    [['chat', 'gemini'], 'must begin with ws://'],
    [['chat', '--loud'], "'--loud'"],
    [['chat', 'ws://127.0.0.1:1'], 'prompt on stdin is empty'],
    [['connect', '--yes', 'ws://127.0.0.1:1'], '--yes is an option of chat'],
    [['connect', '--reconnect-timeout', 'long', 'ws://127.0.0.1:1'], '--reconnect-timeout'],
  ])('exits with 2 on %j', async (args, named) => {
    expect(await runCli(args)).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(named),
    });
  });
});

describe('nestjs-acp chat with a piped prompt', () => {
  it('prints the answer alone on stdout, and the rest on stderr', async () => {
    const call = { toolCallId: 'a', title: 'Look around' };
    const input = script(
      ['think', 'Hmm'],
      ['say', 'One \ud83d'],
      ['say', '\ude00'],
      ['update', { sessionUpdate: 'tool_call', ...call }],
      ['update', { sessionUpdate: 'tool_call_update', toolCallId: 'a', status: 'completed' }],
      ['say', ' two'],
    );
    const { code, stdout, stderr } = await runCli(['chat', ...scripted()], {
      input: `\ufeff${input}\r\n`,
    });
    expect([code, stdout]).toEqual([0, 'One 😀 two\n']);
    expect(stderr).toContain('Hmm\n• Look around\n✓ Look around\n');
  });

  it('lets no control sequence of the agent through, wherever it is put', async () => {
    const bad = '\x1b]0;title\x07\x1b[2J\x9b31m\r\b';
    const content = [{ type: 'diff', path: `/${bad}`, newText: bad }];
    const input = script(
      ['say', 'a\x1b'],
      ['say', `[1m${bad}`],
      ['think', bad],
      [
        'update',
        { sessionUpdate: 'plan', entries: [{ content: bad, status: 'pending', priority: 'low' }] },
      ],
      ask({ title: `x\n\u202e${bad}`, content }),
      ['fail', 500, bad],
    );
    const failed = await runCli(['chat', ...scripted()], { input });
    const crashed = await runCli(['chat', ...scripted()], { input: script(['exit', 1, bad]) });
    expect([failed.code, crashed.code]).toEqual([1, 3]);
    expect(failed.stdout).toBe('a␛[1m␛]0;title␇␛[2J�31m␈\n');
    expect(failed.stderr).toContain('• x␊�␛]0;title');
    expect(crashed.stderr).toContain('␛[2J');
    expect((failed.stderr + crashed.stderr).replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  });

  it('has an exit code for each way that it ends', async () => {
    const codeOf = async (input, args = scripted()) =>
      (await runCli(['chat', ...args], { input })).code;
    expect(await codeOf(script(['stop', 'max_tokens']))).toBe(5);
    expect(await codeOf('hi', ['--', './no-such-agent'])).toBe(3);
    expect(await codeOf('hi', scripted({ needsAuth: true }))).toBe(4);
    expect(await codeOf('hi', ['--auth', 'key', ...scripted({ needsAuth: true })])).toBe(0);
    expect(await codeOf('hi', ['--mode', 'none', ...scripted()])).toBe(2);
  });

  it("gives a command the shell's variables but not the token, and ends it", async () => {
    const { stdout } = await runCli(['chat', ...HOSTED], {
      input: 'report',
      env: { MINE: 'yes', ACP_TOKEN: 't' },
    });
    const { env, pid } = JSON.parse(stdout);
    expect([env.MINE, env.ACP_TOKEN, isRunning(pid)]).toEqual(['yes', undefined, false]);
  });

  it('cancels on SIGINT, and stops quietly when its reader goes', async () => {
    const { child, exited, output, keepStdout } = runApp('cli', ['chat', ...HOSTED]);
    keepStdout();
    child.stdin.end('hang');
    await expect.poll(() => output.stdout).toBe('hanging');
    child.kill('SIGINT');
    expect([(await exited).code, output.stderr]).toEqual([130, 'Cancelled.\n']);

    const long = runApp('cli', ['chat', (await startService('agent')).url]);
    long.child.stdin.end('/stream 100000000');
    await once(long.child.stdout, 'data');
    long.child.stdout.destroy();
    expect((await long.exited).code).toBe(0);
    expect(long.output.stderr).not.toContain('EPIPE');
  });

  it('lets a remote agent write and run only with --yes, asked or not, and carries on a session', async () => {
    const { url } = await startService('agent', [], { ACP_TOKENS: 'alice:a' });
    const cwd = scratchFolder();
    const chat = (input, ...args) =>
      runCli(['chat', url, ...args], { input, cwd, env: { ACP_TOKEN: 'a' } });
    expect(await chat('/write a.txt text')).toMatchObject({
      stdout: '/write was not allowed.\n',
      stderr: expect.stringContaining('--yes'),
    });
    expect((await chat('/write a.txt text', '--mode', 'auto')).stdout).toContain('did not allow');
    expect((await chat('/run touch a.txt', '--mode', 'auto')).stdout).toContain('did not allow');
    expect(existsSync(join(cwd, 'a.txt'))).toBe(false);

    const { stderr } = await chat('/write a.txt text', '-y');
    const [, id] = /--session (\S+)/.exec(stderr);
    expect((await chat('/run cat a.txt', '-y', '--session', id)).stdout).toBe(
      '```\ntext\n```\nThe command exited with 0.\n',
    );
    expect(await runCli(['chat', url], { input: 'hi' })).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('Put a token in ACP_TOKEN'),
    });
  });
});

const hasScript = /util-linux/.test(String(spawnSync('script', ['--version']).stdout));

/** The command in a real pseudo-terminal. */
function inTerminal(args, cwd = scratchFolder()) {
  const line = [process.execPath, CLI, 'chat', ...args].map((word) => `'${word}'`).join(' ');
  const env = { ...process.env, ...isolated({ TERM: 'xterm', NO_COLOR: '1', SHELL: '/bin/sh' }) };
  const child = spawn('script', ['-qec', `exec ${line}`, '/dev/null'], { cwd, env });
  const exited = once(child, 'close').then(([code]) => code);
  onTestFinished(() => void child.kill('SIGKILL'));
  let unread = '';
  child.stdout.setEncoding('utf8').on('data', (text) => (unread += text));
  /** Waits for each text in turn. */
  async function sees(...texts) {
    for (const text of texts) {
      await expect.poll(() => unread).toContain(text);
      unread = unread.slice(unread.indexOf(text) + text.length);
    }
  }
  return { exited, cwd, sees, type: (keys) => child.stdin.write(keys) };
}

describe.skipIf(!hasScript)("nestjs-acp chat in a terminal (needs util-linux's script)", () => {
  it('holds a conversation with a diff, a question, a cancel and a mode', async () => {
    const { sees, type, exited, cwd } = inTerminal([(await startService('agent')).url]);
    await sees('Talking to Assistant', '> ');
    type('hello\r');
    await sees('Echo: hello', '> ');
    type('/write a.txt text\r');
    await sees('• Write a.txt', '+ text', 'Allow Write a.txt?', 'y or n: ');
    type('maybe\r');
    await sees('y or n: ');
    type('y\r');
    await sees('✓ Write a.txt', 'Wrote a.txt.', '> ');
    expect(readFileSync(join(cwd, 'a.txt'), 'utf8')).toBe('text');

    type('/run touch b.txt\r');
    await sees('y or n: ');
    type('\x03');
    await sees('Cancelled.', '> ');
    type('/mode auto\r/run touch b.txt\r');
    await sees('Allow Run touch b.txt?', 'y or n: ');
    type('3\r');
    await sees('/run failed', '> ');
    expect(existsSync(join(cwd, 'b.txt'))).toBe(false);
    type('/help\r');
    await sees('/sleep MS: Wait', '/exit', '> ');
    type('half a line\x03\x04');
    expect(await exited).toBe(0);
  });

  it('takes no line that was typed ahead for an answer, and ends on Ctrl-C when idle', async () => {
    const { sees, type, exited } = inTerminal(HOSTED);
    await sees('Talking to Hosted', '> ');
    type('ask\ry\r');
    await sees('y or n: ');
    type('n\r');
    await sees('reject_once', '"heard":["ask","y"]', '> ');
    type('\x03');
    expect(await exited).toBe(130);
  });
});
