import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { built, scratchFolder, startProcess } from '../support/process.js';

const line = (id, method, params = {}) =>
  `${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`;
const INITIALIZE = line(0, 'initialize', {
  protocolVersion: 1,
  clientCapabilities: { fs: { readTextFile: true } },
});
const HOOKS = ['hook: disconnect', 'hook: destroy', 'hook: shutdown'];

function start(fixture = 'stdio-agent.js') {
  const agent = startProcess([built(`fixtures/${fixture}`)], { cwd: scratchFolder() });
  agent.keepStdout();
  const messages = () =>
    agent.output.stdout
      .split('\n')
      .slice(0, -1)
      .map((text) => JSON.parse(text));
  const answer = async (id) => {
    const find = () => messages().find((message) => message.id === id && !message.method);
    await expect.poll(find).toBeDefined();
    return find();
  };
  const { stdin } = agent.child;
  async function prompt(text) {
    stdin.write(INITIALIZE + line(1, 'session/new', { cwd: '/work', mcpServers: [] }));
    const { sessionId } = (await answer(1)).result;
    stdin.write(line(2, 'session/prompt', { sessionId, prompt: [{ type: 'text', text }] }));
  }
  const text = () =>
    messages()
      .map(({ params }) => params?.update?.content.text ?? '')
      .join('');
  return {
    ...agent,
    stdin,
    messages,
    answer,
    prompt,
    text,
    hooks: () => agent.output.stderr.match(/hook: \w+/g),
  };
}

describe('stdio', () => {
  it('keeps stdout for the protocol, answers what is in flight at EOF, runs the hooks and exits 0', async () => {
    const agent = start();
    await agent.prompt('hello');
    agent.stdin.end();
    expect(await agent.exited).toEqual({ code: 0, signal: null });
    expect([agent.text(), agent.messages().at(-1).result]).toEqual([
      'ada: hello',
      { stopReason: 'end_turn' },
    ]);
    expect(agent.output.stderr).toMatch(/Starting Nest[^]*constructed[^]*written[^]*logged/);
    expect(agent.hooks()).toEqual(HOOKS);
  });

  it("gives the app's version, wherever the editor started it", async () => {
    const agent = start();
    agent.stdin.write(INITIALIZE);
    const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
    expect((await agent.answer(0)).result.agentInfo).toEqual({ name: 'NoisyAgent', version });
  });

  it('fails calls to the client at EOF', async () => {
    const agent = start();
    await agent.prompt('read');
    agent.stdin.end();
    await agent.exited;
    expect(agent.text()).toContain('the connection ended');
  });

  it('answers for a turn that outlasts shutdownTimeout', async () => {
    const agent = start();
    await agent.prompt('hang');
    agent.stdin.end();
    expect(await agent.exited).toEqual({ code: 0, signal: null });
    expect(agent.messages().at(-1)).toMatchObject({ id: 2, error: { code: -32800 } });
  });

  it.each([true, false])('runs the hooks once on SIGTERM, behind EOF: %s', async (isBehindEof) => {
    const agent = start();
    await agent.prompt('hello');
    await expect.poll(() => agent.output.stderr).toContain('logged');
    if (isBehindEof) {
      agent.stdin.end();
      await expect.poll(agent.hooks).toContain('hook: destroy');
    }
    agent.child.kill('SIGTERM');
    await agent.exited;
    expect([agent.text(), agent.hooks()]).toEqual(['ada: hello', HOOKS]);
  });

  it('exits when its reader has gone', async () => {
    const agent = start();
    await agent.prompt('hello');
    agent.child.stdout.destroy();
    expect(await agent.exited).toEqual({ code: 0, signal: null });
  });

  it('takes a BOM, CRLF, blank lines, a split character and a last line with no end', async () => {
    const agent = start();
    agent.stdin.write(`\ufeff${INITIALIZE.trim()}\r\n\r\n  \n`);
    await agent.answer(0);
    const bytes = Buffer.from(line(1, '_echo', { text: '😀' }).trim());
    const middle = bytes.indexOf('😀') + 2;
    await new Promise((resolve) => agent.stdin.write(bytes.subarray(0, middle), resolve));
    agent.stdin.end(bytes.subarray(middle));
    await agent.exited;
    expect(agent.messages().slice(1)).toEqual([{ jsonrpc: '2.0', id: 1, result: { text: '😀' } }]);
  });

  it('names what is wrong with a message, and carries on', async () => {
    const agent = start();
    const deep = `{"jsonrpc":"2.0","method":"_echo","params":${'['.repeat(5000)}${']'.repeat(5000)},"id":"deep"}\n`;
    const bad = [
      '{"id":\n',
      '[]\n',
      '7\n',
      '{"jsonrpc":"1.0","id":5,"method":"x"}\n',
      deep,
      line(6, '_echo', { text: 'x'.repeat(200_000) }),
      line(7, 'session/new', {}),
    ];
    agent.stdin.end(
      [
        INITIALIZE,
        ...bad,
        line(undefined, 'session/cancel', 5),
        line(undefined, '_unknown'),
        line(8, '_echo'),
      ].join(''),
    );
    await agent.exited;
    expect(
      agent
        .messages()
        .slice(1)
        .map(({ id, error }) => [id, error?.code, error?.message]),
    ).toEqual([
      [null, -32700, expect.stringContaining('not valid JSON')],
      [null, -32600, expect.stringContaining('batches')],
      [null, -32600, expect.stringContaining('not a JSON object')],
      [5, -32600, expect.stringContaining('"jsonrpc"')],
      ['deep', -32600, expect.stringContaining('limits.depth (20)')],
      [6, -32600, expect.stringContaining('limits.messageBytes (100000)')],
      [7, -32602, expect.any(String)],
      [8, undefined, undefined],
    ]);
  });

  it('holds no more of an oversized line than its limit', async () => {
    const agent = start();
    agent.stdin.write(
      `${INITIALIZE}${line(1, '_memory')}{"jsonrpc":"2.0","id":2,"method":"_echo","params":"`,
    );
    const megabyte = Buffer.alloc(1 << 20, 'x');
    for (let i = 0; i < 300; i++)
      if (!agent.stdin.write(megabyte)) await once(agent.stdin, 'drain');
    agent.stdin.write(`"}\n${line(3, '_memory')}`);
    expect((await agent.answer(2)).error.message).toContain('limits.messageBytes');
    expect((await agent.answer(3)).result.peak - (await agent.answer(1)).result.peak).toBeLessThan(
      150e6,
    );
  });
});

describe('a built agent', () => {
  it.each(['hello', 'close'])(
    'runs on stdio without Nest, until the input ends or it is closed: %s',
    async (text) => {
      const agent = start('built-agent.js');
      await agent.prompt(text);
      if (text !== 'close') agent.stdin.end();
      expect(await agent.exited).toEqual({ code: 0, signal: null });
      expect([agent.text(), agent.output.stderr]).toEqual([`Echo: ${text}`, 'printed\nended\n']);
    },
  );
});
