import { once } from 'node:events';
import * as ai from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { editorTools, idempotencyKey, streamTurn } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { startModel } from '../apps/model-server.js';
import { PIXEL } from '../fixtures/mcp-server.mjs';
import { webServer } from '../mcp/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import {
  calls,
  lookup,
  modelAt,
  resultsOf,
  says,
  serveHandler,
  storyOf,
  withModel,
} from './support.js';

const refusing = { client: { handlers: { 'session/request_permission': choose('reject_once') } } };
const lastText = (peer, status) =>
  peer
    .updates('tool_call_update')
    .findLast((it) => it.status === status)
    .content.at(-1).content.text;

describe('streamTurn', () => {
  it("keeps the model's order, also when the text is slowed, and gives each call its own id", async () => {
    const step = (answer) =>
      answer.say('Let me ', 'check it. ').call('lookup', { key: 'a' }).end('tool_calls');
    const { peer, sessionId } = await withModel([step, step, says('Done.')], {
      tools: { lookup: lookup(({ key }) => ({ key }), { title: 'Look up' }) },
      experimental_transform: ai.smoothStream({ delayInMs: 5 }),
    });
    expect(await peer.prompt(sessionId, 'Go')).toEqual({ stopReason: 'end_turn' });
    const round = ['message: Let me check it. ', 'call', 'in_progress', 'completed'];
    expect(storyOf(peer)).toEqual([...round, ...round, 'message: Done.']);
    const [first, second] = peer.updates('tool_call');
    expect(first).toMatchObject({
      toolCallId: 'call_0',
      name: 'lookup',
      title: 'Look up',
      rawInput: { key: 'a' },
    });
    expect(second.toolCallId).not.toBe('call_0');
    expect(peer.updates('tool_call_update')).toContainEqual(
      expect.objectContaining({ toolCallId: second.toolCallId, rawOutput: { key: 'a' } }),
    );
  });

  it("gives the app's callbacks each chunk and the whole text", async () => {
    const seen = [];
    const onChunk = ({ chunk }) => chunk.type === 'text-delta' && seen.push(chunk.text);
    const { peer, sessionId } = await withModel(
      [(answer) => answer.say('a', 'b').end()],
      (turn) => ({
        onChunk: turn.text === 'Chunks' ? onChunk : undefined,
        onFinish: ({ text }) => void seen.push(text),
      }),
    );
    for (const prompt of ['Text', 'Chunks']) await peer.prompt(sessionId, prompt);
    expect(seen).toEqual(['ab', 'a', 'b', 'ab']);
    expect(peer.updates('agent_message_chunk')).toHaveLength(4);
  });

  it('shows what a tool yields, and gives the model the last of it', async () => {
    const tool = lookup(async function* () {
      yield* ['half', 'whole'];
    });
    const { peer, sessionId, requests } = await withModel([calls('lookup'), says('Done.')], {
      tools: { lookup: tool },
    });
    await peer.prompt(sessionId, 'Go');
    const shown = peer.updates('tool_call_update').flatMap(({ content = [] }) => content);
    expect(shown.map(({ content }) => content.text)).toEqual(['half', 'whole', 'whole']);
    expect(resultsOf(requests[1])).toEqual(['tool: whole']);
  });

  it('aborts the model and the tools on cancel, even one that pays no heed', async () => {
    const [started, asked] = [gate<AbortSignal>(), gate<any>()];
    const { peer, sessionId, logs } = await withModel(
      [
        calls('lookup'),
        (answer) => asked.open({ closed: once(answer.say('So').response, 'close') }),
      ],
      {
        tools: { lookup: lookup((input, { abortSignal }) => (started.open(abortSignal), never())) },
      },
      { cancelGrace: 20 },
    );
    for (const reached of [started, asked]) {
      const turn = peer.prompt(sessionId, 'Go');
      await reached;
      await peer.cancel(sessionId);
      expect(await turn).toEqual({ stopReason: 'cancelled' });
    }
    expect((await started).aborted).toBe(true);
    await (
      await asked
    ).closed;
    expect(logs).toEqual([]);
  });

  it.each([
    ['length', {}, 'max_tokens'],
    ['content_filter', {}, 'refusal'],
    ['tool_calls', { stopWhen: ai.stepCountIs(2) }, 'max_turn_requests'],
    ['tool_calls', { stopWhen: ai.hasToolCall('lookup') }, 'end_turn'],
    ['tool_calls', { tools: { lookup: lookup(null) } }, 'end_turn'],
  ])(
    'maps the finish reason %s (%#), and leaves no call open',
    async (reason, options, stopReason) => {
      const { peer, sessionId } = await withModel(
        [(answer) => answer.call('lookup', { key: 'a' }).end(reason)],
        { tools: { lookup: lookup() }, ...options },
      );
      for (const prompt of ['One', 'Two']) {
        expect(await peer.prompt(sessionId, prompt)).toEqual({ stopReason });
        expect(storyOf(peer).at(-1)).toMatch(/completed|failed/);
      }
    },
  );

  it.each([
    [() => streamTurn({} as any, { model: 'a' }), 'takes the turn first'],
    [(turn) => streamTurn(turn, {} as any), 'needs the option "model"'],
    [(turn) => streamTurn(turn, { model: 'a', prompt: 'b' } as any), 'takes no "prompt"'],
    [(turn) => streamTurn(turn, { model: 'a', summarize: true } as any), 'a function or false'],
    [(turn) => streamTurn(turn, { model: 'a', memory: NaN }), 'must be a number of characters'],
    [(turn) => streamTurn(turn, { model: 'a', repeatable: true } as any), "a list of tools' names"],
    [
      (turn) => streamTurn(turn, { model: 'a', approver: 'managers' } as any),
      'a function of the call',
    ],
    [async () => idempotencyKey({ toolCallId: 'a' }), 'a tool that streamTurn() runs'],
  ])('says what is wrong with its arguments (%#)', async (call, problem) => {
    const { peer } = await serveHandler((request, turn) => call(turn).catch(String));
    expect(await peer.ask(await peer.newSession(), 'Go')).toContain(problem);
  });
});

