import { APICallError, jsonSchema, tool } from 'ai';
import { memoryStore } from 'nestjs-acp';
import { ModelError, streamTurn } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { startModel } from '../apps/model-server.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { webServer } from '../mcp/support.js';
import { FORBIDDEN, isSummary, startStrict } from './strict-providers.js';
import { ATTENTIVE, lookup, modelAt, serveHandler, withModel } from './support.js';

const withImage = (text, mimeType = 'image/png', data = PIXEL) => [
  { type: 'text', text },
  { type: 'image', mimeType, data },
];
const has = (body, text) => JSON.stringify(body).includes(text);
const noticesOf = (peer) => peer.updates('notice').map(({ title }) => title);
const stopsOf = (peer) => peer.wire.flatMap((it) => it.result?.stopReason ?? []);

async function talkTo(name, rules = {}, options: any = {}, { session, ...app }: any = {}) {
  const endpoint = await startStrict(name, rules);
  const { model, providerOptions } = endpoint;
  const onPrompt = (request, turn) =>
    streamTurn(turn, { model, providerOptions, tools: { lookup: lookup() }, ...options });
  const served = await serveHandler(onPrompt, { store: memoryStore(), client: ATTENTIVE, ...app });
  const sessionId = await served.peer.newSession(session);
  return { ...served, ...endpoint, ask: (prompt) => served.peer.ask(sessionId, prompt) };
}

describe('a current Claude model', () => {
  it('gets its reasoning back, but not after the tools, the instructions or the past have changed', async () => {
    const options: any = { memory: 3000 };
    const { ask, bodies, refusals } = await talkTo('Claude', {}, options);
    const thoughts = () =>
      JSON.stringify(bodies.at(-1).messages).match(/"signature"/g)?.length ?? 0;
    const counts = [];
    for (const change of [
      {},
      {},
      { system: 'New.' },
      { tools: { lookup: lookup(), more: lookup() } },
      {},
    ]) {
      Object.assign(options, change);
      await ask('LOOK');
      counts.push(thoughts());
    }
    for (let i = 0; i < 12; i++) await ask('LOOK'.padEnd(400, '.'));
    expect([counts, bodies.some(isSummary), refusals]).toEqual([[1, 2, 1, 1, 2], true, []]);
  });

  it('is told in words of an SVG from a tool, and of an image above 5 MB', async () => {
    const svg = { type: 'image-data', mediaType: 'image/svg+xml', data: btoa('<svg/>') };
    const toModelOutput = () => ({ type: 'content', value: [svg] });
    const { ask, peer, bodies, refusals } = await talkTo(
      'Claude',
      {},
      { tools: { lookup: lookup(undefined, { toModelOutput }) } },
    );
    await ask(withImage('LOOK', 'image/png', 'A'.repeat(6_000_000)));
    expect(JSON.stringify(bodies.at(-1))).toMatch(
      /can't read: a file, image\/png.*can't read: a file, image\/svg/,
    );
    expect([refusals, noticesOf(peer)]).toEqual([[], [expect.stringContaining('an attachment')]]);
  });

  it('never sees a prompt again that it has declined', async () => {
    for (const store of [memoryStore(), undefined]) {
      const { ask, peer, bodies } = await talkTo('Claude', {}, {}, { store });
      for (const prompt of ['One', FORBIDDEN, 'Two']) await ask(prompt);
      expect(stopsOf(peer)).toEqual(['end_turn', 'refusal', 'end_turn']);
      expect(bodies.at(-1).messages.map(({ content }) => content[0].text)).toEqual([
        'One',
        'Done.',
        'Two',
      ]);
    }
  });

  it('goes on after it has declined an earlier turn, which it took at the time', async () => {
    let isDown = false;
    const { ask, peer, bodies } = await talkTo('Claude', {
      rule: () => isDown && 'invalid x-api-key',
    });
    await ask('RULE-1');
    isDown = true;
    await expect(ask(FORBIDDEN)).rejects.toThrow('API key');
    isDown = false;
    for (const prompt of ['Hello', 'Hello']) await ask(prompt);
    expect(stopsOf(peer)).toEqual(['end_turn', 'refusal', 'end_turn']);
    expect(noticesOf(peer)).toEqual([
      expect.stringMatching(/earlier prompt.*Send your prompt again/),
    ]);
    expect(has(bodies.at(-1), 'RULE-1')).toBe(true);
  });

  it('goes on after it has declined a turn that another model answered', async () => {
    const options: any = { model: (await startStrict('Compatible')).model };
    const { ask, peer, bodies } = await talkTo('Claude', {}, options);
    for (const prompt of ['RULE-1', FORBIDDEN]) await ask(prompt);
    delete options.model;
    for (const prompt of ['Hello', 'Hello']) await ask(prompt);
    expect([stopsOf(peer).slice(2), has(bodies.at(-1), 'RULE-1')]).toEqual([
      ['refusal', 'end_turn'],
      true,
    ]);
  });

  it('keeps the calls of a turn that it declined late, and no words of it, also in a summary', async () => {
    let runs = 0;
    const result = () => (++runs < 5 ? 'LOOK'.padEnd(900, '.') : FORBIDDEN);
    const options = { memory: 3000, tools: { lookup: lookup(result) } };
    const { ask, peer, bodies } = await talkTo('Claude', {}, options);
    for (const prompt of ['RULE-1', 'LOOK RULE-declined', 'Did you?']) await ask(prompt);
    expect([stopsOf(peer), bodies.some(isSummary)]).toEqual([
      ['end_turn', 'refusal', 'end_turn'],
      true,
    ]);
    expect(JSON.stringify(bodies.at(-1)).match(/RULE[\w-]*|Called lookup: done/g)).toEqual([
      'RULE-1',
      ...Array(5).fill('Called lookup: done'),
    ]);
  });

  it('is asked to cache, unless the app has a mark of its own or the endpoint refuses one', async () => {
    const marked = await talkTo('Claude');
    const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral', ttl: '1h' } } };
    const own = await talkTo(
      'Claude',
      {},
      { system: { role: 'system', content: 'Hi', providerOptions } },
    );
    const proxy = await talkTo('Claude', { rule: (body) => body.cache_control && 'Extra input' });
    for (const { ask } of [marked, own, proxy, proxy]) expect(await ask('Go')).toBe('Done.');
    expect([marked, own].map(({ bodies }) => bodies[0].cache_control)).toEqual([
      { type: 'ephemeral' },
      undefined,
    ]);
    expect(proxy.refusals).toHaveLength(2);
  });

  it('gets a plain object for a schema that combines others', async () => {
    const branch = (kind) => ({ properties: { kind: { const: kind }, [kind]: { type: 'array' } } });
    const inputSchema = jsonSchema({
      oneOf: [branch('a'), { $ref: '#/$defs/b' }],
      $defs: { b: branch('b') },
    } as any);
    const { ask, bodies } = await talkTo('Claude', {}, { tools: { odd: tool({ inputSchema }) } });
    expect(await ask('Hello')).toBe('Done.');
    expect(bodies[0].tools[0].input_schema).toMatchObject({
      type: 'object',
      description: expect.stringContaining('"oneOf"'),
      properties: {
        kind: { anyOf: [{ const: 'a' }, { const: 'b' }] },
        a: { items: {} },
        b: { items: {} },
      },
    });
  });
});

