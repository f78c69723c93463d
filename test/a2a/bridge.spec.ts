import { ContentTypeNotSupportedError, TaskNotFoundError } from '@a2a-js/sdk/errors';
import { AcpModule, memoryStore } from 'nestjs-acp';
import { a2aAgent } from 'nestjs-acp/a2a';
import { describe, expect, it } from 'vitest';
import { serve, startEditor } from './support/editor.js';
import { build, MATRIX, startAgent } from './support/server.js';

const base64 = (text) => Buffer.from(text).toString('base64');
const sent = (agent) => agent.executor.jobs.map(({ context }) => context);

async function bridge(client, options = {}, about = {}) {
  const agents = { travel: a2aAgent(client, about) };
  const app = await serve(AcpModule.forRoot({ websocket: true, agents, ...options }));
  return { app, editor: await startEditor(app.dial()) };
}

async function setup({ transport = 'JSONRPC', ...served } = {}, options = {}) {
  const agent = await startAgent(served);
  const client = await build(agent.builder(transport).clientConfig({ pollInterval: 5 }));
  const { app, editor } = await bridge(client, options);
  return { agent, client, app, editor, session: await editor.open() };
}

describe.each([...MATRIX, { transport: 'JSONRPC', version: '1.0', streaming: false }])(
  '%o',
  (served) => {
    it('keeps one context for each session', async () => {
      const { agent, editor, session } = await setup(served);

      expect(await session.prompt('hi')).toMatchObject({ text: 'Hello there' });
      expect(await session.prompt('x')).toMatchObject({ text: 'Echo: x', stopReason: 'end_turn' });
      await session.prompt('y');
      await (await editor.open()).prompt('z');
      const [first, ...others] = sent(agent).map(({ contextId }) => contextId);
      expect(others.map((id) => id === first)).toEqual([true, true, false]);
    });

    it('ends the turn at a question, and continues the task with the next prompt', async () => {
      const { agent, session } = await setup(served);
      const turns: any[] = [];
      for (const text of ['book', 'somewhere', 'Oslo', 'x']) turns.push(await session.prompt(text));

      expect(turns.map(({ text }) => text)).toEqual([
        'A draft\n\nWhere to?',
        'Where exactly?',
        'Booked Oslo',
        'Echo: x',
      ]);
      expect(new Set(turns.map(({ stopReason }) => stopReason))).toEqual(new Set(['end_turn']));
      const [first, ...others] = sent(agent).map(({ taskId }) => taskId);
      expect(others.map((id) => id === first)).toEqual([true, true, false]);
    });

    it('cancels the task, and goes on in its context', async () => {
      const { agent, editor, session } = await setup(served);
      const turn = session.prompt('slow');
      await expect.poll(() => editor.updates).toHaveLength(2);
      await session.cancel();

      expect(await turn).toMatchObject({
        stopReason: 'cancelled',
        text: 'one ',
        thoughts: 'Thinking',
      });
      expect((await session.prompt('x')).text).toBe('Echo: x');
      const [slow, next] = sent(agent);
      expect(agent.executor.cancelled).toEqual([slow.taskId]);
      expect(next.contextId).toBe(slow.contextId);
    });

    it('gives a failed task as an error with its message', async () => {
      const { agent, session } = await setup(served);
      const error = await session.prompt('fail').catch((e) => e);

      expect(error).toMatchObject({ code: -32603, message: 'The oven is broken' });
      expect(error.data).toEqual({ taskId: sent(agent)[0].taskId });
      expect((await session.prompt('x')).text).toBe('Echo: x');
    });

    it('carries files both ways', async () => {
      const { session } = await setup(served);
      const data = base64([0, 255, 13, 10]);
      const text = '\uFEFFlínea\r\n😀';
      const { blocks } = await session.prompt(
        'mirror',
        { type: 'image', mimeType: 'image/png', data },
        { type: 'audio', mimeType: 'audio/wav', data },
        { type: 'resource', resource: { uri: 'file:///a.md', text } },
        { type: 'resource', resource: { uri: 'file:///a.bin', blob: data } },
        { type: 'resource_link', uri: 'https://example.com/a%20b.pdf?v=1', name: 'a b.pdf' },
      );

      expect(blocks).toMatchObject([
        { type: 'image', mimeType: 'image/png', data },
        { type: 'audio', mimeType: 'audio/wav', data },
        { type: 'resource', resource: { mimeType: 'text/plain', text } },
        { type: 'resource', resource: { mimeType: 'application/octet-stream', blob: data } },
        { type: 'resource_link', uri: 'https://example.com/a%20b.pdf?v=1', name: 'a b.pdf' },
      ]);
    });
  },
);

