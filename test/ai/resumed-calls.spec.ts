import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import * as ai from 'ai';
import { editorTools, idempotencyKey } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { webServer } from '../mcp/support.js';
import { lastLine, linesOf as transcriptOf, questionIn, replica } from '../resumable/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { callsAll, resumable, UNANSWERED, USAGE } from './resume-support.js';
import { calls, endsOf, linesOf, lookup, resultsOf, says, UNKNOWN } from './support.js';

const key = (key, name = 'lookup') => [name, { key }];

describe('a call in a later attempt', () => {
  it('is not made again if it finished, has an unknown outcome if it was cut, and runs again if it is repeatable', async () => {
    const runs = [];
    const app = await resumable(
      [callsAll(key('done'), key('cut'), key('again', 'read')), says('Done.')],
      (turn) => {
        const tool = lookup(({ key }, call) => {
          runs.push([key, idempotencyKey(call)]);
          return key === 'done' || turn.attempt > 1 ? { key } : never();
        });
        return { tools: { lookup: tool, read: tool }, repeatable: ['read'] };
      },
    );
    const answer = app.go();
    await app.killAt('completed');
    await answer;
    expect(runs.map(([name]) => name)).toEqual(['done', 'cut', 'again', 'again']);
    expect([new Set(runs.map(([, id]) => id)).size, runs[3]]).toEqual([3, runs[2]]);
    const results = ['{"key":"done"}', UNKNOWN, '{"key":"again"}'];
    expect(app.requests.map(resultsOf)).toEqual([[], results.map((it) => `tool: ${it}`)]);
    expect(await transcriptOf(app, app.id)).toEqual([
      'user: Go',
      'lookup: completed',
      'lookup: unknown',
      'read: completed',
      'agent: Done.',
      'end: end_turn',
    ]);
    expect(app.logs).toEqual([]);
  });

  it('has an unknown outcome if a cancel comes before it can run again', async () => {
    const app = await resumable([callsAll(key('again', 'read')), says('Done.')], () => ({
      tools: { read: lookup(never) },
      repeatable: ['read'],
    }));
    const answer = app.go();
    await app.killAt('in_progress');
    app.link.before = (name, ...args) => {
      if (name !== 'write' || !JSON.stringify(args).includes('in_progress')) return;
      app.link.before = undefined;
      app.peer.cancel(app.id);
      return new Promise((resolve) => setTimeout(resolve, 20));
    };
    await answer;
    await app.go();
    expect(resultsOf(app.requests[1])).toEqual([`tool: ${UNKNOWN}`]);
    expect(await transcriptOf(app, app.id)).toContain('read: unknown');
  });

  it('runs if it had only been announced, with its input as the schema first made it', async () => {
    const [inputs, asked] = [[], gate<any>()];
    const inputSchema = z.object({
      cents: z.number().transform((euros) => euros * 100),
      at: z.string().transform((text) => new Date(text)),
    });
    const app = await resumable([asked.open, says('Done.')], (turn) => ({
      tools: { pay: lookup((input) => inputs.push([turn.attempt, input]), { inputSchema }) },
    }));
    const answer = app.go();
    const stream = await asked;
    const deploy = app.restart();
    const pay = (cents) => ['pay', { cents, at: '1970-01-01' }];
    callsAll(pay(1), pay(2))(stream);
    await Promise.all([deploy, answer]);
    expect(inputs).toEqual([100, 200].map((cents) => [2, { cents, at: new Date(0) }]));
    expect([app.requests.length, app.peer.updates('tool_call').length]).toEqual([2, 2]);
  });

  it('runs even if the model gives it the id of one that finished long before', async () => {
    const runs = [];
    const call = {
      index: 0,
      id: 'the-same-long-id-each-time',
      function: { name: 'lookup', arguments: '{"key":"a"}' },
    };
    const step = (answer) => answer.delta({ tool_calls: [call] }).end('tool_calls');
    const first = await resumable([step, step, says('Done.')], (turn) => ({
      tools: {
        lookup: lookup(() => {
          if (turn.attempt === 1) void first.close();
          return runs.push(turn.attempt);
        }),
      },
      onStepFinish: () => Promise.all(Array.from({ length: 300 }, () => turn.remember('filler'))),
    }));
    void first.go();
    await expect.poll(() => runs).toEqual([1]);
    await first.close();
    const next = await replica(first.store, first.onPrompt);
    await expect.poll(() => lastLine(next, first.id)).toBe('end: end_turn');
    expect([runs, resultsOf(first.requests[2])]).toEqual([
      [1, 2],
      ['tool: 1', 'tool: 2'],
    ]);
  });

  it("has its result stored no more often than in a turn that isn't resumable", async () => {
    const counts = [];
    for (const isResumable of [true, false]) {
      const { go, store, id } = await resumable(
        [calls('lookup'), says('Done.')],
        () => ({ tools: { lookup: lookup(() => 'needle') } }),
        { promptOptions: { resumable: isResumable } },
      );
      await go();
      const stored = JSON.stringify(await store.read({ agent: 'test', id }, 0));
      counts.push(stored.match(/needle/g).length);
    }
    expect(counts).toEqual([2, 2]);
  });

  it("counts for stopWhen and prepareStep, as the earlier attempts' other steps do", async () => {
    const sight = async (isDeployed) => {
      const seen = { stops: [], numbers: [], finished: [] };
      const view = ({ text, toolCalls, toolResults, usage, finishReason, model }) => [
        [text, finishReason, usage.totalTokens, model.modelId],
        toolCalls.map(({ toolName, input }) => [toolName, input]),
        toolResults.map(({ input, output }) => [input, output]),
      ];
      const step = (answer) => callsAll(key('a'))(answer.say('So.'));
      const app = await resumable([step], () => ({
        tools: { lookup: lookup(() => (isDeployed && void app.restart(), { rows: 1 })) },
        stopWhen: [ai.stepCountIs(3), ({ steps }) => void (seen.stops = steps.map(view))],
        prepareStep: ({ stepNumber }) => void seen.numbers.push(stepNumber),
        onStepFinish: (it) => void seen.finished.push(view(it)),
      }));
      await app.go();
      return { ...seen, result: app.peer.wire.at(-1).result, requests: app.requests.map(linesOf) };
    };
    const calm = await sight(false);
    expect(calm.result).toMatchObject({
      stopReason: 'max_turn_requests',
      usage: { totalTokens: 36 },
    });
    expect(await sight(true)).toEqual(calm);
  });
});

