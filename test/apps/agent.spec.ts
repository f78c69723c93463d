import { marked } from 'marked';
import { memoryStore } from 'nestjs-acp';
import { restartTurns } from 'nestjs-acp/testing';
import { describe, expect, it } from 'vitest';
import { AssistantAgent } from '../../apps/agent/src/assistant.agent.js';
import { CommandsService } from '../../apps/agent/src/commands/commands.service.js';
import { converse } from '../support/app.js';
import { choose, never, Peer, streamTo } from '../support/peer.js';
import { runApp, startService } from './support.js';

async function connect(over) {
  const service = runApp('agent', over === 'stdio' ? ['--stdio'] : []);
  const peer = await (over === 'stdio'
    ? service.connect()
    : Peer.open(streamTo(`${over}://${await service.address()}/acp`)));
  return { service, peer, sessionId: await peer.newSession() };
}

const inProcess = (client?) =>
  converse([AssistantAgent, CommandsService], {
    client,
    acp: { sessions: { store: memoryStore(), anonymous: true } },
  });

describe.each(['stdio', 'ws', 'http'])('the agent service over %s', (over) => {
  it('holds a conversation with a permission, a write, a terminal and a cancel', async () => {
    const { peer, sessionId } = await connect(over);
    expect(await peer.ask(sessionId, 'hello')).toBe('Echo: hello');
    expect(peer.updates('agent_message_chunk')).toHaveLength(1);
    const [{ availableCommands }] = peer.updates('available_commands_update');
    expect(availableCommands.map(({ name }) => name).join()).toBe(
      'read,write,run,plan,sleep,stream',
    );

    await peer.prompt(sessionId, '/write notes/a.txt two  words\nand a line');
    const newText = 'two  words\nand a line';
    expect(peer.files.get('/work/notes/a.txt')).toBe(newText);
    expect(peer.calls('session/request_permission')[0].toolCall.content).toEqual([
      { type: 'diff', path: '/work/notes/a.txt', newText },
    ]);
    expect(await peer.ask(sessionId, '/read notes/a.txt')).toContain(newText);

    expect(await peer.ask(sessionId, '/run grep "a b" $HOME')).toContain('the output');
    expect(peer.calls('terminal/create')).toMatchObject([
      { command: 'grep', args: ['a b', '$HOME'], cwd: '/work' },
    ]);
    expect(peer.calls('terminal/release')).toHaveLength(1);

    const sleeping = peer.prompt(sessionId, '/sleep 99999999999');
    await peer.cancel(sessionId);
    expect(await sleeping).toEqual({ stopReason: 'cancelled' });
  });

  it('streams exactly N chunks of 32 bytes, and stops a long stream on cancel', async () => {
    const { peer, sessionId } = await connect(over);
    await peer.prompt(sessionId, '/stream 2000');
    const sizes = peer
      .updates('agent_message_chunk')
      .map(({ content }) => Buffer.byteLength(content.text));
    expect(sizes).toEqual(Array(2000).fill(32));

    const streaming = peer.prompt(sessionId, '/stream 100000000');
    await expect.poll(() => peer.wire.length).toBeGreaterThan(2100);
    await peer.cancel(sessionId);
    expect(await streaming).toEqual({ stopReason: 'cancelled' });
  });
});

