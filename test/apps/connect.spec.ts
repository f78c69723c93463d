import { AcpAgentBuilder, memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { ask, connect, cwd, listen, script, sdkAgent, selected } from '../client/support.js';
import { v2Agent } from '../client/v2-agent.js';
import { relayTo } from '../sessions/support.js';
import { gate, startApp } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { CLI, runApp, runCli, startService } from './support.js';

async function editorOn(url, { env, args = [], ...options }: any = {}) {
  const command = runApp('cli', ['connect', url, ...args], env);
  return { command, editor: await command.connect(options) };
}

/** A server whose one turn is `work`. */
async function serverWith(work) {
  const agent = new AcpAgentBuilder().onPrompt((_, turn) => work(turn)).build();
  const sessions = { store: memoryStore(), anonymous: true };
  return startApp({ platform: 'express', acp: { agents: { agent }, sessions } });
}

describe.each(['ws', 'http'])('nestjs-acp connect over %s', (over) => {
  it('stands for the remote agent, with files, terminals, modes and stored sessions', async () => {
    const { address } = await startService('agent', [], { ACP_TOKENS: 'alice:a' });
    const url = `${over}://${address}/acp`;
    const env = { ACP_TOKEN: ' a\r\n' };
    const { command, editor } = await editorOn(url, { env });
    expect(editor.initialized.agentInfo.name).toBe('assistant');
    const sessionId = await editor.newSession();
    await editor.prompt(sessionId, '/write a.txt text');
    expect(editor.outline.slice(0, 3)).toEqual(['answer', 'answer', 'available_commands_update']);
    expect(editor.files.get('/work/a.txt')).toBe('text');
    await editor.request('session/set_mode', { sessionId, modeId: 'auto' });
    await editor.request('session/set_config_option', {
      sessionId,
      configId: 'listing',
      value: 'numbered',
    });
    expect(await editor.ask(sessionId, '/read a.txt')).toContain('1  text');
    expect(await editor.ask(sessionId, '/run ls')).toContain('the output');
    expect(editor.calls('session/request_permission')).toHaveLength(1);
    expect(editor.calls('terminal/release')).toHaveLength(1);
    const sleeping = editor.prompt(sessionId, '/sleep 999999');
    await editor.cancel(sessionId);
    expect(await sleeping).toEqual({ stopReason: 'cancelled' });
    expect(JSON.stringify(editor.wire)).not.toContain('nestjs-acp/');
    command.child.stdin.end();
    expect((await command.exited).code).toBe(0);
    expect(command.output.stderr).toBe('');

    const { editor: next } = await editorOn(url, { env, capabilities: {} });
    expect((await next.request('session/list')).sessions).toMatchObject([{ sessionId }]);
    expect((await next.load(sessionId)).modes.currentModeId).toBe('auto');
    expect(next.text()).toBe(editor.text());
    const fork = await next.request('session/fork', { sessionId, cwd: '/work' });
    expect(await next.ask(fork.sessionId, '/run ls')).toContain('did not advertise');
    await next.request('session/close', { sessionId: fork.sessionId });
    await next.request('session/delete', { sessionId });
    await expect(next.load(sessionId)).rejects.toMatchObject({ code: -32002 });
  });

  it('rides out cuts mid-turn: the text comes once and whole, and the prompt runs once', async () => {
    let runs = 0;
    const cut = gate();
    const { address } = await serverWith(async (turn) => {
      runs++;
      await turn.sendMessage('one ');
      await cut;
      await turn.sendMessage('two ');
      return (await turn.askPermission('Go on')) ? 'three' : 'refused';
    });
    const relay = await relayTo(address);
    const { editor } = await editorOn(`${over}://${relay.address}/acp`, {
      handlers: { 'session/request_permission': never },
    });
    const turn = editor.prompt(await editor.newSession(), 'go');
    await expect.poll(() => editor.text()).toBe('one ');
    relay.cut();
    cut.open();
    await expect.poll(() => editor.calls('session/request_permission')).toHaveLength(1);
    editor.handlers['session/request_permission'] = choose('allow_once');
    relay.cut();
    expect(await turn).toEqual({ stopReason: 'end_turn' });
    expect([editor.text(), runs, editor.updates('user_message_chunk')]).toEqual([
      'one two three',
      1,
      [],
    ]);
  });

  it('leaves a turn and its question to the next editor, which can follow and cancel it', async () => {
    const cancelled = gate();
    const { address } = await serverWith(async (turn) => {
      turn.onCancel(cancelled.open);
      await turn.sendMessage('before ');
      await turn.sendMessage((await turn.askPermission('Go on')) ? 'allowed' : 'refused');
      await cancelled;
    });
    const url = `${over}://${address}/acp`;
    const { command, editor } = await editorOn(url, {
      handlers: { 'session/request_permission': never },
    });
    const sessionId = await editor.newSession();
    void editor.prompt(sessionId, 'go');
    await expect.poll(() => editor.calls('session/request_permission')).toHaveLength(1);
    command.child.stdin.end();
    expect((await command.exited).code).toBe(0);

    const { editor: next } = await editorOn(url);
    await next.load(sessionId);
    await expect.poll(() => next.text()).toBe('before allowed');
    await next.cancel(sessionId);
    await cancelled;
  });
});

describe('nestjs-acp connect', () => {
  it('passes on sign-in, custom methods, elicitation and errors of an agent on the SDK', async () => {
    const { transport } = await sdkAgent('websocket', { needsAuth: true });
    const { editor } = await editorOn(transport.url);
    await expect(editor.newSession()).rejects.toMatchObject({ code: -32000 });
    await editor.request('authenticate', { methodId: 'key' });
    const sessionId = await editor.newSession();
    expect(await editor.request('_test/echo', { a: 1 })).toEqual({ a: 1 });
    await expect(editor.request('_test/none')).rejects.toMatchObject({ code: -32601 });
    const form = {
      mode: 'form',
      message: 'Name?',
      requestedSchema: { type: 'object', properties: {} },
    };
    const { _meta } = await editor.prompt(
      sessionId,
      script(['call', '_test/echo', { b: 2 }], ['call', 'elicitation/create', form]),
    );
    expect(_meta.results).toMatchObject([{ b: 2 }, { action: 'accept' }]);
    await expect(
      editor.prompt(sessionId, script(['fail', 429, 'Slow down'])),
    ).rejects.toMatchObject({
      code: 429,
      message: 'Slow down',
    });
  });

  it('passes on methods and kinds of permission that are outside the schema', async () => {
    const { transport } = await sdkAgent('websocket');
    const { editor } = await editorOn(transport.url, {
      handlers: { 'session/request_permission': choose('allow_always') },
    });
    const options = [{ optionId: 'ever', name: 'Ever', kind: 'allow_persistent' }];
    const steps = script(['call', 'cursor/create_plan', { name: 'Plan' }], ask({}, options));
    const { _meta } = await editor.prompt(await editor.newSession(), steps);
    expect(editor.calls('cursor/create_plan')).toMatchObject([{ name: 'Plan' }]);
    expect(_meta.results[1]).toEqual(selected('ever'));
  });

  it.each([
    [1, () => v2Agent('websocket')],
    [2, () => sdkAgent('websocket')],
  ])('lets an editor of version %i use an agent of the other', async (version, start) => {
    const args = [CLI, 'connect', (await start()).transport.url, '--protocol-versions', '1,2'];
    const protocolVersions = [version];
    const editor = await connect({ command: process.execPath, args }, { protocolVersions });
    const session = await editor.newSession({ cwd });
    await session.setMode('code');
    expect([(await session.prompt('hi')).text, session.modes.currentModeId]).toEqual([
      'Echo: hi',
      'code',
    ]);
  });

  it('gives up after --reconnect-timeout, and works again once the server is back', async () => {
    const { address } = await serverWith((turn) => turn.sendMessage(turn.text).then(never));
    const relay = await relayTo(address);
    const { editor } = await editorOn(`ws://${relay.address}/acp`, {
      args: ['--reconnect-timeout', '0.3'],
    });
    const sessionId = await editor.newSession();
    const turn = editor.prompt(sessionId, 'go');
    await expect.poll(() => editor.text()).toBe('go');
    relay.target = (await listen((request) => request.destroy())).address.replace('/acp', '');
    relay.cut();
    await expect(turn).rejects.toThrow('could not be restored');
    relay.target = address;
    expect((await editor.request('session/list')).sessions).toMatchObject([{ sessionId }]);
    await editor.load(sessionId);
    await editor.cancel(sessionId);
  });

  it('tells the editor why it has no agent, and exits with a code for that', async () => {
    const service = await startService('agent', [], { ACP_TOKENS: 'alice:a' });
    const command = runApp('cli', ['connect', service.url], { ACP_TOKEN: 'wrong-token' });
    await expect(command.connect()).rejects.toThrow(/401.*Check ACP_TOKEN/);
    expect((await command.exited).code).toBe(4);
    expect(command.output.stderr).not.toContain('wrong-token');

    const check = () => runCli(['connect', service.url], { env: { ACP_TOKEN: 'a' } });
    expect(await check()).toEqual({ code: 0, stdout: '', stderr: '' });
    await service.stop();
    expect(await check()).toMatchObject({
      code: 3,
      stdout: '',
      stderr: expect.stringContaining('ECONNREFUSED'),
    });
  });
});

it("passes on a follow-up's outcome, and a turn's output", async () => {
  const [end, _meta] = [gate(), { 'nestjs-acp/output': { total: 7 } }];
  const work = async (_, turn) => {
    await turn.sendMessage('Working');
    await end;
    return { stopReason: 'end_turn', _meta } as const;
  };
  const agent = new AcpAgentBuilder().onPrompt(work, { whenBusy: 'steer' }).build();
  const { address } = await startApp({ platform: 'express', acp: { agents: { agent } } });
  const { editor } = await editorOn(`ws://${address}/acp`);
  const sessionId = await editor.newSession();
  const turn = editor.prompt(sessionId, 'one');
  await expect.poll(() => editor.text()).toBe('Working');
  const steered = editor.request('_session/steering', {
    sessionId,
    prompt: [{ type: 'text', text: 'two' }],
    _meta: { steering: { idleBehavior: 'promptRequired' } },
  });
  await editor.newSession();
  end.open();
  expect(await turn).toEqual({ stopReason: 'end_turn', _meta });
  expect(await steered).toMatchObject({ outcome: 'promptRequired' });
});