describe('approvals in a later attempt', () => {
  it('are the same questions, and each answer is acted on once', async () => {
    const runs = [];
    const app = await resumable(
      [callsAll(key('a'), key('b'), key('free'), key('c')), says('Done.')],
      // What was asked stays asked, whatever new code says.
      ({ attempt }) => ({
        tools: {
          lookup: lookup(({ key }) => (runs.push(key), key), {
            needsApproval: ({ key }) => key !== 'free' && attempt === 1,
          }),
        },
      }),
      { client: UNANSWERED },
    );
    const answer = app.go();
    for (const [key, isAllowed] of Object.entries({ a: true, b: false, c: true })) {
      const question: any = await questionIn(app, app.id);
      expect(question.toolCall.rawInput).toEqual({ key });
      await app.restart({ crash: true });
      await app.restart();
      await app.session.answer(question.id, isAllowed);
    }
    await answer;
    expect(runs).toEqual(['free', 'a', 'c']);
    expect(app.requests.map(resultsOf)).toEqual([
      [],
      ['a', 'Permission was not given.', 'free', 'c'].map((it) => `tool: ${it}`),
    ]);
    expect([app.peer.updates('tool_call').length, endsOf(app.peer).length]).toEqual([4, 4]);
  });
});

describe.each([true, false])('the option approver (resumable: %s)', (isResumable) => {
  async function waiting(more = {}, needsApproval?) {
    const runs = [];
    const app = await resumable(
      [callsAll(key('large'), key('small')), says('Done.')],
      () => ({
        tools: { lookup: lookup(({ key }) => (runs.push(key), key), { needsApproval }) },
        approver: async ({ input }) => (input.key === 'large' ? 'managers' : undefined),
        ...more,
      }),
      { promptOptions: { resumable: isResumable } },
    );
    const answer = app.go();
    await expect
      .poll(async () => (await app.sessions.questions({ approver: 'managers' })).questions)
      .toMatchObject([{ toolCall: { rawInput: { key: 'large' } } }]);
    const question = await questionIn(app, app.id);
    await app.restart();
    return { ...app, runs, answer, question };
  }

  it.each([false, true])('holds a call back (needsApproval: %s)', async (needsApproval) => {
    const { runs, answer, question, sessions, session, peer } = await waiting({}, needsApproval);
    await expect(session.answer(question.id, true)).rejects.toThrow();
    expect(runs).not.toContain('large');
    await sessions.answer(question.id, true, { by: 'max' });
    await answer;
    expect(runs.toSorted((a, b) => a.localeCompare(b))).toEqual(['large', 'small']);
    expect(peer.calls('session/request_permission')).toHaveLength(Number(needsApproval));
  });

  it("tells the user and the model a refusal's reason", async () => {
    const { runs, answer, question, sessions, session, peer, requests } = await waiting();
    await sessions.answer(question.id, false, { by: 'max', reason: 'Too late' });
    await answer;
    const text = 'Permission was not given. The reason: Too late';
    expect([runs, resultsOf(requests[1])]).toEqual([['small'], [`tool: ${text}`, 'tool: small']]);
    expect(endsOf(peer)).toContain(`notRun: ${text}`);
    expect((await session.transcript())[1]).toMatchObject({
      status: 'failed',
      approval: { approver: 'managers', approved: false, by: 'max', reason: 'Too late' },
    });
  });

  // The option is new in the AI SDK 7.
  if (!('isStepCount' in ai)) return;
  it.each([
    () => 'approved',
    () => undefined,
    { lookup: 'approved' },
    { lookup: () => undefined },
    {},
  ])('is not bypassed by toolApproval (%#)', async (toolApproval) => {
    const { runs, answer, question, sessions } = await waiting({ toolApproval });
    await sessions.answer(question.id, false);
    await answer;
    expect(runs).toEqual(['small']);
  });
});

