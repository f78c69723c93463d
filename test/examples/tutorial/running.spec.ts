import { JwtService } from '@nestjs/jwt';
import { expect, it } from 'vitest';
import { PROVIDERS, startProvider } from '../../ai/provider-mocks.js';
import { CLI } from '../../apps/support.js';
import { startApp } from '../../support/app.js';
import { Peer, streamTo } from '../../support/peer.js';
import { built, scratchFolder, startProcess } from '../../support/process.js';
import { AppModule } from './echo/app.module.js';

it("echoes, in the tutorial's second step", async () => {
  const app = await startApp({ acp: false, platform: 'express', imports: [AppModule] });
  const peer = await app.connect();
  expect(await peer.ask(await peer.newSession(), 'Hello')).toBe('You said: Hello');
});

it("keeps a signed-in editor's conversation across a restart, in its last", async () => {
  const { url } = await startProvider({ ...PROVIDERS.Anthropic, hasResult: () => true });
  const env = { PORT: '0', JWT_SECRET: 's', ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'k' };
  const cwd = scratchFolder();
  const start = () => startProcess([built('examples/tutorial/main.js')], { cwd, env });
  const tokenOf = (sub) => new JwtService().sign({ sub }, { secret: 's' });

  const first = start();
  const connect = [CLI, 'connect', `ws://${await first.address()}/acp`];
  const editor = await startProcess(connect, { env: { ACP_TOKEN: tokenOf('ada') } }).connect();
  const sessionId = await editor.newSession();
  expect(await editor.ask(sessionId, 'Hi')).toBe('Done.');
  first.child.kill();
  await first.exited;

  const address = await start().address();
  const open = (token) =>
    Peer.open(streamTo(`ws://${address}/acp`, { headers: { authorization: `Bearer ${token}` } }));
  const ada = await open(tokenOf('ada'));
  await ada.load(sessionId);
  expect(ada.text()).toBe('Done.');
  await expect((await open(tokenOf('bob'))).load(sessionId)).rejects.toMatchObject({
    code: -32002,
  });
  await expect(open('wrong')).rejects.toThrow();
});
