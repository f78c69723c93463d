import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { hostedAgent } from 'nestjs-acp/gateway';
import { sqliteStore } from 'nestjs-acp/sql';
import { describe, expect, it } from 'vitest';
import { isRunning } from '../client/support.js';
import { choose, never } from '../support/peer.js';
import { scratchFolder } from '../support/process.js';
import { ended, host, HOSTED_AGENT } from './support.js';

const USERS = { a: 'alice', b: 'bob', d: '../Alice' };

/** `agent` has the fixture's arguments, and `database` is the path of a SQLite store. */
async function startGateway({
  agent = [],
  database,
  workspace = scratchFolder(),
  ...options
}: any = {}) {
  const args = [...HOSTED_AGENT.args, ...agent];
  const app = await host(
    await hostedAgent({ ...HOSTED_AGENT, args, workspace, ...options }),
    {
      identify: ({ headers }) => ({ id: USERS[headers.authorization] }),
      sessions: { store: database ? sqliteStore(database) : memoryStore() },
    },
    { platform: 'express' },
  );
  const open = ({ token, ...rest }) => app.connect({ headers: { authorization: token }, ...rest });
  async function user(token = 'a', { session, ...rest }: any = {}) {
    const peer = await open({ token, ...rest });
    const sessionId = await peer.newSession(session);
    return { peer, sessionId, report: () => reportOf(peer, sessionId) };
  }
  const log = () => app.everythingLogged.join('\n');
  return { open, user, log, workspace, stop: app.close, app: app.app };
}

const reportOf = async (peer, sessionId) => JSON.parse(await peer.ask(sessionId, 'report'));

