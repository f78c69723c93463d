import { anthropic as claude } from '@ai-sdk/anthropic';
import { openai } from '@ai-sdk/openai';
import * as ai from 'ai';
import { ModelError } from 'nestjs-acp/ai';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { linesOf as transcriptOf, questionIn } from '../resumable/support.js';
import { gate } from '../support/app.js';
import { anthropic, PROVIDERS, startProvider } from './provider-mocks.js';
import { callsAll, resumable, UNANSWERED, USAGE } from './resume-support.js';
import { startStrict, STRICT } from './strict-providers.js';
import { ATTENTIVE, calls, endsOf, linesOf, lookup, says, storyOf, UNKNOWN } from './support.js';

const stalls = (text) => (answer) => answer.say(text);
const GO_ON = expect.stringMatching(/^user: \[Your answer was cut off/);

describe.each(Object.keys(STRICT))('a cut answer of %s', (name) => {
  async function cutAt(seen, replies, prompt) {
    const { model, providerOptions, refusals, conversations } = await startStrict(name, {
      reply: () => replies.shift(),
    });
    const app = await resumable([], () => ({
      model,
      providerOptions,
      tools: { lookup: lookup() },
    }));
    const answer = app.go(prompt);
    await app.killAt(seen);
    await answer;
    const story = storyOf(app.peer);
    await app.go('Thanks');
    expect([refusals, app.logs]).toEqual([[], []]);
    return { story, conversations: conversations.map((it) => JSON.stringify(it)) };
  }

  it('goes on, and is then remembered as one', async () => {
    const start = { text: 'It is fo', stallsAt: 'It is fo' };
    const { story, conversations } = await cutAt('It is fo', [start, { text: 'ur.' }], 'Go');
    expect(story).toEqual(['message: It is four.']);
    expect(conversations[1]).toMatch(/"It is fo".*cut off/);
    expect(conversations[2]).toMatch(/"It is four\."/);
    expect(conversations[2]).not.toContain('cut off');
  });

  it.each(['Hmm.', 'Let me check.'])('that starts again shows nothing twice (%s)', async (seen) => {
    const { story, conversations } = await cutAt(
      seen,
      [{ stallsAt: seen }, { isCall: true }],
      'LOOK',
    );
    expect(story).toEqual([
      'thought: Hmm.',
      'message: Let me check.',
      'call',
      'in_progress',
      'completed',
      'message: Done.',
    ]);
    expect(conversations[3].match(/Let me check/g)).toHaveLength(1);
    expect(conversations[3].startsWith(conversations[2].slice(0, -1))).toBe(true);
  });
});

describe('a cut answer', () => {
  it("that is cut again is whole for the user, the model and the app's callbacks", async () => {
    const texts = [];
    const app = await resumable(
      [stalls('One, '), stalls('two, '), says('three.'), says('Yes.')],
      () => ({ onFinish: ({ text }) => void texts.push(text), stopWhen: ai.stepCountIs(1) }),
    );
    const answer = app.go();
    for (const text of ['One, ', 'two, ']) await app.killAt(text);
    await answer;
    await app.go('Sure?');
    expect(app.requests.slice(2).map(linesOf)).toEqual([
      ['user: Go', 'assistant: One, two, ', GO_ON],
      ['user: Go', 'assistant: One, two, three.', 'user: Sure?'],
    ]);
    expect((await transcriptOf(app, app.id))[1]).toBe('agent: One, two, three.');
    expect(texts).toEqual(['One, two, three.', 'Yes.']);
  });

  it('that was whole stays so, if the model has nothing to add', async () => {
    const app = await resumable([stalls('All.'), says(''), says('Yes.')]);
    const answer = app.go();
    await app.killAt('All.');
    await answer;
    await app.go('Sure?');
    expect(linesOf(app.requests[2])).toEqual(['user: Go', 'assistant: All.', 'user: Sure?']);
  });

  it.each([
    ['{"at":"1970-01-01"}', '{"at":"1970-01-01"}'],
    ['{ "at": "1970-01-01" }', '{"at":"19\n\n{ "at": "1970-01-01" }'],
  ])('with the option output is asked for again (%s)', async (whole, shown) => {
    const outputs = [];
    const schema = z.object({ at: z.string().transform((text) => new Date(text)) });
    const app = await resumable(
      [stalls('{"at":"19'), says(whole)],
      () => ({ output: ai.Output.object({ schema }) }),
      {
        async handler(answer, cut, turn) {
          const response = await answer();
          outputs.push(response.output);
          if (turn.attempt === 2) await app.restart({ crash: true });
          return response;
        },
      },
    );
    const answer = app.go();
    await app.killAt(':\\"19');
    expect((await answer)._meta).toEqual({
      'nestjs-acp/output': { at: new Date(0).toISOString() },
    });
    expect([outputs, app.peer.text()]).toEqual([Array(2).fill({ at: new Date(0) }), shown]);
    expect(app.requests.map(linesOf)).toEqual(Array(2).fill(['user: Go']));
  });
});

describe('a later attempt', () => {
  it('calls the model for no answer that is finished, and counts its tokens once', async () => {
    const usages = [];
    const done = (text) => (answer) => answer.say(text).end('stop', USAGE);
    const app = await resumable(
      [done('One.'), callsAll(['lookup', { key: 'a' }]), done('Two.')],
      undefined,
      {
        async handler(answer, cut, turn) {
          usages.push((await answer()).usage.totalTokens);
          await turn.sendMessage(' And ');
          const onStepFinish = ({ text }) => text && turn.step('store', () => {}).then(cut);
          const response = await answer({ tools: { lookup: lookup() }, onStepFinish });
          usages.push(response.usage.totalTokens);
          return response;
        },
      },
    );
    await app.go();
    expect([app.peer.text(), app.requests.length, usages]).toEqual([
      'One. And Two.',
      3,
      [12, 12, 24],
    ]);
    expect(app.peer.wire.at(-1).result.usage.totalTokens).toBe(36);
  });

  it("gets a model's failure again, which is reported once", async () => {
    const [kinds, reported] = [[], []];
    const app = await resumable(
      [(answer) => answer.refuse(429, 'Slow down'), says('Done.')],
      undefined,
      {
        async handler(answer, cut) {
          const error = await answer({ onError: () => void reported.push(1) }).catch((it) => it);
          kinds.push([error instanceof ModelError, error.kind, error.code, error.message]);
          await cut();
          return answer();
        },
      },
    );
    await app.go();
    expect([kinds[1], reported, app.peer.text()]).toEqual([kinds[0], [1], 'Done.']);
    expect(kinds[0].slice(0, 3)).toEqual([true, 'rateLimit', 429]);
  });

  it('answers a follow-up that the earlier one took, and leaves a new one until a cut answer is whole', async () => {
    const [first, second] = [gate<any>(), gate<any>()];
    const app = await resumable(
      [first.open, second.open, stalls('Two'), says('.'), says('Three.')],
      undefined,
      { promptOptions: { whenBusy: 'steer' } },
    );
    const steer = async (text) => {
      void app.go(text);
      const stored = async () => (await app.store.get({ agent: 'test', id: app.id })).data;
      await expect.poll(stored).toMatch(/"waiting":\[[^\]]*steers/);
    };
    const answer = app.go();
    await first;
    await steer('More');
    says('One.')(await first);
    await second;
    await app.restart({ crash: true });
    await expect.poll(() => app.peer.text()).toContain('Two');
    await steer('Again');
    await app.restart({ crash: true });
    await answer;
    const whole = ['user: Go', 'assistant: One.', 'user: More', 'assistant: Two.', 'user: Again'];
    expect(app.requests.slice(2).map(linesOf)).toEqual([
      whole.slice(0, 3),
      [...whole.slice(0, 3), 'assistant: Two', GO_ON],
      whole,
    ]);
  });

  it.each(['during', 'after'])('that was cut %s a compaction has one summary', async (when) => {
    const sight = async (isCut) => {
      const step = (answer) => callsAll(['lookup', { key: 'a' }])(answer);
      const app = await resumable(
        [step, step, step, says('Done.')],
        (turn, cut) => ({
          memory: 1000,
          tools: { lookup: lookup(() => 'r'.repeat(400)) },
          summarize: async () => (isCut && when === 'during' && (await cut()), 'In short.'),
          prepareStep: ({ stepNumber }) =>
            isCut && when === 'after' && stepNumber === 3 ? cut() : undefined,
          stopWhen: ai.stepCountIs(4),
        }),
        { client: ATTENTIVE },
      );
      await app.go();
      const ids = new Set(app.peer.updates('compaction_update').map((it) => it.compactionId));
      return [ids.size, app.requests.map(linesOf), await transcriptOf(app, app.id)];
    };
    const calm = await sight(false);
    expect([calm[0], JSON.stringify(calm[1])]).toEqual([1, expect.stringContaining('In short.')]);
    expect(await sight(true)).toEqual(calm);
  });

  it('makes no remark twice', async () => {
    const app = await resumable(
      [calls('lookup'), says('Done.')],
      (turn, cut) => ({
        tools: { lookup: lookup(cut) },
      }),
      { promptOptions: { image: true } },
    );
    await app.go([{ type: 'image', data: 'AAAA', mimeType: 'image/svg+xml' }] as any);
    expect(app.peer.text()).toBe(
      "[The model can't read an attachment, so that was left out.]\n\nDone.",
    );
  });
});

describe('a tool that the provider runs', () => {
  const search = [
    [
      { type: 'server_tool_use', id: 'srv_1', name: 'web_search', input: {} },
      { type: 'input_json_delta', partial_json: '{"query":"a"}' },
    ],
    [{ type: 'web_search_tool_result', tool_use_id: 'srv_1', content: [] }],
  ];

  it.each([
    ['Let me check.', 'Let me check.', /^completed/, 'web_search_tool_result'],
    ['"content_block_stop","index":1', 'srv_1', /^unknown/, UNKNOWN],
  ])('keeps its result, or has none (%#)', async (stallsAt, seen, end, told) => {
    const replies = [{ stallsAt }, { isCall: false }, { isCall: false }];
    const { model, providerOptions, conversations } = await startProvider({
      ...anthropic('lookup', {}, search),
      reply: () => replies.shift(),
    });
    const tools = { search: claude.tools.webSearch_20250305() };
    const app = await resumable([], () => ({ model, providerOptions, tools }));
    const answer = app.go();
    await app.killAt(seen);
    await answer;
    await app.go('Thanks');
    expect(endsOf(app.peer)).toEqual([expect.stringMatching(end)]);
    for (const conversation of conversations.slice(1)) {
      const json = JSON.stringify(conversation);
      expect([json.includes(told), conversation.at(-1).role]).toEqual([true, 'user']);
      expect(json.includes('server_tool_use')).toBe(json.includes('web_search_tool_result'));
    }
  });

  it.each([false, true])('is approved once (cut while it runs: %s)', async (isCut) => {
    const call = {
      server_label: 'shop',
      name: 'pay',
      arguments: '{}',
      approval_request_id: 'ask_1',
    };
    const { model, conversations } = await startProvider({
      ...PROVIDERS.OpenAI,
      problem: () => undefined,
      reply: ({ input }) => ({
        isCall: input.length === 1,
        runs: input.at(-1).approve,
        stallsAt: isCut && input.at(-1).approve && 'response.created',
      }),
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
    const shop = openai.tools.mcp({
      serverLabel: 'shop',
      connectorId: 'shop',
      requireApproval: 'always',
    });
    const app = await resumable([], () => ({ model, tools: { shop } }), { client: UNANSWERED });
    const answer = app.go();
    const question = await questionIn(app, app.id);
    await app.restart();
    await app.session.answer(question.id, true);
    await expect.poll(() => conversations.length).toBeGreaterThan(1);
    if (isCut) await app.restart({ crash: true });
    await answer;
    const approvals = conversations.map((it) =>
      JSON.stringify(it).includes('mcp_approval_response'),
    );
    expect(approvals).toEqual(isCut ? [false, true, false] : [false, true]);
    expect(endsOf(app.peer)).toEqual([expect.stringMatching(isCut ? /^unknown/ : /^completed/)]);
    expect([JSON.stringify(conversations.at(-1)).includes(UNKNOWN), app.peer.text()]).toEqual([
      isCut,
      'Done.',
    ]);
  });
});
