import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Transcript, type TranscriptUpdate } from './index.js';

const text = (text: string) => ({ type: 'text', text });
const chunk = (kind: string) => (words: string, messageId?: string) => ({
  sessionUpdate: `${kind}_chunk`,
  content: text(words),
  messageId,
});
const [user, agent, thought] = [
  chunk('user_message'),
  chunk('agent_message'),
  chunk('agent_thought'),
];
const start = (fields = {}) => ({ sessionUpdate: 'tool_call', toolCallId: 'c', ...fields });
const change = (fields = {}) => ({ ...start(fields), sessionUpdate: 'tool_call_update' });
const state = (state: string, fields = {}) => ({ sessionUpdate: 'state_update', state, ...fields });
const end = (stopReason = 'end_turn', fields = {}) => state('idle', { stopReason, ...fields });

function fold(...updates: TranscriptUpdate[]): any[] {
  const transcript = new Transcript();
  for (const update of updates) transcript.apply(update);
  return [...transcript.entries];
}
const callsIn = (entries: any[]) => entries.filter(({ type }) => type === 'tool_call');
const textsIn = (entries: any[]) => entries.map(({ content }) => content?.[0]?.text);

describe('messages', () => {
  it('joins the agent’s chunks and keeps the user’s blocks', () => {
    expect(fold(user('a'), user('b'), thought('h'), thought('m'), agent('x'), agent('y'))).toEqual([
      { type: 'message', role: 'user', content: [text('a'), text('b')] },
      { type: 'thought', content: [text('hm')] },
      { type: 'message', role: 'agent', content: [text('xy')] },
    ]);
  });

  it('keeps messages with different ids apart, even when they interleave', () => {
    const entries = fold(agent('Let me', '1'), agent('42 files', '2'), agent(' count', '1'));
    expect(textsIn(entries)).toEqual(['Let me count', '42 files']);
  });

  it('keeps a message id that a later turn uses again apart', () => {
    const entries = fold(user('q', 'u'), agent('a', '1'), user('r', 'u'), agent('b', '1'));
    expect(textsIn(entries)).toEqual(['q', 'a', 'r', 'b']);
  });

  it('replaces, keeps and clears a whole message', () => {
    const whole = (content?: unknown) => ({
      sessionUpdate: 'agent_message',
      messageId: '1',
      content,
    });
    const first = [agent('old', '1'), end()];
    expect(textsIn(fold(...first, whole([text('new')]), agent('er', '1')))[0]).toBe('newer');
    expect(textsIn(fold(...first, whole()))[0]).toBe('old');
    expect(fold(...first, whole(null))[0].content).toEqual([]);
  });

  it('holds more text than one string can', () => {
    const [{ content }] = fold(...Array(35).fill(agent('x'.repeat(2 ** 24))));
    expect(content.reduce((sum: number, { text }: any) => sum + text.length, 0)).toBe(35 * 2 ** 24);
  });
});

