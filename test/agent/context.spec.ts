import { AcpCapabilityError, AcpPermissionError, RequestError } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { choose, never } from '../support/peer.js';
import { withPrompt } from './support.js';

/** Runs `work` in a turn, and gives what it gave or threw. */
async function inTurn(work, client?, acp?) {
  let outcome;
  const started = await withPrompt(
    async (_, turn) => void (outcome = await work(turn).catch((error) => error)),
    { client, ...acp },
  );
  await started.peer.prompt(started.sessionId, 'go');
  return { ...started, outcome };
}

const answering = (method, handler) => ({ handlers: { [method]: handler } });
const toolUpdates = (peer) => peer.updates().filter(({ toolCallId }) => toolCallId);

describe('tool()', () => {
  it('reports a call from pending to completed, with progress, diffs and absolute paths', async () => {
    const { peer, outcome } = await inTurn((turn) =>
      turn.tool(
        {
          title: 'Edit',
          kind: 'edit',
          locations: ['a.ts', { path: '../b.ts', line: 2 }],
          permission: true,
        },
        async (call) => {
          await call.progress('half');
          await call.diff({ path: 'a.ts', newText: 'new' });
          await call.progress('done');
          return 7;
        },
      ),
    );
    const updates = toolUpdates(peer);
    expect(outcome).toBe(7);
    expect(updates.map(({ status }) => status).filter(Boolean)).toEqual([
      'pending',
      'in_progress',
      'completed',
    ]);
    expect(updates[0].locations).toEqual([{ path: '/work/a.ts' }, { path: '/b.ts', line: 2 }]);
    expect(updates.at(-2).content).toEqual([
      { type: 'diff', path: '/work/a.ts', newText: 'new' },
      { type: 'content', content: { type: 'text', text: 'done' } },
    ]);
    expect(peer.outline.slice(2, 4)).toEqual(['tool_call', 'session/request_permission']);
    expect(peer.calls('session/request_permission')[0].toolCall).toMatchObject({
      toolCallId: updates[0].toolCallId,
      title: 'Edit',
    });
  });

  it('fails a call that throws without showing its error, and one that the turn leaves open', async () => {
    const { peer, outcome } = await inTurn(async (turn) => {
      void turn.tool('Forgotten', never);
      return turn.tool('Broken', () => Promise.reject(new Error('secret')));
    });
    expect(outcome.message).toBe('secret');
    expect(toolUpdates(peer).map(({ status }) => status)).toEqual([
      'in_progress',
      'in_progress',
      'failed',
      'failed',
    ]);
    expect(JSON.stringify(peer.wire)).not.toContain('secret');
  });

  it('ends the turn normally when a refusal is left uncaught', async () => {
    const { peer, sessionId } = await withPrompt(
      (_, turn) => turn.tool({ title: 'Delete', permission: true }, () => 'ran'),
      {
        client: answering('session/request_permission', choose('reject_once')),
      },
    );
    expect(await peer.prompt(sessionId, 'go')).toEqual({ stopReason: 'end_turn' });
    expect([peer.text(), toolUpdates(peer).at(-1).status]).toEqual(['', 'failed']);
  });

  it.each([
    ['allow_always', 'ran'],
    ['reject_always', expect.any(AcpPermissionError)],
  ])('remembers %s for its key', async (kind, expected) => {
    const run = (turn, remember) =>
      turn.tool({ title: 'Run', permission: { remember } }, () => 'ran').catch((error) => error);
    const { peer, outcome } = await inTurn(
      async (turn) => [await run(turn, 'a'), await run(turn, 'a'), await run(turn, 'b')],
      answering('session/request_permission', choose(kind)),
    );
    expect(outcome).toEqual([expected, expected, expected]);
    expect(peer.calls('session/request_permission')).toHaveLength(2);
  });
});