describe('the option output', () => {
  const schema = z.object({ total: z.number() });
  async function answering(...script) {
    const model = modelAt(await startModel(...script));
    const outputs: ({ total: number } | undefined)[] = [];
    const { peer } = await serveHandler(async (request, turn) => {
      const options = { model, tools: { lookup: lookup() }, output: ai.Output.object({ schema }) };
      const response = await streamTurn(turn, options);
      outputs.push(response.output);
      return response;
    });
    return { outputs, peer, turn: peer.prompt(await peer.newSession(), 'Go') };
  }

  it('gives the parsed answer to the handler and to the client', async () => {
    const { outputs, turn, peer } = await answering(calls('lookup'), says('{"total":3}'));
    await turn;
    expect(peer.wire.at(-1).result).toEqual({
      stopReason: 'end_turn',
      _meta: { 'nestjs-acp/output': { total: 3 } },
    });
    expect(outputs).toEqual([{ total: 3 }]);
  });

  it('is also known by its older name', async () => {
    const model = modelAt(await startModel(says('Three.')));
    const options = { model, experimental_output: ai.Output.object({ schema }) };
    const { peer } = await serveHandler((request, turn) => streamTurn(turn, options));
    await expect(peer.prompt(await peer.newSession(), 'Go')).rejects.toThrow('does not fit');
  });

  it.each(['{"total":"3"}', 'Three.'])('fails the turn for the answer %s', async (text) => {
    await expect((await answering(says(text))).turn).rejects.toThrow(
      'does not fit the expected form',
    );
  });

  it('gives nothing for an answer that was cut short', async () => {
    const { outputs, turn } = await answering((answer) => answer.say('{"to').end('length'));
    expect([await turn, outputs]).toEqual([{ stopReason: 'max_tokens' }, [undefined]]);
  });
});

