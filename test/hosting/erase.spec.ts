import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { AcpSessions } from 'nestjs-acp';
import { hostedAgent } from 'nestjs-acp/gateway';
import { describe, expect, it } from 'vitest';
import { isRunning } from '../client/support.js';
import { gate } from '../support/app.js';
import { scratchFolder } from '../support/process.js';
import { skipSandbox } from './bubblewrap.js';
import { host, sessionOf, SHELL_AGENT } from './support.js';

const ALICE = { id: 'alice' };

async function start(options = {}, workspace = scratchFolder()) {
  const hosted = await hostedAgent({ ...SHELL_AGENT, workspace, ...options });
  const app = await host(hosted);
  return { ...app, hosted, workspace, sessions: app.app.get(AcpSessions) };
}

describe('erasing a user of a hosted agent', () => {
  it.skipIf(skipSandbox)(
    'removes their folder and HOME, whatever the agent put there',
    async () => {
      const outside = scratchFolder();
      writeFileSync(join(outside, 'kept'), 'kept', { mode: 0o400 });
      const { as, sessions, hosted, workspace } = await start({ sandbox: true });
      const [alice, bob] = [await as('alice'), await as('bob')];
      await bob.run('echo his | tee note >~/note');
      const plant = [
        'mkdir -p cache/module closed; touch cache/module/a closed/b "$(printf "\\377")"',
        `ln -s ${outside} cache/module/out; ln -s ${outside}/kept file; ln -s ${workspace}/bob bob`,
        'bash -c "for i in {1..30}; do mkdir $(printf %0200d 0) && cd 0*; done"',
        'chmod 555 cache/module; chmod 0 closed; chmod 500 .',
      ].join('; ');
      expect(await alice.run(`${plant}; cd; ${plant}`)).toBe('');
      const turn = alice.peer.prompt(alice.sessionId, 'echo busy; sleep 600');
      await expect.poll(() => alice.peer.text()).toBe('busy\n');

      await sessions.erase(ALICE);
      expect(await turn).toEqual({ stopReason: 'cancelled' });
      expect(hosted.processes()).toMatchObject({ running: 0, idle: 1 });
      expect([readdirSync(workspace), readdirSync(join(workspace, '.homes'))]).toEqual([
        ['.homes', 'bob'],
        ['bob'],
      ]);
      expect(statSync(join(outside, 'kept')).mode & 0o777).toBe(0o400);
      expect(await bob.run('cat note ~/note')).toBe('his\nhis');
      expect(await (await as('alice')).run('find . ~ -mindepth 1')).toBe('');
    },
  );

  it('ends their processes with every agent and gateway of the workspace, with no session left', async () => {
    const workspace = scratchFolder();
    const [here, there] = await Promise.all([start({}, workspace), start({}, workspace)]);
    const pids = [];
    for (const { as } of [here, there]) {
      const { peer, sessionId, run } = await as('alice');
      const writer = "setsid sh -c 'while sleep 0.02; do mkdir -p $PWD; done' >&- 2>&- &";
      pids.push(...(await run(`touch note; ${writer} echo $PPID $!`)).split(' '));
      await peer.request('session/delete', { sessionId });
    }
    await Promise.all([here.sessions.erase(ALICE), here.sessions.erase(ALICE)]);
    expect([pids.length, pids.filter(isRunning), readdirSync(workspace)]).toEqual([4, [], []]);
    await here.sessions.erase({ id: 'nobody' });
  });

  it('gives a call that comes meanwhile an empty folder, which it keeps', async () => {
    const [starting, started] = [gate(), gate()];
    const env = () => (starting.open(), started.then(() => ({})));
    const { as, connect, sessions, hosted, workspace } = await start({ env });
    await mkdir(join(workspace, 'alice'));
    writeFileSync(join(workspace, 'alice/old'), '');
    const peer = await connect({ user: ALICE });
    const before = as('alice').catch(() => {});
    await starting;

    const erasing = sessions.erase(ALICE);
    await expect.poll(() => hosted.processes().running).toBe(0);
    const meanwhile = sessionOf(peer).then(({ run }) => run('ls; touch new'));
    await expect.poll(() => hosted.processes().running).toBe(1);
    started.open();
    expect((await Promise.all([meanwhile, erasing, before]))[0]).toBe('');
    expect(readdirSync(join(workspace, 'alice'))).toEqual(['new']);
  });

  it('refuses their call that waits for a place', async () => {
    const { as, sessions, hosted } = await start({ maxProcesses: 1 });
    const bob = await as('bob');
    const busy = bob.run('echo busy; until [ -e done ]; do sleep 0.02; done');
    await expect.poll(() => bob.peer.text()).toBe('busy\n');
    const waiting = expect(as('alice')).rejects.toThrow('being erased');
    await expect.poll(() => hosted.processes().waiting).toBe(1);
    await Promise.all([sessions.erase(ALICE), waiting]);
    await (await as('bob')).run('touch done');
    expect(await busy).toBe('busy');
  });

  it('replaces a process whose folder another host has removed', async () => {
    const { as, workspace } = await start();
    const { run } = await as('alice');
    const pid = await run('echo $PPID');
    rmSync(join(workspace, 'alice'), { recursive: true });
    await run('echo new >note');
    expect([isRunning(pid), readFileSync(join(workspace, 'alice/note'), 'utf8')]).toEqual([
      false,
      'new\n',
    ]);
  });

  it('is finished by the next gateway, if a kill came between', async () => {
    const workspace = scratchFolder();
    const left = join(workspace, '.homes/.erased~alice~1');
    await mkdir(join(left, 'transcripts'), { recursive: true });
    await start({}, workspace);
    expect(existsSync(left)).toBe(false);
  });
});