describe('questions', () => {
  it.each([
    ['an allow', choose('allow_once'), true],
    ['a reject', choose('reject_once'), false],
    ['a cancel', () => ({ outcome: { outcome: 'cancelled' } }), false],
    [
      'an option that was not offered',
      () => ({ outcome: { outcome: 'selected', optionId: 'allow_always' } }),
      false,
    ],
    ['nonsense', () => ({ outcome: 'allow' }), false],
    ['an error', () => Promise.reject(RequestError.internalError()), false],
  ])('askPermission takes %s', async (_, answer, expected) => {
    const { outcome } = await inTurn(
      (turn) => turn.askPermission('May I?'),
      answering('session/request_permission', answer),
    );
    expect(outcome).toBe(expected);
  });

  it('askChoice gives the choice, and elicit the form or a decline', async () => {
    const { peer, outcome } = await inTurn(
      async (turn) => [
        await turn.askChoice('Which?', ['red', 'green']),
        await turn.elicit({ message: 'Who?', requestedSchema: { type: 'object' } }),
        await turn.elicit({ message: 'Sign in', url: 'https://example.test' }),
      ],
      {
        handlers: {
          'session/request_permission': ({ options }) => ({
            outcome: { outcome: 'selected', optionId: options[1].optionId },
          }),
          'elicitation/create': ({ mode }) =>
            mode === 'url' ? { action: 'decline' } : { action: 'accept', content: { name: 'Ada' } },
        },
      },
    );
    expect(outcome).toEqual([
      'green',
      { action: 'accept', content: { name: 'Ada' } },
      { action: 'decline' },
    ]);
    expect(peer.calls('elicitation/create')[1].elicitationId).toEqual(expect.any(String));
  });
});

describe('files and terminals', () => {
  it('go through the client, with paths in the cwd', async () => {
    const { peer, outcome } = await inTurn(async (turn) => {
      await turn.writeFile('sub/../a.txt', 'text');
      return [
        await turn.readFile('a.txt', { line: 1, limit: 5 }),
        await turn.execute('ls', ['-l'], { cwd: 'sub', env: { A: '1' } }),
      ];
    });
    expect(outcome).toEqual([
      'text',
      { output: 'the output\n', truncated: false, exitCode: 0, signal: null, timedOut: false },
    ]);
    expect(peer.calls('fs/read_text_file')).toMatchObject([
      { path: '/work/a.txt', line: 1, limit: 5 },
    ]);
    expect(peer.calls('terminal/create')).toMatchObject([
      { cwd: '/work/sub', env: [{ name: 'A', value: '1' }] },
    ]);
  });

  it('kill a command that times out, and give its output', async () => {
    let killed;
    const exit = new Promise((resolve) => (killed = () => (resolve({ signal: 'SIGKILL' }), {})));
    const { peer, outcome } = await inTurn((turn) => turn.execute('sleep', [], { timeout: 10 }), {
      handlers: { 'terminal/wait_for_exit': () => exit, 'terminal/kill': killed },
    });
    expect(outcome).toMatchObject({
      timedOut: true,
      signal: 'SIGKILL',
      exitCode: null,
      output: 'the output\n',
    });
    expect(peer.calls('terminal/release')).toHaveLength(1);
  });

  it.each(['terminal/wait_for_exit', 'terminal/output'])(
    'release the terminal when %s fails',
    async (method) => {
      const { peer, outcome } = await inTurn(
        (turn) => turn.execute('ls'),
        answering(method, () => Promise.reject(new RequestError(1, 'Broken'))),
      );
      expect(outcome.message).toBe('Broken');
      expect(peer.outline.slice(-2)).toEqual(['terminal/release', 'answer']);
    },
  );

  it.each(['terminal/create', 'terminal/output'])(
    "name the cause that the SDK's client gives for failing %s",
    async (method) => {
      const { outcome } = await inTurn(
        (turn) => turn.execute('ls'),
        answering(method, () => Promise.reject(new Error('spawn ls ENOENT'))),
      );
      expect(outcome.message).toBe('Internal error: spawn ls ENOENT');
    },
  );

  it.each(['terminal/create', 'terminal/wait_for_exit'])(
    'release the terminal after a cancel during %s',
    async (method) => {
      let answer;
      const { peer, sessionId } = await withPrompt((_, turn) => turn.execute('ls').then(() => {}), {
        client: answering(method, () => new Promise((resolve) => (answer = resolve))),
      });
      const running = peer.prompt(sessionId, 'go');
      await expect.poll(() => answer).toBeDefined();
      await peer.cancel(sessionId);
      expect(await running).toEqual({ stopReason: 'cancelled' });
      answer({ terminalId: 'terminal-1' });
      await expect
        .poll(() => peer.calls('terminal/release'))
        .toEqual([{ sessionId, terminalId: 'terminal-1' }]);
    },
  );

  it('time out after requestTimeout', async () => {
    const { outcome } = await inTurn(
      (turn) => turn.readFile('a'),
      answering('fs/read_text_file', never),
      { requestTimeout: 20 },
    );
    expect(outcome.message).toContain('requestTimeout (20 ms)');
  });
});

