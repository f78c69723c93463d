// Runs the store contract on each SQLite file or PostgreSQL URL given, and prints how many checks passed.
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { sessionStoreContract } from 'nestjs-acp/testing';

let passed = 0;
for (const target of process.argv.slice(2)) {
  const storeAt = target.startsWith('postgres:') ? postgresStore : sqliteStore;
  for (const { run } of sessionStoreContract(() => storeAt(target))) {
    await run();
    passed++;
  }
}
console.log(passed);
