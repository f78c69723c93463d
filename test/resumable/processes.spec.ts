import { Transcript } from 'nestjs-acp';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { describe, expect, it } from 'vitest';
import { connect } from '../client/support.js';
import { lazyPostgres, relayTo, STORES } from '../sessions/support.js';
import { expireLeases } from '../support/leases.js';
import { Peer, streamTo } from '../support/peer.js';
import { built, scratchFolder, startProcess } from '../support/process.js';

const postgres = lazyPostgres();
const CALLS = Array.from({ length: 30 }, (_, index) => index + 1);
/** One for each call's start and end, and one for the turn's. */
const WRITES = 2 * CALLS.length + 2;

async function deployment(kind) {
  const folder = scratchFolder();
  const place =
    kind === 'sqlite' ? join(folder, 'acp.db') : await (await postgres()).createDatabase();
  const file = join(folder, 'effects');
  writeFileSync(file, '');
  return {
    start: async (...flags) => {
      const server = startProcess([built('fixtures/resumable-server.js'), place, file, ...flags]);
      const address = await server.address();
      return { ...server, address, connect: () => Peer.open(streamTo(`ws://${address}/acp`)) };
    },
    effects: (id) =>
      readFileSync(file, 'utf8')
        .split('\n')
        .flatMap((line) => (line.endsWith('}') ? JSON.parse(line) : []))
        .filter((effect) => effect.id === id),
    expireLeases: async () => {
      if (kind === 'sqlite') return expireLeases(place);
      const client = new pg.Client(place);
      await client.connect();
      await client.query('update acp_sessions set leased_until = 1 where leased_until > 1');
      await client.end();
    },
  };
}

/** The conversation in these updates, without its ids. */
function entriesOf(updates) {
  const transcript = new Transcript();
  for (const update of updates) transcript.apply(update);
  return transcript.entries.map((entry) => ({ ...entry, toolCallId: '', messageId: '', at: '' }));
}

describe.each(STORES.filter((it) => it !== 'memory'))('with real processes on %s', (kind) => {
  it('a turn of 30 calls lives through ten rolling deploys', { timeout: 180_000 }, async () => {
    const { start, effects } = await deployment(kind);
    let server = await start();
    const balancer = await relayTo(server.address);
    const seen = [];
    const consumers = [({ update }) => seen.push(update)];
    const client = await connect({ url: `ws://${balancer.address}/acp` }, { consumers });
    const turn = (await client.newSession({ cwd: '/work', _meta: { id: 'deployed' } })).prompt(
      'go',
    );
    for (let deploy = 1; deploy <= 10; deploy++) {
      await expect.poll(() => effects('deployed')).toHaveLength(3 * deploy);
      const old = server;
      server = await start();
      balancer.target = server.address;
      old.child.kill('SIGTERM');
      await old.exited;
      expect(old.output.stdout + old.output.stderr).not.toMatch(/WARN|ERROR/);
    }
    expect((await turn).stopReason).toBe('end_turn');
    expect(effects('deployed').map(({ call }) => call)).toEqual(CALLS);
    expect(new Set(effects('deployed').map(({ pid }) => pid)).size).toBe(10);

    const peer = await server.connect();
    await peer.prompt(await peer.newSession({ _meta: { id: 'calm' } }), 'go');
    const undisturbed = entriesOf(peer.updates(undefined, 'calm'));
    await peer.load('deployed');
    expect(entriesOf(peer.updates(undefined, 'deployed')).slice(1)).toEqual(undisturbed);
    expect(entriesOf(seen)).toEqual(undisturbed);
  });

  it(
    'a kill at any write repeats no effect unless it is repeatable, and hides none',
    { timeout: 180_000 },
    async () => {
      const { start, effects, expireLeases } = await deployment(kind);
      const doomed = await start('--doomed');
      const before = await doomed.connect();
      const ids = Array.from({ length: WRITES }, (_, n) => [
        `${n + 1}-before`,
        `${n + 1}-after`,
      ]).flat();
      for (const id of ids) await before.newSession({ _meta: { id } });
      for (const id of ids) void before.prompt(id, 'go');
      await expect
        .poll(() => doomed.output.stdout.match(/frozen/g), { timeout: 60_000 })
        .toHaveLength(ids.length);
      doomed.child.kill('SIGKILL');
      await doomed.exited;
      await expireLeases();

      const after = await (await start()).connect();
      // The prompt of the first was never stored, and its client has no answer.
      for (const id of ids.slice(1)) {
        await after.load(id);
        await expect.poll(() => after.text(id), { timeout: 60_000 }).toContain('Done.');
        expect(after.text(id)).toBe(`${CALLS.map((call) => `Call ${call}. `).join('')}Done.`);
        expect(after.text(id).startsWith(before.text(id))).toBe(true);
        const calls = entriesOf(after.updates(undefined, id)).filter(
          ({ type }) => type === 'tool_call',
        );
        const done = effects(id);
        const faults = CALLS.filter((call) => {
          const keys = done.filter((it) => it.call === call).map(({ key }) => key);
          const { status, _meta } = calls[call - 1];
          if (call % 2 === 0) return status !== 'completed' || new Set(keys).size !== 1;
          return status === 'completed'
            ? keys.length !== 1
            : _meta['nestjs-acp/ending'] !== 'unknown' || keys.length > 1;
        });
        expect({ id, faults, calls: calls.length }).toEqual({
          id,
          faults: [],
          calls: CALLS.length,
        });
      }
      expect(effects(ids[0])).toEqual([]);
    },
  );
});

it('a turn that came over stdio ends with its editor', async () => {
  const folder = scratchFolder();
  const args = [
    built('fixtures/resumable-server.js'),
    join(folder, 'acp.db'),
    join(folder, 'effects'),
    '--stdio',
  ];
  const [editor, later] = [startProcess(args), startProcess(args)];
  const peer = await editor.connect();
  void peer.prompt(await peer.newSession({ _meta: { id: 'deployed' } }), 'go');
  await expect.poll(() => peer.updates('tool_call')).toHaveLength(3);
  editor.child.stdin.end();
  await editor.exited;
  const next = await later.connect();
  await next.load('deployed');
  expect(next.updates('tool_call')).toHaveLength(3);
  expect(next.updates('tool_call_update').at(-1)).toMatchObject({ status: 'failed' });
});
