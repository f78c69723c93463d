import { AcpConnectionError, allowAll, localFiles, localTerminals } from 'nestjs-acp';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  chunk,
  connect,
  cwd,
  gate,
  isRunning,
  open,
  OPTIONS,
  rawAgent,
  scratch,
  script,
  skippableClock,
} from './support.js';

async function giveUp(session, prompt) {
  const turn = session.prompt(prompt);
  await firstValueFrom(turn.updates$);
  turn.cancel();
  expect((await turn).stopReason).toBe('cancelled');
}

describe('after a subprocess has frozen and ignored the cancel', () => {
  async function frozen() {
    const skip = skippableClock();
    const opened = await open('subprocess', { cancelGrace: 20 });
    const { pid } = await opened.client.extRequest<any>('_test/process');
    await giveUp(opened.session, script(['say', 'so far'], ['freeze']));
    return { ...opened, pid, skip };
  }

  it('the next prompt gets a fresh process', async () => {
    const { session, pid, skip } = await frozen();
    const next = session.prompt('next');
    await skip(2000);
    expect((await next).text).toBe('Echo: next');
    expect(isRunning(pid)).toBe(false);
  });

  it('so does a new session', async () => {
    const { client, pid, skip } = await frozen();
    const session = client.newSession({ cwd });
    await skip(3000);
    expect((await (await session).prompt('next')).text).toBe('Echo: next');
    expect(client.logs).toEqual([expect.stringContaining('answered nothing for 3000 ms')]);
    expect(isRunning(pid)).toBe(false);
  });
});

describe('while an agent goes on with a turn that was given up', () => {
  it('it can neither write, run nor ask, and its commands end', async () => {
    const [directory, later, done] = [scratch(), gate(), gate()];
    const { transport } = await rawAgent({
      'session/prompt': async (_, { update, request }) => {
        const terminal = await request('terminal/create', { command: 'sleep 600' });
        await update(chunk('running'));
        await later.opened;
        const toolCall = { toolCallId: 't' };
        done.open([
          await request('terminal/output', terminal),
          await request('fs/write_text_file', { path: join(directory, 'a'), content: '' }),
          await request('terminal/create', { command: 'touch a' }),
          await request('session/request_permission', { toolCall, options: OPTIONS }),
        ]);
      },
    });
    const handlers = { files: localFiles(), terminals: localTerminals(), onPermission: allowAll };
    const client = await connect(transport, { cancelGrace: 20, ...handlers });
    await giveUp(await client.newSession({ cwd: directory }), 'x');
    later.open();
    expect(await done.opened).toMatchObject([
      { code: -32002 },
      { code: -32800 },
      { code: -32800 },
      { outcome: { outcome: 'cancelled' } },
    ]);
    expect(existsSync(join(directory, 'a'))).toBe(false);
  });

  it('the next prompt keeps the connection if the agent was only slower than the grace', async () => {
    const end = gate();
    const agent = await rawAgent({
      'session/prompt': async ({ prompt: [{ text }] }, { update }) => {
        await update(chunk(text));
        await end.opened;
        return { stopReason: 'end_turn' };
      },
    });
    const session = await (await connect(agent.transport, { cancelGrace: 0 })).newSession({ cwd });
    await giveUp(session, 'slow');
    const next = session.prompt('next');
    end.open();
    expect((await next).text).toBe('next');
  });

  it("its session's prompts fail rather than end another's turn, until it answers", async () => {
    const skip = skippableClock();
    const ends = { stubborn: gate(), other: gate() };
    const agent = await rawAgent(
      {
        'session/prompt': async ({ prompt: [{ text }] }, { update }) => {
          await update(chunk(text));
          await ends[text]?.opened;
          if (text === 'stubborn') await update(chunk('late'));
          return { stopReason: 'end_turn' };
        },
      },
      { agentCapabilities: { loadSession: true } },
    );
    const client = await connect(agent.transport, { cancelGrace: 20 });
    const [session, other] = [await client.newSession({ cwd }), await client.newSession({ cwd })];
    const running = other.prompt('other');
    await giveUp(session, 'stubborn');
    const refused = session.prompt('next');
    refused.catch(() => {});
    await client.ping();
    await skip(2000);
    await expect(refused).rejects.toThrow('has not ended the cancelled turn of the session s1');
    await expect(refused).rejects.toBeInstanceOf(AcpConnectionError);
    ends.stubborn.open();
    await expect.poll(async () => (await session.prompt('next')).text).toBe('next');
    ends.other.open();
    expect((await running).text).toBe('other');
    expect(agent.calls('initialize')).toHaveLength(1);
  });
});