it.each([
  [() => Promise.reject(new Error('No directory')), 'Internal error'],
  [() => '', 'an approver must be a name'],
])('runs nothing if the option approver fails (%#)', async (approver, problem) => {
  const runs = [];
  const { go } = await resumable([calls('lookup'), says('Done.')], () => ({
    tools: { lookup: lookup(() => runs.push(1)) },
    approver,
  }));
  await expect(go()).rejects.toThrow(problem);
  expect(runs).toEqual([]);
});

describe("the editor's tools in a later attempt", () => {
  const options = (turn) => ({ tools: editorTools(turn, { permission: turn.attempt === 1 }) });

  it.each([
    ['read_file', { path: 'a' }, 'fs/read_text_file', 'tool: A', 2],
    ['write_file', { path: 'a', content: 'B' }, 'fs/write_text_file', `tool: ${UNKNOWN}`, 1],
  ])('run again only if they read (%s)', async (name, input, method, result, count) => {
    const app = await resumable([calls(name, input), says('Done.')], options);
    const { peer } = app;
    const own = peer.handlers[method];
    peer.files.set('/work/a', 'A');
    peer.handlers[method] = (params) => (peer.calls(method).length > 1 ? own(params) : never());
    const answer = app.go();
    await app.killAt(method);
    await answer;
    expect([resultsOf(app.requests[1]), peer.calls(method).length]).toEqual([[result], count]);
    if (count === 1) expect(peer.updates('tool_call_update').at(-1).content[0].type).toBe('diff');
  });

  it('ask the same question', async () => {
    const app = await resumable(
      [
        callsAll(['write_file', { path: 'a', content: 'B' }], ['read_file', { path: 'a' }]),
        says('Done.'),
      ],
      (turn) => ({ tools: editorTools(turn) }),
      { client: UNANSWERED },
    );
    const answer = app.go();
    const question = await questionIn(app, app.id);
    await app.restart();
    await app.session.answer(question.id, true);
    await answer;
    expect(resultsOf(app.requests[1])).toEqual(['tool: Done.', 'tool: B']);
  });

  it('keep to their question, even if they would no longer ask', async () => {
    const write = calls('write_file', { path: 'a', content: 'B' });
    const first = await resumable([write, says('Done.')], options, { client: UNANSWERED });
    void first.go();
    await questionIn(first, first.id);
    await first.close();
    const next = await replica(first.store, first.onPrompt);
    const handlers = { 'session/request_permission': choose('reject_once') };
    const peer = await next.as('ada', { handlers });
    await peer.load(first.id);
    await expect.poll(() => peer.text()).toBe('Done.');
    expect([peer.files.size, resultsOf(first.requests[1])]).toEqual([
      0,
      ['tool: Permission was not given.'],
    ]);
  });

  it('are one call each when a handler calls them', async () => {
    const handler = (answer, cut, turn) =>
      editorTools(turn).write_file.execute({ path: 'a', content: 'B' });
    const app = await resumable([], undefined, { handler, client: UNANSWERED });
    const answer = app.go();
    const question = await questionIn(app, app.id);
    await app.restart();
    await app.session.answer(question.id, true);
    await answer;
    expect((await transcriptOf(app, app.id)).slice(1, -1)).toEqual([
      'Write a: completed',
      'agent: Done.',
    ]);
  });
});

