import { join } from 'node:path';
import { JwtService } from '@nestjs/jwt';
import { expect, it } from 'vitest';
import { anthropic, PROVIDERS, startProvider } from '../ai/provider-mocks.js';
import { CLI } from '../apps/support.js';
import { startApp } from '../support/app.js';
import { expireLeases } from '../support/leases.js';
import { never, Peer, streamTo } from '../support/peer.js';
import { built, scratchFolder, startProcess } from '../support/process.js';
import { AppModule } from '../../examples/tutorial/echo/app.module.js';

it("echoes, in the tutorial's second step", async () => {
  const app = await startApp({ acp: false, platform: 'express', imports: [AppModule] });
  const peer = await app.connect();
  expect(await peer.ask(await peer.newSession(), 'Hello')).toBe('You said: Hello');
});

const tokenOf = (sub) => new JwtService().sign({ sub }, { secret: 's' });
const openAt = (address, token, options?) =>
  Peer.open(
    streamTo(`ws://${address}/acp`, { headers: { authorization: `Bearer ${token}` } }),
    options,
  );

async function finishedApp(provider) {
  const { url, conversations } = await startProvider(provider);
  const env = { PORT: '0', JWT_SECRET: 's', ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'k' };
  const cwd = scratchFolder();
  const start = () => startProcess([built('examples/tutorial/main.js')], { cwd, env });
  return { start, conversations, database: join(cwd, 'sessions.db') };
}

it('asks again after a Ctrl-C and after a kill in the middle of an approval, and then goes on', async () => {
  const { start, conversations, database } = await finishedApp(
    anthropic('restart', { server: 'db' }),
  );
  const handlers = { 'session/request_permission': never };
  let sessionId;
  for (const signal of ['SIGINT', 'SIGKILL'] as const) {
    const app = start();
    const ada = await openAt(await app.address(), tokenOf('ada'), { handlers });
    if (sessionId) await ada.load(sessionId);
    else void ada.prompt((sessionId = await ada.newSession()), 'Restart the db server');
    await expect
      .poll(() => ada.calls('session/request_permission'))
      .toMatchObject([{ toolCall: { toolCallId: 'call_1', rawInput: { server: 'db' } } }]);
    app.child.kill(signal);
    await app.exited;
    expect(app.output.stdout + app.output.stderr).not.toMatch(/WARN|ERROR/);
  }
  expireLeases(database);
  const ada = await openAt(await start().address(), tokenOf('ada'));
  await ada.load(sessionId);
  await expect.poll(() => ada.text()).toBe('Let me check.Done.');
  expect([ada.updates('tool_call').length, conversations.length]).toEqual([1, 2]);
  expect(JSON.stringify(conversations[1])).toContain('db is up again.');
});

it("keeps a signed-in editor's conversation across a restart, in its last", async () => {
  const { start } = await finishedApp({ ...PROVIDERS.Anthropic, hasResult: () => true });
  const first = start();
  const connect = [CLI, 'connect', `ws://${await first.address()}/acp`];
  const editor = await startProcess(connect, { env: { ACP_TOKEN: tokenOf('ada') } }).connect();
  const sessionId = await editor.newSession();
  expect(await editor.ask(sessionId, 'Hi')).toBe('Done.');
  first.child.kill();
  await first.exited;

  const address = await start().address();
  const open = (token) => openAt(address, token);
  const ada = await open(tokenOf('ada'));
  await ada.load(sessionId);
  expect(ada.text()).toBe('Done.');
  await expect((await open(tokenOf('bob'))).load(sessionId)).rejects.toMatchObject({
    code: -32002,
  });
  await expect(open('wrong')).rejects.toThrow();
});
