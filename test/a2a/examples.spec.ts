import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { PassThrough, Readable, Writable } from 'node:stream';
import { ndJsonStream } from '@agentclientprotocol/sdk';
import { Test } from '@nestjs/testing';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { ask } from '../examples/a2a-client.js';
import { converse } from '../examples/a2a-conversation.js';
import { sendWithRetry } from '../examples/a2a-resubscribe.js';
import { describePhoto } from '../examples/a2a-stream.js';
import { connect } from '../examples/a2a-transports.js';
import { serve, startEditor } from './support/editor.js';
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

it('bridges an injected client', async () => {
  vi.stubEnv('TRAVEL_URL', (await startAgent()).url);
  const { AppModule } = await import('../examples/a2a-bridge.js');
  const editor = await startEditor((await serve(AppModule)).dial());

  expect((await (await editor.open()).prompt('Sun')).text).toBe('Echo: Sun');
});

it('bridges on stdio, and exits with its editor', async () => {
  const source = readFileSync('examples/a2a-stdio.ts', 'utf8');
  const child = spawn(process.execPath, ['--input-type=module', '--eval', source], {
    env: { A2A_URL: (await startAgent()).url },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill());
  const stream = ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as any);
  const session = await (await startEditor(stream)).open();

  expect((await session.prompt('Sun')).text).toBe('Echo: Sun');
  child.stdin.end();
  expect(await once(child, 'exit')).toEqual([0, null]);
});
