import { AcpClient, allowAll } from 'nestjs-acp';
import { describe, expect, it, onTestFinished } from 'vitest';
import { gate } from '../support/app.js';
import { numbers } from '../fixtures/keeper-agent.js';
import { ALL_CAPABILITIES, choose, never, Peer, streamTo } from '../support/peer.js';
import { emptyStore, lazyPostgres, relayTo, startKeeper, STORES, transcript } from './support.js';

const postgres = lazyPostgres();
const hangs = (method) => ({ handlers: { [method]: never } });

// With two servers, the second reaches the first's turn through the store, as a replica does.
const SETUPS = STORES.flatMap((kind) =>
  (kind === 'memory' ? [1, 2] : [2]).map((servers) => ({ kind, servers })),
);

describe.each(SETUPS)('a running turn, with $servers server(s) on $kind', ({ kind, servers }) => {
  async function start(client?, sessions?) {
    const store = await emptyStore(kind, postgres);
    const options = { sessions, acp: { shutdownTimeout: 0 } };
    const shared = store();
    const first = await startKeeper(shared, options);
    const second = servers === 2 ? await startKeeper(store(), options) : first;
    const peer = await first.connect(client);
    const sessionId = await peer.newSession();
    const attach = async (options?) => {
      const other = await second.connect(options);
      await other.load(sessionId);
      return other;
    };
    const release = (first.agent.gate = gate()).open;
    const begun = () => expect.poll(() => first.agent.prompts.length).toBeGreaterThan(0);
    return { store: shared, first, second, peer, sessionId, attach, release, begun };
  }

  it('outlives its connection, and a late client gets it whole, with nothing twice', async () => {
    const { peer, sessionId, attach } = await start();
    void peer.prompt(sessionId, 'count 600 2; done');
    await expect.poll(() => peer.text().length).toBeGreaterThan(100);
    peer.close();
    const late = await attach();
    await expect.poll(() => late.text()).toContain('done');
    expect(transcript(late)).toEqual([
      'user: count 600 2; done',
      `agent: ${numbers(600)}Echo: done`,
    ]);
  });

  it('is the only one in its session, takes a mode change, and any client can cancel it', async () => {
    const { peer, sessionId, attach, begun } = await start();
    const running = peer.prompt(sessionId, 'tool');
    await begun();
    const other = await attach();
    await expect(other.prompt(sessionId, 'second')).rejects.toMatchObject({ code: -32600 });
    await other.request('session/set_mode', { sessionId, modeId: 'auto' });
    await expect
      .poll(() => peer.updates('current_mode_update'))
      .toMatchObject([{ currentModeId: 'auto' }]);

    await other.cancel(sessionId);
    expect(JSON.parse(await other.ask(sessionId, 'show'))).toMatchObject({
      modeId: 'auto',
      state: { turns: 2 },
    });
    expect(await running).toEqual({ stopReason: 'cancelled' });
    await peer.prompt(sessionId, 'last');
    expect(transcript(peer).filter((line) => line.startsWith('user'))).toEqual(['user: show']);
    expect(transcript(peer).at(-1)).toMatch(/}Echo: last$/);
  });

  it.each([
    ['ask', 'session/request_permission', '[true]'],
    ['form', 'elicitation/create', '[accept]'],
  ])(
    'puts an open %s to whoever attaches, after the replay, and the first answer wins',
    async (step, method, said) => {
      const { peer, sessionId, attach } = await start(hangs(method));
      const running = peer.prompt(sessionId, `before; ${step}`);
      await expect.poll(() => peer.calls(method)).toHaveLength(1);
      const other = await attach();
      await running;
      expect(peer.text()).toBe(`Echo: before${said}`);
      expect(peer.calls('$/cancel_request')).toHaveLength(1);
      expect(other.outline.slice(1, 6)).toEqual([
        'user_message_chunk',
        'agent_message_chunk',
        'answer',
        'available_commands_update',
        method,
      ]);
    },
  );

  it('keeps a question open while nobody is attached', async () => {
    const { peer, sessionId, attach } = await start(hangs('session/request_permission'));
    void peer.prompt(sessionId, 'ask');
    await expect.poll(() => peer.calls('session/request_permission')).toHaveLength(1);
    peer.close();
    const other = await attach({
      handlers: { 'session/request_permission': choose('allow_once') },
    });
    await expect.poll(() => other.text()).toBe('[true]');
  });

  it('gives file and terminal calls to the prompter, then to a newcomer, never to a watcher, never twice', async () => {
    const { peer, sessionId, attach, release, begun } = await start(hangs('fs/write_text_file'));
    void peer.prompt(sessionId, 'wait; write a; write b; run');
    await begun();
    const watcher = await attach();
    release();
    await expect.poll(() => peer.calls('fs/write_text_file')).toHaveLength(1);
    peer.close();
    await expect.poll(() => watcher.text()).toContain('the connection ended');
    const unable = await attach({ capabilities: {} });
    const heir = await attach();
    await expect.poll(() => watcher.text()).toMatch(/\[written]\[0]$/);
    expect([...heir.files.keys()]).toEqual(['/work/b']);
    expect(heir.calls('terminal/release')).toHaveLength(1);
    expect(
      [...watcher.outline, ...unable.outline].filter((method) => /^(fs|terminal)\//.test(method)),
    ).toEqual([]);
  });

  it('is cancelled when nobody has been attached for detachedTimeout', async () => {
    const { store, peer, sessionId, attach, begun } = await start({}, { detachedTimeout: 50 });
    void peer.prompt(sessionId, 'tool; after');
    await begun();
    peer.close();
    await expect
      .poll(async () => (await store.get({ agent: 'keeper', id: sessionId })).lease)
      .toBeNull();
    const late = await attach();
    expect(transcript(late)[0]).toBe('user: tool; after');
    expect(await late.ask(sessionId, 'next')).toBe('Echo: next');
  });

  it.each(['ws', 'http'])(
    'lets our client ride out a cut %s connection, with the prompt run once',
    async (scheme) => {
      const { first, second, release } = await start();
      const relay = await relayTo(first.address);
      const client = await AcpClient.builder()
        .withTransport({
          url: `${scheme}://${relay.address}/acp`,
          headers: { authorization: 'ada' },
        })
        .onPermission(allowAll)
        .files({ writeTextFile: () => {} })
        .build();
      onTestFinished(() => client.close());
      const session = await client.newSession({ cwd: '/work' });
      const turn = session.prompt('wait; count 400 2; ask; write a');
      await expect.poll(() => first.agent.prompts).toHaveLength(1);
      relay.target = second.address;
      relay.cut();
      release();
      let seen = 0;
      for await (const _ of turn) if (++seen === 3) relay.cut();
      expect(await turn).toMatchObject({
        stopReason: 'end_turn',
        text: `${numbers(400)}[true][written]`,
      });
      expect([...new Set([first, second])].flatMap(({ agent }) => agent.prompts)).toHaveLength(1);
    },
  );

  it('tells a reconnecting client how its turn ended, and runs a repeated prompt once', async () => {
    const capabilities = { ...ALL_CAPABILITIES, _meta: { 'nestjs-acp/reconnect': {} } };
    const { first, second, peer, sessionId, release, begun } = await start({ capabilities });
    const prompt = {
      sessionId,
      prompt: [{ type: 'text', text: 'count 9; wait; fail' }],
      _meta: { 'nestjs-acp/turn': 't1' },
    };
    void peer.request('session/prompt', prompt);
    await begun();
    await expect.poll(() => peer.text()).toBe(numbers(9));
    const third = peer.calls('session/update').filter(({ update }) => update.content)[2];

    const next = await second.connect({ capabilities });
    const loaded = await next.load(sessionId, {
      _meta: { 'nestjs-acp/after': third._meta['nestjs-acp/position'] },
    });
    expect([next.text(), loaded._meta]).toEqual([
      numbers(6, 3),
      { 'nestjs-acp/turn': 't1', 'nestjs-acp/title': 'count 9; wait; fail' },
    ]);
    const ask = (turn) => next.request('_nestjs-acp/turn_result', { sessionId, turn });
    await expect(ask('t2')).rejects.toMatchObject({ code: -32002, data: { turn: 't2' } });
    const answers = [ask('t1'), next.request('session/prompt', prompt)];
    release();
    for (const answer of answers)
      await expect(answer).rejects.toMatchObject({ code: 7, message: 'It failed' });
    await expect(next.request('session/prompt', prompt)).rejects.toMatchObject({ code: 7 });
    expect([...new Set([first, second])].flatMap(({ agent }) => agent.prompts)).toHaveLength(1);
  });
});

