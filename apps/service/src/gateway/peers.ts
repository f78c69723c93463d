import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { SettingError } from '../setting-error.js';
import { type Settings, storeKind } from '../settings.js';
import type { Targets } from './targets.js';

/** Throws unless the optional peers that these settings use are installed, and names them all at once. */
export function checkPeers({ stdio, store, signIn }: Settings, { agents }: Targets): void {
  const { version } = JSON.parse(readFileSync(manifestOf('@nestjs/core')!, 'utf8')) as {
    version: string;
  };
  const nest = Number.parseInt(version);
  const stores = {
    memory: [],
    sqlite: ['kysely@0.28', 'better-sqlite3@12'],
    postgres: ['kysely@0.28', 'pg'],
  };
  const platform = ['platform-express', 'platform-ws', 'websockets'];
  const needed = [
    ...(stdio ? [] : platform.map((name) => `@nestjs/${name}@${nest}`)),
    ...stores[storeKind(store)],
    ...(signIn?.jwt && !stdio ? ['jose@6'] : []),
    ...(Object.values(agents).some((agent) => 'url' in agent) ? ['@a2a-js/sdk'] : []),
  ];
  const missing = needed.filter((wanted) => !manifestOf(wanted.replace(/@[\d.]+$/, '')));
  if (missing.length === 0) return;
  const what = missing.length === 1 ? 'a package that is' : 'packages that are';
  throw new SettingError(
    `The gateway needs ${what} missing. Run: npm install ${missing.join(' ')}`,
  );
}

/** Not by `resolve()`, since a package need not export its manifest. */
function manifestOf(name: string): string | undefined {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  return folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
}
