import { memoryStore, type SessionStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { SettingError } from './setting-error.js';
import { storeKind } from './settings.js';

/** The injection token of the store that `ACP_STORE` names. `AcpModule` closes it. */
export const SESSION_STORE = Symbol('SESSION_STORE');

/** Opens the store, so that a wrong setting stops the service before anything else starts. */
export async function openStore(setting: string): Promise<SessionStore> {
  const kind = storeKind(setting);
  if (kind === 'memory') return memoryStore();
  const store = kind === 'postgres' ? postgresStore(setting) : sqliteStore(setting);
  await store.open().catch((error: Error) => {
    throw new SettingError(`ACP_STORE: ${error.message}`);
  });
  return store;
}
