import { describe, expect, it } from 'vitest';
import { modesOf, select, serve, withPrompt } from './support.js';

const tool = { sessionUpdate: 'tool_call', toolCallId: 't', title: 'T' };
const step = { content: 'Step', priority: 'low', status: 'pending' };

describe('what an agent sends that does not fit the protocol', () => {
  it.each([
    [
      { sessionUpdate: 'agent_message_chunk', content: 'hi' },
      'update.content: Invalid input: expected object',
    ],
    [
      { sessionUpdate: 'agent_message_chunk', content: { type: 'image', data: '' } },
      'update.content.mimeType',
    ],
    [{ sessionUpdate: 'tool_call', title: 'T' }, 'update.toolCallId'],
    [{ sessionUpdate: 'tool_cal' }, 'update.sessionUpdate: Unknown kind'],
    [{ ...tool, status: 'done' }, 'update.status: Invalid value'],
    [{ ...tool, content: [{ type: 'text', text: 'out' }] }, 'update.content.0: Invalid item'],
    [{ ...tool, content: 'out' }, 'update.content: Invalid value'],
    [{ ...tool, locations: [null] }, 'update.locations.0: Invalid item'],
    [
      { sessionUpdate: 'plan', entries: [step, { ...step, status: 'done' }, step] },
      'update.entries.1: Invalid item',
    ],
    [
      { sessionUpdate: 'available_commands_update', availableCommands: [{ name: 'x' }] },
      'update.availableCommands.0',
    ],
  ])('rejects an update, and names its field (%#)', async (update, cause) => {
    const { peer, sessionId, logs } = await withPrompt((_, turn) =>
      turn.sendUpdate(update).catch(({ message }) => message),
    );
    expect(await peer.ask(sessionId, 'Go')).toContain(cause);
    expect(peer.updates()).toHaveLength(1);
    expect(logs).toEqual([expect.stringContaining(cause)]);
  });

  it('lets an update pass that has empty fields, unknown keys and any raw input', async () => {
    const rawInput = { at: new Date(0), list: [null, 1] };
    const update = { ...tool, kind: undefined, _meta: null, unknown: 1, rawInput };
    const { peer, sessionId } = await withPrompt((_, turn) => turn.sendUpdate(update));
    await peer.prompt(sessionId, 'Go');
    expect(peer.updates()).toEqual([
      { ...tool, _meta: null, rawInput: JSON.parse(JSON.stringify(rawInput)) },
    ]);
  });

  it.each([
    [
      (turn) => turn.execute('ls', { cwd: 'x' }),
      'terminal/create request does not fit the protocol: args',
    ],
    [(turn) => turn.execute('ls', ['-n', 1]), 'args.1'],
    [(turn) => turn.writeFile('a', Buffer.from('a')), 'content: Invalid input: expected string'],
    [(turn) => turn.readFile('a', { line: '1' }), 'line: Invalid input'],
  ])('fails a call before it is sent (%#)', async (call, cause) => {
    const { peer, sessionId } = await withPrompt((_, turn) => call(turn));
    await expect(peer.prompt(sessionId, 'Go')).rejects.toThrow(cause);
    expect(peer.wire.filter(({ method }) => method)).toEqual([]);
  });

  it('takes a question for a no, and logs why', async () => {
    const { peer, sessionId, logs } = await withPrompt(async (_, turn) =>
      String(await turn.askPermission({ title: 'T', kind: 'erase' })),
    );
    expect(await peer.ask(sessionId, 'Go')).toBe('false');
    expect(logs).toEqual([expect.stringContaining('toolCall.kind: Invalid value')]);
  });

  it('leaves an unset variable out of a command', async () => {
    const { peer, sessionId } = await withPrompt(async (_, turn) => {
      await turn.execute('ls', [], { env: { UNSET: undefined, SET: '1' } });
    });
    await peer.prompt(sessionId, 'Go');
    expect(peer.calls('terminal/create')[0].env).toEqual([{ name: 'SET', value: '1' }]);
  });

  it.each([
    [{ modes: ['a'] }, '`modes` must be'],
    [{ modes: { ...modesOf('a'), availableModes: [{ id: 'a' }] } }, '`modes` must be'],
    [
      { configOptions: [select('a', ['x']), select('b', ['x'], { name: undefined })] },
      'configOptions.1',
    ],
  ])('fails a new session (%#)', async (result, cause) => {
    const { peer } = await serve({ onNewSession: () => result });
    await expect(peer.newSession()).rejects.toThrow(cause);
  });

  it.each([{}, null, { sessionId: 's', cwd: 'relative' }])(
    'fails a list with %j',
    async (session) => {
      const { peer } = await serve({ onListSessions: () => ({ sessions: [session] }) });
      await expect(peer.request('session/list')).rejects.toThrow('an absolute `cwd`');
    },
  );
});
