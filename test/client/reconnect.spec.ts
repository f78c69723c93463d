import { AcpConnectionError } from 'nestjs-acp';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { DurableAgent } from './durable-agent.js';
import { connect, cwd, gate, never, serve, textOf } from './support.js';

describe.each(['websocket', 'http'])('with the reconnect extension over %s', (kind) => {
  async function start(work, options = {}) {
    const agent = new DurableAgent(work);
    const { transport, cut, server } = await serve(kind, agent.connection);
    const seen = [];
    const network = { up: Promise.resolve() };
    const headers = () => network.up.then(() => ({}));
    const consumers = [({ update }) => seen.push(textOf(update))];
    const client = await connect({ ...transport, headers }, { consumers, ...options });
    /** Cuts the connection, and gives the function that lets the client dial again. */
    const outage = () => {
      const { open, opened } = gate();
      network.up = opened;
      cut();
      return open;
    };
    return { agent, client, session: await client.newSession({ cwd }), cut, outage, server, seen };
  }

  it('a turn that is cut again and again resolves whole, and runs once', async () => {
    const words = Array.from({ length: 400 }, (_, i) => `${i} `);
    const { agent, session, cut, seen } = await start(async ({ say }) => {
      for (const [i, word] of words.entries()) {
        await say(word);
        if (i % 100 !== 50) continue;
        await expect.poll(() => seen.length).toBeGreaterThan(i - 50);
        cut();
      }
    });
    expect(await session.prompt('go')).toMatchObject({
      text: words.join(''),
      stopReason: 'end_turn',
    });
    expect(seen).toEqual(words);
    expect(agent.prompts).toEqual(['go']);
  });

  it('a turn that is cut before its first update resolves', async () => {
    const { agent, session, cut, seen } = await start(async ({ say }) => (cut(), say('done')));
    expect((await session.prompt('one')).text).toBe('done');
    expect((await session.prompt('two')).text).toBe('done');
    expect([agent.prompts, seen]).toEqual([
      ['one', 'two'],
      ['done', 'done'],
    ]);
  });

  it('a prompt that never arrived is sent after all, without what others were told', async () => {
    const other = gate();
    const { agent, session, cut } = await start(({ say }) => say('ours'));
    void agent.run('theirs', 'their-id', async ({ say }) => {
      await say('first');
      await other.opened;
      await say('second');
    });
    await firstValueFrom(session.updates$);
    agent.intercept = () => {
      agent.intercept = () => false;
      cut();
      other.open();
      return true;
    };
    await expect(session.prompt('go')).resolves.toMatchObject({ text: 'ours' });
    expect(agent.prompts).toEqual(['theirs', 'go']);
  });

  it('a later turn of another client is no part of the result', async () => {
    const ended = gate();
    const { agent, session, outage, seen } = await start(async ({ say }) => {
      await say('ours');
      await ended.opened;
    });
    const turn = session.prompt('go');
    await firstValueFrom(turn.updates$);
    const restore = outage();
    ended.open();
    await agent.run('question', 'their-id', ({ say }) => say('answer'));
    restore();
    expect((await turn).text).toBe('ours');
    expect(seen).toEqual(['ours', 'question', 'answer']);
  });

  it('a cancel during the outage resolves at once, and reaches the agent afterwards', async () => {
    const cancelled = gate();
    const { agent, client, session, outage } = await start(async ({ say, text }) => {
      await say(text);
      return text === 'slow' ? cancelled.opened : undefined;
    });
    agent.onCancel = () => cancelled.open('cancelled');
    const turn = session.prompt('slow');
    await firstValueFrom(turn.updates$);
    const restore = outage();
    await expect.poll(() => client.state).toBe('connecting');
    turn.cancel();
    expect(await turn).toMatchObject({ stopReason: 'cancelled', text: 'slow' });
    restore();
    await cancelled.opened;
    expect((await session.prompt('next')).text).toBe('next');
  });

  it('redialing backs off, and the turn fails after reconnectTimeout', async () => {
    const { session, cut, server } = await start(({ say }) => say('a').then(never), {
      reconnectTimeout: 1000,
    });
    const turn = session.prompt('go');
    await firstValueFrom(turn.updates$);
    let dials = 0;
    server.removeAllListeners('upgrade').removeAllListeners('request');
    server.on('request', (_request, response) => (dials++, response.writeHead(503).end()));
    cut();
    await expect(turn).rejects.toThrow('could not be restored within reconnectTimeout (1000 ms)');
    expect(dials).toBeLessThan(7);
  });

  it('a server that refuses the credentials is not dialed again', async () => {
    const { session, cut, server } = await start(({ say }) => say('a').then(never));
    const turn = session.prompt('go');
    await firstValueFrom(turn.updates$);
    server.removeAllListeners('upgrade').removeAllListeners('request');
    server.on('request', (_request, response) => response.writeHead(401).end());
    cut();
    await expect(turn).rejects.toMatchObject({ status: 401 });
    await expect(turn).rejects.toBeInstanceOf(AcpConnectionError);
  });

  it('closing the client during the outage ends the turn as cancelled', async () => {
    const { client, session, outage } = await start(({ say }) => say('a').then(never));
    const turn = session.prompt('go');
    await firstValueFrom(turn.updates$);
    outage();
    await expect.poll(() => client.state).toBe('connecting');
    await client.close();
    expect((await turn).stopReason).toBe('cancelled');
  });

  it('a load waits for the marker behind the replay', async () => {
    const { client, session, seen } = await start(async ({ say }) => {
      for (let i = 0; i < 3000; i++) await say('.');
    });
    await session.prompt('go');
    await session.close();
    await client.loadSession({ sessionId: 's', cwd });
    expect(seen).toHaveLength(6001);
  });
});
