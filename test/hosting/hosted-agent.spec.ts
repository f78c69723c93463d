import { join } from 'node:path';
import { ForbiddenException } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { AcpAgentBuilder, AcpClientFactory, AcpSessions } from 'nestjs-acp';
import { hostedAgent } from 'nestjs-acp/gateway';
import { describe, expect, it, vi } from 'vitest';
import { isRunning } from '../client/support.js';
import { gate } from '../support/app.js';
import { choose } from '../support/peer.js';
import { scratchFolder } from '../support/process.js';
import { host, HOSTED_AGENT, sessionOf, SHELL_AGENT } from './support.js';

// The pool gives up on a cancelled call after 1 s in place of 6.
vi.mock('../../libs/gateway/src/processes/launcher.js', async (original) => ({
  ...(await original<object>()),
  CANCEL_MS: 1000,
}));

describe('hostedAgent()', () => {
  it("serves beside the app's own agent, behind its guard, with each user's keys", async () => {
    const workspace = scratchFolder();
    const keys = { alice: 'first' };
    const env = async ({ id }) => {
      if (!keys[id]) throw new ForbiddenException('Add your key first.');
      return { API_KEY: keys[id] };
    };
    const hosted = await hostedAgent({ ...SHELL_AGENT, workspace, env });
    const own = new AcpAgentBuilder().onPrompt(() => 'Ours').build();
    const canActivate = (context) => context.switchToHttp().getRequest().user.id !== 'mallory';
    const app = await host(
      hosted,
      { agents: { hosted, own }, defaultAgent: 'hosted' },
      { providers: [{ provide: APP_GUARD, useValue: { canActivate } }] },
    );
    const ours = await sessionOf(app.connect({ agent: 'own', user: { id: 'alice' } }));
    expect(await ours.run('hi')).toBe('Ours');
    const alice = await app.as('alice');
    expect(await alice.run('echo $API_KEY $PWD')).toBe(`first ${join(workspace, 'alice')}`);
    await expect(app.as('mallory')).rejects.toThrow('Forbidden');
    await expect(app.as('bob')).rejects.toMatchObject({
      code: 403,
      message: 'Add your key first.',
    });

    keys.alice = 'second';
    await expect(alice.run('kill -9 $PPID')).rejects.toThrow('The hosted agent stopped');
    const [key, pid] = (await alice.run('echo $API_KEY $PPID')).split(' ');
    expect(key).toBe('second');
    expect(hosted.processes()).toEqual({ running: 0, idle: 1, waiting: 0, limit: 16 });
    await app.close();
    expect(isRunning(pid)).toBe(false);
  });

  it('gives a free place to who has waited longest, and forgets a wait that was cancelled', async () => {
    const options = { workspace: scratchFolder(), maxProcesses: 1, waitTimeout: Infinity };
    const hosted = await hostedAgent({ ...HOSTED_AGENT, ...options });
    const app = await host(hosted);
    const bob = await app.as('bob');
    const alice = await app.as('alice');
    const hanging = alice.peer.prompt(alice.sessionId, 'hang');
    await expect.poll(() => alice.peer.text()).toBe('hanging');
    const waiting = (count) => expect.poll(() => hosted.processes().waiting).toBe(count);

    const given = bob.peer.prompt(bob.sessionId, 'hello');
    await waiting(1);
    await bob.peer.cancel(bob.sessionId);
    expect(await given).toEqual({ stopReason: 'cancelled' });
    await waiting(0);

    const order = [];
    const carol = [1, 2].map(() => app.as('carol').then(() => order.push('carol')));
    await waiting(1);
    const again = bob.run('hello').then((text) => order.push(text));
    await waiting(2);
    expect(hosted.processes()).toEqual({ running: 1, idle: 0, waiting: 2, limit: 1 });
    await alice.peer.cancel(alice.sessionId);
    await Promise.all([hanging, ...carol, again]);
    expect(order).toEqual(['carol', 'carol', 'Hi.']);
  });

  it('replaces an agent that froze or ignores a cancel, but not under its other turn', async () => {
    const app = await host(await hostedAgent({ ...HOSTED_AGENT, workspace: scratchFolder() }));
    async function stuck(user, how) {
      const session = await app.as(user);
      const { peer, sessionId } = session;
      const turn = peer.prompt(sessionId, how);
      await expect.poll(() => peer.text()).not.toBe('');
      await peer.cancel(sessionId);
      expect(await turn).toEqual({ stopReason: 'cancelled' });
      return { ...session, pid: Number(peer.text()) };
    }
    async function goesOn({ run, pid }, how) {
      expect(JSON.parse(await run('report'))).toMatchObject({
        how: 'resume',
        heard: [how, 'report'],
      });
      expect(isRunning(pid)).toBe(false);
    }
    async function besideAnother() {
      const other = await app.as('carol');
      const hanging = other.peer.prompt(other.sessionId, 'hang');
      await expect.poll(() => other.peer.text()).toBe('hanging');
      const session = await stuck('carol', 'deaf');
      expect(await (await app.as('carol')).run('hello')).toBe('Hi.');
      expect(isRunning(session.pid)).toBe(true);
      await other.peer.cancel(other.sessionId);
      expect(await hanging).toEqual({ stopReason: 'cancelled' });
      await goesOn(session, 'deaf');
    }
    await Promise.all([
      stuck('alice', 'freeze').then((session) => goesOn(session, 'freeze')),
      stuck('bob', 'deaf').then((session) => goesOn(session, 'deaf')),
      besideAnother(),
    ]);
  });

  it("keeps apart the owners that the app tells apart, and runs the app's own turns", async () => {
    const workspace = scratchFolder();
    const ownerOf = ({ tenant, id }) => `${tenant}-${id}`;
    const app = await host(await hostedAgent({ ...SHELL_AGENT, workspace }), { ownerOf });
    const { run } = await app.as({ tenant: 'north', id: 'ada' });
    expect(await run('pwd')).toBe(join(workspace, 'north-ada'));
    const sessions = app.app.get(AcpSessions).of({ tenant: 'south', id: 'ada' });
    const session = await sessions.create({ cwd: '/' });
    expect((await session.prompt('pwd')).text.trim()).toBe(join(workspace, 'south-ada'));
  });

  it('needs no store', async () => {
    const hosted = await hostedAgent({ ...SHELL_AGENT, workspace: scratchFolder() });
    const { run } = await (await host(hosted, { sessions: undefined })).as('alice');
    await expect(run('kill -9 $PPID')).rejects.toThrow('The hosted agent stopped');
    expect(await run('echo back')).toBe('back');
  });

  it("passes on a turn's usage and _meta, and compactions and subagents to who shows them", async () => {
    const app = await host(await hostedAgent({ ...HOSTED_AGENT, workspace: scratchFolder() }));
    const capabilities = { subagents: {}, session: { compaction: {} } };
    const rich = await sessionOf(app.connect({ user: { id: 'alice' }, capabilities }));
    expect(await rich.peer.prompt(rich.sessionId, 'delegate')).toEqual({
      stopReason: 'end_turn',
      usage: { inputTokens: 3, outputTokens: 2, totalTokens: 5 },
      _meta: { quota: 7 },
    });
    const told = ({ peer, sessionId }) =>
      peer
        .calls('session/update')
        .map((each) => [
          each.sessionId === sessionId ? 'own' : each.sessionId,
          each.update.sessionUpdate,
        ])
        .filter(([, kind]) => kind !== 'available_commands_update');
    expect(told(rich)).toEqual([
      ['own', 'compaction_update'],
      ['own', 'subagent_update'],
      ['child', 'tool_call'],
      ['child', 'agent_message_chunk'],
    ]);
    const plain = await app.as('alice');
    await plain.run('delegate');
    expect(told(plain)).toContainEqual(['own', 'tool_call']);
    expect(
      told(plain).filter(([id, kind]) => id !== 'own' || !kind.startsWith('tool_call')),
    ).toEqual([]);
  });

  it("gives our own client a session's title as it opens it, and a command's output once", async () => {
    const app = await host(await hostedAgent({ ...HOSTED_AGENT, workspace: scratchFolder() }));
    const transports = [{ agent: 'hosted', user: { id: 'alice' } }];
    const connect = () => app.app.get(AcpClientFactory).create({ transports });
    const session = await (await connect()).newSession({ cwd: '/work' });
    expect((await session.prompt('command')).toolCalls).toMatchObject([
      { content: [{ type: 'terminal' }], terminals: [{ output: 'a.txt\n' }] },
    ]);
    for (const open of ['loadSession', 'resumeSession']) {
      const again = await (await connect())[open]({ sessionId: session.id, cwd: '/work' });
      expect(again.title).toBe('command');
    }
  });

  it("passes on a command's output as Zed reads it, or else as text, and recaps only its title", async () => {
    const app = await host(await hostedAgent({ ...HOSTED_AGENT, workspace: scratchFolder() }));
    const { peer, sessionId, run } = await app.as('alice');
    await run('command');
    const capabilities = { _meta: { terminal_output: true } };
    const later = await app.connect({ user: { id: 'alice' }, capabilities });
    await later.load(sessionId);
    const texts = (each) =>
      each
        .updates('tool_call_update')
        .at(-1)
        .content.flatMap((it) => it.content?.text ?? []);
    expect([texts(peer), texts(later)]).toEqual([['```\na.txt\n```'], []]);
    for (const each of [peer, later]) {
      expect([...each.updates('tool_call'), ...each.updates('tool_call_update')]).toMatchObject([
        { content: [{ type: 'terminal', terminalId: 'call' }] },
        { _meta: { terminal_output: { terminal_id: 'call', data: 'a.txt\n' } } },
        { _meta: { terminal_exit: { exit_code: 0 } } },
      ]);
    }
    const fork = await peer.request('session/fork', { sessionId, cwd: '/work' });
    expect(JSON.parse(await peer.ask(fork.sessionId, 'report')).heard).toEqual([
      expect.stringContaining('<conversation>\nUser: command\nTool: ls\n</conversation>'),
    ]);
  });

  describe('a prompt during a turn', () => {
    async function during(WHEN_BUSY) {
      const options = { ...HOSTED_AGENT, workspace: scratchFolder(), env: { WHEN_BUSY } };
      const app = await host(await hostedAgent(options));
      const allowed = gate();
      const handlers = {
        'session/request_permission': (it) => allowed.then(() => choose('allow_once')(it)),
      };
      const session = await sessionOf(app.connect({ user: { id: 'alice' }, handlers }));
      const turn = session.peer.prompt(session.sessionId, 'ask');
      await expect.poll(() => session.peer.calls('session/request_permission')).toHaveLength(1);
      return { ...session, finish: () => (allowed.open(), turn) };
    }

    it('steers an agent that can be steered', async () => {
      const { peer, sessionId, finish } = await during('steer');
      expect(peer.initialized._meta.steering).toEqual({ supported: true });
      const prompt = [{ type: 'text', text: 'this' }];
      expect(await peer.request('_session/steering', { sessionId, prompt })).toEqual({
        outcome: 'injected',
      });
      const second = peer.prompt(sessionId, 'that');
      await expect.poll(() => peer.text()).toBe('before  and this and that');
      expect([await finish(), await second]).toEqual(Array(2).fill({ stopReason: 'end_turn' }));
      const fork = await peer.request('session/fork', { sessionId, cwd: '/work' });
      expect(JSON.parse(await peer.ask(fork.sessionId, 'report')).heard[0]).toMatch(
        /User: ask\n.*User: this\n.*User: that\n.*allow_once\n</s,
      );
    });

    it('waits for an agent that queues', async () => {
      const { peer, sessionId, finish } = await during('queue');
      const second = peer.prompt(sessionId, 'hello');
      await peer.request('session/list');
      await Promise.all([finish(), second]);
      expect(peer.text()).toBe('before allow_onceHi.');
    });

    it('is refused for any other agent', async () => {
      const { peer, run, finish } = await during('neither');
      expect(peer.initialized._meta?.steering).toBeUndefined();
      await expect(run('hello')).rejects.toMatchObject({ code: -32600 });
      await finish();
    });
  });

  it('rejects a command that does not start', async () => {
    const options = { ...SHELL_AGENT, workspace: scratchFolder(), command: './no-such-agent' };
    await expect(hostedAgent(options)).rejects.toThrow(/command: did not start.*no-such-agent/s);
  });
});