describe('a request that is refused for an unknown reason', () => {
  it.each([
    ['reasoning', 'reasoning_content', []],
    ['an earlier image', PIXEL, [expect.stringContaining('earlier attachments')]],
    ['an earlier call', 'tool_calls', []],
    ['words of the model', 'Let me check.', [expect.stringContaining('earlier conversation')]],
    ['the first words of the user', 'RULE-1', [expect.stringContaining('earlier conversation')]],
  ])('is made again without %s, and that is remembered', async (name, poison, notices) => {
    let isStrict = false;
    const rule = (body) => isStrict && has(body.messages, poison) && 'E7';
    const { ask, peer, refusals, bodies } = await talkTo('Compatible', { rule });
    for (const prompt of ['RULE-1', withImage('LOOK'), 'Thanks']) await ask(prompt);
    isStrict = true;
    expect(await ask('Next')).toBe('Done.');
    const { length } = refusals;
    expect(await ask('And next')).toBe('Done.');
    expect([refusals.length, noticesOf(peer)]).toEqual([length, notices]);
    expect(has(bodies.at(-1), 'RULE-1')).toBe(poison !== 'RULE-1');
  });

  it('runs no tool again, and tells a client without notices in the answer', async () => {
    let runs = 0;
    const file = { type: 'image-data', mediaType: 'image/png', data: PIXEL };
    const toModelOutput = () => ({ type: 'content', value: [file] });
    const tools = { lookup: lookup(() => runs++, { toModelOutput, needsApproval: true }) };
    const rule = (body) => has(body, PIXEL) && 'E7';
    const { ask } = await talkTo('Claude', { rule }, { tools }, { client: {} });
    expect(await ask('LOOK')).toMatch(
      /^Let me check\.\[The model refused earlier attachments.*]\n\nDone\.$/,
    );
    expect(runs).toBe(1);
  });

  it("learns the size of the model's window, and keeps the first instruction", async () => {
    const { ask, refusals, bodies } = await talkTo('DeepSeek', { window: 32_000 });
    await ask('RULE-1');
    for (let i = 0; i < 40; i++) expect(await ask(`${i}`.padEnd(2000, '.'))).toBe('Done.');
    expect([refusals.length, has(bodies.at(-1), 'RULE-1')]).toEqual([2, true]);
  });

  it('costs nothing if the refusal was a stray one', async () => {
    let count = 0;
    const { ask, bodies } = await talkTo('Claude', { rule: () => ++count === 2 && 'E7' });
    for (const prompt of ['One', 'Two', 'Three']) await ask(prompt);
    expect(bodies.map((it) => it.cache_control?.type)).toEqual(Array(3).fill('ephemeral'));
  });

  it('costs only the prompt that was refused', async () => {
    const { ask, peer, conversations } = await talkTo('Claude', {
      rule: (it) => has(it, 'BAD') && 'E7',
    });
    for (let i = 0; i < 5; i++) await ask(`${i}`.padEnd(1000, '.'));
    const before = conversations.at(-1);
    await expect(ask('BAD')).rejects.toThrow('refused');
    expect(await ask('Hello')).toBe('Done.');
    expect(conversations.at(-1).slice(0, -2)).toEqual(before);
    expect(peer.updates('usage_update').at(-1).size).toBe(50_000);
  });

  it("names the running turn's calls in its shortest form", async () => {
    let runs = 0;
    const tools = { lookup: lookup(() => (++runs < 2 ? 'LOOK' : 'found')) };
    const rule = (body) => runs === 2 && has(body, 'BAD') && 'E7';
    const { ask, bodies } = await talkTo('Claude', { rule }, { tools });
    for (const prompt of ['BAD', 'Two', 'LOOK']) await ask(prompt);
    expect(JSON.stringify(bodies.at(-1)).match(/BAD|Called lookup: done/g)).toEqual(
      Array(2).fill('Called lookup: done'),
    );
  });

  it('stays without a summary that it has dropped in the turn that made it', async () => {
    let isStrict = false;
    const rule = (body) => isStrict && has(body, 'RULE-1') && 'E7';
    const summarize = () => 'RULE-1';
    const { ask, refusals } = await talkTo('Claude', { rule }, { memory: 1500, summarize });
    for (const prompt of ['RULE-1', 'x'.repeat(900)]) await ask(prompt);
    isStrict = true;
    await ask('y'.repeat(900));
    const { length } = refusals;
    expect([await ask('Next'), refusals.length]).toEqual(['Done.', length]);
  });

  it('learns no size from files that fill the window', async () => {
    const rule = (body) => JSON.stringify(body).split(PIXEL).length > 2 && 'prompt is too long';
    const { ask, peer } = await talkTo('Claude', { rule });
    for (const text of ['One', 'Two']) expect(await ask(withImage(text))).toBe('Done.');
    expect([peer.updates('usage_update').at(-1).size, noticesOf(peer)]).toEqual([
      50_000,
      [expect.stringContaining('earlier attachments')],
    ]);
  });

  it.each(['prompt is too long', 'E7'])(
    'has fewer MCP tools if they fill the window (%s)',
    async (words) => {
      const web: any = await webServer();
      const tools = Array.from({ length: 8 }, (_, i) => ({
        name: `t${i}`,
        description: 'd'.repeat(1500),
        inputSchema: { type: 'object' },
      }));
      web.hooks.answer = ({ method, id }) =>
        method === 'tools/list' && Response.json({ jsonrpc: '2.0', id, result: { tools } });
      const rule = (body) => JSON.stringify(body).length > 12_000 && words;
      const session = { mcpServers: [web.at('/mcp')] };
      const { ask, offered, bodies } = await talkTo('Claude', { rule }, {}, { mcp: true, session });
      for (const prompt of ['RULE-1', 'x'.repeat(2000)]) expect(await ask(prompt)).toBe('Done.');
      expect([offered.at(-1), has(bodies.at(-1), 'RULE-1')]).toEqual([
        ['lookup', 't0', 't1', 't2', 't3'],
        true,
      ]);
    },
  );

  it('stops sending reasoning to an endpoint that never takes it', async () => {
    const rule = (body) => has(body, 'reasoning_content') && 'E7';
    const { ask, refusals } = await talkTo('Compatible', { rule });
    for (let i = 0; i < 6; i++) await ask('LOOK');
    expect(refusals).toHaveLength(6);
  });

  it('leaves out only the MCP tools that are refused', async () => {
    const rule = (body) => /Does (fail|die)/.test(JSON.stringify(body.tools)) && 'E7';
    const session = { mcpServers: [(await webServer()).at('/mcp')] };
    const { ask, peer, offered, refusals, bodies } = await talkTo(
      'Claude',
      { rule },
      {},
      { mcp: true, session },
    );
    expect(await ask('Hello')).toBe('Done.');
    const { length } = refusals;
    // The trials are short, and count.
    expect(new Set(bodies.slice(0, -1).map((it) => it.max_tokens))).toEqual(new Set([16]));
    expect(peer.wire.at(-1).result.usage.inputTokens).toBe(10 * bodies.length);
    await ask('Again');
    expect(offered.at(-1)).toEqual(
      expect.arrayContaining(['lookup', 'echo', 'picture', 'facts', 'hang', 'grow']),
    );
    expect([refusals.length, noticesOf(peer)]).toEqual([
      length,
      [expect.stringMatching(/out: fail, die\.$/)],
    ]);
  });

  it('is mended when a tool and the conversation are both at fault', async () => {
    let isStrict = false;
    const rule = (body) =>
      isStrict && (has(body.tools ?? [], 'Does fail') || has(body, PIXEL)) && 'E7';
    const session = { mcpServers: [(await webServer()).at('/mcp')] };
    const { ask, peer } = await talkTo('Claude', { rule }, {}, { mcp: true, session });
    await ask(withImage('One'));
    isStrict = true;
    expect(await ask('Two')).toBe('Done.');
    expect(noticesOf(peer)).toEqual([expect.stringMatching(/out: fail\. .*earlier attachments/)]);
  });

  it('is given up after a few attempts, which cost nothing of the memory', async () => {
    let isBroken = false;
    const { ask, peer, refusals, conversations } = await talkTo('Claude', {
      rule: () => isBroken && 'E7',
    });
    for (const prompt of [withImage('LOOK'), 'Thanks']) await ask(prompt);
    const before = conversations.at(-1);
    isBroken = true;
    await expect(ask(withImage('Next'))).rejects.toThrow(
      'The model refused the request (HTTP 400).',
    );
    expect(refusals.length).toBeLessThanOrEqual(20);
    isBroken = false;
    await ask('Again');
    expect([conversations.at(-1).slice(0, before.length), noticesOf(peer)]).toEqual([before, []]);
  });
});