describe('an approval', () => {
  const counted = () => {
    const keys = [];
    const needsApproval = ({ key }) => key !== 'free';
    return {
      keys,
      tools: { lookup: lookup(({ key }) => `ran ${keys.push(key)}`, { needsApproval }) },
    };
  };
  const both = (answer) =>
    answer.call('lookup', { key: 'a' }).call('lookup', { key: 'free' }, 1).end('tool_calls');

  it('that is refused goes back to the model, and the tool does not run', async () => {
    const { keys, tools } = counted();
    const { peer, sessionId, requests } = await withModel([both, says('Oh.')], { tools }, refusing);
    expect(await peer.ask(sessionId, 'Go')).toBe('Oh.');
    expect(keys).toEqual(['free']);
    expect(peer.calls('session/request_permission')).toMatchObject([
      { toolCall: { toolCallId: 'call_0', rawInput: { key: 'a' } } },
    ]);
    await peer.prompt(sessionId, 'Again');
    for (const request of requests.slice(1)) {
      expect(resultsOf(request).toSorted((a, b) => a.localeCompare(b))).toEqual([
        'tool: Permission was not given.',
        'tool: ran 1',
      ]);
    }
  });

  it('is not asked for, and nothing runs, where two calls have one id', async () => {
    const { keys, tools } = counted();
    const call = (key) => ({
      type: 'tool-call',
      toolCallId: 'same',
      toolName: 'lookup',
      input: JSON.stringify({ key }),
    });
    const usage = { inputTokens: {}, outputTokens: {} };
    const finish = (unified) => ({ type: 'finish', finishReason: { unified }, usage });
    const steps: any[][] = [
      [call('a'), call('b'), finish('tool-calls')],
      [call('c'), finish('tool-calls')],
      [finish('stop')],
    ];
    const model = new MockLanguageModelV3({
      doStream: async () => ({ stream: ai.simulateReadableStream({ chunks: steps.shift()! }) }),
    });
    const { peer } = await serveHandler((request, turn) => streamTurn(turn, { model, tools }));
    await peer.prompt(await peer.newSession(), 'Go');
    expect(keys).toEqual(['c']);
    expect(peer.calls('session/request_permission')).toMatchObject([
      { toolCall: { rawInput: { key: 'c' } } },
    ]);
    expect(JSON.stringify(model.doStreamCalls[1].prompt)).toContain('Make one call at a time.');
  });

  it('does not start the count of steps again', async () => {
    const { keys, tools } = counted();
    const [numbers, finished] = [[], []];
    const { peer, sessionId, requests } = await withModel([calls('lookup')], {
      tools,
      stopWhen: ai.stepCountIs(3),
      prepareStep: ({ stepNumber }) => void numbers.push(stepNumber),
      onStepFinish: ({ finishReason }) => void finished.push(finishReason),
    });
    expect(await peer.prompt(sessionId, 'Go')).toEqual({ stopReason: 'max_turn_requests' });
    expect([keys.length, requests.length, numbers]).toEqual([3, 3, [0, 1, 2]]);
    expect([storyOf(peer).at(-1), finished]).toEqual(['completed', Array(3).fill('tool-calls')]);
  });

  it('that is open at a cancel runs nothing', async () => {
    const { keys, tools } = counted();
    const handlers = { 'session/request_permission': never };
    const { peer, sessionId } = await withModel(
      [calls('lookup'), says('Next.')],
      { tools },
      { client: { handlers } },
    );
    const turn = peer.prompt(sessionId, 'Go');
    await expect.poll(() => storyOf(peer)).toContain('permission?');
    await peer.cancel(sessionId);
    expect(await turn).toEqual({ stopReason: 'cancelled' });
    expect([await peer.ask(sessionId, 'Again'), keys]).toEqual(['Next.', []]);
  });

  // The option is new in the AI SDK 7.
  if (!('isStepCount' in ai)) return;
  it.each([
    ['user-approval', ['permission?', 'in_progress', 'completed']],
    ['approved', ['in_progress', 'completed']],
    [{ type: 'denied', reason: 'Not on Fridays.' }, ['failed']],
  ])('follows toolApproval: %j', async (status, story) => {
    const { peer, sessionId, requests } = await withModel([calls('lookup'), says('Done.')], {
      tools: { lookup: lookup() },
      toolApproval: { lookup: status },
    });
    await peer.prompt(sessionId, 'Go');
    expect(storyOf(peer)).toEqual(['call', ...story, 'message: Done.']);
    await peer.prompt(sessionId, 'Again');
    expect(requests[2].messages.slice(0, -2)).toEqual(requests[1].messages);
  });
});

