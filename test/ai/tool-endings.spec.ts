import { setTimeout } from 'node:timers/promises';
import { ForbiddenException } from '@nestjs/common';
import * as ai from 'ai';
import { memoryStore, RequestError } from 'nestjs-acp';
import { editorTools, streamTurn } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { startModel } from '../apps/model-server.js';
import { webServer } from '../mcp/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import {
  calls,
  endsOf,
  lookup,
  modelAt,
  resultsOf,
  says,
  serveHandler,
  storyOf,
  UNKNOWN,
  withModel,
} from './support.js';

const USAGE = { prompt_tokens: 10, completion_tokens: 2 };
const aborted = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));

describe.each(['with', 'without'])('a call that is cancelled, %s a store,', (has) => {
  it.each([
    ['commits 300 ms later', () => setTimeout(300, 'paid'), 5000, 'completed', 'paid'],
    [
      'fails by itself',
      () => Promise.reject(new RequestError(1, 'No funds.')),
      5000,
      'failed',
      'No funds.',
    ],
    ['stops at the signal', (signal) => Promise.reject(signal.reason), 5000, 'unknown', UNKNOWN],
    ['outlasts cancelGrace', never, 50, 'unknown', UNKNOWN],
  ])(
    'and %s ends the same for the user and the model',
    async (name, finish, cancelGrace, end, text) => {
      const started = gate();
      const pay = async (input, { abortSignal }) => {
        started.open();
        await aborted(abortSignal);
        return finish(abortSignal);
      };
      const { peer, sessionId, requests, connect } = await withModel(
        [(answer) => answer.call('lookup', { key: 'a' }).end('tool_calls', USAGE), says('ok')],
        { tools: { lookup: lookup(pay) } },
        { store: has === 'with' ? memoryStore() : undefined, cancelGrace },
      );
      const turn = peer.prompt(sessionId, 'Pay');
      await started;
      await peer.cancel(sessionId);
      await turn;
      expect(peer.wire.at(-1).result).toMatchObject({
        stopReason: 'cancelled',
        usage: { totalTokens: 12 },
      });
      await peer.prompt(sessionId, 'And?');
      expect([endsOf(peer), resultsOf(requests[1])]).toEqual([
        [`${end}: ${text}`],
        [`tool: ${text}`],
      ]);
      if (has === 'without') return;
      const later = await connect();
      await later.load(sessionId);
      expect(endsOf(later)).toEqual(endsOf(peer));
    },
  );

  it('before it has started was not run, unlike the one before it', async () => {
    const { peer, sessionId, requests } = await withModel(
      [
        (answer) =>
          answer
            .call('run_command', { command: 'pay' })
            .call('run_command', { command: 'ls' }, 1)
            .call('lookup', { key: 'a' }, 2)
            .end('tool_calls'),
        says('ok'),
      ],
      (turn) => ({
        tools: { ...editorTools(turn), lookup: lookup(undefined, { needsApproval: true }) },
      }),
      {
        store: has === 'with' ? memoryStore() : undefined,
        client: { handlers: { 'terminal/wait_for_exit': never } },
      },
    );
    const turn = peer.prompt(sessionId, 'Go');
    await expect.poll(() => peer.calls('terminal/wait_for_exit')).toHaveLength(1);
    await peer.cancel(sessionId);
    await turn;
    await peer.prompt(sessionId, 'And?');
    const notRun = 'It was not run.';
    expect(endsOf(peer).toSorted()).toEqual([
      `notRun: ${notRun}`,
      `notRun: ${notRun}`,
      `unknown: ${UNKNOWN}`,
    ]);
    expect(resultsOf(requests[1])).toEqual([UNKNOWN, notRun, notRun].map((it) => `tool: ${it}`));
  });
});

it('says that the outcome is unknown of a call that a timeout has cut', async () => {
  const pay = (input, { abortSignal }) =>
    aborted(abortSignal).then(() => abortSignal.throwIfAborted());
  const [clock, started] = [new AbortController(), gate()];
  const { peer, sessionId, requests } = await withModel(
    [calls('lookup'), says('ok')],
    ({ text }) => ({
      tools: { lookup: lookup((...args: [any, any]) => (started.open(), pay(...args))) },
      abortSignal: text === 'Pay' ? clock.signal : undefined,
    }),
  );
  const turn = peer.prompt(sessionId, 'Pay');
  await started;
  clock.abort();
  await expect(turn).rejects.toThrow();
  await peer.prompt(sessionId, 'And?');
  expect([endsOf(peer), resultsOf(requests[1])]).toEqual([
    [`unknown: ${UNKNOWN}`],
    [`tool: ${UNKNOWN}`],
  ]);
});

