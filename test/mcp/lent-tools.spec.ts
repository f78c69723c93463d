import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { NotFoundException } from '@nestjs/common';
import { jsonSchema, tool } from 'ai';
import { AcpClient, RequestError } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { agentOf } from '../agent/support.js';
import { investigate } from '../examples/mcp-lend.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { gate, recordingLogger, startApp } from '../support/app.js';
import { expireLeases } from '../support/leases.js';
import { built, scratchFolder } from '../support/process.js';

/** A session that lends these tools, and the entry that its agent got. */
async function lending(tools, { allows = true, mcpServers = [] } = {}) {
  let named;
  const onNewSession = (request) => void (named = request.mcpServers);
  const agent = agentOf({ options: { mcpHttp: true }, onNewSession });
  const { address } = await startApp({ platform: 'express', acp: { agents: { test: agent } } });
  const { client, logs } = await clientOf({ url: `ws://${address}/acp/test` });
  const asked = [];
  const onPermission = ({ toolCall }) => (asked.push(toolCall), allows);
  const session = await client.newSession({ cwd: '/work', tools, mcpServers, onPermission });
  return { server: named.at(-1), logs, asked, close: () => session.close() };
}

async function clientOf(transport, version: 1 | 2 = 1) {
  const { lines: logs, logger } = recordingLogger();
  const client = await AcpClient.builder()
    .withTransport(transport)
    .protocolVersions([version])
    .logger(logger)
    .build();
  onTestFinished(() => client.close());
  return { client, logs };
}

const headersOf = (server) => Object.fromEntries(server.headers.map((it) => [it.name, it.value]));

/** The official MCP client, in the agent's place. */
async function dial(server, mode: any = 'legacy') {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  const requestInit = { headers: headersOf(server) };
  await client.connect(new StreamableHTTPClientTransport(new URL(server.url), { requestInit }));
  onTestFinished(() => client.close());
  const call = (name, input = {}, options?): Promise<any> =>
    client.callTool({ name, arguments: input }, options);
  return { client, call, text: async (name, input?) => (await call(name, input)).content[0].text };
}

const KEY = { type: 'object', properties: { key: { type: 'string' } }, required: ['key'] } as const;
const giving = (value) => ({ execute: () => value });
const throwing = (error) => ({ execute: () => Promise.reject(error) });

describe.each(['legacy', 'auto'])('lent tools, with the %s handshake', (mode) => {
  it('are listed, and run only with valid input, whatever kind their schema is', async () => {
    const inputs = [];
    const execute = (input) => `found ${inputs.push(input) && input.key}`;
    const zod = z.object({ key: z.string().trim() });
    const tools = {
      zod: { description: 'Finds.', inputSchema: zod, execute },
      json: { inputSchema: KEY, execute },
      sdk: tool({ inputSchema: jsonSchema(KEY as any), execute }),
    };
    const { client, call, text } = await dial((await lending(tools)).server, mode);
    expect((await client.listTools()).tools).toMatchObject([
      { name: 'zod', description: 'Finds.', inputSchema: KEY },
      { name: 'json', inputSchema: KEY },
      { name: 'sdk', inputSchema: KEY },
    ]);
    for (const name of Object.keys(tools)) {
      expect(await call(name, { key: 5 })).toMatchObject({
        isError: true,
        content: [{ text: expect.stringMatching(/The input is invalid.*key/) }],
      });
      expect(await text(name, { key: ' a ' })).toBe(name === 'zod' ? 'found a' : 'found  a ');
    }
    expect(inputs).toHaveLength(3);
    await expect(call('constructor')).rejects.toThrow('There is no tool "constructor"');
  });

  it('are aborted when the agent gives up', async () => {
    const started = gate<AbortSignal>();
    const execute = (input, { abortSignal }) => new Promise(() => started.open(abortSignal));
    const { call } = await dial((await lending({ wait: { execute } })).server, mode);
    const giveUp = new AbortController();
    const waiting = call('wait', {}, { signal: giveUp.signal });
    const signal = await started;
    giveUp.abort();
    await expect(waiting).rejects.toThrow();
    await expect.poll(() => signal.aborted).toBe(true);
  });
});

