import {
  type CompiledQuery,
  type DatabaseConnection,
  DummyDriver,
  Kysely,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from 'kysely';
import type { Db } from '../engine/engine.js';
import type { SqliteFile } from './sqlite-file.js';

/** Kysely on a file's thread. Its own dialect for SQLite expects answers at once. */
export function kyselyOn(file: SqliteFile): Db {
  const connection = {
    async executeQuery({ sql, parameters }: CompiledQuery): Promise<{ rows: unknown[] }> {
      const isChange = /^\s*(insert|update|delete)/.test(sql);
      if (isChange) return file.change([[sql, parameters]]);
      return { rows: await file.query(sql, parameters) };
    },
  } as DatabaseConnection;
  return new Kysely({
    dialect: {
      createAdapter: () => new SqliteAdapter(),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createIntrospector: (db) => new SqliteIntrospector(db),
      createDriver: () =>
        Object.assign(new DummyDriver(), { acquireConnection: async () => connection }),
    },
  });
}
