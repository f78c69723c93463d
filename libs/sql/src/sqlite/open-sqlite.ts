import { mkdirSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { peerError } from '#portable';
import { Mail } from '../engine/mail.js';
import { formatOf, migrate } from '../engine/migrations.js';
import { Sessions } from '../engine/sessions.js';
import type { Connection, WakeListener } from '../store/sql-store.js';
import { Eraser } from './eraser.js';
import { SqliteEngine } from './sqlite-engine.js';
import { SqliteFile } from './sqlite-file.js';
import { SqliteWakeups } from './wakeups.js';

/** Opens the file, or without one a database in memory. */
export async function openSqlite(
  path: string | undefined,
  onWake: WakeListener,
): Promise<Connection> {
  await checkDriver();
  const file = new SqliteFile(path && createPrivately(path));
  const eraser = new Eraser(file);
  const engine = new SqliteEngine(file, eraser);
  const wakeups = new SqliteWakeups(file, onWake);
  const close = async (): Promise<void> => {
    await wakeups.stop();
    await eraser.stop();
    await file.close();
  };
  try {
    checkVersion(String(await file.value('select sqlite_version()')));
    const { version } = await formatOf(engine);
    // With it, the file shrinks after a deletion. It has to be set before the first write.
    if (version === 0) await file.query('pragma auto_vacuum = full');
    await file.query('pragma journal_mode = wal');
    await migrate(engine);
    await eraser.start();
    await wakeups.start();
  } catch (error) {
    await close();
    throw error;
  }
  return {
    sessions: new Sessions(engine),
    mail: new Mail(engine),
    wake: (topic) => wakeups.send(topic),
    close,
  };
}

/** The thread loads it, and couldn't say what to install. */
async function checkDriver(): Promise<void> {
  try {
    await import('better-sqlite3');
  } catch (error) {
    throw peerError('sqliteStore()', 'kysely@0.28 better-sqlite3@12', error);
  }
}

/** The peer's range is open, so that an app that has another version for itself can install. */
export function checkVersion(version: string): void {
  const isBefore = (other: string): boolean =>
    version.localeCompare(other, 'en', { numeric: true }) < 0;
  const remedy = 'Run: npm install better-sqlite3@12';
  // The first with `octet_length()`.
  if (isBefore('3.43')) throw new Error(`it needs better-sqlite3 12.8 or later. ${remedy}`);
  if (!isBefore('3.51.3')) return;
  process.emitWarning(
    `sqliteStore() needs better-sqlite3 12.8 or later. The installed one has SQLite ${version}, ` +
      `which can damage a file that several processes write. ${remedy}`,
  );
}

/** Gives the file's real path. SQLite gives its `-wal` and `-shm` files the same mode. */
function createPrivately(path: string): string {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    // Never an existing file: closing it would drop the locks that this process has on it.
    writeFileSync(path, '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
  if (statSync(path).isDirectory()) throw new Error('it is a folder. Name a file in it.');
  return realpathSync(path);
}