describe('capabilities', () => {
  it('keep calls that the client did not advertise from being sent', async () => {
    const { peer, outcome } = await inTurn(
      (turn) =>
        Promise.allSettled([
          turn.readFile('a'),
          turn.writeFile('a', 'b'),
          turn.execute('ls'),
          turn.elicit({ message: 'Who?', requestedSchema: { type: 'object' } }),
          turn.elicit({ message: 'Go', url: 'https://example.test' }),
          turn.connection.request('terminal/kill', { sessionId: 's', terminalId: 't' }),
        ]),
      { capabilities: { elicitation: {} } },
    );
    expect(outcome.every(({ reason }) => reason instanceof AcpCapabilityError)).toBe(true);
    expect(outcome.map(({ reason }) => reason.capability)).toEqual([
      'fs.readTextFile',
      'fs.writeTextFile',
      'terminal',
      'elicitation.form',
      'elicitation.url',
      'terminal',
    ]);
    expect(peer.outline).toEqual(['answer', 'answer', 'answer']);
  });

  it.each([
    [{}, ['plan', 'tool_call']],
    [
      { session: { notices: {}, cursors: {} }, plan: {}, subagents: {} },
      ['notice', 'plan_update', 'plan_removed', 'tool_call'],
    ],
  ])(
    '%j decide which updates a client gets, and in which form',
    async (capabilities: any, expected) => {
      const entries = [{ content: 'a', status: 'pending', priority: 'low' }];
      const { peer, outcome } = await inTurn(
        async (turn) => {
          await turn.sendUpdate({ sessionUpdate: 'notice', severity: 'info', title: 'Hello' });
          await turn.sendUpdate({
            sessionUpdate: 'plan_update',
            plan: { type: 'items', planId: 'p', entries },
          });
          await turn.connection.notify('session/update', {
            sessionId: turn.session.id,
            update: { sessionUpdate: 'plan_removed', planId: 'p' },
          });
          await turn.sendUpdate({
            sessionUpdate: 'tool_call',
            toolCallId: 't',
            title: 'T',
            content: [{ type: 'session', sessionId: 'child' }],
          });
          return turn.capabilities;
        },
        { capabilities },
      );
      expect(peer.outline.slice(2, -1)).toEqual(expected);
      expect(peer.updates('tool_call')[0].content).toHaveLength(capabilities.subagents ? 1 : 0);
      expect(outcome).toMatchObject({
        notices: Boolean(capabilities.plan),
        cursors: Boolean(capabilities.plan),
        terminal: false,
      });
    },
  );

  it('leave extension calls open, and need the underscore', async () => {
    const { outcome } = await inTurn((turn) =>
      Promise.allSettled([
        turn.connection.request('_test/echo', { a: 1 }),
        turn.connection.request('test/echo'),
      ]),
    );
    expect(outcome).toMatchObject([
      { value: { a: 1 } },
      { reason: { message: expect.stringContaining('begin with "_"') } },
    ]);
  });
});