describe('editorTools', () => {
  const tools = (turn) => ({ tools: editorTools(turn) });

  it("work one at a time in the model's order, each as one call", async () => {
    const { peer, sessionId, requests } = await withModel(
      [
        (answer) =>
          answer
            .call('write_file', { path: 'a', content: 'x'.repeat(30_005) })
            .call('read_file', { path: 'a' }, 1)
            .call('run_command', { command: 'ls' }, 2)
            .end('tool_calls'),
        says('Done.'),
      ],
      tools,
    );
    await peer.prompt(sessionId, 'Go');
    expect(peer.updates('tool_call')).toMatchObject([
      { title: 'Write a', kind: 'edit', name: 'write_file' },
      { title: 'Read a', kind: 'read' },
      { title: 'Run ls', kind: 'execute' },
    ]);
    expect(peer.calls('session/request_permission')).toMatchObject([
      { toolCall: { toolCallId: 'call_0', content: [{ type: 'diff', path: '/work/a' }] } },
      { toolCall: { toolCallId: 'call_2' } },
    ]);
    expect(resultsOf(requests[1])).toEqual([
      'tool: Done.',
      expect.stringMatching(/^tool: x{30000}\n\[5 more characters/),
      'tool: the output\n\n[Exit code 0]',
    ]);
  });

  it("can be called by a tool of the app's", async () => {
    const { peer, sessionId, requests } = await withModel(
      [calls('lookup'), says('Done.')],
      (turn) => ({
        tools: {
          lookup: lookup(({ key }, call) =>
            editorTools(turn).read_file.execute({ path: key }, call),
          ),
        },
      }),
    );
    peer.files.set('/work/a', 'text');
    await peer.prompt(sessionId, 'Go');
    expect(resultsOf(requests[1])).toEqual(['tool: text']);
    expect(storyOf(peer).filter((line) => line === 'completed')).toHaveLength(2);
  });
});

describe("the session's MCP tools", () => {
  it('get names of their own, and ask where mcpApproval says so', async () => {
    const web = await webServer();
    const { peer, sessionId, requests } = await withModel(
      [
        (answer) =>
          answer
            .call('a_b_echo_2', { text: 'hi' })
            .call('a_b_picture', {}, 1)
            .call('a_b_fail', { text: '' }, 2)
            .end('tool_calls'),
        says('Done.'),
      ],
      { tools: { echo: lookup() }, mcpApproval: ({ name }) => name === 'fail' },
      { mcp: true, session: { mcpServers: [web.at('/mcp', 'a b'), web.at('/mcp', 'a.b')] } },
    );
    await peer.prompt(sessionId, 'Go');
    const names = requests[0].tools.map((tool) => tool.function.name);
    expect([names.length, new Set(names).size, names[0]]).toEqual([17, 17, 'echo']);
    expect(peer.calls('session/request_permission')).toMatchObject([
      { toolCall: { title: 'fail (a b)' } },
    ]);
    expect(lastText(peer, 'failed')).toBe('No such row.');
    expect(JSON.stringify(peer.updates('tool_call_update'))).toContain(`"data":"${PIXEL}"`);

    expect(resultsOf(requests[1])).toEqual(
      expect.arrayContaining(['tool: web: hi', expect.stringContaining('No such row.')]),
    );
    expect(requests[1].messages.at(-1)).toMatchObject({
      role: 'user',
      content: [{}, { image_url: { url: `data:image/png;base64,${PIXEL}` } }],
    });
    await peer.prompt(sessionId, 'Again');
    expect(requests[2].messages.slice(0, -2)).toEqual(requests[1].messages);
  });
});