describe('tool calls', () => {
  it('takes null as "unchanged" in version 1 and as "cleared" in version 2', () => {
    const [given, nulls] = [{ title: 'Read', kind: 'read' }, change({ title: null, kind: null })];
    const call = { type: 'tool_call', toolCallId: 'c', status: 'pending' };
    expect(fold(start(given), nulls)).toEqual([{ ...call, ...given }]);
    expect(fold(change(given), nulls)).toEqual([{ ...call, title: '' }]);
  });

  it.each([start, change])('keeps an id that a later turn uses again apart', (begin) => {
    const first = begin({ title: 'One', status: 'completed', content: [{ type: 'diff' }] });
    const entries = fold(
      user('q'),
      first,
      user('r'),
      begin({ title: 'Two' }),
      change({ kind: 'edit' }),
    );
    expect(callsIn(entries)).toMatchObject([{ title: 'One' }, { title: 'Two', kind: 'edit' }]);
    expect(callsIn(entries)[1].content).toBeUndefined();
  });

  it('goes on with a call across a follow-up, and takes a late result', () => {
    const done = change({ title: 'Done', status: 'completed' });
    expect(callsIn(fold(start(), user('also'), done))).toMatchObject([{ status: 'completed' }]);
    expect(callsIn(fold(start(), end('cancelled'), done))).toMatchObject([{ status: 'completed' }]);
  });

  it.each([
    ['cancelled', 'cancelled'],
    ['error', 'cancelled'],
    ['end_turn', 'pending'],
  ])('leaves an open call after the end %s as %s', (stopReason, status) => {
    expect(fold(start(), end(stopReason))[0].status).toBe(status);
  });

  it.each(['terminal_output', 'terminal_output_delta'])('folds Codex’s %s', (key) => {
    const run = (output: string) => [
      user('q'),
      start({
        content: [{ type: 'terminal', terminalId: 'c' }],
        _meta: { terminal_info: { terminal_id: 'c' } },
      }),
      ...output.split('').map((data) => change({ _meta: { [key]: { terminal_id: 'c', data } } })),
      change({ status: 'failed', _meta: { terminal_exit: { terminal_id: 'c', exit_code: 2 } } }),
    ];
    const exitStatus = { exitCode: 2, signal: null };
    expect(callsIn(fold(...run('one'), ...run('two'))).map(({ terminals }) => terminals)).toEqual([
      [{ terminalId: 'c', output: 'one', exitStatus }],
      [{ terminalId: 'c', output: 'two', exitStatus }],
    ]);
  });

  it('decodes version 2’s terminal output, wherever its bytes are cut', () => {
    const bytes = [...Buffer.from('né😀')].map((byte) => ({
      sessionUpdate: 'terminal_output_chunk',
      terminalId: 't',
      data: Buffer.of(byte).toString('base64'),
    }));
    const shown = change({ content: [{ type: 'terminal', terminalId: 't' }] });
    const snapshot = {
      sessionUpdate: 'terminal_update',
      terminalId: 't',
      output: { data: 'aGk=' },
    };
    expect(fold(...bytes.slice(0, 2), shown, ...bytes.slice(2))[0].terminals[0].output).toBe(
      'né😀',
    );
    expect(fold(shown, ...bytes, snapshot)[0].terminals[0].output).toBe('hi');
  });

  it('keeps the end of an endless output', () => {
    const output = (data: string) => change({ _meta: { terminal_output: { data } } });
    const [call] = fold(...Array(20).fill(output('x'.repeat(2 ** 20))), output('end'));
    const [{ output: kept, truncated }] = call.terminals;
    expect([kept.slice(-4), kept.length < 2 ** 23, truncated]).toEqual(['xend', true, true]);
  });
});

describe('plans and turn ends', () => {
  it('replaces a plan within its turn only', () => {
    const plan = (content: string) => ({ sessionUpdate: 'plan', entries: [{ content }] });
    const entries = fold(plan('a'), agent('x'), plan('b'), end(), plan('c'));
    expect(entries.map(({ entries }) => entries?.[0].content)).toEqual([
      'b',
      undefined,
      undefined,
      'c',
    ]);
  });

  it('empties a removed plan, and ignores the removal of an unknown one', () => {
    const plan = {
      sessionUpdate: 'plan_update',
      plan: { type: 'items', planId: 'p', entries: [{}] },
    };
    const removed = (planId: string) => ({ sessionUpdate: 'plan_removed', planId });
    expect(fold(plan, removed('p'), removed('q'))).toEqual([
      { type: 'plan', planId: 'p', entries: [] },
    ]);
  });

  it('takes the end of a version 1 turn, which is no update', () => {
    const transcript = new Transcript();
    transcript.apply(start());
    transcript.endTurn({ error: { code: -32603, message: 'Broke' } });
    transcript.endTurn({ stopReason: 'refusal' });
    expect(transcript.entries).toMatchObject([
      { status: 'cancelled' },
      { type: 'turn_end', stopReason: 'error', error: { message: 'Broke' } },
      { type: 'turn_end', stopReason: 'refusal' },
    ]);
  });

  it('keeps a failure’s error as JSON, and counts a repeated idle state once', () => {
    const failed = end('error', { error: Object.assign(new Error('Broke'), { code: -32603 }) });
    expect(fold(state('idle'), user('q'), failed, failed, state('running'), state('idle'))).toEqual(
      [
        expect.anything(),
        { type: 'turn_end', stopReason: 'error', error: { code: -32603, message: 'Broke' } },
        { type: 'turn_end' },
      ],
    );
  });
});

