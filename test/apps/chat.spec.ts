import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import {
  ask,
  chunk,
  fixture,
  gate,
  isRunning,
  rawAgent,
  script,
  sdkAgent,
} from '../client/support.js';
import { v2Agent } from '../client/v2-agent.js';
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
    [['talk'], 'no command "talk"'],
    [['chat', '--', 'agent'], 'prompt on stdin is empty'],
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
    expect(stderr).toContain('Hmm\n\n• Look around\n✓ Look around\n');
  });

  it('starts a line for what cuts into the answer, when both streams go to one file', async () => {
    const file = join(scratchFolder(), 'log');
    const both = openSync(file, 'w');
    const child = spawn(process.execPath, [CLI, 'chat', ...scripted()], {
      env: { ...process.env, ...isolated() },
      stdio: ['pipe', both, both],
    });
    closeSync(both);
    const call = {
      sessionUpdate: 'tool_call',
      toolCallId: 'a',
      title: 'Look',
      status: 'completed',
    };
    child.stdin.end(
      script(['say', 'One.'], ['update', call], ['say', 'Two.'], ['think', 'Hmm'], ['say', 'End.']),
    );
    await once(child, 'close');
    expect(readFileSync(file, 'utf8')).toContain('One.\n• Look\n✓ Look\nTwo.\nHmm\nEnd.\n');
  });

  it("shows a command's output, whether the agent or chat ran it", async () => {
    const report = (_meta, status?) => [
      'update',
      { sessionUpdate: 'tool_call_update', toolCallId: 'c', title: 'ls', status, _meta },
    ];
    const output = (data) => report({ terminal_output_delta: { terminal_id: 'c', data } });
    const input = script(
      output('\x1b[32mone\x1b[0m\ntw'),
      ['think', 'Meanwhile'],
      output('o\n'),
      output('three'),
      report({ terminal_exit: { terminal_id: 'c', exit_code: 0 } }, 'completed'),
      ['call', 'terminal/create', { command: 'seq 42' }],
      ['call', 'terminal/wait_for_exit'],
      ['call', 'terminal/release'],
    );
    const { stderr } = await runCli(['chat', ...scripted()], { input });
    expect(stderr).toContain('• ls\n  one\nMeanwhile\n  two\n  three\n✓ ls\n  1\n');
    expect(stderr).toContain('  40\n  … 2 more lines\n');
  });

  it('says why a call failed, if only its raw output does', async () => {
    const call = { sessionUpdate: 'tool_call', toolCallId: 'a', title: 'Pay', status: 'failed' };
    const input = script(['update', { ...call, rawOutput: 'Its outcome is unknown.' }]);
    const { stderr } = await runCli(['chat', ...scripted()], { input });
    expect(stderr).toContain('• Pay\n  Its outcome is unknown.\n✗ Pay\n');
  });

  it('shows the arguments of a call that it is asked about', async () => {
    const input = script(ask({ title: 'restart', rawInput: { server: 'db' } }));
    const { stderr } = await runCli(['chat', ...scripted()], { input });
    expect(stderr).toContain('• restart\n  {"server":"db"}\nRejected: restart.');
  });

  it('speaks version 2 when it is told to', async () => {
    const { url } = (await v2Agent('websocket')).transport;
    const args = ['chat', url, '--protocol-versions', '1,2', '--mode', 'code'];
    expect(await runCli(args, { input: 'hi' })).toMatchObject({ code: 0, stdout: 'Echo: hi\n' });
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

  it("gives the cause in an error's data", async () => {
    const agent = `
      import { agent, ndJsonStream, RequestError } from '@agentclientprotocol/sdk';
      import { Readable, Writable } from 'node:stream';
      agent()
        .onRequest('initialize', () => ({ protocolVersion: 1 }))
        .onRequest('session/new', () => {
          throw new RequestError(-32603, 'Internal error', { message: 'Disk full' });
        })
        .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));`;
    const args = ['chat', '--', process.execPath, '--input-type=module', '-e', agent];
    expect(await runCli(args, { input: 'hi' })).toMatchObject({
      code: 1,
      stderr: 'nestjs-acp: Internal error (Disk full)\n',
    });
  });

  it('says what to do about a missing session, a sign-in, a port without TLS and a quoted command', async () => {
    const { address, url } = await startService('agent');
    const errorOf = async (...args) => (await runCli(['chat', ...args], { input: 'hi' })).stderr;
    expect(await errorOf(url, '--session', 'nosuch')).toContain('has no session "nosuch"');
    expect(await errorOf(...scripted({ needsAuth: true }))).toContain(
      'Pass --auth with one of its methods: key (API key).',
    );
    for (const scheme of ['wss', 'https']) {
      const error = await errorOf(`${scheme}://${address}/acp`);
      expect(error).toContain('does not speak TLS');
      expect(error).not.toMatch(/SSL|EPROTO/);
    }
    expect(await errorOf('--', 'node agent.js')).toContain('give its arguments separately');
  });

  it('shows a change of line ends', async () => {
    const content = [{ type: 'diff', path: '/a', oldText: 'a\nb\n', newText: 'a\r\nc\r\n' }];
    const input = script(ask({ title: 'Edit', content }));
    expect((await runCli(['chat', ...scripted()], { input })).stderr).toContain(
      '/a\n  The line ends change from LF to CRLF.\n  - b\n  + c\n',
    );
  });

  it('lets a remote agent read a project unasked, but not the home folder', async () => {
    const { url } = (await sdkAgent('websocket')).transport;
    const cwd = scratchFolder();
    writeFileSync(join(cwd, 'key'), 'private');
    const input = script(['call', 'fs/read_text_file', { path: join(cwd, 'key') }], ['report']);
    const chat = (env) => runCli(['chat', url], { input, cwd, env });
    expect((await chat({})).stdout).toContain('private');
    const atHome = await chat({ HOME: cwd, USERPROFILE: cwd });
    expect(atHome.stdout).not.toContain('private');
    expect(atHome.stderr).toContain('Rejected: Read');
  });

  it('shows what a write replaces, or that it is too large to show', async () => {
    const { url } = await startService('agent');
    const cwd = scratchFolder();
    writeFileSync(join(cwd, 'small'), 'old');
    writeFileSync(join(cwd, 'large'), Buffer.alloc(17 * 2 ** 20, 'a'));
    const shown = async (name, mode) =>
      (await runCli(['chat', url, '--mode', mode], { input: `/write ${name} new`, cwd })).stderr;
    expect(await shown('large', 'ask')).toMatch(/replaces whatever the file holds.*larger than/);
    expect(await shown('missing', 'ask')).not.toContain('replaces');
    // In this mode the agent shows its call, and then chat asks with a preview of its own.
    expect((await shown('small', 'auto')).match(/- old\n {2}\+ new/g)).toHaveLength(2);
    expect((await shown('large', 'auto')).match(/replaces whatever/g)).toHaveLength(2);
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

  it('asks again when a remote agent does other than what it was allowed', async () => {
    const { sees, type, cwd } = inTerminal([(await sdkAgent('websocket')).transport.url]);
    const run = ['call', 'terminal/create', { command: 'touch', args: ['a'] }];
    await sees('Talking to', '> ');
    type(`${script(ask({ title: 'Run ls' }), run, ['report'])}\r`);
    await sees('Allow Run ls?', 'or n: ');
    type('y\r');
    await sees('Allow Run touch a?', 'or n: ');
    type('n\r');
    await sees('did not allow');
    expect(existsSync(join(cwd, 'a'))).toBe(false);
  });

  it('steers with a line that is typed during a turn, and queues one that is not taken', async () => {
    const [typing, end] = [gate(), gate()];
    const { transport, calls } = await rawAgent(
      {
        'session/prompt': async ({ prompt: [{ text }] }, { update }) => {
          await update(chunk(`Working on ${text}`));
          await typing.opened;
          await update(chunk('Still at it'));
          await end.opened;
          return { stopReason: 'end_turn' };
        },
        '_session/steering': ({ prompt: [{ text }] }) => ({
          outcome: text === 'in French' ? 'injected' : 'promptRequired',
        }),
      },
      { _meta: { steering: { supported: true } } },
    );
    const { sees, type } = inTerminal([transport.url]);
    await sees('Talking to', '> ');
    type('a poem\r');
    await sees('Working on a poem');
    type('in Fr');
    await sees('» ', 'in Fr');
    typing.open();
    type('ench\r');
    await sees('Still at it');
    type('a song\r');
    await sees('Queued for after this turn.');
    end.open();
    await sees('Working on a song', '> ');
    expect(calls('session/prompt').map(({ prompt }) => prompt[0].text)).toEqual([
      'a poem',
      'a song',
    ]);
    expect(calls('_session/steering')).toHaveLength(2);
  });

  it('takes a paste as one prompt, on Enter, and drops it on Ctrl-C', async () => {
    const { sees, type, exited } = inTerminal(HOSTED);
    const pasted = (text) => `\x1b[200~${text}\x1b[201~`;
    await sees('\x1b[?2004h', 'Talking to Hosted', '> ');
    type(`${pasted('not\rthis\r')}\x03See: \x1b[200~one\r\r\t`);
    await sees('one');
    type('two\r\nthree\x1b[201~!\r');
    await sees(`"heard":${JSON.stringify(['See: one\n\n\ttwo\nthree!'])}`, '> ');
    type('\x04');
    await sees('\x1b[?2004l');
    expect(await exited).toBe(0);
  });

  it.each([
    ['hang', 'hanging'],
    ['ask', 'y or n: '],
  ])('ends on Ctrl-D during the turn %j', async (prompt, shown) => {
    const { sees, type, exited } = inTerminal(HOSTED);
    await sees('Talking to Hosted', '> ');
    type(`${prompt}\rhang\r`);
    await sees(shown);
    type('\x04');
    expect(await exited).toBe(0);
  });

  it('says what to type when no option allows only once', async () => {
    const { sees, type } = inTerminal(scripted());
    const options = [{ optionId: 'ever', name: 'Always', kind: 'allow_always' }];
    const request = { toolCall: { toolCallId: 'a', title: 'Tidy' }, options };
    await sees('Talking to', '> ');
    type(`${script(['call', 'session/request_permission', request], ['report'])}\r`);
    await sees('Choose 1-1 or n: ');
    type('y\r');
    await sees("No option allows this only once. Type an option's number", 'or n: ');
    type('1\r');
    await sees('"optionId":"ever"');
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
