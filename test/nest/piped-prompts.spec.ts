import { createParamDecorator, UsePipes } from '@nestjs/common';
import { AcpAgent, AcpCtx, AcpParams, AcpSessions, memoryStore, Prompt } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { gate, startApp } from '../support/app.js';

const CARD = '4111 1111 1111 1111';
const hide = (blocks) => blocks.map((it) => ({ ...it, text: it.text.replace(CARD, '[card]') }));
const hideInRequest = { transform: (it) => (it?.prompt ? { ...it, prompt: hide(it.prompt) } : it) };
const hideInBlocks = { transform: hide };
const toText = { transform: (blocks) => blocks[0].text };
const Text = createParamDecorator((_, context) => context.getArgByIndex(1).text);

async function start(Agent) {
  const store = memoryStore();
  const { app, connect } = await startApp({ providers: [Agent], acp: { sessions: { store } } });
  const peer = await connect({ user: { id: 'ada' } });
  const id = await peer.newSession();
  const key = { agent: 'bank', id };
  const everythingStored = async () =>
    JSON.stringify([await store.get(key), await store.read(key, 0)]);
  return { peer, id, everythingStored, mine: app.get(AcpSessions).of({ id: 'ada' }) };
}

describe('what the pipes give is the prompt', () => {
  @AcpAgent({ name: 'bank' })
  class Plain {
    @Prompt()
    @UsePipes(hideInRequest)
    prompt(_request, turn) {
      return turn.text;
    }
  }

  @AcpAgent({ name: 'bank' })
  class OnlyTheTurn {
    @Prompt()
    @UsePipes(hideInRequest)
    prompt(@AcpCtx('text') text) {
      return text;
    }
  }

  @AcpAgent({ name: 'bank' })
  class BlocksAndText {
    @Prompt()
    prompt(@Text() text, @AcpParams('prompt', hideInBlocks, toText) piped, @AcpParams() request) {
      return text === piped && text === request.prompt[0].text ? text : 'They differ';
    }
  }

  it.each([Plain, OnlyTheTurn, BlocksAndText])('for the turn and the store: %o', async (Agent) => {
    const { peer, id, everythingStored } = await start(Agent);
    expect(await peer.ask(id, `Pay with ${CARD}`)).toBe('Pay with [card]');
    expect(await everythingStored()).toContain('Pay with [card]');
    expect(await everythingStored()).not.toContain(CARD);
  });

  it.each([
    ['leaves a block out', undefined, '[card]'],
    [
      'gives what is no block',
      { type: 'secret' },
      'a pipe gave a prompt that is not content blocks',
    ],
  ])('and never the raw one, when a pipe %s', async (_, replacement, expected) => {
    const transform = (it) => ({ ...it, prompt: [...hide(it.prompt), replacement] });
    @AcpAgent({ name: 'bank' })
    class Odd {
      @Prompt()
      prompt(@AcpParams({ transform }) _request, @AcpCtx('text') text) {
        return text;
      }
    }
    const { peer, id, everythingStored } = await start(Odd);
    expect(await peer.ask(id, CARD).catch(String)).toContain(expected);
    expect(await everythingStored()).not.toContain(CARD);
  });

  it('for a follow-up, and for a prompt that is cancelled as it waits', async () => {
    const [running, goOn] = [gate(), gate()];
    @AcpAgent({ name: 'bank' })
    @UsePipes(hideInRequest)
    class Steered {
      @Prompt({ whenBusy: 'steer' })
      async prompt(_request, turn) {
        running.open();
        await goOn;
        return (await turn.takeFollowUps()).map(({ text }) => text).join();
      }
    }
    const { peer, id, mine, everythingStored } = await start(Steered);
    const first = peer.ask(id, 'first');
    await running;
    const session = await mine.get(id);
    const [taken, cancelled] = [session.prompt(`Use ${CARD}`), session.prompt(`Or ${CARD}`)];
    await expect.poll(everythingStored).toContain('Or [card]');
    cancelled.cancel();
    await cancelled;
    goOn.open();
    expect([await first, (await taken).text]).toEqual(['Use [card]', 'Use [card]']);
    expect(await everythingStored()).not.toContain(CARD);
  });
});
