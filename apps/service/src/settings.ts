import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { SettingError } from './setting-error.js';
import { readSignIn, type SignIn } from './sign-in/sign-in.js';

/** The injection token of the `Settings`. */
export const SETTINGS = Symbol('SETTINGS');

/** What the environment and the command line say. */
export interface Settings {
  stdio: boolean;
  host: string;
  port: number;
  /** Without it, anybody who reaches the port may connect. */
  signIn: SignIn | undefined;
  /** The ids of the users who may see and stop what others run. */
  admins: string[];
  origins: string[];
  /** `memory`, a SQLite file's path or a `postgres://` URL. */
  store: string;
  /** The versions of ACP that it speaks. */
  protocolVersions: (1 | 2)[];
  /** Set if it serves A2A too. `url` is the public address of `/a2a`. */
  a2a: { url: string | undefined } | undefined;
}

/** A scheme, or a kind of store by name, would become a file's name. One letter is a drive. */
const NO_PATH = /^([a-z][\w+.-]+:|(memory|sqlite3?|postgres(ql)?)$)/i;

/** Reads what every service has. `name` is that of its default SQLite file. */
export function readSettings(name: string, env: NodeJS.ProcessEnv, stdio: boolean): Settings {
  const host = env.HOST?.trim() || '127.0.0.1';
  const signIn = readSignIn(env);
  if (!stdio && !signIn && !isLoopback(host)) {
    throw new SettingError(
      `HOST is ${host}, which other machines can reach. Set ACP_TOKENS, ACP_TOKENS_FILE or ACP_JWKS_URL, or use 127.0.0.1.`,
    );
  }
  const admins = items(env.ACP_ADMINS);
  if (admins.length > 0 && !signIn)
    throw new SettingError(
      'ACP_ADMINS names users, so it needs a way to sign in, such as ACP_TOKENS.',
    );
  return {
    stdio,
    host,
    port: readPort(env.PORT),
    signIn,
    admins,
    origins: readOrigins(env.ACP_ORIGINS),
    store: readStore(name, env),
    protocolVersions: readVersions(env.ACP_PROTOCOL_VERSIONS),
    a2a: readA2a(env, stdio),
  };
}

function readStore(name: string, env: NodeJS.ProcessEnv): string {
  const store = env.ACP_STORE?.trim();
  if (!store) return join(dataFolder(env), `${name}.db`);
  if (storeKind(store) !== 'sqlite' || !NO_PATH.test(store)) return store;
  throw new SettingError(
    "ACP_STORE must be memory, a SQLite file's path with no prefix, or a postgres:// URL.",
  );
}

export function storeKind(store: string): 'memory' | 'sqlite' | 'postgres' {
  if (store === 'memory') return store;
  return /^postgres(ql)?:\/\//i.test(store) ? 'postgres' : 'sqlite';
}

function dataFolder(env: NodeJS.ProcessEnv): string {
  if (process.platform === 'darwin')
    return join(homedir(), 'Library/Application Support/nestjs-acp');
  if (process.platform === 'win32')
    return join(env.LOCALAPPDATA || join(homedir(), 'AppData/Local'), 'nestjs-acp/Data');
  return join(env.XDG_DATA_HOME || join(homedir(), '.local/share'), 'nestjs-acp');
}

function items(list = ''): string[] {
  return list
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
}

function readPort(given = ''): number {
  const text = given.trim() || '3000';
  if (/^\d+$/.test(text) && Number(text) < 65_536) return Number(text);
  throw new SettingError(`PORT must be a number from 0 to 65535, and is "${text}".`);
}

function readVersions(list = ''): (1 | 2)[] {
  const versions = [...new Set(items(list.trim() || '1').map(Number))];
  if (versions.length > 0 && versions.every((it) => it === 1 || it === 2)) return versions;
  throw new SettingError(
    `ACP_PROTOCOL_VERSIONS or --protocol-versions must be 1, 2 or 1,2, and is "${list}".`,
  );
}

function readA2a(env: NodeJS.ProcessEnv, stdio: boolean): Settings['a2a'] {
  const [choice = '', url] = [env.ACP_A2A?.trim(), env.ACP_A2A_URL?.trim() || undefined];
  if (/^(0|false|)$/i.test(choice)) return undefined;
  if (!/^(1|true)$/i.test(choice))
    throw new SettingError(`ACP_A2A must be true or false, and is "${choice}".`);
  if (stdio) throw new SettingError('ACP_A2A or --serve-a2a needs a port, and --stdio opens none.');
  if (url && !/^https?:$/.test(URL.parse(url)?.protocol ?? ''))
    throw new SettingError(
      'ACP_A2A_URL must be an address, such as https://agent.example.com/a2a.',
    );
  return { url: url?.replace(/\/+$/, '') };
}

function readOrigins(list: string | undefined): string[] {
  return items(list).map((origin) => {
    if (origin === '*') return origin;
    const url = /^[a-z][\w+.-]*:\/\/[^/?#*@;\s]+\/?$/i.test(origin) ? URL.parse(origin) : null;
    // No page comes from a WebSocket address. Extensions have schemes with no `origin`.
    if (url && !/^wss?:$/.test(url.protocol)) return url.origin === 'null' ? origin : url.origin;
    throw new SettingError(
      `ACP_ORIGINS: "${origin}" is no origin, such as https://agent.example.com.`,
    );
  });
}

export function isLoopback(host: string): boolean {
  if (isIP(host) === 4) return host.startsWith('127.');
  return /^((.+\.)?localhost|::1|\[::1\])$/.test(host);
}
