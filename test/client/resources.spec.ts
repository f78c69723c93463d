import { agent as sdkApp } from '@agentclientprotocol/sdk';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import {
  connect,
  cwd,
  failureOf,
  fixture,
  isRunning,
  KINDS,
  open,
  sdkAgent,
  serve,
  unruly,
} from './support.js';

const runClient = (transport, ending) =>
  promisify(execFile)(process.execPath, [
    fixture('one-turn-client.mjs'),
    JSON.stringify(transport),
    ending,
  ]);

it.each(KINDS)('a program ends by itself once its %s client is closed', async (kind) => {
  const { transport } = await sdkAgent(kind);
  expect(await runClient(transport, 'close')).toEqual({ stdout: 'Echo: hi\n', stderr: '' });
});

it('a program that exits without closing takes the agent and its children along', async () => {
  const pids = JSON.parse((await runClient(unruly('stubborn'), 'exit')).stdout);
  expect(pids).toHaveLength(5);
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});

it.each(['websocket', 'http'])(
  'a slow consumer sets the pace of an agent over %s',
  async (kind) => {
    const content = { type: 'text', text: 'x'.repeat(50_000) } as const;
    let [sent, taken, lead] = [0, 0, 0];
    const { transport } = await serve(kind, () =>
      sdkApp()
        .onRequest('initialize', () => ({ protocolVersion: 1 }))
        .onRequest('session/new', () => ({ sessionId: 's' }))
        .onRequest('session/prompt', async ({ client }) => {
          const update = { sessionUpdate: 'agent_thought_chunk', content } as const;
          for (; sent < 3000; sent++)
            await client.notify('session/update', { sessionId: 's', update });
          return { stopReason: 'end_turn' };
        }),
    );
    const consumer = async () => {
      for (let i = 0; i < 20; i++) await new Promise(setImmediate);
      lead = Math.max(lead, sent - ++taken);
    };
    const session = await (await connect(transport, { consumers: [consumer] })).newSession({ cwd });
    await session.prompt('go');
    expect(taken).toBe(3000);
    expect(lead).toBeLessThan(2000);
  },
);

describe('over HTTP', () => {
  const openStreams = ({ requests }) =>
    requests.filter(({ method, socket }) => method === 'GET' && !socket.destroyed).length;

  it('a session that is done with holds no socket', async () => {
    const { agent, client, session } = await open('http');
    const [closed, deleted] = [await client.newSession({ cwd }), await client.newSession({ cwd })];
    await closed.close();
    await client.deleteSession(deleted.id);
    await (await client.forkSession({ sessionId: closed.id, cwd })).close();
    await failureOf(client.loadSession({ sessionId: 'missing', cwd }));
    await expect.poll(() => openStreams(agent)).toBe(2);
    expect((await session.prompt('x')).text).toBe('Echo: x');
    expect(agent.calls('initialize')).toHaveLength(1);
  });

  it.each([{}, { capabilities: { loadSession: true } }])(
    'a closed session can be loaded at once: %j',
    async (agent) => {
      const { client, session: first } = await open('http', { agent });
      let session = first;
      for (let i = 0; i < 30; i++) {
        await session.close();
        session = await client.loadSession({ sessionId: first.id, cwd });
      }
      expect((await session.prompt('x')).text).toBe('Echo: x');
      expect(client.logs).toEqual([]);
    },
  );

  it('closing a session that still has a call open harms no other', async () => {
    const { agent, client, session } = await open('http');
    const other = await client.newSession({ cwd });
    const call = failureOf(client.extRequest('_test/hang', { sessionId: other.id }));
    await other.close();
    expect(await call).toBeInstanceOf(Error);
    expect((await session.prompt('x')).text).toBe('Echo: x');
    expect(agent.calls('initialize')).toHaveLength(1);
  });
});
