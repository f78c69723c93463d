export type { PostgresPool } from './postgres-pool.js';
export { postgresStore, sqliteStore } from './stores.js';
