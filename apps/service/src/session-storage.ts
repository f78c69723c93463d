import { memoryStore, type SessionStore } from 'nestjs-acp';
import { postgresStore, sqliteStore } from 'nestjs-acp/sql';
import { isPostgres, SettingError } from './settings.js';

const PROBE = { agent: 'health', id: 'health' };
const PROBE_MS = 2000;

/** The store that `ACP_STORE` names. `AcpModule` closes it. */
export class SessionStorage {
  private probing: Promise<boolean> | undefined;

  private constructor(readonly store: SessionStore) {}

  /** Opens the store, so that a wrong setting stops the service before anything else starts. */
  static async open(setting: string): Promise<SessionStorage> {
    if (setting === 'memory') return new SessionStorage(memoryStore());
    const store = isPostgres(setting) ? postgresStore(setting) : sqliteStore(setting);
    try {
      await store.open();
    } catch (error) {
      throw new SettingError(`ACP_STORE: ${(error as Error).message}`);
    }
    return new SessionStorage(store);
  }

  /** Whether the store answers in time. Callers share one query, since anybody may ask. */
  answers(): Promise<boolean> {
    return (this.probing ??= new Promise<boolean>((resolve) => {
      const timer = setTimeout(resolve, PROBE_MS, false);
      void this.store
        .get(PROBE)
        .then(
          () => resolve(true),
          () => resolve(false),
        )
        .finally(() => clearTimeout(timer));
    }).finally(() => (this.probing = undefined)));
  }
}
