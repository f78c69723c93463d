import { AcpCapabilityError, AcpConnectionError, allowKinds } from 'nestjs-acp';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { connect, cwd, gate, never, open, OPTIONS, rawAgent, selected, textOf } from './support.js';
import { idle, openV2, problemWith, said, state, text, turnOf, v2Agent } from './v2-agent.js';

const both = { protocolVersions: [1, 2] };
const user = (words, messageId) => said(words, messageId, 'user_message_chunk');
const call = (fields) => ({ sessionUpdate: 'tool_call_update', toolCallId: 't', ...fields });

describe('the version', () => {
  it('is 1 with an agent that has only that, which gets its capabilities', async () => {
    const { agent, client, session } = await open('websocket', both);
    expect([client.agent.protocolVersion, (await session.prompt('x')).text]).toEqual([
      1,
      'Echo: x',
    ]);
    expect(agent.calls('initialize')).toMatchObject([
      { params: { protocolVersion: 2, clientCapabilities: { terminal: false } } },
    ]);
  });

  it.each([
    [
      'refuses 2',
      (version) => (version === 2 ? Promise.reject({ code: -32602, message: 'No' }) : 1),
    ],
    ['echoes whatever it is sent', (version) => version],
  ])('is 1 with such an agent that %s', async (_name, answer) => {
    const agent = await rawAgent({
      initialize: async ({ protocolVersion }) => ({
        protocolVersion: await answer(protocolVersion),
      }),
    });
    expect((await connect(agent.transport, both)).agent.protocolVersion).toBe(1);
    expect(problemWith('initialize', agent.calls('initialize')[0])).toBeUndefined();
  });

  it('has to be one of those that were offered', async () => {
    const [one, two] = [await rawAgent({}), await v2Agent('websocket')];
    await expect(connect(one.transport, { protocolVersions: [2] })).rejects.toThrow(
      'the agent speaks protocol version 1, and not 2',
    );
    await expect(connect(two.transport)).rejects.toThrow(/protocol version/i);
    await expect(connect(one.transport, { protocolVersions: [3] })).rejects.toThrow('[1, 2]');
  });

  it('2 is not loaded unless it is offered', async () => {
    const { transport } = await rawAgent({});
    const hook = `export const resolve = (name, context, next) => {
      if (name.includes('experimental/v2')) throw new Error('version 2 was loaded');
      return next(name, context);
    }`;
    const program = `
      import { register } from 'node:module';
      register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
      const { AcpClient } = await import('nestjs-acp');
      const builder = () => AcpClient.builder().withTransport(${JSON.stringify(transport)});
      await (await builder().build()).close();
      console.log(await builder().protocolVersions([1, 2]).build().catch((error) => error.message));`;
    const args = ['--input-type=module', '-e', program];
    expect((await promisify(execFile)(process.execPath, args)).stdout).toContain('2 was loaded');
  });
});

describe.each(['websocket', 'http'])('an SDK agent of version 2 over %s', (kind) => {
  it('runs turns whose results and updates are those of version 1', async () => {
    const { client, session, updates } = await openV2(kind);
    expect(client.agent).toMatchObject({ protocolVersion: 2, agentInfo: { name: 'two' } });
    const results = await Promise.all([session.prompt('a'), session.prompt('b')]);
    const rest = { stopReason: 'end_turn', toolCalls: [], plan: [] };
    expect(results).toEqual(
      ['Echo: a', 'Echo: b'].map((text) => ({ ...rest, text, messages: [text] })),
    );
    expect([updates.map(textOf), client.logs]).toEqual([['Echo: a', 'Echo: b'], []]);
    await expect(
      session.prompt({ type: 'audio', data: '', mimeType: 'audio/wav' }),
    ).rejects.toThrow(AcpCapabilityError);
    await expect(session.prompt([])).rejects.toMatchObject({ code: -32602 });
  });

  it('replays on a load, and not on a resume or a restore', async () => {
    const { agent, client, session, updates } = await openV2(kind);
    await session.setMode('code');
    await session.prompt('a');
    agent.cut();
    await expect.poll(() => client.state).toBe('disconnected');
    await session.prompt('b');
    expect(session.modes.currentModeId).toBe('code');
    expect(agent.calls('session/set_config_option')).toHaveLength(2);
    await client.resumeSession({ sessionId: 's', cwd });
    expect(updates.splice(0).map(textOf)).toEqual(['Echo: a', 'Echo: b']);
    await client.loadSession({ sessionId: 's', cwd });
    expect(updates.map(textOf)).toEqual(['a', 'Echo: a', 'b', 'Echo: b']);
    expect((await session.prompt('c')).text).toBe('Echo: c');
  });

  it('is cancelled, with its question', async () => {
    const asked = gate();
    const work = async ({ update, ask, cancelled }) => {
      await update(call({ title: 'Run', status: 'in_progress' }));
      const [{ outcome }] = await Promise.all([
        ask({ title: 'Run?', options: OPTIONS }),
        cancelled,
      ]);
      await update(said(outcome.outcome));
      return idle('cancelled');
    };
    const { session } = await openV2(
      kind,
      { work },
      { onPermission: () => (asked.open(), never()) },
    );
    const turn = session.prompt('go');
    await asked.opened;
    turn.cancel();
    expect(await turn).toMatchObject({
      stopReason: 'cancelled',
      text: 'cancelled',
      toolCalls: [{ title: 'Run', status: 'cancelled' }],
    });
  });
});