it('keeps the usage of the finished steps in the end of a turn that fails', async () => {
  const ends = [];
  const { peer, sessionId } = await withModel(
    [
      (answer) => answer.call('lookup', { key: 'a' }).end('tool_calls', USAGE),
      (answer) => answer.refuse(500, 'No'),
    ],
    (turn) => ({
      tools: { lookup: lookup() },
      async prepareStep() {
        for await (const item of turn.history()) if ('end' in item) ends.push(item.end);
      },
    }),
    { store: memoryStore() },
  );
  for (const prompt of ['One', 'Two'])
    await expect(peer.prompt(sessionId, prompt)).rejects.toThrow();
  expect(ends).toMatchObject([
    { error: { code: 503 }, usage: { inputTokens: 10, outputTokens: 2 } },
  ]);
});

it('counts the usage of every call of streamTurn in a turn', async () => {
  let second;
  const model = modelAt(await startModel((answer) => answer.say('ok').end('stop', USAGE)));
  const { peer } = await serveHandler(async (request, turn) => {
    await streamTurn(turn, { model });
    return (second = await streamTurn(turn, { model }));
  });
  await peer.prompt(await peer.newSession(), 'Go');
  expect(second.usage.totalTokens).toBe(12);
  expect(peer.wire.at(-1).result.usage.totalTokens).toBe(24);
});

describe("a tool's error", () => {
  const secret = new Error('connect postgres://app:hunter2@db failed');
  const toolErrorText = (error, { toolName }) =>
    error === secret ? `${toolName} is down.` : undefined;

  it.each([
    [secret, {}, 'Internal error'],
    [secret.message, {}, 'Internal error'],
    [secret, { toolErrorText }, 'lookup is down.'],
    [new Error('hunter2'), { toolErrorText }, 'Internal error'],
    [new RequestError(1, 'No such order.'), { toolErrorText }, 'No such order.'],
    [new ForbiddenException('Not yours.'), {}, 'Not yours.'],
  ])('is told only if it is meant for the user (%#)', async (error, options, text) => {
    const { peer, sessionId, requests, logs } = await withModel([calls('lookup'), says('Oh.')], {
      tools: { lookup: lookup(() => Promise.reject(error)) },
      ...options,
    });
    for (const prompt of ['Go', 'Again']) await peer.prompt(sessionId, prompt);
    expect([endsOf(peer), resultsOf(requests[1])]).toEqual([
      [`failed: ${text}`],
      [`tool: ${text}`],
    ]);
    expect(requests[2].messages.slice(0, -2)).toEqual(requests[1].messages);
    expect(JSON.stringify([peer.wire, requests])).not.toContain('hunter2');
    expect(logs).toEqual(
      String(error).includes('hunter2') ? [expect.stringContaining('hunter2')] : [],
    );
  });

  const fail = () => Promise.reject(secret);
  it.each([
    [
      'a check of its input',
      { inputSchema: z.object({ key: z.string().refine(fail) }) },
      {},
      /^notRun: Invalid input/,
    ],
    [
      'a repair',
      { inputSchema: z.object({ id: z.string() }) },
      { experimental_repairToolCall: fail },
      /^notRun: .*expected string/s,
    ],
    ['toModelOutput', { toModelOutput: fail }, {}, /^completed/],
  ])('is logged, and the turn goes on, if it comes from %s', async (name, rest, options, end) => {
    const { peer, sessionId, requests, logs } = await withModel([calls('lookup'), says('Oh.')], {
      tools: { lookup: lookup(undefined, rest) },
      ...options,
    });
    expect(await peer.ask(sessionId, 'Go')).toBe('Oh.');
    expect(JSON.stringify([peer.wire, requests])).not.toContain('hunter2');
    expect([endsOf(peer), logs]).toEqual([
      [expect.stringMatching(end)],
      [expect.stringContaining('hunter2')],
    ]);
  });

  it('is told for invalid input and for a tool that does not exist', async () => {
    const { peer, sessionId, requests } = await withModel(
      [
        (answer) =>
          answer.call('lookup', { key: 1 }).call('other', { key: 'a' }, 1).end('tool_calls'),
        says('Oh.'),
      ],
      { tools: { lookup: lookup() } },
    );
    expect(await peer.ask(sessionId, 'Go')).toBe('Oh.');
    const told = [
      expect.stringContaining('Invalid input'),
      expect.stringContaining('unavailable tool'),
    ];
    expect([endsOf(peer), resultsOf(requests[1])]).toEqual([told, told]);
  });
});

it("sends little of a tool's growing log", async () => {
  const log = lookup(async function* () {
    for (let text = ''; text.length < 220_000;) yield (text += `${'.'.repeat(72)}\n`);
  });
  const { peer, sessionId, requests } = await withModel([calls('lookup'), says('Done.')], {
    tools: { lookup: log },
    memory: 300_000,
  });
  await peer.prompt(sessionId, 'Go');
  expect(JSON.stringify(peer.wire).length).toBeLessThan(200_000);
  expect(resultsOf(requests[1])[0].length).toBeGreaterThan(220_000);
});

