import { memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { connect } from '../client/support.js';
import { relayTo } from '../sessions/support.js';
import { gate } from '../support/app.js';
import { never } from '../support/peer.js';
import { replica } from './support.js';

const CASES = ['websocket', 'http'].flatMap((type) => [1, 2].map((version) => ({ type, version })));

describe.each(CASES)('our client over $type, in version $version', ({ type, version }) => {
  /** A client behind a load balancer. `deploy()` moves that to a new replica, and stops the old one. */
  async function start(handler, { onPermission = never, ...options }: any = {}) {
    const store = memoryStore();
    const identify = () => ({ id: 'ada' });
    const add = () =>
      replica(store, handler, {
        platform: 'express',
        identify,
        protocolVersions: [version],
        ...options,
      });
    const world = { app: await add(), add };
    const balancer = await relayTo(world.app.address);
    const url = `${type === 'http' ? 'http' : 'ws'}://${balancer.address}/acp`;
    const client = await connect({ url }, { protocolVersions: [version], onPermission });
    const move = (next) => {
      const old = world.app;
      world.app = next;
      balancer.target = next.address;
      return old;
    };
    const deploy = async () => move(await add()).close();
    return {
      world,
      move,
      deploy,
      balancer,
      client,
      session: await client.newSession({ cwd: '/work' }),
    };
  }

  it('sees one turn over deploys, and is asked its open question again', async () => {
    const asked = [];
    const { session, deploy } = await start(
      async (turn) => {
        await turn.sendMessage('one ');
        await turn.tool({ title: 'Deploy', permission: true }, () => {});
        return 'two';
      },
      { onPermission: ({ toolCall }) => (asked.push(toolCall.toolCallId) < 3 ? never() : true) },
    );
    const turn = session.prompt('go');
    for (const count of [1, 2]) {
      await expect.poll(() => asked).toHaveLength(count);
      await deploy();
    }
    expect(await turn).toMatchObject({
      text: 'one two',
      stopReason: 'end_turn',
      toolCalls: [{ status: 'completed' }],
    });
    expect(new Set(asked).size).toBe(1);
  });

  it('keeps a prompt that waits behind the turn', async () => {
    const [started, finish] = [gate(), gate()];
    const { session, deploy, world } = await start(
      async (turn) => {
        await turn.step('wait', () => (started.open(), finish));
        return turn.text;
      },
      { promptOptions: { whenBusy: 'queue' } },
    );
    void (await world.app.mine.get(session.id)).prompt('theirs');
    await started;
    const turn = session.prompt('ours', { whenBusy: 'queue' });
    const key = { agent: 'test', id: session.id };
    await expect
      .poll(async () => JSON.parse((await world.app.link.store.get(key)).data).waiting)
      .toHaveLength(1);
    const { app } = world;
    const deployed = deploy();
    await expect
      .poll(async () => JSON.parse((await app.link.store.get(key)).data).waiting[0].origin)
      .toBeUndefined();
    finish.open();
    await deployed;
    expect((await turn).text).toBe('ours');
  });

  it('has a prompt run by the next replica, if its own is stopping', async () => {
    const [started, finish] = [gate(), gate()];
    const { session, client, move, world } = await start(async (turn) => {
      if (turn.text === 'slow') await turn.step('wait', () => (started.open(), finish));
      return turn.text;
    });
    const other = await client.newSession({ cwd: '/work' });
    const slow = session.prompt('slow');
    await started;
    const old = move(await world.add());
    const closed = old.close();
    await expect.poll(() => old.mine.list().catch(({ status }) => status)).toBe(503);
    const late = other.prompt('late');
    // Over HTTP, a new socket leads to the next replica, which doesn't know the connection.
    await expect(client.listSessions()).rejects.toThrow(/shutting down|Unknown Acp-Connection-Id/);
    finish.open();
    await closed;
    expect([(await slow).text, (await late).text]).toEqual(['slow', 'late']);
  });

  it('follows a turn that runs elsewhere through the stop of its own replica, and through a kill', async () => {
    const started = gate();
    const { session, deploy, move, world, balancer } = await start(
      async (turn) => {
        await turn.sendMessage('one ');
        await turn.step('wait', () => turn.attempt > 1 || (started.open(), never()), {
          repeatable: true,
        });
        return 'two';
      },
      { shutdownTimeout: 2000 },
    );
    const turn = session.prompt('go');
    await started;
    const runner = move(await world.add());
    balancer.cut();
    await expect.poll(() => world.app.app.getHttpServer()._connections).toBeGreaterThan(0);
    await deploy();
    await runner.die();
    expect(await turn).toMatchObject({ text: 'one two', stopReason: 'end_turn' });
  });
});
