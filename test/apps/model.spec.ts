import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { AcpClient } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { webServer } from '../mcp/support.js';
import { gate } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { scratchFolder } from '../support/process.js';
import { startModel } from './model-server.js';
import { runApp, startService } from './support.js';

const KEY = 'sk-very-secret-key';

const settings = ({ url }) => ({ MODEL_URL: url, MODEL: 'tiny', MODEL_API_KEY: KEY });

async function converse(script, { env, ...options }: any = {}) {
  const model = await startModel(...script);
  const service = await startService('agent', [], { ...settings(model), ...env });
  const peer = await service.open(options);
  return { model, service, peer, sessionId: await peer.newSession() };
}

const said = (request) =>
  request.messages.slice(1).map(({ role, content }) => `${role}: ${content}`);

describe('the agent service with a model', () => {
  it('streams reasoning and text as they come, and keeps its commands', async () => {
    const seen = gate();
    const { model, peer, sessionId } = await converse([
      async (answer) => {
        answer.delta({ reasoning_content: 'Hmm.' }).say('Hel');
        await seen;
        answer.say('lo.').end();
      },
    ]);
    const turn = peer.prompt(sessionId, [
      { type: 'text', text: 'Hi' },
      { type: 'resource', resource: { uri: 'file:///a.txt', text: 'attached' } },
    ]);
    await expect.poll(() => peer.text()).toBe('Hel');
    seen.open();
    expect(await turn).toEqual({ stopReason: 'end_turn' });
    expect(peer.text()).toBe('Hello.');
    expect(peer.updates('agent_thought_chunk')).toMatchObject([{ content: { text: 'Hmm.' } }]);
    expect(await peer.ask(sessionId, '/sleep 1')).toBe('Slept for 1 ms.');
    expect(model.requests).toMatchObject([
      { url: '/v1/chat/completions', model: 'tiny', headers: { authorization: `Bearer ${KEY}` } },
    ]);
    expect(said(model.requests[0])).toEqual([
      'user: Hi\n<attachment uri="file:///a.txt">\nattached\n</attachment>',
    ]);
  });

  it('reads, writes and runs through the client, and remembers it all after a restart', async () => {
    const env = { ACP_STORE: join(scratchFolder(), 'sessions.db') };
    const { model, service, peer, sessionId } = await converse(
      [
        (answer) => answer.say('Looking. ').call('read_file', { path: 'a.txt' }).end('tool_calls'),
        (answer) =>
          answer
            .call('write_file', { path: 'a.txt', content: 'new' })
            .call('run_command', { command: 'ls', args: ['a b'] }, 1)
            .end('tool_calls'),
        (answer) => answer.say('Fixed.').end(),
      ],
      { env },
    );
    peer.files.set('/work/a.txt', 'old');
    expect(await peer.ask(sessionId, 'Fix it')).toBe('Looking. Fixed.');
    expect(peer.files.get('/work/a.txt')).toBe('new');
    expect(peer.calls('session/request_permission').map(({ toolCall }) => toolCall)).toMatchObject([
      { content: [{ type: 'diff', path: '/work/a.txt', oldText: 'old', newText: 'new' }] },
      { title: 'Run ls "a b"' },
    ]);
    const results = ({ messages }) =>
      messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
    const calls = ({ messages }) =>
      messages.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function));
    expect(results(model.requests[2])).toEqual(['old', 'Done.', 'the output\n\n[Exit code 0]']);

    await service.stop('SIGKILL');
    const later = await (await startService('agent', [], { ...settings(model), ...env })).open();
    await later.load(sessionId);
    await later.prompt(sessionId, 'And now?');
    const request = model.requests[3];
    expect(results(request)).toEqual(results(model.requests[2]));
    expect(calls(request)).toEqual(calls(model.requests[2]));
    expect([...said(request).slice(0, 2), ...said(request).slice(-2)]).toEqual([
      'user: Fix it',
      'assistant: Looking. ',
      'assistant: Fixed.',
      'user: And now?',
    ]);
  });

  it("steers, uses the editor's MCP servers on stdio, and keeps a call through a kill", async () => {
    const seen = gate();
    const signature = { extra_content: { google: { thought_signature: 'signed' } } };
    const write = { name: 'write_file', arguments: '{"path":"a","content":"b"}' };
    const model = await startModel(
      (answer) => seen.then(() => answer.call('echo', { text: 'hi' }).end('tool_calls')),
      (answer) =>
        answer
          .delta({ tool_calls: [{ index: 0, id: 'w', function: write, ...signature }] })
          .end('tool_calls'),
      (answer) => answer.say('Back.').end(),
    );
    const env = { ...settings(model), ACP_STORE: join(scratchFolder(), 'sessions.db') };
    const first = runApp('agent', ['--stdio'], env);
    const peer = await first.connect();
    const sessionId = await peer.newSession({ mcpServers: [(await webServer()).at('/mcp')] });
    peer.handlers['session/request_permission'] = (request) =>
      request.toolCall.kind === 'edit' ? never() : choose('allow_once')(request);
    void peer.prompt(sessionId, 'One');
    await expect.poll(() => model.requests).toHaveLength(1);
    const prompt = [{ type: 'text', text: 'And this' }];
    const steering = peer.request('_session/steering', { sessionId, prompt });
    await peer.newSession();
    seen.open();
    expect(await steering).toEqual({ outcome: 'injected' });
    await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(2);
    expect(said(model.requests[1]).slice(-2)).toEqual(['tool: web: hi', 'user: And this']);

    const second = await runApp('agent', ['--stdio'], env).connect();
    await second.load(sessionId);
    await expect.poll(() => second.updates('tool_call')).toHaveLength(2);
    first.child.kill('SIGKILL');
    await expect
      .poll(() => second.ask(sessionId, 'Two').catch(String), { interval: 200 })
      .toBe('Back.');
    expect(model.requests[2].messages.slice(-3)).toMatchObject([
      { tool_calls: [{ id: 'w', ...signature }] },
      { content: 'It was not run.' },
      { content: 'Two' },
    ]);
  });

  it('goes on with a conversation that version 0.1.0 stored', async () => {
    const ACP_STORE = join(scratchFolder(), 'sessions.db');
    copyFileSync(new URL('../fixtures/agent-service-0.1.0.sqlite', import.meta.url), ACP_STORE);
    const model = await startModel((answer) => answer.say('Yes.').end());
    const peer = await runApp('agent', ['--stdio'], { ...settings(model), ACP_STORE }).connect();
    const [{ sessionId }] = (await peer.request('session/list')).sessions;
    await peer.load(sessionId);
    expect(await peer.ask(sessionId, 'Still there?')).toBe('Yes.');
    const calling = (name) => [{ function: { name } }];
    expect(model.requests[0].messages.slice(1)).toMatchObject([
      { role: 'user', content: 'Fix it' },
      { content: 'Looking. ', reasoning_content: 'Hmm.', tool_calls: calling('read_file') },
      { role: 'tool', content: 'old' },
      { reasoning_content: 'Now.', tool_calls: calling('write_file') },
      { role: 'tool', content: 'Done.' },
      { role: 'assistant', content: 'Fixed.' },
      { role: 'user', content: '/read a.txt' },
      { role: 'assistant', content: '```\nold\n```\n' },
      { role: 'user', content: 'Refused' },
      { content: expect.stringContaining('withdrawn') },
      { role: 'user', content: 'Still there?' },
    ]);
  });

  it('remembers for a client of version 2, and answers A2A, when its options say so', async () => {
    const model = await startModel((answer) => answer.say('Hello.').end());
    const options = ['--serve-a2a', '--protocol-versions', '1,2'];
    const { url, address } = await startService('agent', options, settings(model));
    const client = await AcpClient.builder().withTransport({ url }).protocolVersions([2]).build();
    onTestFinished(() => client.close());
    const session = await client.newSession({ cwd: '/work' });
    for (const prompt of ['One', 'Two']) expect((await session.prompt(prompt)).text).toBe('Hello.');
    expect(said(model.requests[1])).toEqual(['user: One', 'assistant: Hello.', 'user: Two']);

    const response = await fetch(`http://${address}/a2a/message:send`, {
      method: 'POST',
      headers: { 'a2a-version': '1.0', 'content-type': 'application/json' },
      body: JSON.stringify({
        message: { messageId: '1', role: 'ROLE_USER', parts: [{ text: 'Hi' }] },
      }),
    });
    expect(await response.text()).toContain('Hello.');
  });

  it('tells the model of a refusal, a missing file and a wrong call, and offers only what the client has', async () => {
    const { model, peer, sessionId } = await converse(
      [
        (answer) =>
          answer
            .call('write_file', { path: 'a', content: 'b' })
            .call('read_file', { path: 'nothing' }, 1)
            .call('read_file', { file: 3 }, 2)
            .call('run_command', { command: 'ls' }, 3)
            .end('tool_calls'),
        (answer) => answer.say('Oh.').end(),
      ],
      {
        capabilities: { fs: { readTextFile: true, writeTextFile: true } },
        handlers: { 'session/request_permission': choose('reject_once') },
      },
    );
    expect(await peer.ask(sessionId, 'Go')).toBe('Oh.');
    expect(peer.files.size).toBe(0);
    expect(model.requests[0].tools.map((tool) => tool.function.name)).toEqual([
      'read_file',
      'write_file',
    ]);
    const results = model.requests[1].messages.filter(({ role }) => role === 'tool');
    expect(Object.fromEntries(results.map((it) => [it.tool_call_id, it.content]))).toEqual({
      call_0: 'Permission was not given.',
      call_1: expect.stringContaining('not found: /work/nothing'),
      call_2: expect.stringContaining('Invalid input'),
      call_3: expect.stringContaining('unavailable tool'),
    });
  });

  it('aborts the call on cancel, and remembers what was said until then', async () => {
    let aborted: Promise<unknown>;
    const { model, service, peer, sessionId } = await converse([
      (answer) => (aborted = once(answer.say('So far').response, 'close')),
      (answer) => answer.say('Next.').end(),
    ]);
    const turn = peer.prompt(sessionId, 'One');
    await expect.poll(() => peer.text()).toBe('So far');
    await peer.cancel(sessionId);
    expect(await turn).toEqual({ stopReason: 'cancelled' });
    await aborted;
    expect(await peer.ask(sessionId, 'Two')).toBe('Next.');
    expect(said(model.requests[1])).toEqual(['user: One', 'assistant: So far', 'user: Two']);
    expect(service.log()).not.toMatch(/WARN|ERROR/);
  });

  it('puts each failure into plain words, without the key, and carries on', async () => {
    let step;
    const { model, service, peer, sessionId } = await converse([(answer) => step(answer)]);
    const failures: [any, RegExp, number?][] = [
      [
        (it) => it.refuse(429, `Slow down, ${KEY}`),
        /rate limit \(HTTP 429\).*Slow down, \[the key]$/,
        429,
      ],
      [
        (it) => it.refuse(401, 'Wrong key sk-very***key'),
        /key is wrong or missing \(HTTP 401\).*Check MODEL_API_KEY\.$/,
        502,
      ],
      [(it) => it.refuse(400, 'Too long'), /refused the request \(HTTP 400\)\. Too long$/],
      [(it) => it.refuse(404, 'No such model'), /Check MODEL_URL and MODEL/, 502],
      [(it) => it.say('Half').response.write('', () => it.response.destroy()), /broke off/],
      [(it) => it.say('Half').response.end(), /broke off/],
      [
        (it) => it.say('Half').response.end(`data: {"error":{"message":"Overloaded ${KEY}"}}\n\n`),
        /overloaded or down.* Overloaded \[the key]$/,
        503,
      ],
    ];
    for (const [failure, message, code = -32603] of failures) {
      step = failure;
      await expect(peer.prompt(sessionId, 'Go')).rejects.toMatchObject({
        code,
        message: expect.stringMatching(message),
      });
    }
    expect(peer.text()).toBe('HalfHalfHalf');

    const asked = model.requests.length;
    step = (it) =>
      model.requests.length === asked + 1 ? it.refuse(429, 'Wait') : it.say('Fine.').end();
    expect(await peer.ask(sessionId, 'Go')).toBe('Fine.');
    expect(JSON.stringify(peer.wire) + service.log()).not.toContain('sk-very');
  });

  it('says so when the endpoint hangs up without an answer', async () => {
    const { peer, sessionId } = await converse([({ response }) => response.destroy()]);
    await expect(peer.prompt(sessionId, 'Go')).rejects.toThrow("The model can't be reached");
  });

  it('names a refused connection, and leaves the address to the log', async () => {
    const closed = createServer().listen(0, '127.0.0.1');
    await once(closed, 'listening');
    const address = `127.0.0.1:${(closed.address() as AddressInfo).port}`;
    const { service, peer, sessionId } = await converse([], {
      env: { MODEL_URL: `http://${address}/v1` },
    });
    closed.close();
    await expect(peer.prompt(sessionId, 'Go')).rejects.toMatchObject({
      message:
        "The model can't be reached (ECONNREFUSED). Try again soon. Check MODEL_URL and MODEL.",
    });
    await expect.poll(service.log).toContain(`ECONNREFUSED ${address}`);
  });

  it("gives the endpoint's reason in whatever shape it comes, bounded and without the key", async () => {
    let step;
    const { service, peer, sessionId } = await converse([(answer) => step(answer)]);
    const failureOf = (...reply) => {
      step = (answer) => answer.send(...reply);
      return peer.prompt(sessionId, 'Go').catch(({ message }) => message);
    };
    for (const body of [
      [{ error: { code: 400, message: 'No tools' } }],
      { error: 'No tools' },
      { object: 'error', message: 'No tools' },
      { error: 'Bad Request', message: 'No tools' },
      { detail: 'No tools' },
      'No tools',
      '<html><title>No tools</title></html>',
    ]) {
      expect(await failureOf(400, body)).toBe('The model refused the request (HTTP 400). No tools');
    }
    const detail = [{ loc: ['body', 'tools'], msg: 'Not permitted' }];
    expect(await failureOf(422, { detail })).toMatch(/422\)\. body\.tools: Not permitted$/);
    expect(await failureOf(403, { error: 'Not sk-very…key, here' })).toMatch(
      /Not \[the key] here$/,
    );
    expect(await failureOf(400, `${'x'.repeat(490)}${KEY}`.repeat(99))).toMatch(/^.{500,560}$/);
    expect(await failureOf(200, '<title>Sign in</title>', 'text/html')).toMatch(
      /no event stream \(text\/html\): check MODEL_URL.* Sign in$/,
    );
    expect(await failureOf(200, { choices: [] })).toContain('no event stream (application/json)');
    expect(await failureOf(200, { error: 'No route' })).toMatch(/No route$/);
    expect(await failureOf(200, 'data: {"error":"Busy"}\n\n', 'text/event-stream')).toBe(
      'The model failed. Busy',
    );
    await failureOf(400, { fault: 'of its own' });
    await failureOf(401, { error: `Expired: ${KEY}` });
    await expect.poll(service.log).toMatch(/of its own.*Expired: \[the key]/s);
    expect(JSON.stringify(peer.wire) + service.log()).not.toContain('sk-very');
  });

  it('says that a key is missing, if none is set', async () => {
    const { peer, sessionId } = await converse([(answer) => answer.refuse(401, 'No')], {
      env: { MODEL_API_KEY: undefined },
    });
    await expect(peer.prompt(sessionId, 'Go')).rejects.toThrow('MODEL_API_KEY is not set');
  });

  it('streams an answer that has the wrong content type', async () => {
    const seen = gate();
    const { peer, sessionId } = await converse([
      async (answer) => {
        answer.response.writeHead(200, { 'content-type': 'text/plain' });
        answer.say('Hel');
        await seen;
        answer.say('lo.').end();
      },
    ]);
    const turn = peer.ask(sessionId, 'Hi');
    await expect.poll(() => peer.text()).toBe('Hel');
    seen.open();
    expect(await turn).toBe('Hello.');
  });

  it("reports the tokens of all of a turn's calls", async () => {
    const usage = { prompt_tokens: 10, completion_tokens: 2 };
    const { model, peer, sessionId } = await converse([
      (answer) => answer.call('read_file', { path: 'a' }).end('tool_calls', usage),
      (answer) => answer.say('Done.').end('stop', usage),
    ]);
    await peer.prompt(sessionId, 'Go');
    expect(model.requests[0].stream_options).toEqual({ include_usage: true });
    expect(JSON.stringify(peer.wire)).toContain(
      '"usage":{"inputTokens":20,"outputTokens":4,"totalTokens":24}',
    );
  });

  it('stops asking for token counts when the endpoint refuses that', async () => {
    const { model, peer, sessionId } = await converse([
      (answer) => answer.refuse(422, 'stream_options: Extra inputs are not permitted'),
      (answer) => answer.say('Fine.').end(),
    ]);
    for (const prompt of ['One', 'Two']) expect(await peer.ask(sessionId, prompt)).toBe('Fine.');
    expect(model.requests.map((request) => 'stream_options' in request)).toEqual([
      true,
      false,
      false,
    ]);
  });

  it('stops at the limits of tokens and of steps', async () => {
    const { model, peer, sessionId } = await converse([
      (answer) => answer.say('Long').end('length'),
      (answer) => answer.call('read_file', { path: 'a' }).end('tool_calls'),
    ]);
    peer.files.set('/work/a', 'a');
    expect(await peer.prompt(sessionId, 'One')).toEqual({ stopReason: 'max_tokens' });
    expect(await peer.prompt(sessionId, 'Two')).toEqual({ stopReason: 'max_turn_requests' });
    expect(model.requests).toHaveLength(51);
  });

  it('keeps a prompt that got no answer apart from the next, as withdrawn and abridged', async () => {
    const { model, peer, sessionId } = await converse([
      (answer) => answer.say('Hello.').end(),
      () => {},
      (answer) => answer.refuse(403, 'Too long'),
      (answer) => answer.say('Fine.').end(),
    ]);
    await peer.prompt(sessionId, 'Hi');
    const cancelled = peer.prompt(sessionId, 'Delete the build folder');
    await expect.poll(() => model.requests).toHaveLength(2);
    await peer.cancel(sessionId);
    await cancelled;
    await expect(peer.prompt(sessionId, 'x'.repeat(30_000))).rejects.toThrow('Too long');
    await peer.prompt(
      sessionId,
      ['One', 'two'].map((text) => ({ type: 'text', text })),
    );
    const withdrawn = expect.stringMatching(/^assistant: .*It is withdrawn/);
    expect(said(model.requests[3])).toEqual([
      'user: Hi',
      'assistant: Hello.',
      'user: Delete the build folder',
      withdrawn,
      `user: ${'x'.repeat(2000)}\n[The rest is left out.]`,
      withdrawn,
      'user: One\ntwo',
    ]);
  });

  it('counts a prompt that got no answer against MODEL_MEMORY', async () => {
    const { model, peer, sessionId } = await converse(
      [(answer) => answer.refuse(403, 'No'), (answer) => answer.say('ok').end()],
      { env: { MODEL_MEMORY: '12' } },
    );
    await expect(peer.prompt(sessionId, 'a refused prompt')).rejects.toThrow('No');
    await peer.prompt(sessionId, 'next');
    expect(said(model.requests[1])).toEqual(['user: next']);
  });

  it('leaves out the oldest exchanges past MODEL_MEMORY, and never the prompt', async () => {
    const { model, peer, sessionId } = await converse([(answer) => answer.say('ok').end()], {
      env: { MODEL_MEMORY: '12' },
    });
    for (const prompt of ['first', 'second', 'last', 'longer than the memory'])
      await peer.prompt(sessionId, prompt);
    expect(model.requests.slice(2).map(said)).toEqual([
      ['user: second', 'assistant: ok', 'user: last'],
      ['user: longer than the memory'],
    ]);
  });

  it.each([
    [{ MODEL: 'tiny' }, 'MODEL_URL must'],
    [{ MODEL_URL: 'http://127.0.0.1:1' }, 'MODEL must'],
    [{ MODEL: 'tiny', MODEL_URL: 'http://me:secret@127.0.0.1:1' }, 'no password'],
    [
      { MODEL: 'tiny', MODEL_URL: 'http://127.0.0.1:1', MODEL_API_KEY: 'a\nsecret' },
      'MODEL_API_KEY',
    ],
  ])('stops on %j', async (env, named) => {
    const { exited, output } = runApp('agent', [], env);
    expect((await exited).code).toBe(1);
    expect(output.stderr).toContain(named);
    expect(output.stderr).not.toContain('secret');
  });
});
