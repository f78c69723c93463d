import { StreamResponse } from '@a2a-js/sdk';
import { TaskNotCancelableError } from '@a2a-js/sdk/errors';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import { Server } from '@grpc/grpc-js';
import { A2aClient, A2aStreamError, jsonRpc } from 'nestjs-acp/a2a';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { build, collect, listenGrpc, MODES, startAgent, until } from './support/server.js';

const isWorking = (event) => event.state === 'working';

async function setup(config = {}) {
  const agent = await startAgent();
  const errors: Error[] = [];
  const builder = agent.builder().streamingErrorHandler((error) => errors.push(error));
  return { agent, errors, client: await build(builder.clientConfig(config)) };
}

/** Has the agent stream exactly these events. */
function script(agent, ...events) {
  agent.handler.sendMessageStream = async function* () {
    for (const event of events) {
      if (event instanceof Error) throw event;
      yield StreamResponse.fromJSON(event);
    }
  };
}

describe('cancelling', () => {
  it('sends nothing for a signal that has aborted', async () => {
    const { agent, client } = await setup();
    const result = await client.sendMessage('x', { signal: AbortSignal.abort() });
    await client.close();

    expect(result).toMatchObject({ state: 'cancelled', text: '' });
    expect(agent.calls).toEqual([]);
  });

  it('resolves without a slow first event, and cancels the task when it comes', async () => {
    const { agent, client } = await setup();
    agent.executor.scripts.late = async (job) => {
      await job.hold();
      job.start('WORKING');
      await new Promise(() => {});
    };
    const controller = new AbortController();
    const call = client.sendMessage('late', { signal: controller.signal });
    await expect.poll(() => agent.executor.jobs).toHaveLength(1);
    controller.abort();

    expect((await call).state).toBe('cancelled');
    agent.executor.release();
    await expect.poll(() => agent.executor.cancelled).toHaveLength(1);
  });

  it('gives up a blocking send, whose task has no id yet', async () => {
    const { agent, client } = await setup(MODES.blocking);
    const call = client.sendMessage('slow');
    await expect.poll(() => agent.executor.jobs).toHaveLength(1);
    call.cancel();

    expect((await call).state).toBe('cancelled');
    await expect.poll(() => agent.executor.cancelled).toHaveLength(1);
  });

  it("cancels a blocking send's task when its answer names it, where tasks can't be listed", async () => {
    const agent = await startAgent({ version: '0.3' });
    const client = await build(agent.builder());
    agent.executor.scripts.late = async (job) => {
      job.start();
      await job.hold();
      job.status('INPUT_REQUIRED', 'Sure?');
    };
    const call = client.sendMessage('late', MODES.blocking);
    await expect.poll(() => agent.executor.jobs).toHaveLength(1);
    call.cancel();

    expect((await call).state).toBe('cancelled');
    agent.executor.release();
    await expect.poll(() => agent.callsTo('cancelTask')).toHaveLength(1);
  });

  it('cancels a task that was about to be continued or resubscribed to', async () => {
    const { client } = await setup();
    const starts = [
      (taskId) => client.sendMessage('x', { taskId }),
      (id) => client.resubscribe(id),
    ];
    for (const start of starts) {
      const { taskId } = await client.sendMessage('book');
      const call = start(taskId);
      call.cancel();
      expect(await call).toMatchObject({ state: 'cancelled', task: { id: taskId } });
    }
  });

  it('gives the result of a task that finished first', async () => {
    const { agent, client, errors } = await setup(MODES.polling);
    agent.executor.onCancel = (job) => job.status('COMPLETED');
    const call = client.sendMessage('slow');
    await until(call, isWorking);
    call.cancel();

    expect(await call).toMatchObject({ state: 'completed', text: 'one ' });
    expect(errors).toEqual([]);
  });

  it('rejects and reports when the agent refuses, since the task runs on', async () => {
    const { agent, client, errors } = await setup();
    agent.executor.onCancel = () => Promise.reject(new TaskNotCancelableError());
    const call = client.sendMessage('slow');
    await until(call, isWorking);
    call.cancel();

    await expect(call).rejects.toThrow(TaskNotCancelableError);
    expect(errors).toHaveLength(1);
  });

  it('is seen through by a close that follows at once', async () => {
    const { agent, client } = await setup();
    const call = client.sendMessage('slow');
    await until(call, isWorking);
    call.cancel();
    await client.close();

    expect(agent.executor.cancelled).toHaveLength(1);
    expect((await call).state).toBe('cancelled');
  });
});

