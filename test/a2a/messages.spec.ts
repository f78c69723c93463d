import { TaskState } from '@a2a-js/sdk';
import { TaskNotFoundError } from '@a2a-js/sdk/errors';
import { A2aStreamError } from 'nestjs-acp/a2a';
import { lastValueFrom, toArray } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { build, collect, MATRIX, MODES, startAgent, until } from './support/server.js';

const texts = (artifact) => artifact?.parts.map((part) => part.content.value);
const isWorking = (event) => event.state === 'working';

describe.each(MATRIX)('$transport on A2A $version', ({ transport, version }) => {
  async function setup(configure = (builder) => builder, options = {}) {
    const agent = await startAgent({ version, ...options });
    return { agent, client: await build(configure(agent.builder(transport))) };
  }

  it('streams a task, each event with the task as it was then', async () => {
    const { client } = await setup();
    const call = client.sendMessage('Hello');
    const result = await call;
    const events: any[] = await collect(call);

    expect(client.transport).toBe(transport);
    expect(events.map((e) => [e.kind, e.state, e.text, texts(e.task.artifacts[0])])).toEqual([
      ['task', 'submitted', '', undefined],
      ['statusUpdate', 'working', '', undefined],
      ['artifactUpdate', 'working', 'Echo: ', ['Echo: ']],
      ['artifactUpdate', 'working', 'Hello', ['Echo: ', 'Hello']],
      ['statusUpdate', 'completed', '', ['Echo: ', 'Hello']],
    ]);
    expect(events[1].statusText).toBe('Thinking');
    expect(result).toMatchObject({ text: 'Echo: Hello', state: 'completed' });
    expect(result.task).toEqual(await client.getTask(result.taskId!, { historyLength: 9 }));
    expect(await lastValueFrom(call.updates$.pipe(toArray()))).toEqual(events);
  });

  it('calls consumers in order with the card, and waits for them', async () => {
    const seen: string[] = [];
    const slow = async (event, card) => {
      await new Promise(setImmediate);
      seen.push(`1 ${event.kind} ${card.name}`);
    };
    const plain = (n) => (event) => seen.push(`${n} ${event.kind}`);
    const { client } = await setup((b) => b.addConsumer(slow).addConsumers([plain(2), plain(3)]));
    await client.sendMessage('fail', { onUpdate: plain(4) });

    expect(seen).toEqual(
      ['task', 'statusUpdate'].flatMap((kind) => [
        `1 ${kind} Demo`,
        `2 ${kind}`,
        `3 ${kind}`,
        `4 ${kind}`,
      ]),
    );
  });

  describe.each(Object.entries(MODES))('%s', (_, config) => {
    const configure = (builder) => builder.clientConfig(config);

    it('gives an answer by message', async () => {
      const { client } = await setup(configure);
      const call = client.sendMessage('hi');

      expect(await call).toMatchObject({
        text: 'Hello there',
        state: 'completed',
        message: { parts: [{ content: { value: 'Hello there' } }] },
        contextId: expect.any(String),
      });
      expect(await collect(call)).toMatchObject([{ kind: 'message', text: 'Hello there' }]);
    });

    it('gives a failed task as a result', async () => {
      const { client } = await setup(configure);
      expect(await client.sendMessage('fail')).toMatchObject({
        state: 'failed',
        text: 'The oven is broken',
      });
    });

    it('continues a task that needs input, past its old status and artifacts', async () => {
      const { client } = await setup(configure);
      const first = await client.sendMessage('book');
      const { taskId } = first;
      const second = await client.sendMessage('somewhere', { taskId });
      const call = client.sendMessage('Paris', { taskId });
      const third = await call;

      expect(first).toMatchObject({ state: 'input-required', text: 'Where to?' });
      expect(second).toMatchObject({ state: 'input-required', text: 'Where exactly?' });
      expect(third).toMatchObject({ state: 'completed', text: 'Booked Paris', taskId });
      expect(third.task!.artifacts.map(texts)).toEqual([['A draft'], ['Booked Paris']]);
      expect((await collect(call)).map((event) => event.text).join('')).toBe('Booked Paris');
    });

    it("rejects with the agent's typed error", async () => {
      const { client } = await setup(configure);
      await expect(client.sendMessage('x', { taskId: 'nope' })).rejects.toThrow(TaskNotFoundError);
    });

    it('sends the client config', async () => {
      const pushNotificationConfig = { url: 'http://127.0.0.1/hook', id: 'p', token: 't' };
      const { agent, client } = await setup((builder) =>
        configure(builder).clientConfig({
          acceptedOutputModes: ['text/plain'],
          historyLength: 1,
          metadata: { team: 'a', trace: 'old' },
          pushNotificationConfig,
        }),
      );
      const { task } = await client.sendMessage('x', { metadata: { trace: new Date(0) } });
      const { method, params } = agent.calls[0]!;

      expect(method).toBe(config.streaming ? 'sendMessageStream' : 'sendMessage');
      expect(params.metadata).toEqual({ team: 'a', trace: '1970-01-01T00:00:00.000Z' });
      expect(params.configuration).toMatchObject({
        acceptedOutputModes: ['text/plain'],
        returnImmediately: config.polling,
        taskPushNotificationConfig: pushNotificationConfig,
      });
      expect(task!.history).toHaveLength(1);
      // The SDK's 0.3 server drops it from REST and gRPC requests, so there the wire is asked.
      if (version === '1.0' || transport === 'JSONRPC') {
        expect(params.configuration.historyLength).toBe(1);
      } else {
        expect(agent.bodies[0].configuration.historyLength).toBe(1);
      }
    });
  });

  it('sends text, files and data, in parts or as a whole message', async () => {
    const { agent, client } = await setup();
    const raw = Buffer.from([0, 255, 10, 13]);
    const parts = [
      'mirror',
      { text: 'línea\r\n\ndata: 😀' },
      { raw: new Uint8Array(raw), mediaType: 'image/png' },
      { url: 'https://example.com/a.pdf' },
      { data: { n: [1, null] } },
    ];
    const first = await client.sendMessage(parts);
    const echoed = first.task!.artifacts[0]!.parts;
    await client.sendMessage({ messageId: 'm1', contextId: first.contextId, parts: echoed });

    expect(echoed).toMatchObject([
      { content: { $case: 'text', value: 'línea\r\n\ndata: 😀' } },
      { content: { $case: 'raw', value: raw }, mediaType: 'image/png' },
      { content: { $case: 'url', value: 'https://example.com/a.pdf' } },
      { content: { $case: 'data', value: { n: [1, null] } } },
    ]);
    expect(agent.calls[1]!.params.message).toMatchObject({
      messageId: 'm1',
      contextId: first.contextId,
      parts: echoed,
    });
  });

  it('takes an artifact that is too large for a stream on HTTP', async () => {
    const { agent, client } = await setup();
    const large = 'x'.repeat(5 * 2 ** 20);
    agent.executor.scripts.large = (job) => {
      job.start();
      for (const text of ['a', large, 'z']) job.artifact('answer', text, true);
      job.status('COMPLETED');
    };
    const call = client.sendMessage('large');
    const streamed = (await collect(call)).map((event) => event.text).join('');

    expect([streamed, (await call).text].map((text) => text === `a${large}z`)).toEqual([
      true,
      true,
    ]);
  });

  it('polls where the card lacks streaming, so that a cancel reaches the task', async () => {
    const { agent, client } = await setup(undefined, { streaming: false });
    const call = client.sendMessage('slow');
    const { task } = await until(call, isWorking);
    call.cancel();

    expect(await call).toMatchObject({ state: 'cancelled', taskId: task.id });
    expect(agent.executor.cancelled).toEqual([task.id]);
  });

  it('blocks if it is told not to stream', async () => {
    const { agent, client } = await setup();
    const events = await collect(client.sendMessage('x', { streaming: false }));

    expect(events).toMatchObject([{ kind: 'task', state: 'completed', text: 'Echo: x' }]);
    expect(agent.calls.map((call) => call.method)).toEqual(['sendMessage']);
  });

  it('polls, and feeds the consumers only what changed', async () => {
    const seen: any[] = [];
    const { agent, client } = await setup((b) =>
      b.clientConfig(MODES.polling).addConsumer((event) => seen.push(event)),
    );
    const call = client.sendMessage('slow');
    await until(call, isWorking);
    await expect.poll(() => agent.callsTo('getTask').length).toBeGreaterThan(3);
    agent.executor.release();

    expect(await call).toMatchObject({ text: 'one two', state: 'completed' });
    expect(seen.map((event) => [event.kind, event.text])).toEqual([
      ['task', ''],
      ['artifactUpdate', 'one '],
      ['statusUpdate', ''],
      ['artifactUpdate', 'two'],
      ['statusUpdate', ''],
    ]);
  });

  it('reports a connection that is cut mid-task, and resubscribes', async () => {
    const errors: any[] = [];
    const { agent, client } = await setup((b) => b.streamingErrorHandler((e) => errors.push(e)));
    const call = client.sendMessage('slow');
    const { task } = await until(call, isWorking);
    agent.cut();
    const error = await call.catch((e) => e);

    expect(error).toBeInstanceOf(A2aStreamError);
    expect(error.message).toContain(`Lost track of task ${task.id}`);
    expect(texts(error.task.artifacts[0])).toEqual(['one ']);
    expect(errors).toEqual([error]);

    const again = client.resubscribe(error.task.id);
    await until(again, isWorking);
    agent.executor.release();
    expect(await again).toMatchObject({ text: 'one two', state: 'completed' });
  });

  it('reports a stream that ends before its task, to the handler alone if nobody awaits', async () => {
    const errors: any[] = [];
    const { client } = await setup((b) => b.streamingErrorHandler((e) => errors.push(e)));
    void client.sendMessage('quit');

    await expect.poll(() => errors).toHaveLength(1);
    expect(errors[0].message).toContain('the stream ended before the task did');
    expect(errors[0].task.status.state).toBe(TaskState.TASK_STATE_WORKING);
  });

  it('only rejects when a call without streaming is cut', async () => {
    const errors: any[] = [];
    const { agent, client } = await setup((b) => b.streamingErrorHandler((e) => errors.push(e)));
    const call = client.sendMessage('slow', { streaming: false });
    await expect.poll(() => agent.executor.jobs).toHaveLength(1);
    agent.cut();

    await expect(call).rejects.toThrow(/Can't reach|gRPC error/);
    expect(errors).toEqual([]);
  });

  it.each(['streaming', 'polling'])('cancels the task while %s', async (mode) => {
    const { agent, client } = await setup((b) => b.clientConfig(MODES[mode]));
    const call = client.sendMessage('slow');
    const { task } = await until(call, isWorking);
    call.cancel();

    expect(await call).toMatchObject({
      state: 'cancelled',
      text: 'one ',
      task: { status: { state: TaskState.TASK_STATE_CANCELED } },
    });
    expect(agent.executor.cancelled).toEqual([task.id]);
    expect((await collect(call)).filter((e: any) => e.state === 'cancelled')).toHaveLength(1);
  });

  it('ends its streams on close, and leaves their tasks running', async () => {
    const { agent, client } = await setup();
    const call = client.sendMessage('slow');
    await until(call, isWorking);
    void client.sendMessage('slow');
    await expect.poll(() => agent.executor.jobs).toHaveLength(2);
    await client.close();

    await expect(call).rejects.toThrow(/Lost track of task .*client is closed/);
    await expect(client.getTask('x')).rejects.toThrow('The A2A client is closed.');
    await expect(client.sendMessage('x')).rejects.toThrow('The A2A client is closed.');
    await expect.poll(() => agent.channel.sockets.size).toBe(0);
    expect(agent.executor.cancelled).toEqual([]);
  });
});
