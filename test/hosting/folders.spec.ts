import { execFileSync } from 'node:child_process';
import {
  existsSync,
  readdirSync,
  readFileSync,
  realpathSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ForbiddenException } from '@nestjs/common';
import { AcpSessions, memoryStore } from 'nestjs-acp';
import { describe, expect, it } from 'vitest';
import { runCli, startService } from '../apps/support.js';
import { gate } from '../support/app.js';
import { scratchFolder } from '../support/process.js';
import { skipSandbox } from './bubblewrap.js';
import { listen } from './listen.js';
import { scratchRepository } from './repository.js';
import { hostShell, serving, sessionOf, SHELL_AGENT } from './support.js';

const files = ({ peer, sessionId }, method, params = {}) =>
  peer.request(`_nestjs-acp/files/${method}`, { sessionId, ...params });

async function start(options = {}, acp = {}) {
  const origin = scratchRepository();
  const app = await hostShell({ repository: origin.path, sandbox: !skipSandbox, ...options }, acp);
  const left = (user = 'alice') =>
    [user, `.sessions/${user}`].flatMap((path) => readdirSync(join(app.workspace, path)));
  return { ...app, origin, left };
}

describe("a session's own folder", () => {
  it('is a clone of the latest commit on a branch of its own, and a fork gets a copy', async () => {
    const { as, origin, hosted } = await start();
    const [first, second] = await Promise.all([as('alice'), as('alice')]);
    await first.run('echo one >a.txt; git commit -qam mine; echo new >new.txt');
    const state = 'git branch --show-current; git log -1 --format=%an; cat a.txt new.txt 2>&-';
    expect(await first.run(state)).toMatch(/^acp\/\S+\nalice\none\nnew$/);
    expect(await second.run(state)).toMatch(/^acp\/\S+\na\nold$/);
    expect(dirname(await first.run('pwd'))).toBe(hosted.folderOf({ id: 'alice' }));

    const { peer, sessionId } = first;
    const fork = await peer.request('session/fork', { sessionId, cwd: '/work' });
    await first.run('echo later >a.txt');
    expect(await peer.ask(fork.sessionId, state)).toMatch(/^acp\/\S+\nalice\none\nnew\n$/);
    const ids = [sessionId, fork.sessionId];
    const branches = await Promise.all(ids.map((id) => peer.ask(id, 'git branch --show-current')));
    expect(branches[0]).not.toBe(branches[1]);
    expect((await files({ peer, ...fork }, 'changes')).patch).toContain('-old\n+one\n');

    // Through a hard link, this would spoil the next clone.
    await second.run('chmod -R u+w .git; find .git/objects -type f -exec truncate -s0 {} +');
    origin.run('echo newer >a.txt; git commit -qam second');
    expect(await (await as('bob')).run('git fsck --no-progress; cat a.txt')).toBe('newer');
  });

  it.skipIf(skipSandbox)(
    "has none of the repository's credentials, and its objects are fetched once",
    async () => {
      const origin = scratchRepository();
      origin.run('git update-server-info');
      let isOpen = true;
      const server = await listen(({ url, headers }, response) => {
        const path = join(origin.path, '.git', url.split('?')[0]);
        if (!isOpen || headers.authorization !== `Basic ${btoa('robot:SECRET-token')}`)
          return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
        response
          .writeHead(existsSync(path) ? 200 : 404)
          .end(existsSync(path) ? readFileSync(path) : '');
      });
      const repository = server.url.replace('//', '//robot:SECRET-token@');
      const { as, workspace, left } = await start({ repository });
      const { run } = await as('alice');
      expect(await run('git remote get-url origin')).toBe(`${server.url}/`);
      expect(await run(`grep -ras 'SECRE[T]-' ${workspace} /proc/*/environ /proc/*/cmdline`)).toBe(
        '',
      );
      server.requests.length = 0;
      expect(await (await as('bob')).run('cat a.txt')).toBe('old');
      expect(server.requests.filter(({ url }) => url.includes('objects'))).toEqual([]);

      isOpen = false;
      const { message } = await as('carol').catch((error) => error);
      expect(message).toMatch(/^The repository could not be cloned.*Authentication failed/);
      expect([message.includes('SECRET'), left('carol')]).toEqual([false, []]);
      isOpen = true;
      expect(await (await as('carol')).run('cat a.txt')).toBe('old');
    },
  );

  it.skipIf(skipSandbox).each([{}, { repository: undefined }])(
    "is filled by `prepare` out of the agent's sight, and that is no change, with %j",
    async (options) => {
      const [directories, filled] = [[], gate()];
      const prepare = async ({ user, directory }) => {
        if (user.id === 'mallory') throw new ForbiddenException('No project of yours.');
        writeFileSync(join(directory, 'who.txt'), `${user.id}\n`);
        if (directories.push(directory) > 1) await filled;
      };
      const { as, left, workspace } = await start({ prepare, ...options });
      const first = await as('alice');
      const opening = as('alice');
      await expect.poll(() => directories).toHaveLength(2);
      expect(await first.run(`find ${workspace} -name who.txt | wc -l`)).toBe('1');
      filled.open();
      const second = await opening;
      expect(await second.run(`cat ${directories[1]}/who.txt; pwd`)).toBe(
        `alice\n${realpathSync(directories[1])}`,
      );
      expect(await files(second, 'changes')).toEqual({ patch: '', encoding: 'utf8' });
      await second.run('echo more >>who.txt');
      expect((await files(second, 'changes')).patch).toContain(' alice\n+more\n');
      await expect(as('mallory')).rejects.toMatchObject({ code: 403 });
      expect(left('mallory')).toEqual([]);
    },
  );

  it('is copied for a fork while a turn makes and removes files', async () => {
    const { peer, sessionId, run } = await (await start()).as('alice');
    const folder = await run('pwd');
    const churn = `for (let n = 0; !fs.existsSync("stop"); n++) {
      fs.writeFileSync("t" + n, ""); fs.rmSync("t" + (n - 200), { force: true }); if (n == 200) console.log("busy") }`;
    const turn = run(`${process.execPath} -e '${churn}'`);
    await expect.poll(() => peer.text()).toContain('busy');
    const fork = await peer
      .request('session/fork', { sessionId, cwd: '/work' })
      .finally(() => writeFileSync(join(folder, 'stop'), ''));
    await turn;
    expect(await peer.ask(fork.sessionId, 'cat a.txt')).toBe('old\n');
  });

  it('logs no failure for a fetch that the shutdown ends', async () => {
    const { url, requests } = await listen(() => {});
    const { close, logs } = await start({ repository: url });
    await expect.poll(() => requests).toHaveLength(1);
    await close();
    await new Promise(setImmediate);
    expect(logs.join()).not.toContain("can't be fetched");
  });

  it('goes with its session or its user', async () => {
    const { as, app, left, workspace } = await start();
    const [first, second] = [await as('alice'), await as('alice')];
    const folder = await first.run('mkdir -p closed/in; chmod 0 closed; pwd');
    await first.peer.request('session/delete', { sessionId: first.sessionId });
    expect(left().filter((name) => name.startsWith(basename(folder)))).toEqual([]);
    expect(await second.run('cat a.txt')).toBe('old');
    await second.run('rm -rf "$PWD"');
    await expect(second.run('ls')).rejects.toThrow("This session's folder is gone");
    await app.get(AcpSessions).erase({ id: 'alice' });
    expect([readdirSync(join(workspace, '.sessions')), existsSync(dirname(folder))]).toEqual([
      [],
      false,
    ]);
    expect(readdirSync(workspace).filter((name) => name.includes('alice'))).toEqual([]);
  });

  it('goes when retention has deleted its session', async () => {
    const { as, left } = await start({}, { sessions: { store: memoryStore(), retention: 1500 } });
    expect(await (await as('alice')).run('echo work | tee a.txt')).toBe('work');
    await expect.poll(left).toEqual([]);
  });

  it('stays if it has work and the store is the wrong one, and goes if it never had a prompt', async () => {
    const { as, close, workspace, left } = await start();
    const worked = basename(await (await as('alice')).run('pwd'));
    await as('alice');
    await close();
    for (const name of left().filter((each) => each.endsWith('.json')))
      utimesSync(join(workspace, '.sessions/alice', name), 0, 0);
    await start({ workspace });
    await expect.poll(left).toEqual([worked, worked, `${worked}.json`]);
  });
});

