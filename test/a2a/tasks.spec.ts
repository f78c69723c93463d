import { TaskState } from '@a2a-js/sdk';
import {
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
} from '@a2a-js/sdk/errors';
import { describe, expect, it } from 'vitest';
import { build, MATRIX, startAgent, TRANSPORTS, until } from './support/server.js';

describe.each(MATRIX)('$transport on A2A $version', ({ transport, version }) => {
  async function setup(options = {}) {
    const agent = await startAgent({ version });
    return { agent, client: await build(agent.builder(transport, options)) };
  }

  it('starts a task without following it, then gets and cancels it', async () => {
    const { client } = await setup();
    const { taskId, state } = await client.sendMessage('slow', { returnImmediately: true });

    expect(state).toBe('submitted');
    const history = async (historyLength) =>
      (await client.getTask(taskId!, { historyLength })).history;
    await expect.poll(() => history(9)).toHaveLength(2);
    expect(await history(1)).toHaveLength(1);
    expect((await client.cancelTask(taskId!)).status!.state).toBe(TaskState.TASK_STATE_CANCELED);
  });

  it('gives typed errors', async () => {
    const { client } = await setup();
    const { taskId } = await client.sendMessage('x');

    await expect(client.getTask('nope')).rejects.toThrow(TaskNotFoundError);
    await expect(client.resubscribe('nope')).rejects.toThrow(TaskNotFoundError);
    await expect(client.cancelTask(taskId!)).rejects.toThrow(TaskNotCancelableError);
  });

  it.each([true, false])(
    'resubscribes to a task in any state (streaming: %s)',
    async (streaming) => {
      const { agent, client } = await setup();
      const again = ({ taskId }: any) => client.resubscribe(taskId, { streaming, pollInterval: 5 });

      expect(await again(await client.sendMessage('x'))).toMatchObject({ text: 'Echo: x' });
      expect(await again(await client.sendMessage('book'))).toMatchObject({ text: 'Where to?' });
      const running = again(await client.sendMessage('slow', { returnImmediately: true }));
      await until(running, () => true);
      agent.executor.release();
      expect(await running).toMatchObject({ text: 'one two', state: 'completed' });
    },
  );

  if (version === '1.0')
    it('lists tasks by context, state and page', async () => {
      const { client } = await setup();
      const { contextId, taskId } = await client.sendMessage('one');
      const failed = await client.sendMessage('fail', { contextId });
      await client.sendMessage('elsewhere');
      const ids = ({ tasks }) => tasks.map((task) => task.id);

      const page = await client.listTasks({ contextId, pageSize: 1 });
      const next = await client.listTasks({ contextId, pageToken: page.nextPageToken });
      expect(new Set([...ids(page), ...ids(next)])).toEqual(new Set([taskId, failed.taskId]));
      expect(ids(await client.listTasks({ state: 'failed' }))).toEqual([failed.taskId]);
      expect(ids(await client.listTasks())).toHaveLength(3);
      expect(ids(await client.listTasks({ changedAfter: new Date('2999-01-01') }))).toEqual([]);
    });

  if (version === '0.3')
    it('says that it has no list of tasks', async () => {
      const { client } = await setup();
      await expect(client.listTasks()).rejects.toThrow(UnsupportedOperationError);
    });

  it('manages push notification configs', async () => {
    const { client } = await setup();
    const taskId = (await client.sendMessage('book')).taskId!;
    const config = {
      url: 'http://127.0.0.1/hook',
      token: 't',
      authentication: { scheme: 'Bearer', credentials: 'c' },
    };
    const { id } = await client.createPushConfig(taskId, config);
    await client.createPushConfig(taskId, { url: 'http://127.0.0.1/other', id: 'second' });

    expect(await client.getPushConfig(taskId, id)).toMatchObject({ ...config, id, taskId });
    expect(await client.listPushConfigs(taskId)).toMatchObject([{ id }, { id: 'second' }]);
    await client.deletePushConfig(taskId, id);
    expect(await client.listPushConfigs(taskId)).toMatchObject([{ id: 'second' }]);
  });

  it('gets the extended card, and keeps the public one', async () => {
    const { client } = await setup();

    expect((await client.getExtendedCard()).description).toBe('For members');
    expect(client.card!.description).toBe('An agent for tests');
  });

  it('sends headers from the transport, the call and interceptors', async () => {
    let token = 0;
    const log: string[] = [];
    const { agent, client } = await setup({
      headers: async () => ({ Authorization: `Bearer ${++token}`, 'X-User': 'nobody' }),
      interceptors: [
        { before: ({ input }, headers) => (headers['x-method'] = input.method) },
        { after: ({ result }) => log.push(result.method) },
      ],
    });
    await client.sendMessage('hi');
    await client.getExtendedCard({ headers: { 'x-user': 'ann' } });

    expect(agent.cardRequests).toMatchObject([{ authorization: 'Bearer 1' }]);
    expect(agent.calls.map((call) => call.headers)).toMatchObject([
      { authorization: 'Bearer 2', 'x-user': 'nobody', 'x-method': 'sendMessageStream' },
      { authorization: 'Bearer 3', 'x-user': 'ann', 'x-method': 'getAgentCard' },
    ]);
    expect(log).toEqual(['sendMessageStream', 'getAgentCard']);
  });

  it("gives up a request with its signal's reason, or after requestTimeout", async () => {
    const agent = await startAgent({ version });
    agent.handler.getTask = () => new Promise(() => {});
    const client = await build(agent.builder(transport));
    const controller = new AbortController();
    const request = client.getTask('x', { signal: controller.signal });
    await expect.poll(() => agent.calls).toHaveLength(1);
    controller.abort(new Error('Never mind'));
    await expect(request).rejects.toThrow('Never mind');

    const hasty = await build(agent.cardBuilder(transport).requestTimeout(20));
    await expect(hasty.getTask('x')).rejects.toThrow('requestTimeout (20 ms)');
  });
});

it.each(Object.keys(TRANSPORTS))("%s sends the card's tenant", async (transport) => {
  const agent = await startAgent({ tenant: 'acme' });
  const client = await build(agent.builder(transport));
  const { taskId } = await client.sendMessage('book');

  expect(await client.sendMessage('Rome', { taskId })).toMatchObject({ text: 'Booked Rome' });
  const tenants =
    transport === 'HTTP+JSON'
      ? agent.paths.map((path) => path.split('/')[1])
      : agent.calls.map((call) => call.params.tenant);
  expect(tenants).toEqual(['acme', 'acme', 'acme']);
});