it('stores no more of a result than the memory holds', async () => {
  let stored = 0;
  const { peer, sessionId } = await withModel(
    [calls('lookup'), says('Done.')],
    (turn) => ({
      tools: { lookup: lookup(() => 'r'.repeat(2_000_000)) },
      async prepareStep() {
        for await (const item of turn.history())
          stored = Math.max(stored, JSON.stringify(item).length);
      },
    }),
    { store: memoryStore() },
  );
  await peer.prompt(sessionId, 'Go');
  expect(Math.round(stored / 1000)).toBe(200);
});

describe('an MCP tool', () => {
  const echo = calls('echo', { text: 'hi' });
  const withServer = async (script, options = {}, answer = 'allow_once') =>
    withModel(script, options, {
      mcp: true,
      session: { mcpServers: [(await webServer()).at('/mcp')] },
      client: { handlers: { 'session/request_permission': choose(answer) } },
    });

  it('asks unless it only reads, and "always" holds for that tool', async () => {
    const script = [echo, echo, calls('facts', {}), calls('picture', {}), says('Done.')];
    const { peer, sessionId } = await withServer(script, {}, 'allow_always');
    await peer.prompt(sessionId, 'Go');
    expect(peer.calls('session/request_permission').map(({ toolCall }) => toolCall)).toMatchObject([
      { title: 'echo (web)', rawInput: { text: 'hi' } },
      { title: 'picture (web)' },
    ]);
    expect(storyOf(peer).filter((line) => line === 'completed')).toHaveLength(4);
  });

  it('asks again, after "always", if its name has gone to another server', async () => {
    const [web, other] = [await webServer(), await webServer()];
    const { peer, sessionId } = await withModel(
      [echo, says('1'), echo, says('2'), echo, says('3')],
      {},
      {
        mcp: true,
        store: memoryStore(),
        client: { handlers: { 'session/request_permission': choose('allow_always') } },
      },
    );
    const counts = [];
    for (const server of [web, web, other]) {
      await peer.request('session/resume', {
        sessionId,
        cwd: '/work',
        mcpServers: [server.at('/mcp')],
      });
      await peer.prompt(sessionId, 'Go');
      counts.push(peer.calls('session/request_permission').length);
    }
    expect(counts).toEqual([1, 1, 2]);
  });

  it.each([
    ['hang', 200],
    ['die', 5000],
  ])('has an unknown outcome if it gets no answer (%s)', async (name, callTimeout) => {
    const { peer, sessionId, requests, connect, logs } = await withModel(
      [calls(name, {}), says('Oh.')],
      {},
      {
        mcp: { callTimeout },
        store: memoryStore(),
        session: { mcpServers: [(await webServer()).at('/mcp')] },
      },
    );
    expect(await peer.ask(sessionId, 'Go')).toBe('Oh.');
    const later = await connect();
    await later.load(sessionId);
    const ends = [`unknown: ${UNKNOWN}`];
    expect([endsOf(peer), endsOf(later), resultsOf(requests[1])]).toEqual([
      ends,
      ends,
      [`tool: ${UNKNOWN}`],
    ]);
    expect(logs).toContainEqual(expect.stringContaining('The tool may have run.'));
  });

  it('does not run when it is refused', async () => {
    const { peer, sessionId, requests } = await withServer([echo, says('Oh.')], {}, 'reject_once');
    await peer.prompt(sessionId, 'Go');
    expect([endsOf(peer), resultsOf(requests[1])]).toEqual([
      [expect.stringMatching(/^notRun/)],
      ['tool: Permission was not given.'],
    ]);
  });

  it('is there at the next step after its server has added it, and gives its structured content', async () => {
    const script = [calls('grow', {}), calls('grown', {}), calls('facts', {}), says('Done.')];
    const { peer, sessionId, requests } = await withServer(script);
    await peer.prompt(sessionId, 'Go');
    expect(resultsOf(requests[3])).toEqual([
      'tool: grown',
      'tool: new',
      expect.stringMatching(/^tool: facts\n{"pid":/),
    ]);
  });

  it('has a large result cut, for the client and the history too', async () => {
    const large = calls('echo', { text: 'x'.repeat(150_000) });
    const { peer, sessionId, requests } = await withServer([large, says('Done.')], { memory: 1e6 });
    await peer.prompt(sessionId, 'Go');
    const cut = expect.stringMatching(/: web: x{99995}\n\[50005 more characters\.]$/);
    expect([endsOf(peer), resultsOf(requests[1])]).toEqual([[cut], [cut]]);
  });

  // The option is new in the AI SDK 7.
  if (!('isStepCount' in ai)) return;
  it.each([
    [undefined, 1],
    ['user-approval', 1],
    ['approved', 0],
  ])('asks as it should when toolApproval gives %s', async (status, questions) => {
    const { peer, sessionId, requests } = await withServer([echo, says('Done.')], {
      toolApproval: () => status,
    });
    await peer.prompt(sessionId, 'Go');
    expect(peer.calls('session/request_permission')).toHaveLength(questions);
    expect(resultsOf(requests[1])).toEqual(['tool: web: hi']);
  });
});