describe('failures', () => {
  it("reports a consumer's failure, and goes on", async () => {
    const agent = await startAgent();
    const errors: string[] = [];
    const client = await build(
      agent
        .builder()
        .addConsumers([() => JSON.parse('{'), () => Promise.reject(new Error('Late'))])
        .streamingErrorHandler((error) => errors.push(error.name)),
    );

    expect((await client.sendMessage('hi')).text).toBe('Hello there');
    expect(errors).toEqual(['SyntaxError', 'Error']);
  });

  it('logs it without a handler', async () => {
    const logger = { warn: vi.fn(), error: vi.fn() };
    const client = await build((await startAgent()).builder().logger(logger));
    await client.sendMessage('hi', { onUpdate: () => Promise.reject(new Error('Late')) });

    expect(logger.error.mock.calls).toEqual([['Late', expect.stringContaining('Error: Late')]]);
  });

  it('rejects the await, the iteration and the Observable without a handler', async () => {
    const client = await build((await startAgent()).builder());
    const call = client.sendMessage('quit');

    await expect(collect(call)).rejects.toThrow(A2aStreamError);
    await expect(call.updates$.forEach(() => {})).rejects.toThrow(A2aStreamError);
    await expect(call).rejects.toThrow(A2aStreamError);
  });

  it("keeps the agent's own error as the cause", async () => {
    const { agent, client } = await setup();
    script(agent, { task: { id: 't' } }, new TaskNotCancelableError('Out of fuel'));
    const error = await client.sendMessage('x').catch((e) => e);

    expect(error.message).toBe('Lost track of task t: Out of fuel');
    expect(error.cause).toBeInstanceOf(TaskNotCancelableError);
  });

  it('rejects a stream without events', async () => {
    const { agent, client } = await setup();
    script(agent);

    await expect(client.sendMessage('x')).rejects.toThrow('The agent gave no answer');
  });

  it('rejects with the task so far when a poll fails, and tells no handler', async () => {
    const { agent, client, errors } = await setup(MODES.polling);
    agent.handler.getTask = () => Promise.reject(new Error('Down'));

    await expect(client.sendMessage('slow')).rejects.toMatchObject({
      name: 'A2aStreamError',
      task: { id: expect.any(String) },
    });
    expect(errors).toEqual([]);
  });

  it('survives an empty answer on gRPC', async () => {
    const agent = await startAgent();
    const server = new Server();
    server.addService(A2AService, { sendMessage: (_, answer) => answer(null, {}) });
    agent.served.card.supportedInterfaces[2].url = (await listenGrpc(server)).url;
    const client = await build(agent.builder('GRPC'));

    await expect(client.sendMessage('x', MODES.blocking)).rejects.toThrow('missing result');
  });

  it.each([
    [[], {}, 'at least one part'],
    [undefined, {}, 'but got undefined'],
    [{ txt: 'a' }, {}, "but got { txt: 'a' }"],
    [{ raw: 'YQ==' }, {}, '`raw` (bytes)'],
    [{ data: 1n }, {}, 'BigInt'],
    ['x', { historyLength: -1 }, 'historyLength must be'],
    ['x', { pollInterval: NaN }, 'pollInterval must be'],
    ['x', { pushNotificationConfig: {} }, 'needs a `url`'],
  ])('refuses to send %o with %o', async (content: any, options: any, cause) => {
    const { agent, client } = await setup();

    await expect(client.sendMessage(content, options)).rejects.toThrow(cause);
    expect(agent.calls).toEqual([]);
  });

  it('refuses an id that would be another path on REST', async () => {
    const { client } = await setup();

    await expect(client.getTask('')).rejects.toThrow('taskId must be an id');
    await expect(client.deletePushConfig('t', '..')).rejects.toThrow('id must be an id');
  });
});

