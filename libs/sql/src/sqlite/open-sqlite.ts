import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Mail } from '../engine/mail.js';
import { formatOf, migrate } from '../engine/migrations.js';
import { Sessions } from '../engine/sessions.js';
import type { Connection, WakeListener } from '../store/sql-store.js';
import { Eraser } from './eraser.js';
import { SqliteEngine } from './sqlite-engine.js';
import { SqliteFile } from './sqlite-file.js';
import { SqliteWakeups } from './wakeups.js';

const WAL_KEPT_BYTES = 16 * 1024 * 1024;
const SETTINGS = [
  'journal_mode = wal',
  'synchronous = normal',
  'foreign_keys = on',
  'secure_delete = on',
  `journal_size_limit = ${WAL_KEPT_BYTES}`,
];

/** Opens the file, or without one a database in memory. */
export async function openSqlite(
  path: string | undefined,
  onWake: WakeListener,
): Promise<Connection> {
  if (path) createPrivately(path);
  const file = new SqliteFile(path);
  const eraser = new Eraser(file);
  const engine = new SqliteEngine(file, eraser);
  const wakeups = new SqliteWakeups(file, onWake);
  const close = async (): Promise<void> => {
    await wakeups.stop();
    await eraser.stop();
    file.database.close();
  };
  try {
    await file.run(() => checkVersion(file));
    const format = await formatOf(engine);
    await file.run(() => SETTINGS.map((setting) => file.database.pragma(setting)));
    // Format 1 left deleted and replaced text in the file's free space.
    if (format.version === 1) await file.run(() => file.database.exec('vacuum'));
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

/** The peer's range is open, so that an app that has another version for itself can install. */
function checkVersion(file: SqliteFile): void {
  const version = file.prepare('select sqlite_version()').pluck().get() as string;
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

/** SQLite gives its `-wal` and `-shm` files the same mode. */
function createPrivately(path: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  try {
    // Never an existing file: closing it would drop the locks that this process has on it.
    writeFileSync(path, '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
  if (statSync(path).isDirectory()) throw new Error('it is a folder. Name a file in it.');
}