describe("a model's failure", () => {
  const inStream = (error) => (answer) =>
    answer.say('Half').response.end(`data: ${JSON.stringify({ error })}\n\n`);

  it.each([
    [(it) => it.refuse(429, 'sk-1'), 429, /rate limit.*Try again soon/],
    [(it) => it.refuse(429, 'sk-1 insufficient_quota'), 502, /run out of credit/],
    [(it) => it.refuse(529, 'sk-1'), 503, /overloaded or down \(HTTP 529\)/],
    [(it) => it.response.destroy(), 503, /can't be reached/],
    [(it) => it.refuse(400, 'prompt is too long: sk-1'), 413, /too long for the model.*Shorten it/],
    [(it) => it.refuse(401, 'Wrong key sk-1'), 502, /API key is wrong/],
    [(it) => it.refuse(400, 'API key not valid: sk-1'), 502, /API key is wrong/],
    [(it) => it.say('Half').response.end(), -32603, /broke off/],
    [inStream({ message: 'sk-1 Overloaded' }), 503, /overloaded/],
    [inStream({ message: 'sk-1' }), -32603, /The model failed\./],
    [(it) => it.say('Half').response.write('', () => it.response.destroy()), -32603, /broke off/],
    [(it) => it.say('Half'), 504, /took too long/],
    [() => {}, 504, /took too long/],
  ])('is told in a plain sentence with no secret, and logged (%#)', async (step, code, message) => {
    const timeout = code === 504 ? 200 : undefined;
    const { peer, sessionId, logs, requests } = await withModel([step], { timeout });
    await expect(peer.prompt(sessionId, 'Go')).rejects.toMatchObject({
      code,
      message: expect.stringMatching(message),
    });
    expect(JSON.stringify(peer.wire)).not.toContain('sk-1');
    expect([logs, requests.length]).toEqual([
      [expect.stringMatching(message)],
      code === 504 ? requests.length : 1,
    ]);
  });

  it("is a ModelError for the handler, and goes to onError in the log's place", async () => {
    const model = modelAt(await startModel((it) => it.refuse(401, 'No')));
    const seen = [];
    const onError = ({ error }) => void seen.push(error);
    const { peer, logs } = await serveHandler((request, turn) =>
      streamTurn(turn, { model, onError }).catch((error) => void seen.push(error)),
    );
    await peer.prompt(await peer.newSession(), 'Go');
    expect([seen, logs]).toEqual([[expect.any(APICallError), expect.any(ModelError)], []]);
    expect(seen[1]).toMatchObject({ kind: 'key', cause: seen[0] });
  });
});
