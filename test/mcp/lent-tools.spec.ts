import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { NotFoundException } from '@nestjs/common';
import { jsonSchema, tool } from 'ai';
import { RequestError } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { lendTools } from '../../libs/acp/src/protocol/mcp.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { gate } from '../support/app.js';

/** A session that lends these tools, and the entry that its agent got. */
async function lending(tools, { allows = true, mcpServers = [] } = {}) {
  const logs = [];
  const asked = [];
  const loan = await lendTools(tools, {
    otherServers: mcpServers,
    report: (error) => void logs.push(String(error)),
    askPermission: async (call) => (asked.push(call), allows),
  });
  onTestFinished(() => loan.close());
  return { server: loan.server as any, logs, asked, close: () => loan.close() };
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
