export type { PostgresPool } from './store/postgres-pool.js';
export { postgresStore, sqliteStore } from './stores.js';
