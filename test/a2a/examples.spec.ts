import { PassThrough } from 'node:stream';
import { Test } from '@nestjs/testing';
import { afterEach, expect, it, vi } from 'vitest';
import { ask } from '../examples/a2a-client.js';
import { converse } from '../examples/a2a-conversation.js';
import { sendWithRetry } from '../examples/a2a-resubscribe.js';
import { describePhoto } from '../examples/a2a-stream.js';
import { connect } from '../examples/a2a-transports.js';
import { build, startAgent } from './support/server.js';

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

it('asks a question', async () => {
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  const { url } = await startAgent();

  expect(await ask(url, 'Why?')).toBe('Echo: Why?');
  expect(log).toHaveBeenCalledWith('Demo', 'artifactUpdate', 'Why?');
  await expect(ask(url, 'fail')).rejects.toThrow('The task is failed: The oven is broken');
});

it('prefers gRPC, and signs in', async () => {
  const agent = await startAgent();
  const client = await connect(agent.url, async () => 'abc');
  await client.sendMessage('hi');
  await client.close();

  expect(client.transport).toBe('GRPC');
  expect(agent.calls[0]!.headers.authorization).toBe('Bearer abc');
});

it('sends a file, and streams the answer', async () => {
  const agent = await startAgent();
  const [photo, out] = [Buffer.from([137, 80]), new PassThrough()];

  expect(await describePhoto(await build(agent.builder()), photo, out)).toBe('completed');
  expect(String(out.read())).toBe('Echo: What is in this photo?');
  expect(agent.calls[0]!.params.message.parts[1].content.value).toEqual(photo);
});

it('answers the questions of a task', async () => {
  const client = await build((await startAgent()).builder());
  const answers = { 'Where to?': 'somewhere', 'Where exactly?': 'Oslo' };

  expect(await converse(client, 'book', async (question) => answers[question])).toBe('Booked Oslo');
});

it('picks a task up after a cut', async () => {
  const agent = await startAgent();
  const cutThenRelease = (event) => {
    if (event.kind === 'statusUpdate' && event.state === 'working') agent.cut();
    if (event.kind === 'task' && event.state === 'working') agent.executor.release();
  };
  const client = await build(agent.builder().addConsumer(cutThenRelease));

  expect((await sendWithRetry(client, 'slow')).text).toBe('one two');
});

it('injects a client', async () => {
  const agent = await startAgent();
  vi.stubEnv('TRAVEL_URL', agent.url).stubEnv('TRAVEL_TOKEN', 'abc');
  const { AppModule, TravelService } = await import('../examples/a2a-module.js');
  const app = await (await Test.createTestingModule({ imports: [AppModule] }).compile()).init();

  expect(await app.get(TravelService).plan('Sun')).toBe('Echo: Sun');
  expect(agent.calls[0]!.headers.authorization).toBe('Bearer abc');
  await app.close();
});
