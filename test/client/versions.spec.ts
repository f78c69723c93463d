import { AcpAgentBuilder, allowAll, memoryStore } from 'nestjs-acp';
import { createTestClient } from 'nestjs-acp/testing';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { relayTo } from '../sessions/support.js';
import { startApp } from '../support/app.js';
import { connect, cwd, gate, textOf } from './support.js';

const protocolVersions = [1, 2] as const;

async function serving(work, { whenBusy, ...options }: any = {}) {
  const only = new AcpAgentBuilder().onPrompt((_, turn) => work(turn), { whenBusy }).build();
  const sessions = { store: memoryStore(), anonymous: true };
  const acp = { agents: { only }, protocolVersions, sessions, ...options };
  return startApp({ acp, platform: 'express' });
}

async function everything(turn) {
  await turn.sendThought('Hm');
  await turn.sendMessage('Let me edit');
  await turn.sendPlan(['Edit']);
  const diff = { type: 'diff', path: '/a.txt', oldText: 'old\n', newText: 'new\n' };
  const details = {
    toolCallId: 't',
    title: 'Edit',
    kind: 'edit',
    permission: true,
    content: [diff],
  };
  await turn.tool(details, () => undefined);
  await turn.sendMessage('Done');
  return { stopReason: 'max_tokens' };
}

const EVERYTHING = {
  stopReason: 'max_tokens',
  messages: ['Let me edit', 'Done'],
  plan: [{ content: 'Edit' }],
  toolCalls: [
    {
      toolCallId: 't',
      kind: 'edit',
      status: 'completed',
      content: [{ path: '/a.txt', oldText: 'old\n', newText: 'new\n' }],
    },
  ],
};

describe("with this package's agent", () => {
  it('a turn has the same result in both versions, directly and through delegation', async () => {
    const url = `ws://${(await serving(everything)).address}/acp`;
    for (const inner of protocolVersions) {
      const client = await connect({ url }, { protocolVersions: [inner] });
      const direct = await client.newSession({ cwd, onPermission: allowAll });
      expect(await direct.prompt('go')).toMatchObject(EVERYTHING);
      const { app } = await serving(async (turn) =>
        turn.delegate(await client.newSession({ cwd })),
      );
      for (const outer of protocolVersions) {
        const editor = await createTestClient(app, {
          protocolVersions: [outer],
          permissions: [true],
        });
        expect(editor.agent.protocolVersion).toBe(outer);
        expect(await editor.prompt('go')).toMatchObject(EVERYTHING);
      }
      expect(client.logs).toEqual([]);
    }
  });

  it.each(['ws', 'http'])('a version 2 turn over %s outlives dropped connections', async (over) => {
    const words = Array.from({ length: 200 }, (_, i) => `${i} `);
    const [seen, prompts] = [[], []];
    const { address } = await serving(async (turn) => {
      if (prompts.push(turn.text) === 1) relay.cut();
      for (const [i, word] of words.entries()) {
        await turn.sendMessage(word);
        if (i % 100 !== 50) continue;
        await expect.poll(() => seen.join('')).toContain(`${i - 25} `);
        relay.cut();
      }
      await turn.sendMessage(`${await turn.askPermission('Go on')}`);
    });
    const relay = await relayTo(address);
    const consumers = [({ update }) => textOf(update) && seen.push(textOf(update))];
    const client = await connect(
      { url: `${over}://${relay.address}/acp` },
      { protocolVersions, consumers },
    );
    const session = await client.newSession({ cwd });
    const whole = `${words.join('')}true`;
    for (const prompt of ['one', 'two']) {
      expect(await session.prompt(prompt, { onPermission: allowAll })).toMatchObject({
        text: whole,
        stopReason: 'end_turn',
      });
      expect(seen.splice(0).join('')).toBe(whole);
    }
    expect(prompts).toEqual(['one', 'two']);
  });

  it.each(protocolVersions)(
    'a follow-up during an outage cuts no version %i result short',
    async (version) => {
      const [steered, done, network] = [gate(), gate(), { up: Promise.resolve() }];
      const work = async (turn) => {
        await turn.sendMessage('Before, ');
        await steered.opened;
        await turn.sendMessage(`then ${(await turn.takeFollowUps())[0].text}`);
        done.open();
      };
      const { address } = await serving(work, { whenBusy: 'steer' });
      const relay = await relayTo(address);
      const transport = {
        url: `ws://${relay.address}/acp`,
        headers: () => network.up.then(() => ({})),
      };
      const session = await (
        await connect(transport, { protocolVersions: [version] })
      ).newSession({ cwd });
      const other = await connect({ url: `ws://${address}/acp` });
      const watched = await other.loadSession({ sessionId: session.id, cwd });
      const turn = session.prompt('go');
      await firstValueFrom(turn.updates$);
      network.up = done.opened;
      relay.cut();
      const injected = watched.steer('more');
      await other.newSession({ cwd });
      steered.open();
      expect(await injected).toBe('injected');
      expect((await turn).messages).toEqual(['Before, ', 'then more']);
    },
  );

  it("clients of both versions get their own results among each other's turns", async () => {
    let turns = 0;
    const { address } = await serving(async (turn) => {
      const number = ++turns;
      for (let i = 0; i < 3; i++)
        await turn.sendMessage(`${number} `).then(() => new Promise(setImmediate));
    });
    const [first, ...others] = await Promise.all(
      [2, 2, 1].map((it) => connect({ url: `ws://${address}/acp` }, { protocolVersions: [it] })),
    );
    const opened = await first.newSession({ cwd });
    const loading = others.map((client) => client.loadSession({ sessionId: opened.id, cwd }));
    const sessions = [opened, ...(await Promise.all(loading))];
    const results = await Promise.all(
      sessions.flatMap((session) =>
        [1, 2, 3].map(() => session.prompt('go on', { whenBusy: 'queue' })),
      ),
    );
    expect(results.map(({ text }) => text).sort()).toEqual(
      [1, 2, 3, 4, 5, 6, 7, 8, 9].map((number) => `${number} `.repeat(3)),
    );
  });

  it('a version 2 client steers, and sees the cause of a masked failure in a test', async () => {
    const cause = new Error('Broken');
    const work = async (turn) => {
      if (turn.text === 'fail') throw cause;
      await turn.sendMessage('Took ');
      let taken = [];
      await expect.poll(async () => (taken = await turn.takeFollowUps())).toHaveLength(1);
      return taken[0].text;
    };
    const { app } = await serving(work, { whenBusy: 'steer' });
    const client = await createTestClient(app, { protocolVersions });
    const turn = client.prompt('go');
    await firstValueFrom(turn.updates$);
    expect([await client.steer('more'), (await turn).text]).toEqual(['injected', 'Took more']);
    await expect(client.prompt('fail')).rejects.toMatchObject({ code: -32603, cause });
  });
});
