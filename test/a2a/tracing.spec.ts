import { expect, it } from 'vitest';
import { inSpan, startSdk } from '../observability/support.js';
import { build, MODES, startAgent, TRANSPORTS } from './support/server.js';

it.each(Object.keys(TRANSPORTS))('records calls and carries the trace over %s', async (name) => {
  const { span, tree } = startSdk();
  const agent = await startAgent();
  const client = await build(agent.builder(name));
  const { taskId, contextId } = await inSpan('job', async () => {
    const result = await client.sendMessage('private words', MODES.polling);
    await client.getTask(result.taskId!);
    return result;
  });

  expect(tree('app: job')).toEqual([
    'app: job',
    '  client: GetTask',
    '  client: invoke_agent Demo',
  ]);
  const call = span('client: invoke_agent Demo')!;
  expect(call.attributes).toMatchObject({
    'gen_ai.provider.name': 'a2a',
    'gen_ai.conversation.id': contextId,
    'a2a.task.id': taskId,
    'a2a.task.state': 'completed',
  });
  expect(JSON.stringify(call.attributes)).not.toContain('private');
  const parents = agent.calls.map(({ headers }) => String(headers.traceparent).split('-')[2]);
  expect([...new Set(parents)]).toEqual(
    [call, span('client: GetTask')!].map((it) => it.spanContext().spanId),
  );
});

it('marks a failed task and a failed call', async () => {
  const { spans } = startSdk();
  const client = await build((await startAgent()).builder());
  await client.sendMessage('fail');
  await client.sendMessage('quit').catch(() => {});

  expect(spans().map(({ attributes }) => attributes['error.type'])).toEqual([
    'failed',
    'A2aStreamError',
  ]);
});