describe("agents' habits", () => {
  const said = (text) => ({ messageId: text, role: 'ROLE_AGENT', parts: [{ text }] });
  const status = (state, text?) => ({
    statusUpdate: {
      taskId: 't',
      status: { state: `TASK_STATE_${state}`, message: text && said(text) },
    },
  });

  it.each([
    ['updates without a task', [status('WORKING'), status('COMPLETED', 'Yes')]],
    ['an answer in a working status', [status('WORKING', 'Yes'), status('COMPLETED')]],
    ['a message that ends a task', [status('WORKING'), { message: said('Yes') }]],
    ['an event of an unknown kind', [{}, status('COMPLETED', 'Yes')]],
  ])('takes %s', async (_, events) => {
    const { agent, client } = await setup();
    script(agent, ...events);

    expect(await client.sendMessage('x')).toMatchObject({
      text: 'Yes',
      state: 'completed',
      taskId: 't',
    });
  });

  it('stops at a waiting task although its stream stays open', async () => {
    const { agent, client } = await setup();
    agent.executor.scripts.ask = (job) => job.start('INPUT_REQUIRED', `After ${job.text}?`);
    const { taskId, text } = await client.sendMessage('ask');

    expect(text).toBe('After ask?');
    expect((await client.sendMessage('that', { taskId })).text).toBe('After that?');
  });

  it('ends at a sign-in, which a subscriber then waits out', async () => {
    const { agent, client } = await setup();
    agent.executor.scripts.private = async (job) => {
      job.start();
      job.status('AUTH_REQUIRED', 'Sign in');
      await job.hold();
      job.status('COMPLETED', 'Welcome');
    };
    const { taskId, state } = await client.sendMessage('private');
    const call = client.resubscribe(taskId!);
    await until(call, () => true);
    agent.executor.release();

    expect(state).toBe('auth-required');
    expect((await call).text).toBe('Welcome');
  });
});

describe('events past the limit of a stream', () => {
  const large = 'x'.repeat(5 * 2 ** 20);

  it('polls a task that starts with a large file, also to follow or continue it', async () => {
    const { client, errors } = await setup();
    const first = await client.sendMessage(['book', { raw: Buffer.from(large) }]);
    const { taskId } = first;

    expect(first.text).toBe('Where to?');
    expect((await client.resubscribe(taskId!)).text).toBe('Where to?');
    expect((await client.sendMessage('Rome', { taskId })).text).toBe('Booked Rome');
    expect(errors).toEqual([]);
  });

  it('says what to do about a message, which has no task to poll', async () => {
    const { agent, client } = await setup();
    agent.executor.scripts.large = (job) => job.reply(large);

    await expect(client.sendMessage('large')).rejects.toThrow(/4 MiB.*`streaming: false`/);
    expect((await client.sendMessage('large', { streaming: false })).text.length).toBe(
      large.length,
    );
  });
});

describe('closing', () => {
  it.each([
    ['completed', 'Echo: x'],
    ['working', 'A2aStreamError'],
  ])('can be awaited by a consumer of a task that is %s', async (state, outcome) => {
    const { client, errors } = await setup();
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const onUpdate = (event) => event.state === state && client.close();
    const call = client.sendMessage('x', { onUpdate });

    expect(
      await call.then(
        (result) => result.text,
        (error) => error.name,
      ),
    ).toBe(outcome);
    await client.close();
    expect(errors).toEqual([]);
  });

  it('lets a blocking send finish', async () => {
    const { agent, client } = await setup(MODES.blocking);
    const call = client.sendMessage('slow');
    await expect.poll(() => agent.executor.jobs).toHaveLength(1);
    const closing = client[Symbol.asyncDispose]();
    agent.executor.release();
    await closing;

    expect((await call).text).toBe('one two');
  });

  it('gives it up after ten seconds', async () => {
    const { agent, client } = await setup(MODES.blocking);
    const call = client.sendMessage('slow');
    await expect.poll(() => agent.executor.jobs).toHaveLength(1);
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const closing = client.close();
    await vi.advanceTimersByTimeAsync(10_000);
    await closing;

    await expect(call).rejects.toThrow('client is closed');
  });

  it('ends a call that is still looking for the card', async () => {
    const agent = await startAgent();
    const asked = new Promise((resolve) => agent.app.get('/silent.json', resolve));
    const client = new A2aClient({ url: `${agent.http.url}/silent.json`, transports: [jsonRpc()] });
    const call = client.sendMessage('x');
    await asked;
    await client.close();

    await expect(call).rejects.toThrow('client is closed');
  });
});
