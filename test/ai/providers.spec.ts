import { anthropic as provider } from '@ai-sdk/anthropic';
import { openai } from '@ai-sdk/openai';
import { memoryStore } from 'nestjs-acp';
import { streamTurn } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { webServer } from '../mcp/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { anthropic, PROVIDERS, SIGNATURE, startProvider } from './provider-mocks.js';
import { endsOf, lookup, serveHandler, storyOf } from './support.js';

const PDF = Buffer.from('%PDF-1.4 tiny').toString('base64');
const file = (name, mimeType, blob) => ({
  type: 'resource',
  resource: { uri: `file:///${name}`, mimeType, blob },
});

describe.each(Object.entries(PROVIDERS))('%s', (name, mock) => {
  async function start(tool) {
    const { model, providerOptions, conversations } = await startProvider(mock);
    const store = memoryStore();
    const onPrompt = (request, turn) =>
      streamTurn(turn, { model, providerOptions, tools: { lookup: tool } });
    const replica = () => serveHandler(onPrompt, { store, cancelGrace: 20 });
    const first = await replica();
    return { ...first, replica, conversations, sessionId: await first.peer.newSession() };
  }

  it('gets back what it produced: in the turn, on another replica and in a fork', async () => {
    const tool = lookup(() => ({ rows: [1] }), { needsApproval: true });
    const { peer, sessionId, conversations, replica, close, logs } = await start(tool);
    await peer.prompt(sessionId, [
      { type: 'text', text: 'Look' },
      { type: 'image', data: PIXEL, mimeType: 'image/png' },
      file('a.pdf', 'application/pdf', PDF),
    ]);
    expect(peer.wire.at(-1).result).toMatchObject({
      stopReason: 'end_turn',
      usage: { inputTokens: 20, outputTokens: 4, totalTokens: 24 },
    });
    expect(storyOf(peer)).toEqual([
      'thought: Hmm.',
      'message: Let me check.',
      'call',
      'permission?',
      'in_progress',
      'completed',
      'message: Done.',
    ]);
    for (const bytes of [PIXEL, PDF]) expect(JSON.stringify(conversations[0])).toContain(bytes);
    expect(logs).toEqual([]);
    await close();

    const { peer: later } = await replica();
    await later.load(sessionId);
    const fork = await later.request('session/fork', { sessionId, cwd: '/work' });
    for (const id of [sessionId, fork.sessionId]) {
      expect(await later.ask(id, 'Again')).toBe('Let me check.Done.');
    }
    const [, inTurn, restarted, , forked] = conversations;
    expect(restarted.slice(0, inTurn.length)).toEqual(inTurn);
    expect(forked).toEqual(restarted);
    expect(JSON.stringify([peer.wire, later.wire])).not.toContain(SIGNATURE);
  });

  it('goes on after a turn that was cancelled inside a tool', async () => {
    const running = gate();
    let count = 0;
    const tool = lookup(() => (count++ === 0 ? (running.open(), never()) : 'found'));
    const { peer, sessionId, conversations } = await start(tool);
    const turn = peer.prompt(sessionId, 'Look');
    await running;
    await peer.cancel(sessionId);
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    expect(await peer.ask(sessionId, 'Again')).toMatch(/Done\.$/);
    expect(JSON.stringify(conversations[1])).toContain('Its outcome is unknown');
  });

  it('answers a prompt with an attachment of a type that it may not take', async () => {
    const { peer, sessionId, conversations } = await start(lookup());
    const prompt = [{ type: 'text', text: 'Look' }, file('a.zip', 'application/zip', 'UEsDBA==')];
    const answer = await peer.ask(sessionId, prompt);
    const isSent = JSON.stringify(conversations[1]).includes('UEsDBA==');
    const remark = isSent ? '' : "[The model can't read an attachment, so that was left out.]\n\n";
    expect(answer).toBe(`${remark}Let me check.Done.`);
    expect(JSON.stringify(conversations[1])).toMatch(/UEsDBA==|can't read: a\.zip/);
  });
});

it("gives Anthropic back its own web search, and an MCP tool's image as an image", async () => {
  const result = { type: 'web_search_result', url: 'https://example.com/', title: 'Example' };
  const search = [
    [
      { type: 'server_tool_use', id: 'srv_1', name: 'web_search', input: {} },
      { type: 'input_json_delta', partial_json: '{"query":"a"}' },
    ],
    [
      {
        type: 'web_search_tool_result',
        tool_use_id: 'srv_1',
        content: [{ ...result, encrypted_content: 'sealed' }],
      },
    ],
  ];
  const { model, providerOptions, conversations } = await startProvider(
    anthropic('picture', { text: '' }, search),
  );
  const tools = { search: provider.tools.webSearch_20250305() };
  const { peer } = await serveHandler(
    (request, turn) => streamTurn(turn, { model, providerOptions, tools }),
    {
      store: memoryStore(),
      mcp: true,
    },
  );
  const sessionId = await peer.newSession({ mcpServers: [(await webServer()).at('/mcp')] });
  for (const prompt of ['Look', 'Again']) await peer.prompt(sessionId, prompt);
  const [, inTurn, later] = conversations;
  expect(inTurn[1].content[2]).toMatchObject({ content: [{ encrypted_content: 'sealed' }] });
  expect(inTurn[2].content[0].content[1]).toMatchObject({ type: 'image', source: { data: PIXEL } });
  expect(later.slice(0, 3)).toEqual(inTurn);
  expect(peer.updates('tool_call')[0]).toMatchObject({ name: 'search', rawInput: { query: 'a' } });
  expect(peer.updates('agent_message_chunk')[0].content).toMatchObject({ uri: result.url });
  expect(JSON.stringify(peer.wire)).not.toContain('sealed');
});

it.each([
  ['allow_once', true, 'completed'],
  ['reject_once', false, 'notRun'],
])('asks about a tool that OpenAI runs, and passes %s on', async (choice, approve, end) => {
  const call = { server_label: 'shop', name: 'pay', arguments: '{}', approval_request_id: 'ask_1' };
  const answerIn = (input) => input.find(({ type }) => type === 'mcp_approval_response');
  const { model, conversations } = await startProvider({
    ...PROVIDERS.OpenAI,
    problem: () => undefined,
    reply: ({ input }) => ({ isCall: !answerIn(input), runs: input.at(-1).approve }),
    events(id, isAsking, { runs }) {
      const [created, ...answer] = PROVIDERS.OpenAI.events(id, false);
      const item = isAsking
        ? { type: 'mcp_approval_request', id: 'ask_1', ...call }
        : { type: 'mcp_call', id: 'run_1', status: 'completed', output: 'paid', ...call };
      const events = ['added', 'done'].map((it) => ({
        type: `response.output_item.${it}`,
        output_index: 9,
        item,
      }));
      return [created, ...(isAsking || runs ? events : []), ...answer.slice(isAsking ? -1 : 0)];
    },
  });
  const tools = {
    shop: openai.tools.mcp({ serverLabel: 'shop', connectorId: 'shop', requireApproval: 'always' }),
  };
  const { peer } = await serveHandler((request, turn) => streamTurn(turn, { model, tools }), {
    client: { handlers: { 'session/request_permission': choose(choice) } },
  });
  const sessionId = await peer.newSession();
  expect([await peer.ask(sessionId, 'Pay'), await peer.ask(sessionId, 'Thanks')]).toEqual([
    'Done.',
    'Done.',
  ]);
  expect(answerIn(conversations[1])).toMatchObject({ approval_request_id: 'ask_1', approve });
  expect(peer.calls('session/request_permission')).toHaveLength(1);
  expect(endsOf(peer)).toEqual([expect.stringMatching(`^${end}`)]);
});
