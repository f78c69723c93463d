import { Test } from '@nestjs/testing';
import { AcpSessions } from 'nestjs-acp';
import { createTestClient, restartTurns } from 'nestjs-acp/testing';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { runCli } from '../apps/support.js';
import { Peer, streamTo } from '../support/peer.js';
import { scratchFolder } from '../support/process.js';
import { AppModule } from '../../examples/refunds/app.module.js';
import { Meter, Shop } from '../../examples/refunds/shop.js';

afterEach(() => void vi.unstubAllEnvs());

/** An empty store, and a webhook that is down at first. Gives the events that it has taken. */
async function surroundings() {
  const [events, statuses] = [[], [503]];
  const webhook = createServer((request, response) => {
    const status = statuses.shift() ?? 204;
    void json(request).then((event) => {
      if (status === 204) events.push(event);
      response.writeHead(status).end();
    });
  });
  await once(webhook.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void webhook.close());
  vi.stubEnv('WEBHOOK', `http://127.0.0.1:${(webhook.address() as any).port}`);
  vi.stubEnv('STORE', join(scratchFolder(), 'sessions.db'));
  return events;
}

async function start(port = 0) {
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  const app = module.createNestApplication({ logger: false });
  await app.listen(port, '127.0.0.1');
  onTestFinished(() => app.close());
  const url = await app.getUrl();
  const inbox = (authorization, path = '', body?) =>
    fetch(`${url}/inbox${path}`, {
      method: body ? 'POST' : 'GET',
      headers: { authorization, 'content-type': 'application/json' },
      body: body && JSON.stringify(body),
    });
  const connect = (authorization) =>
    Peer.open(streamTo(`${url.replace('http', 'ws')}/acp`, { headers: { authorization } }));
  return { app, url: new URL(url), inbox, connect };
}

it('a manager approves a refund after a deploy', async () => {
  const events = await surroundings();
  const old = await start();
  const ada = await old.connect('ada');
  const sessionId = await ada.newSession();
  void ada.prompt(sessionId, 'Refund order 7');
  await expect.poll(() => events).toMatchObject([{ title: 'Refund €20', owner: 'ada', sessionId }]);
  await old.app.close();

  const { app, inbox } = await start();
  const [{ id }] = (await (await inbox('max')).json()).questions;
  expect(id).toBe(events[0].questionId);
  expect((await (await inbox('mia')).json()).questions).toEqual([]);
  for (const other of ['ada', 'mia'])
    expect((await inbox(other, `/${id}`, { approved: true })).status).toBe(403);
  expect((await inbox('max', `/${id}`, { approved: true, reason: 'Fair' })).status).toBe(201);
  expect((await inbox('max', `/${id}`, { approved: false })).status).toBe(409);
  const session = await app.get(AcpSessions).of({ id: 'ada' }).get(sessionId);
  await expect
    .poll(() => session.transcript())
    .toMatchObject([
      { role: 'user' },
      { content: [{ text: 'Order 7 needs a manager.' }] },
      { approval: { approved: true, by: 'max', reason: 'Fair' } },
      { stopReason: 'end_turn' },
    ]);
  expect([...app.get(Shop).refunds.values()]).toEqual([{ id: '7', total: '€20' }]);
});

it('chat says that it has reconnected after a deploy, and ends the turn', async () => {
  const events = await surroundings();
  const old = await start();
  const chat = runCli(['chat', `ws://${old.url.host}/acp`], {
    input: 'Refund order 7',
    env: { ACP_TOKEN: 'ada' },
  });
  await expect.poll(() => events).toHaveLength(1);
  await old.app.close();

  const { inbox } = await start(Number(old.url.port));
  await inbox('max', `/${events[0].questionId}`, { approved: true });
  const { code, stdout, stderr } = await chat;
  expect([code, stdout]).toEqual([0, 'Order 7 needs a manager.\n']);
  expect(stderr).toMatch(/^The connection .*\nReconnecting…\nReconnected\.\n[^]*✓ Refund €20/m);
});

it("a tenant's prompts are refused once it has used its tokens", async () => {
  await surroundings();
  const { app, connect } = await start();
  const added = vi.spyOn(app.get(Meter), 'add');
  const ada = await connect('ada');
  const sessionId = await ada.newSession();
  const turn = ada.prompt(sessionId, 'Refund order 7');
  await expect.poll(() => ada.updates('tool_call')).toHaveLength(1);
  await ada.cancel(sessionId).then(() => turn);
  await expect
    .poll(() => added.mock.calls)
    .toMatchObject([[expect.any(String), 'ada', expect.any(String), 0]]);
  app.get(Meter).add('more', 'max', new Date().toISOString(), 1_000_000);
  await expect(ada.prompt(sessionId, 'Refund order 8')).rejects.toMatchObject({ code: 403 });
});

it('refunds once, though the process dies during the refund', async () => {
  await surroundings();
  const { app } = await start();
  const shop = app.get(Shop);
  const refund = vi.spyOn(shop, 'refund').mockImplementationOnce((order, key) => {
    shop.refunds.set(key, order);
    return restartTurns(app, { crash: true });
  });
  const client = await createTestClient(app, { user: { id: 'ada', tenant: 'acme' } });
  const turn = client.prompt('Refund order 7');
  const sessions = app.get(AcpSessions);
  await expect.poll(async () => (await sessions.questions()).questions).toHaveLength(1);
  await sessions.answer((await sessions.questions()).questions[0].id, true, { by: 'max' });

  expect((await turn).text).toBe('Order 7 needs a manager.');
  expect(refund).toHaveBeenCalledTimes(2);
  expect(shop.refunds.size).toBe(1);
});