describe('any run of updates', () => {
  const seeded = { seed: 12, numRuns: 200 };
  const id = fc.constantFrom('1', '2', '3');
  const status = fc.constantFrom(undefined, null, 'in_progress', 'completed', 'failed');
  const fields = fc.record({ toolCallId: id, status, title: fc.option(fc.string()) });
  const updates = fc.array(
    fc.oneof(
      fc
        .tuple(
          fc.constantFrom(user, agent, thought),
          fc.string(),
          fc.option(id, { nil: undefined }),
        )
        .map(([voice, words, messageId]) => voice(words, messageId)),
      fields.map(start),
      fields.map(change),
      id.map((toolCallId) => ({
        sessionUpdate: 'tool_call_content_chunk',
        toolCallId,
        content: { type: 'content', content: text('out') },
      })),
      id.map((toolCallId) => change({ toolCallId, _meta: { terminal_output: { data: 'x' } } })),
      fc.constantFrom(end(), end('cancelled'), state('running'), { sessionUpdate: '_unknown' }),
    ) as fc.Arbitrary<any>,
    { maxLength: 60, size: 'max' },
  );

  it('gives plain JSON, and changes neither its input nor an earlier snapshot', () => {
    fc.assert(
      fc.property(updates, (all) => {
        const input = JSON.stringify(all);
        const transcript = new Transcript();
        const snapshots = all.map((update) => {
          transcript.apply(update);
          return [[...transcript.entries], JSON.stringify(transcript.entries)] as const;
        });
        for (const [entries, json] of snapshots) expect(JSON.stringify(entries)).toBe(json);
        expect(JSON.parse(JSON.stringify(transcript.entries))).toStrictEqual(fold(...all));
        expect(JSON.stringify(all)).toBe(input);
      }),
      seeded,
    );
  });

  it('gives the same entries however the agent’s text is cut', () => {
    const cut = (update: any) =>
      update.sessionUpdate.startsWith('agent_')
        ? ['', ...update.content.text].map((part) => ({ ...update, content: text(part) }))
        : [update];
    fc.assert(
      fc.property(updates, (all) => {
        expect(fold(...all.flatMap(cut))).toEqual(fold(...all));
      }),
      seeded,
    );
  });

  it('joins thousands of chunks in order', () => {
    const parts = Array.from({ length: 5000 }, (_, index) => `${index} `);
    expect(textsIn(fold(...parts.map((part) => agent(part))))).toEqual([parts.join('')]);
  });
});

it('keeps a compaction in the place of its first update', () => {
  const update = (fields) => ({ sessionUpdate: 'compaction_update', compactionId: 'k', ...fields });
  const part = { sessionUpdate: 'compaction_summary_chunk', compactionId: 'k', content: text('a') };
  const entry = { type: 'compaction', compactionId: 'k' };
  const failed = [part, agent('Hi'), update({ status: 'failed', error: 'No room' })];
  expect(fold(...failed)[0]).toEqual({
    ...entry,
    status: 'failed',
    summary: [text('a')],
    error: 'No room',
  });
  const done = update({ status: 'completed', summary: [text('b')], error: null });
  expect(fold(...failed, done)[0]).toEqual({ ...entry, status: 'completed', summary: [text('b')] });
});

describe('a rewind', () => {
  const rewind = (messageId: string, count = 1) => ({
    sessionUpdate: 'session_info_update',
    _meta: { 'nestjs-acp/rewind': { messageId, count } },
  });
  const plan = { sessionUpdate: 'plan', entries: [] };
  const turn = (id: string) => [user(id, id), plan, start(), agent('Hi', 'a'), end('cancelled')];

  it('leaves what a transcript without those turns has, also when ids come again', () => {
    const taken = [...turn('2'), ...turn('3'), rewind('2', 2)];
    expect(fold(...turn('1'), ...taken, ...turn('2'))).toEqual(fold(...turn('1'), ...turn('2')));
  });

  it('counts user messages where it has no ids', () => {
    const unnamed = ['1', '2', '3'].flatMap((words) => [user(words), end()]);
    expect(textsIn(fold(...unnamed, rewind('x', 2)))).toEqual(['1', undefined]);
    expect(fold(agent('the rest of an answer'), ...unnamed, rewind('x', 4))).toEqual([]);
  });
});

it('keeps the time at which an entry began, and the tokens of a turn', () => {
  const transcript = new Transcript();
  const usage = { inputTokens: 1, outputTokens: 2, totalTokens: 3 };
  const plan = { sessionUpdate: 'plan', entries: [] };
  const updates = [
    agent('a'),
    agent('b'),
    plan,
    start(),
    plan,
    change(),
    end('end_turn', { usage }),
  ];
  updates.forEach((update, index) => transcript.apply(update, `t${index}`));
  expect(transcript.entries).toMatchObject([
    { at: 't0' },
    { at: 't2' },
    { at: 't3' },
    { at: 't6', usage },
  ]);
});
