import { homedir } from 'node:os';
import { resolve } from 'node:path';
import type { SessionStore } from 'nestjs-acp';
import { loadPeer } from '#portable';
import type { PostgresPool } from './store/postgres-pool.js';
import { SqlStore } from './store/sql-store.js';

/**
 * Keeps sessions in a SQLite file, which several processes on one machine may share. The file and
 * its folder are made if they are missing, private to the user. A write is on the disk when its
 * call resolves. Needs `kysely` and `better-sqlite3`.
 */
export function sqliteStore(path: string): Required<SessionStore> {
  const name = typeof path === 'string' ? path.trim() : '';
  if (!name || /^[a-z][a-z\d+]+:\/\//i.test(name)) {
    throw new TypeError("sqliteStore() needs a file's path, such as 'data/sessions.db'.");
  }
  // No shell has expanded a `~` that comes from an env file or an editor's settings.
  const file = name === ':memory:' ? undefined : resolve(name.replace(/^~(?=[/\\])/, homedir));
  return new SqlStore(`the SQLite session store at ${file ?? name}`, async (wake) => {
    const { openSqlite } = await loadPeer(
      'sqliteStore()',
      'kysely@0.28 better-sqlite3@12',
      () => import('./sqlite/open-sqlite.js'),
    );
    return openSqlite(file, wake);
  });
}

/**
 * Keeps sessions in PostgreSQL, which replicas may share. Give it a `postgres://` URL, or a `pg`
 * pool that stays yours to end. Needs `kysely` and `pg`.
 */
export function postgresStore(urlOrPool: string | PostgresPool): Required<SessionStore> {
  const target = typeof urlOrPool === 'string' ? urlOrPool.trim() : urlOrPool;
  const usable =
    typeof target === 'string'
      ? /^postgres(ql)?:\/\//i.test(target)
      : typeof target?.connect === 'function' && typeof target.options === 'object';
  // The message leaves the value out, since it may hold a password.
  if (!usable) throw new TypeError('postgresStore() needs a postgres:// URL or a pg Pool.');
  return new SqlStore('the PostgreSQL session store', async (wake) => {
    const { openPostgres } = await loadPeer(
      'postgresStore()',
      'kysely@0.28 pg',
      () => import('./postgres/open-postgres.js'),
    );
    return openPostgres(target, wake);
  });
}
