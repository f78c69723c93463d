import { expect, it } from 'vitest';
import { built, startProcess } from '../support/process.js';

const env = { NODE_DEBUG: 'acp' };

/** The printed messages of one side and direction. */
const printed = (stderr, side, arrow) =>
  [...stderr.matchAll(new RegExp(`^ACP \\d+: ${side}#\\d+ ${arrow} (\\{.*)$`, 'gm'))].map(
    ([, json]) => JSON.parse(json),
  );

/** What an agent on stdio prints for these lines of input. */
async function feed(lines, options = { env }) {
  const agent = startProcess([built('fixtures/stdio-agent.js')], options);
  agent.keepStdout();
  const texts = lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line)));
  agent.child.stdin.end(`${texts.join('\n')}\n`);
  await agent.exited;
  return agent.output;
}

const request = (method, params) => ({ jsonrpc: '2.0', id: method, method, params });
const initialize = request('initialize', { protocolVersion: 1 });

it.each(['memory', 'ws', 'http'])('prints both sides of a connection over %s', async (over) => {
  const { exited, output } = startProcess([built('fixtures/agent-and-client.js'), over], { env });
  expect(await exited).toMatchObject({ code: 0 });
  const sent = printed(output.stderr, 'client', '->');
  const answered = printed(output.stderr, 'agent', '->');

  expect(sent.map(({ method }) => method)).toEqual(['initialize', 'session/new', 'session/prompt']);
  expect(printed(output.stderr, 'agent', '<-')).toEqual(sent);
  expect(printed(output.stderr, 'client', '<-')).toEqual(answered);
  expect(answered.at(-2).params.update.content.text).toBe('Echo: 100%s');
  expect(output.stderr).toMatch(/client#\d+ closed \(normal\)/);
  expect(output.stderr).not.toContain('SECRET');
});

it('prints stdio to stderr, and only when asked', async () => {
  const [on, off] = await Promise.all([
    feed([initialize]),
    feed([initialize], { env: { NODE_DEBUG: 'other' } }),
  ]);

  expect(printed(on.stderr, 'agent', '<-')).toEqual([initialize]);
  expect(printed(on.stderr, 'agent', '->')).toEqual([JSON.parse(on.stdout)]);
  expect(off.stdout).toBe(on.stdout);
  expect(off.stderr).not.toContain('jsonrpc');
});

it('masks secrets, and keeps what helps', async () => {
  const traceparent = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';
  const pair = (name, value) => [{ name, value }];
  const cases = [
    [
      'authenticate',
      { methodId: 'key', pin: 1234, _meta: { k: 'remembered-value' } },
      { methodId: 'key', pin: '***', _meta: { k: '***' } },
    ],
    ['_echo', { text: 'bad key remembered-value!' }, { text: 'bad key ***!' }],
    [
      'session/new',
      {
        mcpServers: [
          { env: pair('DSN', 'SECRET'), args: ['--api-key', 'SECRET', '--token=SECRET', '-v'] },
          { url: 'https://me:SECRET@mcp.example/sse?k=SECRET', headers: pair('X-Id', 'SECRET') },
        ],
      },
      {
        mcpServers: [
          { env: pair('DSN', '***'), args: ['--api-key', '***', '--token=***', '-v'] },
          { url: 'https://***@mcp.example/sse?***', headers: pair('X-Id', '***') },
        ],
      },
    ],
    ['terminal/create', { env: pair('A', 'SECRET') }, { env: pair('A', '***') }],
    ['_shapes', { env: { A: 'SECRET' }, headers: 'SECRET' }, { env: { A: '***' }, headers: '***' }],
    [
      '_meta',
      { _meta: { traceparent, baggage: 'SECRET', flag: true } },
      { _meta: { traceparent, baggage: '***', flag: true } },
    ],
    [
      '_keys',
      { a: { apiKey: ['SECRET'], password: 1234, auth: 'SECRET', inputTokens: 7 } },
      { a: { apiKey: ['***'], password: '***', auth: '***', inputTokens: 7 } },
    ],
    [
      '_text',
      { text: 'A=1 GH_TOKEN=SECRET curl -H "Bearer SECRET-token"' },
      { text: 'A=1 GH_TOKEN=*** curl -H "Bearer ***"' },
    ],
    ['_long', { text: 'x'.repeat(5e4) }, { text: `${'x'.repeat(2000)}… (50000 characters)` }],
  ];
  const { stderr, stdout } = await feed([
    initialize,
    '{"token":SECRET}',
    `{"jsonrpc":"2.0","id":2,"method":"_deep","params":${'['.repeat(2e4)}${']'.repeat(2e4)}}`,
    ...cases.map(([method, params]) => request(method, params)),
  ]);

  expect(printed(stderr, 'agent', '<-').slice(1)).toEqual(
    cases.map(([method, , shown]) => request(method, shown)),
  );
  expect(stderr).toContain('<- (unreadable: Parse error: the message is not valid JSON)');
  expect(stderr).not.toContain('SECRET');
  expect(stdout.trim().split('\n')).toHaveLength(cases.length + 3);
});