describe('in version 2', () => {
  it('signing in, settings, commands and stored sessions work as in version 1', async () => {
    const { agent, client, session } = await openV2(
      'websocket',
      { needsAuth: true },
      { auth: 'key' },
    );
    expect(session.commands).toEqual([
      { name: 'plan', description: 'Plans', input: { hint: 'goal' } },
    ]);
    expect(session.modes.availableModes.map(({ id }) => id)).toEqual(['ask', 'code']);
    expect(await session.setConfigOption('fast', true)).toMatchObject([
      { id: 'preset', options: [{ group: 'all' }] },
      { id: 'fast', currentValue: true },
    ]);
    await session.setConfigOption('preset', 'code');
    expect(session.modes.currentModeId).toBe('code');
    expect(await session.rename(' Plans ')).toBe('Plans');
    expect(await client.listSessions()).toEqual([{ sessionId: 's', cwd }]);
    await client.deleteSession(session.id);
    const mcpServers = [{ name: 'm', command: '/bin/m', args: [], env: [] }];
    await client.newSession({ cwd, mcpServers });
    await client.logout();
    expect(agent.calls('session/new').at(-1).mcpServers).toMatchObject([{ type: 'stdio' }]);
    expect(
      ['auth/login', 'session/close', 'auth/logout'].map((it) => agent.calls(it).length),
    ).toEqual([1, 1, 1]);
  });

  it('a failed turn rejects with its error, and an odd stop reason is kept', async () => {
    const error = { code: 429, message: 'Quota', data: { retry: 1 } };
    const ends = [idle('error', { error }), idle('error'), idle('_paused'), state('idle')];
    const { session } = await openV2('websocket', { work: () => ends.shift() });
    await expect(session.prompt('x')).rejects.toMatchObject(error);
    await expect(session.prompt('x')).rejects.toMatchObject({ code: -32603 });
    expect((await session.prompt('x')).stopReason).toBe('_paused');
    expect((await session.prompt('x')).stopReason).toBe('end_turn');
  });

  it('a turn fails when its connection is cut, and ends when its session is closed', async () => {
    const work = ({ update }) => update(said('a')).then(never);
    const { agent, session } = await openV2('websocket', { work });
    const cut = session.prompt('x');
    await firstValueFrom(cut.updates$);
    agent.cut();
    await expect(cut).rejects.toBeInstanceOf(AcpConnectionError);
    const closed = session.prompt('y');
    await firstValueFrom(closed.updates$);
    await session.close();
    expect((await closed).stopReason).toBe('cancelled');
  });

  it('a permission request has a tool call, whatever its subject', async () => {
    const [seen, answers] = [[], []];
    const subjects = [
      { type: 'tool_call', toolCall: { toolCallId: 't' } },
      { type: 'command', command: 'ls', cwd },
      { type: '_other', what: 1 },
    ];
    const work = async ({ update, ask }) => {
      await update(call({ title: 'Read', kind: 'read' }));
      for (const subject of subjects)
        answers.push(await ask({ title: 'May I?', subject, options: OPTIONS }));
    };
    const { session } = await openV2('websocket', { work });
    const onPermission = (request, context) => {
      seen.push({ ...context.toolCall, subject: request.subject });
      return allowKinds('read')(request, context);
    };
    await session.prompt('go', { onPermission });
    expect(answers).toEqual(['yes', 'no', 'no'].map(selected));
    expect(seen).toMatchObject([
      { title: 'Read', kind: 'read' },
      { title: 'May I?', kind: 'execute', rawInput: { command: 'ls' } },
      { title: 'May I?', subject: subjects[2] },
    ]);
  });
});

describe("a turn among other clients' turns", () => {
  // libs/acp/src/client/wire/v2/turn-tracker.spec.ts has the other orders.
  it('gets its own result behind one with the same text', async () => {
    const onPrompt = async ({ update, messageId }) => {
      for (const id of ['theirs', messageId]) {
        for (const each of [user('go', id), state('running'), said(`to ${id}`, `to ${id}`), idle()])
          await update(each);
      }
      return { messageId };
    };
    const { session } = await openV2('websocket', { onPrompt });
    expect(await session.prompt('go')).toMatchObject({ text: 'to user-1', stopReason: 'end_turn' });
  });

  it('ends as cancelled when a cancel came before it was inserted', async () => {
    const { RequestError } = await import('@agentclientprotocol/sdk/experimental/v2');
    const onPrompt = () => Promise.reject(RequestError.requestCancelled());
    const { session } = await openV2('websocket', { onPrompt });
    expect((await session.prompt('go')).stopReason).toBe('cancelled');
  });
});

