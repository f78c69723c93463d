// Servers as they are in the field: written by hand, or behind a proxy that has bad moments.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { A2aClient, jsonRpc } from 'nestjs-acp/a2a';
import { describe, expect, it, vi } from 'vitest';
import { build, listen, MATRIX, MODES, startAgent, until } from './support/server.js';

/** A JSON-RPC agent. `answer` gives an answer's fields, or a list of a stream's events. */
async function scripted(version, answer) {
  const methods: string[] = [];
  const serve = async (request, response) => {
    const { id, method } = (await json(request)) as any;
    methods.push(method);
    const given = answer(method);
    const text = (fields) => JSON.stringify({ jsonrpc: '2.0', id, ...fields });
    if (!Array.isArray(given))
      return response.setHeader('content-type', 'application/json').end(text(given));
    response.setHeader('content-type', 'text/event-stream');
    response.end(
      given.map((it) => `data: ${typeof it === 'string' ? it : text({ result: it })}\n\n`).join(''),
    );
  };
  const { url } = await listen(createServer((...exchange) => void serve(...exchange)));
  const supportedInterfaces = [{ url, protocolVersion: version }];
  const card: any = { name: 'Odd', capabilities: { streaming: true }, supportedInterfaces };
  const logger = { warn: vi.fn(), error: vi.fn() };
  const client = await build(A2aClient.builder(card).withTransport(jsonRpc()).logger(logger));
  return { client, methods, logger };
}

const task = (state, parts: unknown[] = [{ kind: 'text', text: 'Yes' }]) => ({
  kind: 'task',
  id: 't',
  contextId: 'c',
  status: { state },
  artifacts: [{ artifactId: 'a', parts }],
});
const done = task('completed');

describe.each(['streaming', 'blocking'])('an odd answer, %s', (mode) => {
  it.each([
    [
      'parts with `type` or no kind',
      { result: task('completed', [{ type: 'text', text: 'Y' }, { text: 'es' }]) },
    ],
    [
      'parts of an unknown kind',
      { result: task('completed', [{ kind: 'video' }, null, { text: 'Yes', file: null }]) },
    ],
    ['no kind', { result: { ...done, kind: undefined } }],
    ['a message with no id or role', { result: { parts: [{ text: 'Yes' }], role: 'assistant' } }],
    [
      'a status whose message is a string',
      { result: { ...done, artifacts: null, status: { state: 'completed', message: 'Yes' } } },
    ],
    ["1.0's name for its state", { result: task('TASK_STATE_COMPLETED') }],
    ['a null error and its id as a string', { result: done, error: null, id: '1' }],
  ])('is taken on 0.3 with %s', async (_, answer) => {
    const { client } = await scripted('0.3', () => answer);

    expect(await client.sendMessage('x', MODES[mode])).toMatchObject({
      state: 'completed',
      text: 'Yes',
    });
  });

  it('is taken on 1.0 without its envelope', async () => {
    const { client } = await scripted('1.0', () => ({
      result: task('TASK_STATE_COMPLETED'),
      error: null,
    }));

    expect(await client.sendMessage('x', MODES[mode])).toMatchObject({
      state: 'completed',
      text: 'Yes',
    });
  });
});

it('reads past keep-alives and events of an unknown kind, and says so once', async () => {
  const { client, logger } = await scripted('0.3', () => [
    'ping',
    { kind: 'beat' },
    { kind: 'beat' },
    done,
    '[DONE]',
  ]);

  expect((await client.sendMessage('x')).text).toBe('Yes');
  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('unknown kind')]]);
});

it.each([-32004, -32601])(
  'polls an agent that refuses the streams on its card with %i',
  async (code) => {
    const answers = { 'message/send': { result: task('working') }, 'tasks/get': { result: done } };
    const { client, methods } = await scripted(
      '0.3',
      (method) => answers[method] ?? { error: { code, message: 'No' } },
    );

    expect(await client.sendMessage('x')).toMatchObject({ state: 'completed', text: 'Yes' });
    expect(methods.filter((method) => method === 'message/send')).toHaveLength(1);
  },
);

describe('a task in an unknown state', () => {
  it.each(Object.keys(MODES))('ends the wait, %s', async (mode) => {
    const { client } = await scripted('0.3', () => ({ result: task('unknown') }));

    expect(await client.sendMessage('x', MODES[mode])).toMatchObject({
      state: 'unknown',
      taskId: 't',
    });
  });

  it('is waited for if that passes', async () => {
    const states = ['unknown', 'unknown', 'unknown', 'working', 'unknown', 'unknown', 'completed'];
    const { client } = await scripted('0.3', () => ({ result: task(states.shift()) }));

    expect((await client.sendMessage('x', MODES.polling)).state).toBe('completed');
  });
});

describe('an outage while polling', () => {
  /** A call whose next polls get `failures`, after which the task ends. */
  async function pollThrough(
    { transport, version },
    failures: (() => Response)[],
    timeout = 60_000,
  ) {
    const agent = await startAgent({ version });
    const times: number[] = [];
    let isDown = false;
    const proxy = async (url, init) => {
      if (!isDown) return fetch(url, init);
      times.push(performance.now());
      if (failures.length > 0) return failures.shift()!();
      agent.executor.release();
      return fetch(url, init);
    };
    const client = await build(agent.builder(transport, { fetch: proxy }).requestTimeout(timeout));
    const call = client.sendMessage('slow', MODES.polling);
    await until(call, () => true);
    isDown = true;
    return { call, times };
  }
  const status =
    (code, headers = {}) =>
    () =>
      new Response('<html>', { status: code, headers });
  const cut = () => {
    throw new TypeError('fetch failed');
  };

  it.each(MATRIX.filter(({ transport }) => transport !== 'GRPC'))(
    'is ridden out on %o',
    async (served) => {
      const { call } = await pollThrough(served, [status(503), cut, status(429)]);

      expect(await call).toMatchObject({ state: 'completed', text: 'one two' });
    },
  );

  it.each(['1.0', '0.3'])('is ridden out on gRPC %s', async (version) => {
    const agent = await startAgent({ version });
    const client = await build(agent.builder('GRPC'));
    const call = client.sendMessage('slow', MODES.polling);
    await until(call, () => true);
    const getTask = agent.handler.getTask.bind(agent.handler);
    agent.handler.getTask = () => {
      agent.handler.getTask = getTask;
      agent.cut();
      agent.executor.release();
      return new Promise(() => {});
    };

    expect((await call).state).toBe('completed');
  });

  it('waits as long as Retry-After says', async () => {
    const { call, times } = await pollThrough(MATRIX[0]!, [status(503, { 'retry-after': '1' })]);
    await call;

    expect(times[1]! - times[0]!).toBeGreaterThan(990);
  });

  it.each([
    ['a refusal', [status(403)]],
    [
      'a Retry-After of hours',
      [status(503, { 'retry-after': new Date(Date.now() + 9e6).toUTCString() })],
    ],
    ['failures for requestTimeout', Array(99).fill(status(502))],
  ])('fails with the task so far after %s', async (_, failures) => {
    const { call } = await pollThrough(MATRIX[0]!, failures, 1000);

    await expect(call).rejects.toMatchObject({
      name: 'A2aStreamError',
      task: { id: expect.any(String) },
    });
  });
});
