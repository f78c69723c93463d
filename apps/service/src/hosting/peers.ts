import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { HostedAgentOptions } from 'nestjs-acp/gateway';
import { SettingError } from '../setting-error.js';
import { type Settings, storeKind } from '../settings.js';
import type { Targets } from './targets.js';

/** Throws unless the optional peers that these settings use are installed, and names them all at once. */
export function checkPeers({ stdio, store, signIn, a2a }: Settings, { agents }: Targets): void {
  const nest = majorOf('@nestjs/core');
  const stores = {
    memory: [],
    sqlite: ['kysely@0.28', 'better-sqlite3@12'],
    postgres: ['kysely@0.28', 'pg'],
  };
  const platform = ['platform-express', 'platform-ws', 'websockets'];
  const commands = Object.values(agents).filter((agent) => 'command' in agent);
  const needed = [
    ...(stdio ? [] : platform.map((name) => `@nestjs/${name}@${nest}`)),
    ...stores[storeKind(store)],
    ...(commands.some(hasProxy) ? ['proxy-chain@3', 'ipaddr.js@2'] : []),
    ...(signIn?.jwt && !stdio ? ['jose@6'] : []),
    ...(a2a || Object.values(agents).some((agent) => 'url' in agent) ? ['@a2a-js/sdk'] : []),
  ];
  const missing = needed.filter((wanted) => {
    const [name = '', version = '0'] = wanted.split(/(?!^)@/);
    return (majorOf(name) ?? -1) < Number.parseInt(version);
  });
  if (missing.length === 0) return;
  const what = missing.length === 1 ? 'a package that is' : 'packages that are';
  throw new SettingError(
    `nestjs-acp serve needs ${what} missing or too old. Run: npm install ${missing.join(' ')}`,
  );
}

function hasProxy({ sandbox = true }: HostedAgentOptions): boolean {
  return typeof sandbox === 'boolean' ? sandbox : sandbox.network !== 'host';
}

/** Nothing if it isn't installed. `resolve()` won't do, since a package need not export its manifest. */
function majorOf(name: string): number | undefined {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  const path = folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
  if (!path) return undefined;
  return Number.parseInt((JSON.parse(readFileSync(path, 'utf8')) as { version: string }).version);
}