describe("version 2's updates", () => {
  const whole = (content, messageId = 'a') => ({
    sessionUpdate: 'agent_message',
    messageId,
    content,
  });

  it('give a whole message as the chunks that it adds', async () => {
    const sent = [
      whole([]),
      said('He'),
      whole([text('Hello')]),
      whole([text('Hello')]),
      whole(undefined),
    ];
    const { text: all, updates } = await turnOf(...sent, whole([text('!')], 'b'));
    expect([all, updates.map(textOf)]).toEqual(['Hello!', ['He', 'llo', '!']]);
  });

  it('apply a rewritten or cleared message to the result', async () => {
    const rewrite = whole([text('Final')]);
    const result = await turnOf(
      said('Draft'),
      said('Oops', 'b'),
      rewrite,
      said('.'),
      whole(null, 'b'),
    );
    expect(result).toMatchObject({ text: 'Final.', messages: ['Final.'] });
    expect(result.updates[2]).toEqual({ sessionUpdate: 'unknown', raw: rewrite });
  });

  it('add up to tool calls, with streamed content and resets', async () => {
    const item = (words) => ({ type: 'content', content: text(words) });
    const append = (words) => ({
      ...call({ content: item(words) }),
      sessionUpdate: 'tool_call_content_chunk',
    });
    const many = Array.from({ length: 200 }, (_, i) => `${i} `);
    const { toolCalls, updates } = await turnOf(
      call({ title: 'Read', kind: '_peek', locations: [{ path: '/a' }], content: [item('old')] }),
      call({ content: null, locations: null }),
      ...many.map(append),
      call({ status: 'completed' }),
    );
    expect(updates.slice(0, 2).map((it) => it.sessionUpdate)).toEqual([
      'tool_call',
      'tool_call_update',
    ]);
    expect(toolCalls).toMatchObject([
      { title: 'Read', kind: '_peek', status: 'completed', locations: [] },
    ]);
    expect(toolCalls[0].content.map(textOf).join('')).toBe(many.join(''));
    expect(toolCalls[0].content).toHaveLength(64);
  });

  it("give a terminal's output to the call that shows it", async () => {
    const bytes = Buffer.from('é1\né2\n');
    const data = (from, to) => bytes.subarray(from, to).toString('base64');
    const terminal = (sessionUpdate, fields) => ({ sessionUpdate, terminalId: 'x', ...fields });
    const { toolCalls, updates } = await turnOf(
      terminal('terminal_output_chunk', { data: data(0, 1) }),
      terminal('terminal_output_chunk', { data: data(1, 4) }),
      call({ title: 'ls', content: [{ type: 'terminal', terminalId: 'x' }] }),
      terminal('terminal_update', { output: { data: data(0, 8) }, exitStatus: { exitCode: 2 } }),
    );
    expect(toolCalls[0].terminals).toEqual([
      { terminalId: 'x', output: 'é1\né2\n', exitStatus: { exitCode: 2, signal: null } },
    ]);
    expect(updates[0]._meta).toEqual({ terminal_info: { terminal_id: 'x' } });
  });

  it("give each file of a diff its hunks' old and new text", async () => {
    const edit =
      'diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n--- two\n+2\n\\ No newline at end of file\n';
    const add =
      'diff --git a/b/a.txt b/b/a.txt\n--- /dev/null\n+++ b/b/a.txt\n@@ -0,0 +1 @@\n+new\n';
    const changes = [
      { operation: 'add', path: '/repo/b/a.txt' },
      { operation: 'modify', path: '/repo/a.txt' },
      { operation: 'delete', path: '/repo/logo.png' },
    ];
    const patch = { format: 'git_patch', text: edit + add };
    const { toolCalls } = await turnOf(call({ content: [{ type: 'diff', changes, patch }] }));
    expect(toolCalls[0].content).toMatchObject([
      { path: '/repo/b/a.txt', oldText: null, newText: 'new\n', patch: { text: add } },
      { path: '/repo/a.txt', oldText: 'one\n-- two\n', newText: 'one\n2' },
      { path: '/repo/logo.png', newText: '', changes: [changes[2]] },
    ]);
  });

  it('keep plans, modes, and kinds and values that are unknown', async () => {
    const entries = [{ content: 'Read', priority: 'high', status: 'cancelled' }];
    const mode = {
      configId: 'm',
      name: 'M',
      category: 'mode',
      type: 'select',
      options: [{ value: 'code', name: 'Code' }],
    };
    const odd = [
      { sessionUpdate: '_hologram', depth: 3 },
      state('_dreaming'),
      { ...said(''), content: { type: '_smell', of: 'rain' } },
    ];
    const { plan, updates, session } = await turnOf(
      ...odd,
      { sessionUpdate: 'plan_update', plan: { type: 'items', planId: 'p', entries } },
      { sessionUpdate: 'config_option_update', configOptions: [{ ...mode, currentValue: 'code' }] },
      { sessionUpdate: 'session_info_update', title: 'Odd' },
    );
    expect(updates.slice(0, 3)).toEqual(odd.map((raw) => ({ sessionUpdate: 'unknown', raw })));
    expect(updates[3]).toEqual({ sessionUpdate: 'plan', entries });
    expect([plan, session.modes.currentModeId, session.title]).toEqual([entries, 'code', 'Odd']);
  });
});
