// What the SQLite store does to a real disk, as Linux can show it.
import { spawnSync } from 'node:child_process';
import { readFileSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { append, historyOf, session, storeProcess, tempDir } from './support.js';

const works = (command, ...args) => spawnSync(command, args).status === 0;
const remoteOf = ({ call }): any => new Proxy({}, { get: (_, name) => call.bind(null, name) });
const keyOf = (id) => ({ ...session, id: `${id}` });

it.runIf(works('strace', '-o', '/dev/null', 'true'))(
  'syncs each write before it resolves, off the main thread, and many at once together',
  async () => {
    const dir = tempDir();
    const log = join(dir, 'trace');
    // With -D, the child is Node itself.
    const strace = ['strace', '-Df', '--seccomp-bpf', '-e', 'trace=fsync,fdatasync', '-o', log];
    const { call, child } = await storeProcess(join(dir, 's.db'), strace);
    const syncs = () => readFileSync(log, 'utf8').match(/^\d+(?= +f(data)?sync)/gm);
    await call('open');
    await call('create', session);
    await call('acquire', session, 'one', 60_000);
    for (let position = 1; position <= 3; position++) {
      const before = syncs().length;
      const change = { entries: [{ position, data: '1' }], leaseMs: 60_000 };
      await call('write', session, { holder: 'one', epoch: 1 }, change);
      expect(syncs().length).toBeGreaterThan(before);
    }
    const before = syncs().length;
    await call('createAll', [...Array(100).keys()].map(keyOf));
    expect(syncs().length - before).toBeLessThan(5);
    expect(syncs()).not.toContain(`${child.pid}`);
  },
);

it.runIf(process.platform === 'linux')('deletes without rewriting the file', async () => {
  const other = await storeProcess(join(tempDir(), 's.db'));
  const store = remoteOf(other);
  const written = () =>
    +/wchar: (\d+)/.exec(readFileSync(`/proc/${other.child.pid}/io`, 'utf8'))[1];
  const keys = [...Array(10).keys()].map(keyOf);
  await store.open();
  await store.createAll([session, ...keys]);
  await append(store, session, ['x'.repeat(4_000_000)]);
  await store.delete(keys.pop());
  const before = written();
  for (const key of keys) await store.delete(key);
  expect(written() - before).toBeLessThan(2_000_000);
});

describe.runIf(works('unshare', '-rm', 'mount', '-t', 'tmpfs', 'none', '/mnt'))(
  'on a full disk',
  () => {
    /** A store on a small disk that only its process has mounted. */
    async function onSmallDisk(megabytes) {
      const dir = tempDir();
      const mount = `mount -t tmpfs -o size=${megabytes}m none "$0" && exec "$@"`;
      const other = await storeProcess(join(dir, 's.db'), [
        'unshare',
        '-rm',
        'sh',
        '-c',
        mount,
        dir,
      ]);
      const store = remoteOf(other);
      await store.open();
      return { store, disk: `/proc/${other.child.pid}/root${dir}` };
    }

    const grow = (store, key) => append(store, key, Array(10).fill('x'.repeat(20_000)));

    it.each([4, 32])('that it filled (%i MB), it starts, reads, and frees room', async (size) => {
      const { store } = await onSmallDisk(size);
      const keys = [0, 1].map(keyOf);
      await store.createAll(keys);
      const filling = (async () => {
        for (let step = 0; ; step++) await grow(store, keys[step % 2]);
      })();
      await expect(filling).rejects.toThrow('the disk is full');
      await store.close();
      await store.open();
      const { position } = await store.get(keys[1]);
      await store.delete(keys[0]);
      await grow(store, keys[1]);
      expect(await store.read(keys[1], position)).toHaveLength(10);
    });

    it('that another program filled, it starts, reads, and frees room', async () => {
      const { store, disk } = await onSmallDisk(16);
      await store.createAll([session, keyOf('large')]);
      await grow(store, session);
      for (let step = 0; step < 10; step++) await grow(store, keyOf('large'));
      await store.close();
      expect(() => writeFileSync(`${disk}/log`, Buffer.alloc(16 * 2 ** 20))).toThrow('ENOSPC');
      expect(statfsSync(disk).bavail).toBe(0);

      await store.open();
      expect(await historyOf(store)).toHaveLength(10);
      await expect(grow(store, session)).rejects.toThrow('the disk is full');
      await store.delete(keyOf('large'));
      await grow(store, session);
      expect(await historyOf(store)).toHaveLength(20);
    });
  },
);
