import { Test } from '@nestjs/testing';
import { AcpAgentBuilder, AcpModule, allowAll } from 'nestjs-acp';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect, cwd } from './support.js';

const agent = new AcpAgentBuilder()
  .onPrompt(async (_request, turn) => {
    await turn.sendMessage(`${turn.user.id} ${await turn.askPermission('Go on')}`);
    if (turn.text === 'wait') await firstValueFrom(turn.cancelled$);
  })
  .onLoadSession(async ({ _meta }, { session }) => {
    const content = { type: 'text', text: '.' } as const;
    for (let i = 0; i < Number(_meta.replay); i++) {
      await session.update({ sessionUpdate: 'agent_message_chunk', content });
    }
  })
  .onCloseSession(() => {})
  .build();

describe.each(['ws', 'http'])("this package's own server over %s", (scheme) => {
  async function start(authorization = 'Bearer ada') {
    const identify = ({ headers }) =>
      headers.authorization === 'Bearer ada' ? { id: 'ada' } : undefined;
    const options = { websocket: true, http: true, identify, agents: { agent } };
    const module = await Test.createTestingModule({
      imports: [AcpModule.forRoot(options)],
    }).compile();
    const app = module.createNestApplication();
    onTestFinished(() => app.close());
    await app.listen(0, '127.0.0.1');
    const url = `${scheme}://127.0.0.1:${app.getHttpServer().address().port}/acp`;
    return connect({ url, headers: { authorization } }, { onPermission: allowAll });
  }

  it('runs and cancels turns as the identified user', async () => {
    const session = await (await start()).newSession({ cwd });
    expect((await session.prompt('go')).text).toBe('ada true');
    const turn = session.prompt('wait', {
      onUpdate: (update) => update.sessionUpdate === 'agent_message_chunk' && turn.cancel(),
    });
    expect(await turn).toMatchObject({ text: 'ada true', stopReason: 'cancelled' });
  });

  it('has each replay whole when its load resolves', async () => {
    const client = await start();
    for (const replay of [3000, 0, 1, 1, 1, 1, 3000]) {
      let seen = 0;
      const onUpdate = () => seen++;
      const session = await client.loadSession({
        sessionId: 's',
        cwd,
        onUpdate,
        _meta: { replay },
      });
      expect(seen).toBe(replay);
      await session.close();
    }
    expect(client.logs).toEqual([]);
  });

  it('refuses a wrong token with its status', async () => {
    await expect(start('Bearer wrong')).rejects.toMatchObject({ status: 401 });
  });
});
