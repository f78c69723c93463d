import { Catch, UseFilters, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { AcpAgent, AcpCtx, AcpParams, memoryStore, Prompt } from 'nestjs-acp';
import { createTestClient, restartTurns } from 'nestjs-acp/testing';
import { tap } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/app.js';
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
