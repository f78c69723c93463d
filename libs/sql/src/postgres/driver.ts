import type pg from 'pg';
import { peerError } from '#portable';

/** The optional peer's values, once `loadDriver()` has run. A bundle for SQLite has no `pg`. */
export let driver: typeof pg;

export async function loadDriver(): Promise<void> {
  try {
    driver = (await import('pg')).default;
  } catch (error) {
    throw peerError('postgresStore()', 'kysely@0.28 pg', error);
  }
}