describe("a client's MCP tools in another process", () => {
  async function restarted(script, reached, { startTimeout = 20_000, hook }: any = {}) {
    const web = await webServer();
    web.hooks.answer = hook;
    const mcpServers = [web.at('/mcp')];
    const handlers = { options: { mcp: { allow: () => true, startTimeout } } };
    const first = await resumable(script, undefined, { handlers, client: UNANSWERED });
    const id = await first.peer.newSession({ mcpServers });
    void first.peer.prompt(id, 'Go');
    await reached(first, id);
    await first.die();
    const next = await replica(first.store, first.onPrompt, { handlers });
    const load = async () =>
      (await next.as('ada')).request('session/load', { sessionId: id, cwd: '/work', mcpServers });
    const ended = () => expect.poll(() => lastLine(next, id)).toBe('end: end_turn');
    return { load, ended, requests: first.requests };
  }

  it('are there once the client is back, and only one that reads runs again', async () => {
    const [held, both] = [[], gate()];
    const hook = ({ method }) => {
      if (method !== 'tools/call' || held.push(1) > 1) return undefined;
      both.open();
      return never();
    };
    const { load, ended, requests } = await restarted(
      [callsAll(['facts', {}], ['echo', { text: 'hi' }]), says('Done.')],
      (app, id) => Promise.all([both, questionIn(app, id)]),
      { hook },
    );
    await load();
    await ended();
    expect(resultsOf(requests[1])).toEqual([
      expect.stringMatching(/^tool: facts/),
      'tool: web: hi',
    ]);
  });

  it('are done without if no client comes back', async () => {
    const { ended, requests } = await restarted(
      [calls('echo', { text: 'hi' }), says('Done.')],
      questionIn,
      { startTimeout: 1000 },
    );
    await ended();
    expect(resultsOf(requests[1])).toEqual([expect.stringContaining('unavailable tool')]);
  });
});

describe('the attempt that was left', () => {
  it.each(['the model', 'a tool', 'an approval'])(
    'while it waited for %s reports no failure, and keeps no socket or memory',
    async (what) => {
      const [told, reached] = [[], gate<any>()];
      let left;
      const first = (answer) =>
        what === 'the model'
          ? reached.open({ closed: once(answer.say('So').response, 'close') })
          : answer.call('lookup', { key: 'a' }).end('tool_calls', USAGE);
      const failing = (input, { abortSignal }) => {
        reached.open({});
        return once(abortSignal, 'abort').then(() => Promise.reject(new Error('socket hang up')));
      };
      const app = await resumable(
        [first, says('Done.')],
        (turn) => {
          const tell = (it) => void told.push(it);
          const tools = { lookup: lookup(failing, { needsApproval: what === 'an approval' }) };
          if (turn.attempt === 1) left = new WeakRef(tools.lookup);
          else tools.lookup.execute = () => 'found';
          return { tools, onError: tell, onAbort: tell, toolErrorText: tell };
        },
        { client: UNANSWERED },
      );
      const answer = app.go();
      const { id, closed } = await (what === 'an approval' ? questionIn(app, app.id) : reached);
      await app.restart({ crash: true });
      if (id) await app.session.answer(id, true);
      await Promise.all([closed, answer]);
      expect([told, app.logs]).toEqual([[], []]);
      setFlagsFromString('--expose-gc');
      const gc = runInNewContext('gc');
      await expect
        .poll(() => (gc(), left.deref()), { interval: 200, timeout: 5000 })
        .toBeUndefined();
    },
  );
});