it("introduces itself by the card, or by what it's told", async () => {
  const { client, editor } = await setup();
  const named = await bridge(client, {}, { name: 'trips', title: 'Trips', version: '3' });

  expect(editor.hello).toMatchObject({
    agentInfo: { name: 'Demo', title: 'Demo', version: '2.1.0' },
    agentCapabilities: { promptCapabilities: { image: true, audio: true, embeddedContext: true } },
  });
  expect(named.editor.hello.agentInfo).toEqual({ name: 'trips', title: 'Trips', version: '3' });
});

it("sends each user's own credentials, with every request of the turn", async () => {
  const agent = await startAgent();
  const client = await build(agent.builder('JSONRPC', { headers: { authorization: 'app' } }));
  const users = ['ann', 'bob'];
  const headers = async (user) => ({ authorization: `Bearer ${user.id}` });
  const { app, editor } = await bridge(
    client,
    { identify: () => ({ id: users.shift() }) },
    { headers },
  );
  const [ann, bob] = [await editor.open(), await (await startEditor(app.dial())).open()];
  await ann.prompt('book');
  await bob.prompt('x');
  await ann.prompt('Oslo');

  expect(agent.calls.map((call) => call.headers.authorization)).toEqual(
    ['ann', 'bob', 'ann', 'ann', 'ann'].map((name) => `Bearer ${name}`),
  );
});

it("sends a file's name without its folders", async () => {
  const { agent, session } = await setup();
  const resource = { uri: 'file:///home/ann/my%20notes%.md#L1:2', text: 'a' };
  const { blocks } = await session.prompt('mirror', { type: 'resource', resource });

  expect(sent(agent)[0].userMessage.parts[1].filename).toBe('my notes%.md');
  expect(blocks[0].resource.uri).toBe('a2a:///copy/my%20notes%25.md');
});

it.each<[string, (job) => unknown, object]>([
  [
    'two artifacts and closing words',
    (job) => (
      job.artifact('a', ['x', 'y']),
      job.artifact('b', 'z'),
      job.status('COMPLETED', 'Done')
    ),
    { text: 'xy\n\nz\n\nDone' },
  ],
  [
    'an artifact that the last status repeats',
    (job) => (job.artifact('a', 'Yes'), job.status('COMPLETED', 'Yes')),
    { text: 'Yes' },
  ],
  [
    'an answer in a working status',
    (job) => (job.status('WORKING', 'Hm'), job.status('WORKING', 'Yes'), job.status('COMPLETED')),
    { text: 'Yes', thoughts: 'Hm\n\nYes' },
  ],
  ['no answer', (job) => job.status('COMPLETED'), { blocks: [], stopReason: 'end_turn' }],
  [
    'data',
    (job) => job.status('COMPLETED', ['See', { data: { a: '\n```' } }]),
    { text: 'See\n\n```json\n{\n  "a": "\\n```"\n}\n```' },
  ],
  [
    'a text file that is not UTF-8',
    (job) => job.status('COMPLETED', { raw: '/w==', mediaType: 'text/csv' }),
    { blocks: [{ resource: { blob: '/w==', mimeType: 'text/csv' } }] },
  ],
  ['a rejection', (job) => job.status('REJECTED', 'No'), { text: 'No', stopReason: 'refusal' }],
  [
    "the agent's own cancel",
    (job) => job.status('CANCELED', 'Too late'),
    { text: 'Too late', stopReason: 'cancelled' },
  ],
])('shows %s', async (_, script, expected) => {
  const { agent, session } = await setup();
  agent.executor.scripts.go = (job) => (job.start(), script(job));

  expect(await session.prompt('go')).toMatchObject(expected);
});

describe('a waiting task that has gone by the next prompt', () => {
  it.each(['cancelled', 'forgotten'])('gives way to a new one if it was %s', async (fate) => {
    const { agent, client, session } = await setup();
    await session.prompt('book');
    if (fate === 'cancelled') await client.cancelTask(sent(agent)[0].taskId);
    else agent.handler.getTask = () => Promise.reject(new TaskNotFoundError());

    expect((await session.prompt('x')).text).toBe('Echo: x');
    expect(sent(agent)[1].contextId).toBe(sent(agent)[0].contextId);
  });

  it('shows the answer that it gave after a sign-in', async () => {
    const { agent, client, session } = await setup();
    agent.executor.scripts.private = async (job) => {
      job.start();
      job.status('AUTH_REQUIRED', 'Sign in');
      await job.hold();
      job.status('COMPLETED', 'Welcome');
    };
    expect(await session.prompt('private')).toMatchObject({
      text: 'Sign in',
      stopReason: 'end_turn',
    });
    agent.executor.release();
    await client.resubscribe(sent(agent)[0].taskId, { streaming: false });

    expect((await session.prompt('x')).text).toBe('Welcome\n\nEcho: x');
  });
});

