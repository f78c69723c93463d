import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { Exit, UsageError } from './exit.js';

/** Makes or upgrades a store's tables, for an app whose own role may not. */
export async function migrate(setting: string): Promise<number> {
  const isPostgres = /^postgres(ql)?:\/\//i.test(setting);
  // The message leaves the setting out, since it may hold a password.
  if (!isPostgres && /^([a-z][\w+.-]+:|memory$)/i.test(setting))
    throw new UsageError(
      "migrate takes a postgres:// URL, or a SQLite file's path with no prefix.",
    );
  const store = isPostgres ? postgresStore(setting) : sqliteStore(setting);
  await store.open();
  await store.close();
  console.log(`The tables in ${isPostgres ? 'the database' : setting} are up to date.`);
  return Exit.ok;
}
