import Database from 'better-sqlite3';

/** Ends the leases in a SQLite store, as the seconds after their process's death would. */
export function expireLeases(file: string): void {
  const db = new Database(file);
  db.exec('update acp_sessions set leased_until = 1 where leased_until > 1');
  db.close();
}
