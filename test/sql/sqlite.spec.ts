import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { sqliteStore } from 'nestjs-acp/sql';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { startKeeper, transcript } from '../sessions/support.js';
import {
  append,
  historyOf,
  LARGE_STATE,
  opened,
  session,
  storeProcess,
  tempDir,
} from './support.js';

const posix = process.platform !== 'win32';

describe('sqliteStore', () => {
  it.runIf(posix)('makes its folder and files, private to the user, only as it opens', async () => {
    const root = tempDir();
    const dir = join(root, 'a', 'b');
    const store = sqliteStore(join(dir, 's.db'));
    expect(readdirSync(root)).toEqual([]);
    await (await opened(store)).create(session);
    const modes = ['..', '.', 's.db', 's.db-wal', 's.db-shm', 's.db-reserve'].map(
      (name) => statSync(join(dir, name)).mode & 0o777,
    );
    expect(modes).toEqual([0o700, 0o700, 0o600, 0o600, 0o600, 0o600]);
  });

  it.runIf(posix)('takes ~ for the home folder', async () => {
    const home = tempDir();
    vi.stubEnv('HOME', home);
    onTestFinished(() => void vi.unstubAllEnvs());
    await opened(sqliteStore('~/s.db'));
    expect(readdirSync(home)).toContain('s.db');
  });

  it('keeps :memory: off the disk', async () => {
    const store = await opened(sqliteStore(':memory:'));
    expect(await store.create(session)).toBe(true);
    expect(readdirSync('.')).not.toContain(':memory:');
  });

  it.each([undefined, '', ' \r\n'])('refuses the path %j', (path) => {
    expect(() => sqliteStore(path!)).toThrow("sqliteStore() needs a file's path");
  });

  it('refuses a postgres:// URL, and leaves its password out', () => {
    expect(() => sqliteStore('postgres://me:secret@127.0.0.1/db')).toThrow(
      /^sqliteStore\(\) needs a file's path(?!.*secret)/,
    );
  });

  it('names a file that is no database, and leaves it alone', async () => {
    const file = join(tempDir(), 'notes.txt');
    writeFileSync(file, 'my notes');
    await expect(sqliteStore(file).open()).rejects.toThrow(`${file}: file is not a database`);
    expect(readFileSync(file, 'utf8')).toBe('my notes');
  });

  it('says so when the path is a folder', async () => {
    const dir = tempDir();
    await expect(sqliteStore(dir).open()).rejects.toThrow(`${dir}: it is a folder`);
  });

  it.each(['delete', 'wal'])('changes no byte of a newer database in %s mode', async (mode) => {
    const dir = tempDir();
    const file = join(dir, 's.db');
    new Database(file)
      .exec(`pragma journal_mode = ${mode}; create table acp_format as select 7 as version`)
      .close();
    const before = readFileSync(file);
    await expect(sqliteStore(file).open()).rejects.toThrow('in format 7');
    expect(readFileSync(file).equals(before)).toBe(true);
    expect(readdirSync(dir)).toEqual(['s.db']);
  });

  it('writes none of a large state again with the rest of its session', async () => {
    const file = join(tempDir(), 's.db');
    const store = await opened(sqliteStore(file));
    await store.create({ ...session, state: LARGE_STATE });
    const before = statSync(`${file}-wal`).size;
    await append(store, session, ['1'], { data: '"changed"', updatedAt: 2 });
    expect(statSync(`${file}-wal`).size - before).toBeLessThan(LARGE_STATE.length / 10);
  });

  it("wakes another store's listeners, also with what was sent just before a close", async () => {
    const file = join(tempDir(), 's.db');
    const [one, two] = [await opened(sqliteStore(file)), await opened(sqliteStore(file))];
    const heard = [];
    two.relay.listen((topic) => heard.push(topic));
    await Promise.all(['a', 'b', 'a'].map((topic) => one.relay.wake(topic)));
    await expect.poll(() => heard).toEqual(['a', 'b']);
    await one.relay.wake('last');
    await one.close();
    await expect.poll(() => heard).toEqual(['a', 'b', 'last']);

    // As if this process had been paused while the rows before this one came and went.
    new Database(file).exec(`insert into acp_wakeups values (100, '["late"]')`).close();
    await expect.poll(() => heard.slice(3)).toEqual([undefined, 'late']);
  });

  it("shows another process's turn to a client that has the idle session open", async () => {
    const file = join(tempDir(), 's.db');
    const [editor, web] = [
      await startKeeper(sqliteStore(file)),
      await startKeeper(sqliteStore(file)),
    ];
    const [watcher, writer] = [await editor.connect(), await web.connect()];
    const sessionId = await watcher.newSession();
    await writer.load(sessionId);
    await writer.prompt(sessionId, 'hello');
    await expect.poll(() => transcript(watcher)).toEqual(['user: hello', 'agent: Echo: hello']);
  });

  async function lockedStore() {
    const file = join(tempDir(), 's.db');
    const store = await opened(sqliteStore(file));
    const other = new Database(file).exec('begin immediate');
    onTestFinished(() => void other.close());
    return { store, other };
  }

  it("waits for another's write lock and reads meanwhile", async () => {
    const { store, other } = await lockedStore();
    expect(await store.relay.receive('me')).toEqual([]);
    const created = store.create(session);
    await setImmediate();
    expect(await store.get(session)).toBeUndefined();
    other.exec('commit');
    expect(await created).toBe(true);
  });

  it('gives up on a lock after 10 s, and works once it is free', async () => {
    const { store, other } = await lockedStore();
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const created = store.create(session);
    const clock = setInterval(() => vi.advanceTimersByTime(5001), 10);
    onTestFinished(() => clearInterval(clock));
    await expect(created).rejects.toThrow('another process kept the file locked for 10 s');
    other.exec('commit');
    expect(await store.create(session)).toBe(true);
  });

  it('fails the calls of a thread that stops, says so, and starts another', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockReturnValue();
    onTestFinished(() => warn.mockRestore());
    const started = once(process, 'worker');
    const store = await opened(sqliteStore(join(tempDir(), 's.db')));
    const [thread] = await started;
    await store.create(session);
    void thread.terminate();
    await expect(store.get(session)).rejects.toThrow("SQLite's thread stopped");
    expect(warn).toHaveBeenCalledExactlyOnceWith("SQLite's thread stopped: exit code 1");
    expect(await store.get(session)).toMatchObject(session);
  });

  it.runIf(posix)('says when the disk has no room, loses nothing and carries on', async () => {
    const file = join(tempDir(), 's.db');
    const { call } = await storeProcess(file, ['sh', '-c', 'ulimit -f 2048 && exec "$@"', 'sh']);
    await call('open');
    await call('create', session);
    await call('append', session, 1);
    await expect(call('append', session, 1, 60_000, 4_000_000)).rejects.toThrow('the disk is full');
    await call('append', session, 1);
    const history = await historyOf(await opened(sqliteStore(file)));
    expect(history.map((entry) => entry.position)).toEqual([1, 2]);
  });
});
