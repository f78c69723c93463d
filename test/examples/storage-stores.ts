import { memoryStore, type SessionStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';

export function storeFor(setting: string): SessionStore {
  if (setting === 'memory') return memoryStore();
  if (/^postgres(ql)?:/.test(setting)) return postgresStore(setting);
  return sqliteStore(setting);
}
