import { localTerminals } from 'nestjs-acp';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { failureOf, isRunning, open, scratch, script } from './support.js';

const create = (command, more = {}) => ['call', 'terminal/create', { command, ...more }];
const [wait, output, kill, release] = ['wait_for_exit', 'output', 'kill', 'release'].map((name) => [
  'call',
  `terminal/${name}`,
]);

afterEach(() => void vi.unstubAllEnvs());

async function workspace(options = {}, kind = 'websocket') {
  const directory = scratch();
  const opened = await open(kind, { directory, terminals: localTerminals(options) });
  const outputOf = async (step) => (await opened.run(step, wait, output, release))[2];
  /** Starts a command that leaves a child in the background, and gives both their ids. */
  const startTree = async () => {
    const [{ terminalId }] = await opened.run(
      create('sleep 120 & echo $$ $! > a; mv a pids; wait'),
    );
    const file = join(directory, 'pids');
    await expect.poll(() => existsSync(file)).toBe(true);
    const pids = readFileSync(file, 'utf8').split(' ').map(Number);
    expect(pids.filter(isRunning)).toHaveLength(2);
    return { pids, on: (step) => [...step, { terminalId }] };
  };
  return { ...opened, directory, outputOf, startTree };
}

it("runs a whole shell line in the session's directory", async () => {
  const { outputOf, directory } = await workspace();
  expect(await outputOf(create('pwd | cat && exit 3'))).toEqual({
    output: `${directory}\n`,
    truncated: false,
    exitStatus: { exitCode: 3, signal: null },
  });
  expect((await outputOf(create('echo oops >&2'))).output).toBe('oops\n');
});

it('lets no shell read arguments', async () => {
  const { outputOf } = await workspace();
  const args = ['$HOME; `id`', '*'];
  expect((await outputOf(create('echo', { args }))).output).toBe('$HOME; `id` *\n');
});

it('passes on only the basic variables and the given ones', async () => {
  vi.stubEnv('DATABASE_URL', 'secret');
  const { outputOf } = await workspace({ env: { OURS: 'a' } });
  const env = [{ name: 'THEIRS', value: 'b' }];
  expect((await outputOf(create('echo "$DATABASE_URL,$OURS,$THEIRS"', { env }))).output).toBe(
    ',a,b\n',
  );
});

it.each([
  [7, '€😀'],
  [6, '😀'],
  [3, ''],
  [0, ''],
])('keeps whole characters of the last %i bytes', async (outputByteLimit, kept) => {
  const { outputOf } = await workspace();
  const result = await outputOf(create('printf', { args: ['abc€😀'], outputByteLimit }));
  expect(result).toMatchObject({ output: kept, truncated: true });
});

it('keeps no more than its own limit, whatever the agent asks', async () => {
  const { outputOf } = await workspace({ outputByteLimit: 7 });
  const result = await outputOf(create('seq 100000', { outputByteLimit: 1e9 }));
  expect(result).toMatchObject({ output: '100000\n', truncated: true });
});

it('kills the whole tree, keeps the output, and forgets it on release', async () => {
  const { run, startTree } = await workspace();
  const { pids, on } = await startTree();
  const results = await run(...[output, kill, wait, output, release, output].map(on));
  expect(results[0].exitStatus).toBeUndefined();
  expect(results.slice(2)).toMatchObject([
    { signal: 'SIGTERM' },
    { exitStatus: { signal: 'SIGTERM' } },
    {},
    { code: -32002 },
  ]);
  expect(pids.filter(isRunning)).toEqual([]);
});

it.each(['session', 'client'])('ends what is left when the %s closes', async (what) => {
  const opened = await workspace();
  const { pids } = await opened.startTree();
  await opened[what].close();
  expect(pids.filter(isRunning)).toEqual([]);
});

it('ends what is left when the agent dies', async () => {
  const { session, startTree } = await workspace({}, 'subprocess');
  const { pids } = await startTree();
  await failureOf(session.prompt(script(['exit', 1, ''])));
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});

it("hides one session's terminals from another", async () => {
  const { client, directory, startTree } = await workspace();
  const { on } = await startTree();
  const other = await client.newSession({ cwd: directory });
  expect((await other.prompt(script(on(kill))))._meta.results).toMatchObject([{ code: -32002 }]);
});

it("names the cause when a command can't start", async () => {
  const { run } = await workspace({ maxTerminals: 1 });
  const results = await run(
    create('no-such-program', { args: ['x'] }),
    create('true', { cwd: scratch() }),
    create('true'),
    create('true'),
  );
  expect(results.map(({ message }) => message)).toEqual([
    expect.stringContaining('"no-such-program" was not found'),
    expect.stringContaining("outside the session's directories"),
    undefined,
    expect.stringContaining('maxTerminals (1)'),
  ]);
});
