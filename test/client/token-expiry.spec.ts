import { UnauthorizedException } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { AcpAgentBuilder, memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/app.js';
import { connect, cwd } from './support.js';

/** A server that takes only the newest token, and checks it on each call too. */
async function serving(scheme) {
  const tokens = { valid: 1, given: 1, asked: 0 };
  const prompts = [];
  const identify = ({ headers }) =>
    headers.authorization === `Bearer ${tokens.valid}` && { id: 'ada' };
  const guard = {
    canActivate(context) {
      if (scheme === 'http' || identify(context.switchToHttp().getRequest())) return true;
      throw new UnauthorizedException('Expired');
    },
  };
  const only = new AcpAgentBuilder().onPrompt((_, { text }) => (prompts.push(text), text)).build();
  const { address } = await startApp({
    platform: 'express',
    acp: { agents: { only }, identify, sessions: { store: memoryStore() } },
    providers: [{ provide: APP_GUARD, useValue: guard }],
  });
  const headers = () => (tokens.asked++, { authorization: `Bearer ${tokens.given}` });
  const client = await connect({ url: `${scheme}://${address}/acp`, headers });
  return { client, tokens, prompts, session: await client.newSession({ cwd }) };
}

describe.each(['ws', 'http'])('when the token of a %s client expires', (scheme) => {
  it('each kind of call gets a new one from the headers function, and runs once', async () => {
    const { client, session, tokens, prompts } = await serving(scheme);
    const expire = () => (tokens.given = ++tokens.valid);
    expire();
    expect((await session.prompt('one')).text).toBe('one');
    expire();
    await client.newSession({ cwd });
    expire();
    expect(await client.listSessions()).toHaveLength(2);
    expire();
    await client.loadSession({ sessionId: session.id, cwd });
    expect([prompts, tokens.asked]).toEqual([['one'], 5]);
  });

  it('a new one that is refused too fails the prompt', async () => {
    const { session, tokens, prompts } = await serving(scheme);
    tokens.valid++;
    await expect(session.prompt('one')).rejects.toMatchObject({ status: 401 });
    expect(prompts).toEqual([]);
  });
});
