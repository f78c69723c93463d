import { writeFileSync } from 'node:fs';
import { getPriority } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { skipSandbox } from './bubblewrap.js';
import { hostShell, sessionOf } from './support.js';

const MiB = 2 ** 20;
const node = (script) => `${process.execPath} -e '${script}'`;

describe.skipIf(skipSandbox)("a user's limits", () => {
  it("stop that user's work with the limit's name, while another's turn goes on", async () => {
    const { as, everythingLogged } = await hostShell({
      sandbox: { memory: 200 * MiB, processes: 20, tmp: 10 * MiB },
    });
    const [alice, bob] = [await as('alice'), await as('bob')];
    const his = bob.run('until [ -e done ]; do sleep 0.05; done; echo finished');
    const memory = '200 MiB of memory (sandbox.memory or --sandbox-memory)';
    for (const [line, limit] of [
      [
        'while sleep 0.01; do setsid sleep 600 & done',
        '20 processes (sandbox.processes or --sandbox-processes)',
      ],
      [
        node('all = []; setInterval(() => all.length < 40 && all.push(Buffer.alloc(1e7, 1)), 1)'),
        memory,
      ],
      ['head -c 250M /dev/zero >/dev/shm/big', memory],
      ['head -c 11M /dev/zero >/tmp/big', '10 MiB in /tmp (sandbox.tmp or --sandbox-tmp)'],
    ]) {
      await expect(alice.run(line)).rejects.toThrow(
        `The hosted agent was stopped: it passed its limit of ${limit}`,
      );
      expect(await alice.run('ls /dev/shm; grep -l ^sleep /proc/*/comm; echo again')).toBe('again');
    }
    await (await as('bob')).run('touch done');
    expect(await his).toBe('finished');
    expect(everythingLogged.join('\n')).toContain(
      'the agent of alice: it passed its limit of 20 processes',
    );
  });

  it('are named in a notice when they are passed between turns', async () => {
    const { connect, workspace } = await hostShell({ sandbox: { tmp: MiB } });
    const capabilities = { session: { notices: {} } };
    const { peer, run } = await sessionOf(connect({ user: { id: 'alice' }, capabilities }));
    await run('(until [ -e go ]; do sleep 0.02; done; head -c 2M /dev/zero >/tmp/big) >&- 2>&- &');
    writeFileSync(join(workspace, 'alice/go'), '');
    await expect
      .poll(() => peer.updates('notice'))
      .toMatchObject([{ title: expect.stringContaining('1 MiB in /tmp') }]);
    expect(await run('echo again')).toBe('again');
  });

  it('count the pages that forks share only once', async () => {
    const { run } = await (await hostShell({ sandbox: { memory: 200 * MiB } })).as('alice');
    const forks =
      'big=$(head -c 30M /dev/zero | tr "\\0" x); for i in 1 2 3 4 5 6 7 8; do (sleep 0.6; :) & done; wait';
    expect(await run(`${forks}; echo done`)).toBe('done');
  });

  it('give the agent a lower priority, and have the kernel bound its tasks', async () => {
    const { run } = await (await hostShell()).as('alice');
    expect(Number(await run('nice'))).toBe(Math.max(5, getPriority()));
    expect(await run('grep processes /proc/self/limits')).toMatch(/ 4096 +4096 /);
  });
});