describe('a lent tool', () => {
  it('may give any value', async () => {
    const image = { type: 'image', data: PIXEL, mimeType: 'image/png' };
    const { server } = await lending({
      object: giving({ content: 'a page' }),
      number: giving(42),
      digits: giving('42'),
      nothing: giving(undefined),
      blocks: giving({ content: [image] }),
      steps: {
        execute: async function* () {
          yield* ['half', 'whole'];
        },
      },
      shot: {
        execute: () => PIXEL,
        toModelOutput: ({ output }) => ({
          type: 'content',
          value: [{ type: 'image-data', data: output, mediaType: 'image/png' }],
        }),
      },
    });
    const { call, text } = await dial(server);
    expect(await text('object')).toBe('{"content":"a page"}');
    expect(await call('number')).toEqual({
      content: [{ type: 'text', text: '42' }],
      structuredContent: { result: 42 },
    });
    expect((await call('digits')).structuredContent).toEqual({ result: '42' });
    expect([await text('nothing'), await text('steps')]).toEqual(['Done.', 'whole']);
    expect([await call('blocks'), await call('shot')]).toEqual(Array(2).fill({ content: [image] }));
  });

  it('shows the errors that are meant for others, and logs the rest', async () => {
    const { server, logs } = await lending({
      crash: throwing(new Error('password=hunter2')),
      missing: throwing(new NotFoundException('No such order.')),
      refused: throwing(new RequestError(1, 'Not today.')),
    });
    const { call, text } = await dial(server);
    expect(await call('crash')).toEqual({
      content: [{ type: 'text', text: 'Internal error' }],
      isError: true,
    });
    expect([await text('missing'), await text('refused')]).toEqual([
      'No such order.',
      'Not today.',
    ]);
    expect(logs).toEqual([expect.stringContaining('hunter2')]);
  });

  it.each([true, false])('that needs approval asks first (allowed: %s)', async (allows) => {
    let runs = 0;
    const pay = tool({
      inputSchema: z.object({ sum: z.number() }),
      needsApproval: ({ sum }) => sum > 10,
      execute: () => `paid ${++runs}`,
    });
    const { server, asked } = await lending({ pay }, { allows });
    const { text } = await dial(server);
    expect(await text('pay', { sum: 1 })).toBe('paid 1');
    expect(await text('pay', { sum: 99 })).toBe(allows ? 'paid 2' : 'The user did not allow this.');
    expect(asked).toMatchObject([{ title: 'pay', rawInput: { sum: 99 } }]);
  });

  it.each([
    [{ 'a b': giving(1) }, 'a name is 1 to 64 letters'],
    [{ a: { description: 'x' } }, 'it has no execute function'],
    [{ a: { ...giving(1), inputSchema: z.string() } }, 'must be of an object'],
    [{ a: { ...giving(1), inputSchema: { key: z.string() } } }, 'Wrap it in z.object()'],
    [{ a: { ...giving(1), inputSchema: z.object({ at: z.date() }) } }, 'Date'],
  ])('is refused when it is malformed (%#)', async (tools, problem) => {
    await expect(lending(tools)).rejects.toThrow(problem);
  });
});

describe("a session's secret", () => {
  it('opens its own tools only, until the session closes', async () => {
    const taken = [{ type: 'http', name: 'app', url: 'http://127.0.0.1:1/', headers: [] }];
    const first = await lending({ who: giving('first') });
    const second = await lending({ who: giving('second') }, { mcpServers: taken });
    expect([first.server.name, second.server.name]).toEqual(['app', 'app2']);
    expect(first.server.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    expect(await (await dial(first.server)).text('who')).toBe('first');

    const post = async (headers) =>
      (await fetch(first.server.url, { method: 'POST', headers })).status;
    expect(await post({})).toBe(401);
    expect(await post({ authorization: 'Bearer wrong' })).toBe(401);
    expect(await post({ ...headersOf(first.server), origin: 'https://example.com' })).toBe(403);
    await first.close();
    expect(await post(headersOf(first.server))).toBe(401);
    expect(await (await dial(second.server)).text('who')).toBe('second');
    await second.close();
    await expect(post(headersOf(second.server))).rejects.toThrow('fetch failed');
  });
});

describe('an agent of ours, in a process,', () => {
  it.each([1, 2] as const)(
    'calls lent tools, also after a cancel, a crash and a fork (v%i)',
    async (version) => {
      const transport = { command: process.execPath, args: [built('fixtures/mcp-agent.js')] };
      const cwd = scratchFolder();
      const { client } = await clientOf({ ...transport, cwd }, version);
      expect(await investigate(client, new Map([['42', { status: 'lost' }]]))).toBe(
        '{"status":"lost"}',
      );

      const started = gate<AbortSignal>();
      const execute = ({ key }, { abortSignal }) =>
        key === 'hang' ? new Promise(() => started.open(abortSignal)) : `found ${key}`;
      const session = await client.newSession({ cwd: '/work', tools: { lookup: { execute } } });
      const hanging = session.prompt('hang');
      const signal = await started;
      hanging.cancel();
      expect((await hanging).stopReason).toBe('cancelled');
      await expect.poll(() => signal.aborted).toBe(true);

      await expect(session.prompt('crash')).rejects.toThrow();
      expireLeases(`${cwd}/sessions.db`);
      expect((await session.prompt('a')).text).toBe('found a');

      const tools = { lookup: giving('from the new tools') };
      await client.resumeSession({ sessionId: session.id, cwd: '/work', tools });
      expect((await session.prompt('a')).text).toBe('from the new tools');
      const forked = { lookup: giving("from the fork's") };
      const fork = await client.forkSession({ sessionId: session.id, cwd: '/work', tools: forked });
      expect((await fork.prompt('a')).text).toBe("from the fork's");
    },
  );

  it("is refused the tools if it can't take them", async () => {
    const { client } = await clientOf({
      command: process.execPath,
      args: [built('examples/agent-builder.js')],
    });
    await expect(client.newSession({ cwd: '/work', tools: { a: giving(1) } })).rejects.toThrow(
      /mcpCapabilities\.http|MCP servers over HTTP/,
    );
  });
});

it.runIf(process.platform === 'linux')(
  'lends nothing to an agent whose address is not loopback',
  async () => {
    const agents = { test: agentOf({ options: { mcpHttp: true } }) };
    const { address } = await startApp({ platform: 'express', acp: { agents } });
    // On Linux this address leads to the same server.
    const { client } = await clientOf({
      url: `ws://${address.replace('127.0.0.1', '0.0.0.0')}/acp/test`,
      headers: { host: address },
    });
    await expect(client.newSession({ cwd: '/work', tools: { a: giving(1) } })).rejects.toThrow(
      "can't reach the option `tools`",
    );
  },
);