describe("the agent service's commands", () => {
  it('does nothing that was refused, and asks nothing in the auto mode', async () => {
    const handlers = { 'session/request_permission': choose('reject_once') };
    const { peer, sessionId } = await inProcess({ handlers });
    expect(await peer.ask(sessionId, '/write a b')).toBe('/write was not allowed.');
    expect(await peer.ask(sessionId, '/run ls')).toBe('/run was not allowed.');
    expect([peer.files.size, peer.calls('terminal/create').length]).toEqual([0, 0]);

    await peer.request('session/set_mode', { sessionId, modeId: 'auto' });
    await peer.prompt(sessionId, '/write "a b" c');
    expect(peer.files.get('/work/a b')).toBe('c');
    expect(peer.calls('session/request_permission')).toHaveLength(2);
  });

  it('shows the old text in the diff, numbers lines on request, and works through a plan', async () => {
    const { peer, sessionId } = await inProcess();
    peer.files.set('/work/a', 'one\n```\n');
    await peer.request('session/set_config_option', {
      sessionId,
      configId: 'listing',
      value: 'numbered',
    });
    expect(await peer.ask(sessionId, '  /read a \r\n')).toBe('````\n1  one\n2  ```\n````\n');
    await peer.prompt(sessionId, '/write a new');
    expect(peer.calls('session/request_permission')[0].toolCall.content[0].oldText).toBe(
      'one\n```\n',
    );
    await peer.prompt(sessionId, '/plan');
    const statuses = peer
      .updates('plan')
      .map(({ entries }) => entries.map(({ status }) => status[0]).join(''));
    expect(statuses).toEqual(['ppp', 'ipp', 'cip', 'cci', 'ccc']);
  });

  it.each([
    ['fails to read', { handlers: { 'fs/read_text_file': () => Promise.reject(new Error('no')) } }],
    ["can't read", { capabilities: { fs: { writeTextFile: true } } }],
  ])('shows a diff with no old text, and a warning, when the client %s', async (_, options) => {
    const { peer, sessionId } = await inProcess(options);
    await peer.prompt(sessionId, '/write a new');
    expect(peer.calls('session/request_permission')[0].toolCall.content).toEqual([
      { type: 'diff', path: '/work/a', newText: 'new' },
      { type: 'content', content: { type: 'text', text: expect.stringContaining('replaces') } },
    ]);
    expect(peer.files.get('/work/a')).toBe('new');
  });

  it('offers each client the commands that it can run, also in a session that another made', async () => {
    const service = await startService('agent');
    const sessionId = await (await service.open()).newSession();
    const peer = await service.open({ capabilities: { fs: { readTextFile: true } } });
    const offered = () =>
      peer
        .updates('available_commands_update')
        .at(-1)
        ?.availableCommands.map(({ name }) => name)
        .join();
    await peer.load(sessionId);
    await expect.poll(offered).toBe('read,plan,sleep,stream');
    await peer.newSession();
    await peer.ask(sessionId, 'hi');
    expect(offered()).toBe('read,plan,sleep,stream');
  });

  it('go on after a kill: a stream where it stopped, and a command not at all', async () => {
    const { app, peer, sessionId } = await inProcess({
      handlers: { 'terminal/wait_for_exit': never },
    });
    const run = peer.ask(sessionId, '/run pay');
    await expect.poll(() => peer.calls('terminal/wait_for_exit')).toHaveLength(1);
    await restartTurns(app, { crash: true });
    expect(await run).toBe('/run was cut off by a restart, and may have taken effect.');

    const stream = peer.ask(sessionId, '/stream 30000');
    await expect.poll(() => peer.text()).toContain('.1\n');
    await restartTurns(app, { crash: true });
    const numbers = (await stream)
      .trim()
      .split('\n')
      .map((line) => Number(line.replaceAll('.', '')));
    expect([numbers.length, numbers.every((it, index) => it === index)]).toEqual([30_000, true]);
  });

  it('keeps a path from being read as Markdown', async () => {
    const { peer, sessionId } = await inProcess();
    const shown = async (prompt) => marked.parseInline(await peer.ask(sessionId, prompt));
    expect(await shown('/write __init__.py a')).toBe('Wrote <code>__init__.py</code>.');
    expect(await shown('/write `*a*`<b> a')).toBe('Wrote <code>`*a*`&lt;b&gt;</code>.');
    expect(await shown('/write a.txt a')).toBe('Wrote a.txt.');
    expect(await shown('/read __main__.py')).toContain('<code>/work/__main__.py</code>');
  });

  it('explains a wrong command, a missing file and a missing capability', async () => {
    const { peer, sessionId } = await inProcess({
      capabilities: { fs: { readTextFile: true } },
    });
    expect(await peer.ask(sessionId, '/sleep soon')).toBe('Usage: /sleep MS');
    expect(await peer.ask(sessionId, '/constructor')).toBe('Echo: /constructor');
    expect(await peer.ask(sessionId, '/read nothing')).toContain('not found: /work/nothing');
    expect(await peer.ask(sessionId, '/run ls')).toContain(
      'did not advertise the capability "terminal"',
    );
    const blocks = Array.from({ length: 1001 }, () => ({ type: 'text', text: 'a' }));
    await expect(peer.prompt(sessionId, blocks)).rejects.toMatchObject({ code: 413 });
  });
});

describe("the agent service's settings", () => {
  it.each([
    [{ ACP_TOKENS: 'alice:a,secret' }, 'ACP_TOKENS: entry 2'],
    [{ ACP_STORE: import.meta.dirname }, 'ACP_STORE: '],
  ])('stops on %j', async (env, named) => {
    const { exited, output } = runApp('agent', [], env);
    expect(await exited).toEqual({ code: 1, signal: null });
    expect(output.stderr).toContain(named);
    expect(output.stderr).not.toContain('secret');
  });

  it('warns of a key with no model', async () => {
    const service = runApp('agent', [], { MODEL_API_KEY: 'secret' });
    await service.address();
    await expect.poll(() => service.output.stderr).toContain('MODEL_API_KEY is set, but MODEL_URL');
  });

  it('takes only its tokens, and answers running turns on SIGTERM', async () => {
    const service = runApp('agent', [], { ACP_TOKENS: ' alice:s3:cret , bob:other' });
    const address = await service.address();
    const open = (over, token) =>
      Peer.open(
        streamTo(`${over}://${address}/acp`, { headers: { authorization: `Bearer ${token}` } }),
        {
          handlers: { 'session/request_permission': never },
        },
      );
    await expect(open('http', 's3')).rejects.toThrow('401');
    await expect(open('ws', '')).rejects.toThrow();

    const peers = [await open('ws', 's3:cret'), await open('http', 'other')];
    const turns = [];
    for (const peer of peers) {
      turns.push(peer.prompt(await peer.newSession(), '/plan'));
      await expect.poll(() => peer.updates('plan').length).toBeGreaterThan(0);
    }
    service.child.kill('SIGTERM');
    expect(await Promise.all(turns)).toEqual([
      { stopReason: 'end_turn' },
      { stopReason: 'end_turn' },
    ]);
    await service.exited;
    expect(service.output.stdout + service.output.stderr).not.toMatch(/s3:cret|ERROR/);
  });
});