describe("a hosted agent's sessions", () => {
  it.each(['ws', 'http'])(
    "passes on the agent's modes, options, commands and questions over %s",
    async (over) => {
      const peer = await (await startGateway()).open({ token: 'a', over });
      expect(peer.initialized).toMatchObject({
        agentInfo: { name: 'hosted', version: '4.5.6' },
        authMethods: [],
        agentCapabilities: { loadSession: true, promptCapabilities: { image: true } },
      });
      const { sessionId, modes, configOptions } = await peer.request('session/new', {
        cwd: '/work',
        mcpServers: [],
      });
      expect(modes.availableModes.map(({ id }) => id)).toEqual(['ask', 'plan']);
      expect(configOptions).toMatchObject([
        { id: 'model', currentValue: 'small' },
        { id: 'mode', currentValue: 'ask' },
      ]);
      expect(await peer.ask(sessionId, 'ask')).toBe('before allow_once');
      expect(peer.updates('available_commands_update')).toMatchObject([
        { availableCommands: [{ name: 'tidy' }] },
      ]);
      peer.handlers['session/request_permission'] = choose('reject_once');
      expect(await peer.ask(sessionId, 'ask')).toBe('before reject_once');

      expect(await peer.ask(sessionId, 'form')).toBe('Ada');

      await peer.prompt(sessionId, 'plan');
      expect(peer.updates('current_mode_update')).toMatchObject([{ currentModeId: 'plan' }]);
      expect(await reportOf(peer, sessionId)).toMatchObject({ mode: 'plan', model: 'small' });
      await peer.request('session/set_mode', { sessionId, modeId: 'ask' });
      await peer.request('session/set_config_option', {
        sessionId,
        configId: 'model',
        value: 'large',
      });
      expect(await reportOf(peer, sessionId)).toMatchObject({ mode: 'ask', model: 'large' });
      await peer.request('session/set_config_option', {
        sessionId,
        configId: 'mode',
        value: 'plan',
      });
      expect(await reportOf(peer, sessionId)).toMatchObject({ mode: 'plan', model: 'large' });

      const hanging = peer.prompt(sessionId, 'hang');
      await expect.poll(() => peer.text()).toMatch(/hanging$/);
      await peer.cancel(sessionId);
      expect(await hanging).toEqual({ stopReason: 'cancelled' });
    },
  );

  it('gives each user a process and a folder, and ends them all as it stops', async () => {
    const gateway = await startGateway();
    const users = await Promise.all(['a', 'a', 'b', 'd'].map((token) => gateway.user(token)));
    const reports = await Promise.all(users.map((user) => user.report()));
    expect(reports[0].pid).toBe(reports[1].pid);
    expect(new Set(reports.map(({ pid }) => pid)).size).toBe(3);
    expect(reports.map(({ cwd }) => cwd.slice(gateway.workspace.length))).toEqual([
      '/alice',
      '/alice',
      '/bob',
      expect.stringMatching(/^\/___Alice\.\w{16}$/),
    ]);
    await expect(users[2].peer.load(users[0].sessionId)).rejects.toMatchObject({ code: -32002 });
    await gateway.stop();
    expect(reports.filter(({ pid }) => isRunning(pid))).toEqual([]);
  });

  it("keeps the client's paths and commands from the agent", async () => {
    const gateway = await startGateway();
    const web = { type: 'http', name: 'web', url: 'https://mcp.example/', headers: [] };
    const local = { name: 'local', command: '/bin/true', args: [], env: [] };
    const session = {
      cwd: '/elsewhere',
      mcpServers: [local, { ...web, command: '/bin/true' }, { ...web, url: 'file:///a' }],
      _meta: { options: { cwd: '/elsewhere' } },
    };
    const { peer, sessionId, report } = await gateway.user('a', { session });
    const expected = { cwd: join(gateway.workspace, 'alice'), mcpServers: [web] };
    const { setup, clientCapabilities } = await report();
    expect(setup).toEqual(expected);
    expect(clientCapabilities).toMatchObject({
      fs: { readTextFile: false, writeTextFile: false },
      terminal: false,
    });

    await peer.request('session/close', { sessionId });
    await peer.load(sessionId, session);
    expect((await report()).setup).toEqual({ ...expected, sessionId: expect.any(String) });
    await expect(peer.newSession({ additionalDirectories: ['/elsewhere'] })).rejects.toMatchObject({
      code: -32602,
    });
  });

  it.each(['resume', 'load'])(
    'restarts a crashed agent, and has it %s the session as it was set',
    async (how) => {
      const gateway = await startGateway({ agent: [how] });
      const { peer, sessionId, report } = await gateway.user();
      await peer.request('session/set_mode', { sessionId, modeId: 'plan' });
      await peer.request('session/set_config_option', {
        sessionId,
        configId: 'model',
        value: 'large',
      });
      await expect(peer.prompt(sessionId, 'crash')).rejects.toThrow('The hosted agent stopped');
      expect(await report()).toMatchObject({
        how,
        mode: 'plan',
        model: 'large',
        heard: ['crash', 'report'],
      });
      expect(JSON.stringify(peer.wire)).not.toMatch(/REPLAY|a secret/);
      expect(gateway.log()).toContain('a secret on stderr');
    },
  );

  it('stops an idle agent but not a working one, and recaps for one that restores nothing', async () => {
    const gateway = await startGateway({ agent: ['none'], idleTimeout: 300 });
    const bob = await gateway.user('b');
    const hanging = bob.peer.prompt(bob.sessionId, 'hang');
    await expect.poll(() => bob.peer.text()).toBe('hanging');
    const { peer, sessionId, report } = await gateway.user();
    await peer.prompt(sessionId, 'hello');
    await expect
      .poll(() =>
        gateway
          .log()
          .match(/the agent of alice.*/g)
          .at(-1),
      )
      .toContain('it was idle');

    const { heard, pid } = await report();
    expect(heard).toEqual([
      expect.stringMatching(
        /<conversation>\nUser: hello\nAssistant: Hi\.\n<\/conversation>\n\|report$/,
      ),
    ]);
    await ended(pid);
    await bob.peer.cancel(bob.sessionId);
    expect(await hanging).toEqual({ stopReason: 'cancelled' });
  });

  it('recaps a prompt that got no answer as withdrawn and abridged', async () => {
    const { peer, sessionId, report } = await (await startGateway({ agent: ['none'] })).user();
    await peer.prompt(sessionId, 'hello');
    const blocks = ['x'.repeat(300_000), 'crash'].map((text) => ({ type: 'text', text }));
    await expect(peer.prompt(sessionId, blocks)).rejects.toThrow('The hosted agent stopped');
    expect((await report()).heard).toEqual([
      expect.stringMatching(
        /Assistant: Hi\.\nUser: x{2000}\n.*\n.*It is withdrawn.*\n<\/conversation>\n\|report$/,
      ),
    ]);
  });

  it('bounds its processes: an idle one makes way, and with none the caller is told', async () => {
    const gateway = await startGateway({
      maxProcesses: 1,
      waitTimeout: 100,
    });
    const alice = await gateway.user('a');
    const { pid } = await alice.report();
    const bob = await gateway.user('b');
    expect(isRunning(pid)).toBe(false);

    const hanging = bob.peer.prompt(bob.sessionId, 'hang');
    await expect.poll(() => bob.peer.text()).toBe('hanging');
    await expect(alice.report()).rejects.toMatchObject({
      code: 429,
      message: expect.stringContaining('--max-processes (1)'),
    });
    const reader = await gateway.open({ token: 'a' });
    await reader.load(alice.sessionId);
    expect(reader.text()).toContain(`"pid":${pid}`);
    await bob.peer.cancel(bob.sessionId);
    await hanging;
    expect((await alice.report()).how).toBe('resume');
  });

  it('keeps a turn across a disconnect, and a session across its own restart', async () => {
    const setup = { workspace: scratchFolder(), database: join(scratchFolder(), 'a.db') };
    const gateway = await startGateway(setup);
    const { peer, sessionId } = await gateway.user('a', {
      handlers: { 'session/request_permission': never },
    });
    void peer.prompt(sessionId, 'ask');
    await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(1);
    peer.close();
    const second = await gateway.open({ token: 'a' });
    await second.load(sessionId);
    await expect.poll(() => second.text()).toBe('before allow_once');
    await gateway.stop();

    const third = await (await startGateway(setup)).open({ token: 'a' });
    expect((await third.load(sessionId)).modes.currentModeId).toBe('ask');
    expect(third.text()).toBe('before allow_once');
    expect(await reportOf(third, sessionId)).toMatchObject({
      how: 'resume',
      heard: ['ask', 'report'],
    });
  });

  it('catches up with what another replica did to a session', async () => {
    const setup = { workspace: scratchFolder(), database: join(scratchFolder(), 'a.db') };
    const [one, two] = await Promise.all([startGateway(setup), startGateway(setup)]);
    const { peer, sessionId, report } = await one.user();
    await peer.prompt(sessionId, 'hello');
    const other = await two.open({ token: 'a' });
    await other.load(sessionId);
    await other.prompt(sessionId, 'ask');
    await peer.load(sessionId);
    expect((await report()).heard).toEqual(['hello', 'ask', 'report']);
  });

  it('gives a rewound session a new counterpart, which hears only what is left', async () => {
    const gateway = await startGateway();
    const { peer, sessionId, report } = await gateway.user();
    for (const text of ['hello', 'oops']) await peer.prompt(sessionId, text);
    const session = await gateway.app.get(AcpSessions).of({ id: 'alice' }).get(sessionId);
    const entries: any[] = await session.transcript();
    await session.rewind(entries.findLast(({ role }) => role === 'user').messageId);
    const [recap, ...rest] = (await report()).heard;
    expect([recap.includes('hello'), recap.includes('oops'), rest]).toEqual([true, false, []]);
    expect((await report()).heard).toEqual([recap, 'report']);
  });

  it('gives a fork and a lost session their own counterpart, with the recap after any command', async () => {
    const gateway = await startGateway();
    const { peer, sessionId, report } = await gateway.user();
    await peer.prompt(sessionId, 'hello');
    const fork = await peer.request('session/fork', { sessionId, cwd: '/work' });
    await peer.prompt(fork.sessionId, '/tidy');
    expect((await reportOf(peer, fork.sessionId)).heard).toEqual([
      '/tidy',
      expect.stringContaining('User: hello'),
    ]);
    expect((await report()).heard).toEqual(['hello', 'report']);

    const folder = join(gateway.workspace, 'alice');
    await peer.request('session/delete', { sessionId: fork.sessionId });
    const files = readdirSync(folder);
    expect(files).toHaveLength(1);
    await peer.request('session/close', { sessionId });
    rmSync(join(folder, files[0]));
    await peer.load(sessionId);
    expect(await report()).toMatchObject({
      how: 'new',
      heard: [expect.stringContaining('User: hello')],
    });
  });

  it('keeps at most 100 sessions open in one process', async () => {
    const { peer, sessionId, report } = await (await startGateway()).user();
    await peer.prompt(sessionId, 'hello');
    for (let count = 0; count < 105; count++) await peer.newSession();
    expect(await report()).toMatchObject({ open: 100, how: 'resume' });
  });

  it('signs the agent in with `auth`, and without it does not ask the remote user to', async () => {
    const agent = ['resume', 'sign-in'];
    await expect((await startGateway({ agent })).user()).rejects.toMatchObject({
      code: -32603,
      message: expect.stringContaining('--auth'),
    });
    const { peer, sessionId } = await (await startGateway({ agent, auth: 'key' })).user();
    expect(await peer.ask(sessionId, 'hello')).toBe('Hi.');
  });
});
