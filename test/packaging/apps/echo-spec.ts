// A user's test, for Jest or Vitest. It goes beside the server's module, as echo.spec.ts.
import { Test } from '@nestjs/testing';
import { AcpClient, getAcpClientToken } from 'nestjs-acp';
import { A2aClient, jsonRpc } from 'nestjs-acp/a2a';
import { grpc } from 'nestjs-acp/a2a/grpc';
import { sqliteStore } from 'nestjs-acp/sql';
import { createTestClient, FakeAgent } from 'nestjs-acp/testing';
import { AskController, EchoModule } from './server/echo.module.js';

const builder = () => Test.createTestingModule({ imports: [EchoModule] });

it('prompts the agent through the test client', async () => {
  const app = await builder().compile();
  const client = await createTestClient(app);
  expect((await client.prompt('hello')).text).toBe('Echo: hello');
  await expect(client.prompt('secret')).rejects.toMatchObject({ code: 403 });
  await app.close();
});

it('replaces a client with a fake agent', async () => {
  const fake = new FakeAgent().reply('Scripted.');
  const app = await builder()
    .overrideProvider(getAcpClientToken())
    .useFactory(fake.asClient())
    .compile();
  expect(await app.get(AskController).ask('hello')).toBe('Scripted.');
  await app.close();
});

it.each(['ws', 'http'])('reaches the agent over %s', async (scheme) => {
  const app = (await builder().compile()).createNestApplication();
  await app.listen(0, '127.0.0.1');
  const url = `${(await app.getUrl()).replace('http', scheme)}/acp`;
  const client = await AcpClient.builder().withTransport({ url }).build();
  const session = await client.newSession({ cwd: process.cwd() });
  expect((await session.prompt('hello')).text).toBe('Echo: hello');
  await client.close();
  await app.close();
});

it('starts an agent as a process', async () => {
  const transport = { command: process.execPath, args: ['builder.cjs'] };
  const client = await AcpClient.builder().withTransport(transport).build();
  const session = await client.newSession({ cwd: process.cwd() });
  expect((await session.prompt('hello')).text).toBe('Echo: hello');
  await client.close();
});

it('loads the other entries, which name their missing peers', async () => {
  await expect(sqliteStore('sessions.db').open?.()).rejects.toThrow('npm install kysely');
  const a2a = new A2aClient({ url: 'http://127.0.0.1:1', transports: [jsonRpc(), grpc()] });
  await expect(a2a.connect()).rejects.toThrow('npm install @a2a-js/sdk');
});
