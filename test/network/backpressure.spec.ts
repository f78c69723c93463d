import { setImmediate } from 'node:timers/promises';
import { map, range, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { PLATFORMS, startApp } from '../support/app.js';
import { agentOf, GATEWAYS, NEW_SESSION, RawClient } from './support.js';

const MiB = 1024 * 1024;
const CHUNK = 'x'.repeat(64 * 1024);
/** More than the kernel holds for a socket on loopback. */
const KERNEL_BYTES = 16 * MiB;

describe.each(GATEWAYS)('backpressure over %s on %s', (over, platform) => {
  async function start(work, limits = {}) {
    const acp = { limits: { bufferedBytes: MiB, ...limits } };
    const agent = agentOf((turn) => (turn.text === 'echo' ? 'echo' : work(turn)));
    const app = await startApp({ platform, acp, providers: [agent] });
    const client = await RawClient.open(over, app.address);
    return { ...app, client, sessionId: await client.newSession() };
  }

  it('serves other connections, and its own cancel, during a tight stream', async () => {
    const { client, sessionId, connect } = await start(async (turn) => {
      while (!turn.isCancelled) await turn.sendMessage('x');
    });
    const turn = await client.prompt(sessionId);
    const other = await connect({ over });
    expect(await other.ask(await other.newSession(), 'echo')).toBe('echo');
    await client.cancel(sessionId);
    expect((await client.answer(turn)).result).toEqual({ stopReason: 'cancelled' });
  });

  it('holds a sender while its reader has stopped, and drops that reader after limits.stall', async () => {
    let sent = 0;
    let hasEnded = false;
    async function* endless() {
      try {
        for (; ; sent += CHUNK.length) yield CHUNK;
      } finally {
        hasEnded = true;
      }
    }
    const { client, sessionId, logs } = await start(endless, { stall: 300 });
    client.pause();
    await client.prompt(sessionId);
    await expect.poll(() => hasEnded).toBe(true);
    expect(logs).toEqual([expect.stringContaining('limits.stall (300)')]);
    expect(sent).toBeGreaterThan(MiB / 2);
    expect(sent).toBeLessThan(MiB + KERNEL_BYTES);
  });

  it('loses nothing when the reader comes back', async () => {
    let sent = 0;
    const { client, sessionId } = await start(async (turn) => {
      for (; sent < 320; sent++) await turn.sendMessage(`${sent},${CHUNK}`);
    });
    client.pause();
    const turn = await client.prompt(sessionId);
    await expect.poll(() => sent).toBeGreaterThan(15);
    client.resume();
    await client.answer(turn);
    expect(client.text.match(/\d+/g).map(Number)).toEqual([...Array(320).keys()]);
  });

  it.each([
    ['an Observable', () => range(1e6).pipe(map(() => CHUNK))],
    [
      'a handler that does not await',
      async (turn) => {
        for (; !turn.signal.aborted; await setImmediate()) void turn.sendMessage(CHUNK);
      },
    ],
  ])('fails the turn of %s that runs too far ahead, and goes on', async (_kind, work) => {
    const { client, sessionId, logs } = await start(work);
    client.pause();
    const turn = await client.prompt(sessionId);
    await expect.poll(() => logs.join()).toContain('limits.bufferedBytes');
    client.resume();
    expect((await client.answer(turn)).error).toMatchObject({
      code: -32603,
      message: expect.stringContaining(`4 times limits.bufferedBytes (${MiB})`),
    });
    expect(client.text.length).toBeLessThan(4 * MiB + KERNEL_BYTES);
    expect((await client.answer(await client.prompt(sessionId, 'echo'))).error).toBeUndefined();
  });

  it('holds that bound for a whole connection, however many of its sessions stream', async () => {
    const source = new Subject<string>();
    let turns = 0;
    let emitted = 0;
    const { client } = await start(() => (turns++, source.pipe(map((it) => (emitted++, it)))));
    for (let i = 0; i < 8; i++) await client.prompt(await client.newSession());
    await expect.poll(() => turns).toBe(8);
    while (source.observed) source.next(CHUNK);
    expect(emitted * CHUNK.length).toBeLessThan(5 * MiB);
    await expect.poll(() => client.messages.filter(({ error }) => error)).toHaveLength(8);
  });

  it('keeps a slow reader of one large message', async () => {
    const { client, sessionId, logs } = await start(() => 'x'.repeat(30 * MiB), {
      stall: 1500,
      ping: 1500,
    });
    // At most 64 KiB in 5 ms, so that the message takes longer than both limits.
    const source = client.socket ?? client.streams[1];
    source.on('data', () => {
      source.pause();
      setTimeout(() => source.resume(), 5);
    });
    const { result } = await client.answer(await client.prompt(sessionId));
    expect([result, logs]).toEqual([{ stopReason: 'end_turn' }, []]);
  });
});

describe.each(PLATFORMS)('a client that only writes, on %s', (platform) => {
  it('has to wait once what it asked for fills the buffer', async () => {
    let turns = 0;
    const agent = agentOf(() => (turns++, 'x'.repeat(2 * MiB)));
    const acp = { limits: { bufferedBytes: MiB, stall: 2000 } };
    const { address, logs } = await startApp({ platform, acp, providers: [agent] });
    const client = await RawClient.open('ws', address);
    const sessions = await Promise.all(Array.from({ length: 40 }, () => client.newSession()));
    client.pause();
    for (const sessionId of sessions) {
      await client.prompt(sessionId);
      await setImmediate();
    }
    const turnsWhileOpen = turns;
    await expect.poll(() => logs.join()).toContain('limits.stall');
    expect(turnsWhileOpen).toBeLessThan(20);
  });

  it("is dropped when a session's unread HTTP stream blocks the others", async () => {
    const agent = agentOf((turn) => turn.sendMessage('x'.repeat(MiB)).then(() => 'more'));
    const { address, logs } = await startApp({
      platform,
      acp: { limits: { stall: 300 } },
      providers: [agent],
    });
    const client = await RawClient.open('http', address);
    await client.prompt((await client.request('session/new', NEW_SESSION)).result.sessionId);
    await client.closed;
    expect(logs).toEqual([expect.stringContaining('limits.stall (300)')]);
  });
});