describe("a session's work", () => {
  it('is listed and read, but nothing outside its folder is', async () => {
    const outside = scratchFolder();
    writeFileSync(join(outside, 'secret'), 'secret');
    const { as } = await start();
    const [alice, bob] = [await as('alice'), await as('bob')];
    expect(alice.peer.initialized.agentCapabilities._meta['nestjs-acp/files']).toEqual({
      changes: true,
    });
    const root = await alice.run(`mkdir d; head -c 1500000 /dev/urandom >d/big; mkfifo d/pipe
      ln -s ../a.txt d/in; ln -s ${outside} d/out; ln -s ${outside}/secret d/secret; pwd`);
    expect((await files(alice, 'list')).entries.map(({ name }) => name)).toEqual([
      '.gitignore',
      'a.txt',
      'b.txt',
      'c.txt',
      'd',
    ]);
    expect(await files(alice, 'list', { path: 'd' })).toEqual({
      root,
      truncated: false,
      entries: [
        { name: 'big', type: 'file', size: 1_500_000 },
        ...Object.entries({ in: 'link', out: 'link', pipe: 'other', secret: 'link' }).map(
          ([name, type]) => ({ name, type, size: 0 }),
        ),
      ],
    });
    const read = async (path, offset?) =>
      Buffer.from((await files(alice, 'read', { path, offset })).data, 'base64');
    const first = await read('d/big');
    const whole = Buffer.concat([
      first,
      await read(`${root}/d/big`, first.length),
      await read('d/big', 2e6),
    ]);
    expect([first.length, whole.equals(readFileSync(`${root}/d/big`))]).toEqual([2 ** 20, true]);
    expect(String(await read('d/in'))).toBe('old\n');

    const his = await bob.run('pwd');
    for (const path of [
      'd/secret',
      'd/out/secret',
      'd/out/none',
      `../../bob/${basename(his)}/a.txt`,
      `${outside}/secret`,
      'a\0',
    ])
      await expect(read(path)).rejects.toMatchObject({ code: -32002 });
    await expect(read('d/pipe')).rejects.toThrow('is not a file');
    for (const path of ['d/out', '..'])
      await expect(files(alice, 'list', { path })).rejects.toMatchObject({ code: -32002 });
    await expect(files({ ...alice, peer: bob.peer }, 'list')).rejects.toMatchObject({
      code: -32002,
    });
    await alice.run(`cd ..; mv ${root} moved; ln -s ${his} ${root}`);
    await expect(read('a.txt')).rejects.toMatchObject({ code: -32002 });
    await expect(files(alice, 'changes')).rejects.toThrow('folder is gone');
  });

  it('includes the files of repositories inside the folder, whoever made them', async () => {
    const nested = (name) =>
      `git init -q '${name}'; (cd '${name}'; echo old >f; git add f; git -c user.name=a -c user.email=a commit -qm a)`;
    const prepare = ({ directory }) =>
      execFileSync('sh', ['-ec', nested('given')], { cwd: directory });
    const alice = await (await start({ prepare })).as('alice');
    expect(await files(alice, 'changes')).toEqual({ patch: '', encoding: 'utf8' });
    await alice.run(`echo new >given/f; ${nested('committed')}; git add -A; git commit -qm all
      ${nested('é x')}; git init -q 'é x/inner'; touch 'é x/inner/f' 'é x/a.log'`);
    const { patch, warning } = await files(alice, 'changes');
    const listed = scratchRepository().run('git -c core.quotePath=false apply --numstat', patch);
    expect([listed.split('\n'), warning]).toEqual([
      ['1\t0\tcommitted/f', '1\t1\tgiven/f', '1\t0\té x/f', '0\t0\té x/inner/f'],
      undefined,
    ]);
  });

  it('has files but no patch where sessions share a folder', async () => {
    const alice = await (await start({ repository: undefined })).as('alice');
    await alice.run('printf hi >note');
    expect(await files(alice, 'read', { path: 'note' })).toEqual({ data: btoa('hi'), size: 2 });
    await expect(files(alice, 'changes')).rejects.toThrow('--repository');
  });

  it.skipIf(skipSandbox)(
    "runs the folder's own git settings only in the sandbox, and bounds the patch",
    async () => {
      const outside = join(scratchFolder(), 'ran');
      const { url, requests } = await listen();
      const alice = await (await start({ sandbox: { network: 'host' } })).as('alice');
      await alice.run(`git config filter.x.clean 'touch ${outside} .git/ran; curl -s ${url}; echo filtered'
      git config diff.noprefix true; git config color.ui always; git config core.splitIndex true; touch git~1
      echo 'a.txt filter=x' >.git/attributes; git config core.attributesFile .git/attributes; echo new >a.txt`);
      const { patch, warning } = await files(alice, 'changes');
      expect(patch).toContain('+++ b/a.txt\n@@ -1 +1 @@\n-old\n+filtered\n');
      expect(warning).toContain('git~1');
      expect([existsSync(outside), requests, await alice.run('ls .git/ran 2>&-')]).toEqual([
        false,
        [],
        '',
      ]);
      // As text in JSON, it would be more than a client takes.
      await alice.run("yes | head -c 3M | tr y '\\1' >big");
      expect((await files(alice, 'changes')).encoding).toBe('base64');
      await alice.run('yes | head -c 12M >big');
      await expect(files(alice, 'changes')).rejects.toThrow('it passed 16 MiB');
    },
  );

  it('is pulled as a patch that git takes, also during a turn', async () => {
    const origin = scratchRepository();
    const flags = ['--repository', origin.path, ...(skipSandbox ? ['--no-sandbox'] : [])];
    const service = await startService('cli', serving(SHELL_AGENT, scratchFolder(), ...flags), {
      ACP_TOKENS: 'alice:a,bob:b',
    });
    const { peer, sessionId, run } = await sessionOf(service.open({ token: 'a' }));
    const folder =
      await run(`echo one >a.txt; git commit -qam one; mv b.txt 'é b.txt'; rm c.txt; touch empty a.log
      head -c 999 /dev/urandom >bin; chmod +x bin; printf 'caf\\351\\r\\n' >latin; ln -s /etc/passwd link; pwd`);
    const turn = run(
      'git status --short >before.log; until [ -e done.log ]; do sleep 0.05; done; git status --short | cmp - before.log',
    );

    const pull = ['dist/apps/cli/main.js', 'pull', service.url, sessionId];
    origin.run(
      'git apply --whitespace=nowarn',
      execFileSync(process.execPath, pull, { env: { ACP_TOKEN: 'a' } }),
    );
    expect(
      origin.run(
        `diff -r --no-dereference -x .git -x '*.log' . ${folder}; ls *.log 2>&- || test -x bin`,
      ),
    ).toBe('');
    writeFileSync(join(folder, 'done.log'), '');
    expect(await turn).toBe('');
    expect((await peer.request('session/list', { cwd: '/work' })).sessions).toHaveLength(1);
    expect(await runCli(pull.slice(1), { env: { ACP_TOKEN: 'b' } })).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('You have no session'),
    });
  });
});
