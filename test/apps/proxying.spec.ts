import { AcpAgentBuilder } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { converse } from '../support/app.js';

describe('what a proxy needs of a built agent', () => {
  it("gives '*' the custom methods that have no handler of their own, and no others", async () => {
    const notified = [];
    const proxy = new AcpAgentBuilder()
      .onPrompt((_, turn) => turn.method)
      .onExtRequest('_own', () => ({ own: true }))
      .onExtRequest('*', (params, { method }) => ({ method, params }))
      .onExtNotification('*', (params, { method }) => notified.push([method, params]))
      .build();
    const { peer, sessionId } = await converse([], { acp: { agents: { proxy } } });
    expect(await peer.ask(sessionId, 'hi')).toBe('session/prompt');
    expect(await peer.request('_own')).toEqual({ own: true });
    await peer.notify('_told', { b: 2 });
    expect(await peer.request('_other', { a: 1 })).toEqual({ method: '_other', params: { a: 1 } });
    expect(notified).toEqual([['_told', { b: 2 }]]);
    for (const method of ['no/such', '_nestjs-acp/ping']) {
      await expect(peer.request(method)).rejects.toMatchObject({ code: -32601 });
    }
  });

  it('forwards an update as it is, also for a session that it does not have', async () => {
    const notification: any = {
      sessionId: 'theirs',
      update: { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: 'hi' } },
      _meta: { from: 'afar' },
    };
    const proxy = new AcpAgentBuilder()
      .onPrompt((_, { connection }) => connection.forward(notification))
      .build();
    const { peer, sessionId } = await converse([], { acp: { agents: { proxy } } });
    await peer.prompt(sessionId, 'go');
    expect(peer.calls('session/update')).toEqual([notification]);
  });
});
