import { Catch, UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { AcpAgent, AcpCtx, AcpParams, memoryStore, Prompt } from 'nestjs-acp';
import { createTestClient, restartTurns } from 'nestjs-acp/testing';
import { tap } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { gate, startApp } from '../support/app.js';
import { never } from '../support/peer.js';
import { findUser } from './support.js';

async function start(agent, acp = {}) {
  const sessions = { store: memoryStore(), findUser };
  const { app } = await startApp({ providers: [agent], acp: { sessions, ...acp } });
  const client = await createTestClient(app, { user: { id: 'ada' }, headers: { tenant: 'acme' } });
  const cut = (turn) =>
    turn.attempt === 1 ? restartTurns(app, { crash: true }).then(never) : undefined;
  return { client, cut };
}

describe('a later attempt', () => {
  it('runs interceptors and filters again, and neither guards nor pipes', async () => {
    const log = [];
    const exclaim = (request) => ({
      ...request,
      prompt: [{ type: 'text', text: `${request.prompt[0].text}!` }],
    });
    @Catch()
    class Filter {
      catch = (error) => (log.push(`filter: ${error.message}`), 'Sorry');
    }
    @AcpAgent({ name: 'test' })
    class Agent {
      @Prompt({ resumable: true })
      @UseGuards({ canActivate: () => log.push('guard') > 0 })
      @UsePipes({ transform: (request) => (log.push('pipe'), exclaim(request)) })
      @UseInterceptors({
        intercept: (_, next) => (
          log.push('before'),
          next.handle().pipe(tap({ error: () => log.push('error') }))
        ),
      })
      @UseFilters(new Filter())
      async prompt(request, turn) {
        log.push(request.prompt[0].text);
        await cut(turn);
        throw new Error('broken');
      }
    }
    const { client, cut } = await start(Agent);
    expect((await client.prompt('go')).text).toBe('Sorry');
    expect(log).toEqual([
      'guard',
      'before',
      'pipe',
      'go!',
      'before',
      'go!',
      'error',
      'filter: broken',
    ]);
  });

  it.each(['runs', 'waits'])(
    'repeats nothing that an interceptor did before a prompt that %s',
    async (phase) => {
      const charges = [];
      const intercept = async (context, next) => {
        const [, turn] = context.getArgs();
        if (turn.text === 'block') return next.handle();
        await turn.sendMessage('Welcome. ');
        await turn.askPermission('Spend a credit');
        const key = await turn.step('charge', ({ key }) => (charges.push(key), key));
        await turn.sendMessage(key === charges[0] ? 'Charged. ' : 'Another key. ');
        return next.handle();
      };
      const [store, isReached] = [memoryStore(), gate()];
      const startReplica = (work) => {
        @AcpAgent({ name: 'test' })
        class Agent {
          @Prompt({ resumable: true, whenBusy: 'queue' })
          @UseInterceptors({ intercept })
          async prompt(_, turn) {
            await work();
            return turn.text === 'go' ? 'Done.' : undefined;
          }
        }
        const acp = { sessions: { store, findUser }, shutdownTimeout: 0 };
        return startApp({ providers: [Agent], acp });
      };
      const first = await startReplica(() => (isReached.open(), never()));
      const peer = await first.connect({ user: { id: 'ada' } });
      const id = await peer.newSession();
      for (const text of phase === 'waits' ? ['block', 'go'] : ['go']) {
        peer.prompt(id, text).catch(() => {});
        await isReached;
      }
      const stored = async () => (await store.read({ agent: 'test', id }, 0)).map((it) => it.data);
      await expect.poll(stored).toContainEqual(expect.stringContaining('"go"'));
      await first.close();
      const next = await (await startReplica(() => {})).connect({ user: { id: 'ada' } });
      await next.load(id);
      await expect.poll(() => next.text()).toBe('Welcome. Charged. Done.');
      expect([charges.length, next.calls('session/request_permission')]).toEqual([1, []]);
    },
  );

  it('gets again what a pipe makes of the blocks, if that is no prompt', async () => {
    const counts = [];
    @AcpAgent({ name: 'test' })
    class Agent {
      @Prompt({ resumable: true })
      async prompt(
        @AcpParams('prompt', { transform: ({ length }) => length }) count,
        @AcpCtx() turn,
      ) {
        counts.push(count);
        await cut(turn);
      }
    }
    const { client, cut } = await start(Agent);
    await client.prompt('go');
    expect(counts).toEqual([1, 1]);
  });

  it('has the owner that a request gave, though it has no request', async () => {
    @AcpAgent({ name: 'test' })
    class Agent {
      @Prompt({ resumable: true })
      async prompt(_, turn) {
        await cut(turn);
        return turn.user.id;
      }
    }
    const ownerOf = ({ id }, { headers }) => `${headers.tenant}/${id}`;
    const { client, cut } = await start(Agent, { ownerOf });
    expect((await client.prompt('go')).text).toBe('acme/ada');
  });
});
