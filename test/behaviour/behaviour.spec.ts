import { describe, expect, it } from 'vitest';
import { BehaviourAgent } from '../fixtures/behaviour-agent.js';
import { GATEWAYS } from '../network/support.js';
import { startApp } from '../support/app.js';
import { choose, never } from '../support/peer.js';
import { built, startProcess } from '../support/process.js';

const numbers = (count) => Array.from({ length: count }, (_, i) => `${i},`).join('');

const WAYS = [1, 2].flatMap((version) =>
  [['memory', ''], ['stdio', ''], ...GATEWAYS].map((way) => [version, ...way]),
);

describe.each(WAYS)('version %i over %s %s', (version, over, platform) => {
  async function start() {
    const server =
      over === 'stdio'
        ? startProcess([built('fixtures/behaviour-stdio.js')])
        : await startApp({
            platform,
            providers: [BehaviourAgent],
            acp: { protocolVersions: [1, 2] },
          });
    const peer = await server.connect({ over, version });
    return { peer, sessionId: await peer.newSession() };
  }

  it('initializes, opens a session, and keeps its mode', async () => {
    const { peer, sessionId } = await start();
    const info = { name: 'behaviour', version: '1.0.0' };
    const agentCapabilities = { loadSession: true, sessionCapabilities: { close: {} } };
    expect(peer.initialized).toMatchObject({
      protocolVersion: version,
      ...(version === 1
        ? { agentInfo: info, agentCapabilities }
        : { info, capabilities: { session: {} } }),
    });
    expect(await peer.ask(sessionId, 'mode')).toBe('ask');
    expect(peer.outline.slice(0, 3)).toEqual(['answer', 'answer', 'available_commands_update']);
    await peer.setMode(sessionId, 'auto');
    expect(await peer.ask(sessionId, 'mode')).toBe('auto');
  });

  it('delivers every update in order, ahead of the answer, and to its own session', async () => {
    const { peer } = await start();
    const texts = await Promise.all(
      ['count', 'observe', 'hurry'].map(async (way) =>
        peer.ask(await peer.newSession(), `${way} 1500`),
      ),
    );
    expect(texts).toEqual(Array(3).fill(numbers(1500)));
  });

  it('carries any text unchanged, and 10 MB each way', async () => {
    const { peer, sessionId } = await start();
    const text = 'a\r\n\ndata: b\n:\u2028\u0000"\\ 😀 \ud800 \ufeff';
    expect(await peer.ask(sessionId, `echo ${text}`)).toBe(text);
    expect(await peer.ask(sessionId, `size ${'x'.repeat(10_000_000)}`)).toBe('10000000');
    const large = await peer.ask(sessionId, 'large 1500000');
    expect(large === 'é😀x'.repeat(1_500_000)).toBe(true);
  });

  it('calls the client for permissions and extensions, and for files and terminals if it has them', async () => {
    const { peer, sessionId } = await start();
    expect(await peer.ask(sessionId, 'ask')).toBe('allowed');
    peer.handlers['session/request_permission'] = choose('reject_once');
    expect(await peer.ask(sessionId, 'ask')).toBe('refused');
    if (version === 1) {
      peer.files.set('/work/original', 'the text');
      await peer.prompt(sessionId, 'copy');
      expect(peer.files.get('/work/copy')).toBe('the text');
      expect(await peer.ask(sessionId, 'run')).toBe('the output\n');
      expect(peer.calls('terminal/release')).toHaveLength(1);
    } else {
      for (const text of ['copy', 'run'])
        await expect(peer.prompt(sessionId, text)).rejects.toThrow();
      expect(peer.outline.join()).not.toMatch(/fs\/|terminal\//);
    }
    await peer.notify('_test/note', { n: 1 });
    await peer.notify('_test/unknown');
    expect(await peer.request('_test/notes')).toEqual({ notes: [{ n: 1 }] });
  });

  it('cancels a turn at once, in a tight stream, in a question, and by closing', async () => {
    const { peer, sessionId } = await start();
    const cancelled = { stopReason: 'cancelled' };
    const atOnce = peer.prompt(sessionId, 'wait');
    await peer.cancel(sessionId);
    expect(await atOnce).toEqual(cancelled);

    const endless = peer.prompt(sessionId, 'count Infinity');
    await expect.poll(() => peer.wire.length).toBeGreaterThan(100);
    await peer.cancel(sessionId);
    expect(await endless).toEqual(cancelled);
    expect(peer.outline.at(-1)).toBe(version === 1 ? 'answer' : 'state_update');

    peer.handlers['session/request_permission'] = never;
    const asking = peer.prompt(sessionId, 'ask');
    await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(1);
    await peer.cancel(sessionId);
    expect(await asking).toEqual(cancelled);

    const waiting = peer.prompt(sessionId, 'wait');
    expect(await peer.request('session/close', { sessionId })).toEqual({});
    expect(await waiting).toEqual(cancelled);
    await expect(peer.prompt(sessionId, 'echo a')).rejects.toMatchObject({ code: -32002 });
  });

  it('answers each fault with its code, and goes on', async () => {
    const { peer, sessionId } = await start();
    const errorOf = (answer) => answer.catch((error) => error);
    const masked = await errorOf(peer.prompt(sessionId, 'fail'));
    expect(masked).toMatchObject({ code: -32603, data: { errorId: expect.any(String) } });
    expect(JSON.stringify(peer.wire)).not.toContain('secret');
    expect(await errorOf(peer.prompt(sessionId, 'miss'))).toMatchObject({
      code: -32002,
      message: 'No such note',
    });
    expect((await errorOf(peer.prompt('nobody', 'echo a'))).code).toBe(-32002);
    expect((await errorOf(peer.newSession({ cwd: 'relative' }))).code).toBe(-32602);
    expect((await errorOf(peer.request('session/prompt', { sessionId }))).code).toBe(-32602);
    expect((await errorOf(peer.request('_test/nothing'))).code).toBe(-32601);

    if (version === 1) {
      const abort = new AbortController();
      const running = peer.prompt(sessionId, 'wait', { cancellationSignal: abort.signal });
      expect((await errorOf(peer.prompt(sessionId, 'echo a'))).code).toBe(-32600);
      abort.abort();
      expect((await errorOf(running)).code).toBe(-32800);
    }
    expect(await peer.ask(sessionId, 'echo fine')).toBe('fine');
  });

  it('replays a whole conversation on load', async () => {
    const { peer } = await start();
    expect(await peer.load('earlier')).toEqual({});
    // Over HTTP the answer may overtake the replay.
    await expect.poll(() => peer.text('earlier')).toBe(numbers(3000));
    expect(await peer.ask('earlier', 'echo again')).toBe('again');
  });
});
