import { sql } from 'kysely';
import type { Db } from '../engine/engine.js';
import { Mail } from '../engine/mail.js';
import { migrate } from '../engine/migrations.js';
import { Sessions } from '../engine/sessions.js';
import type { PostgresPool } from '../store/postgres-pool.js';
import type { Connection, WakeListener } from '../store/sql-store.js';
import { loadDriver } from './driver.js';
import { PostgresListener } from './listener.js';
import { Pools } from './pools.js';
import { PostgresEngine } from './postgres-engine.js';
import { withRemedy } from './remedies.js';
import { Wakeups } from './wakeups.js';

export async function openPostgres(
  target: string | PostgresPool,
  onWake: WakeListener,
): Promise<Connection> {
  await loadDriver();
  const pools = new Pools(target);
  const engine = new PostgresEngine(pools);
  const listener = new PostgresListener(pools, onWake);
  const close = async (): Promise<void> => {
    await listener.close();
    await pools.close();
  };
  try {
    await checkEncoding(engine.db);
    await migrate(engine);
    await listener.connect();
  } catch (error) {
    await close();
    throw withRemedy(error);
  }
  const wakeups = new Wakeups(engine.db);
  return {
    sessions: new Sessions(engine),
    mail: new Mail(engine),
    wake: (topic) => wakeups.send(topic),
    close,
  };
}

async function checkEncoding(db: Db): Promise<void> {
  const { rows } = await sql<{ server_encoding: string }>`show server_encoding`.execute(db);
  const encoding = rows[0]?.server_encoding;
  // SQL_ASCII keeps bytes as they come.
  if (encoding === 'UTF8' || encoding === 'SQL_ASCII') return;
  throw new Error(`its encoding, ${encoding}, can't hold every text. Use a UTF8 database.`);
}
