import { Test } from '@nestjs/testing';
import { AcpClientFactory, AcpConnectionError, getAcpClientToken, RequestError } from 'nestjs-acp';
import { FakeAgent } from 'nestjs-acp/testing';
import { firstValueFrom } from 'rxjs';
import { expect, it, onTestFinished } from 'vitest';
import { JobRunner, JobsModule } from '../examples/client-factory.js';
import { ReviewModule, ReviewService } from '../examples/client-module.js';

function sessionOf(agent, options = {}) {
  const client = agent.createClient(options);
  onTestFinished(() => client.close());
  return client.newSession({ cwd: '/repo' });
}

it('gives its replies in order, and then says that it has none', async () => {
  const agent = new FakeAgent().reply(
    'text',
    [
      'a',
      { sessionUpdate: 'tool_call', toolCallId: 't', title: 'Read' },
      'b',
      { stopReason: 'refusal' },
    ],
    new RequestError(429, 'Quota'),
    new Error('Broken'),
    (turn) => turn.text.toUpperCase(),
  );
  const session = await sessionOf(agent);
  expect((await session.prompt('1')).text).toBe('text');
  expect(await session.prompt('2')).toMatchObject({
    text: 'ab',
    stopReason: 'refusal',
    toolCalls: [{ title: 'Read' }],
  });
  await expect(session.prompt('3')).rejects.toMatchObject({ code: 429, message: 'Quota' });
  await expect(session.prompt('4')).rejects.toMatchObject({ code: -32603, message: 'Broken' });
  expect((await session.prompt('five')).text).toBe('FIVE');
  await expect(session.prompt('six')).rejects.toThrow('no reply for prompt 6, "six"');
  agent.replyAlways('again');
  expect((await session.prompt({ type: 'image', data: '', mimeType: 'image/png' })).text).toBe(
    'again',
  );
  expect(agent.prompts[0]).toEqual({
    text: '1',
    content: [{ type: 'text', text: '1' }],
    sessionId: session.id,
    cwd: '/repo',
  });
});

it('can wait for a cancel', async () => {
  const agent = new FakeAgent().reply(async (turn) => {
    await turn.sendMessage('Working');
    await firstValueFrom(turn.cancelled$);
  });
  const turn = (await sessionOf(agent)).prompt('go');
  await firstValueFrom(turn.updates$);
  turn.cancel();
  expect(await turn).toMatchObject({ text: 'Working', stopReason: 'cancelled' });
});

it('can crash in a turn, and has its session back afterwards', async () => {
  const agent = new FakeAgent();
  agent.reply(() => agent.crash(), 'Back');
  const session = await sessionOf(agent, { streamingErrorHandler: () => {} });
  await expect(session.prompt('one')).rejects.toBeInstanceOf(AcpConnectionError);
  expect((await session.prompt('two')).text).toBe('Back');
});

it('takes other handlers through its builder', async () => {
  const agent = new FakeAgent({ name: 'coder' });
  const modes = { currentModeId: 'ask', availableModes: [{ id: 'ask', name: 'Ask' }] };
  agent.builder.onNewSession(() => ({ modes }));
  expect((await sessionOf(agent)).modes).toEqual(modes);
});

it("keeps a registered client's own handlers, and closes with the app", async () => {
  const agent = new FakeAgent().reply(async (turn) => {
    const read = await turn.askPermission({ title: 'Read', kind: 'read' });
    return `${read} ${await turn.askPermission({ title: 'Run', kind: 'execute' })}`;
  });
  const token = getAcpClientToken('coder');
  const builder = Test.createTestingModule({ imports: [ReviewModule] });
  const app = await builder.overrideProvider(token).useFactory(agent.asClient()).compile();
  await app.init();
  expect(app.get(token).state).toBe('connected');
  expect(await app.get(ReviewService).review('/repo')).toBe('true false');
  await app.close();
  expect(app.get(token).state).toBe('closed');
});

it('stands in as a plain value', async () => {
  const client = new FakeAgent().reply('Fine').createClient();
  const builder = Test.createTestingModule({ imports: [ReviewModule] });
  const app = await builder.overrideProvider(getAcpClientToken('coder')).useValue(client).compile();
  expect(await app.get(ReviewService).review('/repo')).toBe('Fine');
  await Promise.all([app.close(), client.close()]);
});

it('stands in for the clients of AcpClientFactory', async () => {
  const agent = new FakeAgent().replyAlways(async (turn) => `${await turn.askPermission('Run')}`);
  const app = await Test.createTestingModule({ imports: [JobsModule] })
    .overrideProvider(AcpClientFactory)
    .useFactory(agent.asClientFactory())
    .compile();
  const jobs = ['/a', '/b'].map((cwd) => app.get(JobRunner).run(cwd, 'Build'));
  expect(await Promise.all(jobs)).toEqual(['true', 'true']);
  expect(agent.prompts.map(({ cwd }) => cwd).sort()).toEqual(['/a', '/b']);
  await app.close();
});

it('speaks version 2 when it is told to, also after a crash', async () => {
  const agent = new FakeAgent({ protocolVersions: [1, 2] }).reply(
    'one',
    new Error('Broken'),
    'three',
  );
  const client = agent.createClient();
  onTestFinished(() => client.close());
  const session = await client.newSession({ cwd: '/repo' });
  expect([client.agent.protocolVersion, (await session.prompt('1')).text]).toEqual([2, 'one']);
  await expect(session.prompt('2')).rejects.toThrow('Broken');
  agent.crash();
  await expect.poll(() => client.state).toBe('disconnected');
  expect((await session.prompt('3')).text).toBe('three');
});