describe('failures', () => {
  it.each(MATRIX)(
    'picks a task up again after each cut, and repeats nothing: %o',
    async (served) => {
      const { agent, editor, session } = await setup(served);
      const turn = session.prompt('slow');
      await expect.poll(() => editor.updates).toHaveLength(2);
      for (const count of [1, 2]) {
        agent.cut();
        await expect.poll(() => agent.callsTo('resubscribe')).toHaveLength(count);
      }
      agent.executor.release();

      expect(await turn).toMatchObject({
        text: 'one two',
        thoughts: 'Thinking',
        stopReason: 'end_turn',
      });
      expect(sent(agent)).toHaveLength(1);
    },
  );

  it('cancels a task that it lost in an outage, once the agent is back', async () => {
    const agent = await startAgent();
    let isDown = false;
    const flaky = (url, init) =>
      isDown ? Promise.reject(new TypeError('down')) : fetch(url, init);
    const client = await build(agent.cardBuilder('JSONRPC', { fetch: flaky }).requestTimeout(1000));
    const { editor } = await bridge(client);
    const session = await editor.open();
    const turn = session.prompt('slow');
    await expect.poll(() => editor.updates).toHaveLength(2);
    isDown = true;
    agent.cut();
    await expect(turn).rejects.toThrow('ended before its task did');
    isDown = false;

    expect((await session.prompt('x')).text).toBe('Echo: x');
    expect(agent.executor.cancelled).toEqual([sent(agent)[0].taskId]);
  });

  it('tells the editor of a task that it cannot find again, cancels it, and logs the cause', async () => {
    const { agent, app, editor, session } = await setup();
    const turn = session.prompt('slow');
    await expect.poll(() => editor.updates).toHaveLength(2);
    agent.handler.getTask = () => Promise.reject(new Error('Down'));
    agent.cut();

    await expect(turn).rejects.toThrow('The connection to the A2A agent ended before its task did');
    expect(String(app.logger.error.mock.calls)).toContain('Lost track of task');
    await expect.poll(() => agent.executor.cancelled).toHaveLength(1);
    expect((await session.prompt('x')).text).toBe('Echo: x');
  });

  it("keeps the open task when a send fails, and the agent's address to itself", async () => {
    const agent = await startAgent();
    let isDown = false;
    const flaky = (url, init) =>
      isDown ? Promise.reject(new TypeError('down')) : fetch(url, init);
    const { editor } = await bridge(await build(agent.builder('JSONRPC', { fetch: flaky })));
    const session = await editor.open();
    await session.prompt('book');
    isDown = true;
    const error = await session.prompt('Oslo').catch((e) => e);
    isDown = false;

    expect(error.message).toContain("The A2A agent can't be reached");
    expect(JSON.stringify([error.message, error.data])).not.toContain('127.0.0.1');
    expect((await session.prompt('Oslo')).text).toBe('Booked Oslo');
  });

  it('passes on why the agent refused a file', async () => {
    const { agent, session } = await setup({ streaming: false });
    agent.handler.sendMessage = () => Promise.reject(new ContentTypeNotSupportedError('No audio'));

    await expect(session.prompt('x')).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining('No audio'),
    });
  });

  it.each([
    [[], 'empty'],
    [[{ type: 'image', mimeType: 'image/png', data: 'data:image/png;base64,AA==' }], 'base64'],
  ])('refuses the prompt %j', async (prompt, cause) => {
    const { agent, session } = await setup();

    await expect(session.prompt(...prompt)).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining(cause),
    });
    expect(agent.calls).toEqual([]);
  });

  it('cancels the task when the editor leaves', async () => {
    const { agent, editor, session } = await setup();
    const turn = session.prompt('slow').catch(() => {});
    await expect.poll(() => editor.updates).toHaveLength(2);
    editor.close();
    await turn;

    await expect.poll(() => agent.executor.cancelled).toHaveLength(1);
  });
});

describe('with a session store', () => {
  const stored = () => ({ sessions: { store: memoryStore(), anonymous: true } });

  it('continues a waiting task after a restart', async () => {
    const options = stored();
    const { client, app, session } = await setup({}, options);
    await session.prompt('book');
    await app.close();
    const { editor } = await bridge(client, options);
    const loaded = await editor.open('session/load', session.id);

    expect((await loaded.prompt('Oslo')).text).toBe('Booked Oslo');
  });

  it('keeps the context of a first turn that failed', async () => {
    const options = stored();
    const { agent, client, app, session } = await setup({}, options);
    await expect(session.prompt('fail')).rejects.toThrow('oven');
    await app.close();
    const { editor } = await bridge(client, options);
    await (await editor.open('session/resume', session.id)).prompt('x');

    expect(sent(agent)[1].contextId).toBe(sent(agent)[0].contextId);
  });

  it('gives a fork its own context, and leaves the task to the original', async () => {
    const { agent, editor, session } = await setup({}, stored());
    await session.prompt('book');
    const fork = await editor.open('session/fork', session.id);

    expect((await fork.prompt('Rome')).text).toBe('Echo: Rome');
    expect((await session.prompt('Oslo')).text).toBe('Booked Oslo');
    expect(sent(agent)[1].contextId).not.toBe(sent(agent)[0].contextId);
  });
});