describe("a turn's pace", () => {
  async function start() {
    const store = await emptyStore('sqlite');
    const server = await startKeeper(store(), {
      acp: { limits: { bufferedBytes: 64 * 1024 }, shutdownTimeout: 0 },
    });
    const relay = await relayTo(server.address);
    const slow = await Peer.open(
      streamTo(`ws://${relay.address}/acp`, { headers: { authorization: 'ada' } }),
    );
    return { ...server, relay, slow, sessionId: await slow.newSession() };
  }

  it('is that of the fastest reader, and a slow one catches up from the store', async () => {
    const { connect, relay, slow, sessionId } = await start();
    const fast = await connect();
    await fast.load(sessionId);
    relay.pause();
    const running = slow.prompt(sessionId, 'flood 15000');
    await expect.poll(() => fast.text().length, { interval: 100 }).toBe(15_000_000);
    await expect.poll(() => fast.prompt(sessionId, 'next').catch(() => {})).toBeDefined();
    relay.resume();
    await running;
    expect(slow.text().length).toBeGreaterThanOrEqual(15_000_000);
    await expect.poll(() => slow.text() === fast.text()).toBe(true);
  });

  it('stops while its only reader does', async () => {
    const { agent, relay, slow, sessionId, connect } = await start();
    relay.pause();
    void slow.prompt(sessionId, 'flood 60000');
    let before;
    await expect
      .poll(() => agent.sent > 0 && before === (before = agent.sent), { interval: 300 })
      .toBe(true);
    expect(agent.sent).toBeLessThan(30_000);
    const fast = await connect();
    await fast.load(sessionId);
    await expect.poll(() => agent.sent).toBeGreaterThan(before + 1000);
    relay.cut();
  });
});
