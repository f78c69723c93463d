import { isIP } from 'node:net';
import { join } from 'node:path';
import envPaths from 'env-paths';

/** What the environment and the command line say. */
export interface Settings {
  stdio: boolean;
  host: string;
  port: number;
  /** The user of each bearer token. With none, anybody who reaches the port may connect. */
  tokens: ReadonlyMap<string, string>;
  origins: string[];
  /** `memory`, a SQLite file's path or a `postgres://` URL. */
  store: string;
}

/** A setting that can't be used. Its message names the setting, and quotes no secret. */
export class SettingError extends Error {}

/** A scheme, or a kind of store by name, would become a file's name. One letter is a drive. */
const NO_PATH = /^([a-z][\w+.-]+:|(memory|sqlite3?|postgres(ql)?)$)/i;

/** Reads what every service has. `name` is that of its default SQLite file. */
export function readSettings(name: string, env: NodeJS.ProcessEnv, stdio: boolean): Settings {
  const host = env.HOST?.trim() || '127.0.0.1';
  const tokens = readTokens(env.ACP_TOKENS);
  if (!stdio && tokens.size === 0 && !isLoopback(host)) {
    throw new SettingError(
      `HOST is ${host}, which other machines can reach. Set ACP_TOKENS, or use 127.0.0.1.`,
    );
  }
  return {
    stdio,
    host,
    port: readPort(env.PORT),
    tokens,
    origins: readOrigins(env.ACP_ORIGINS),
    store: readStore(name, env.ACP_STORE),
  };
}

function readStore(name: string, given = ''): string {
  const store = given.trim();
  if (!store) return join(envPaths('nestjs-acp', { suffix: '' }).data, `${name}.db`);
  if (store === 'memory' || isPostgres(store) || !NO_PATH.test(store)) return store;
  throw new SettingError(
    "ACP_STORE must be memory, a SQLite file's path with no prefix, or a postgres:// URL.",
  );
}

export function isPostgres(store: string): boolean {
  return /^postgres(ql)?:\/\//i.test(store);
}

/** Throws unless `token` can be sent as a bearer token. */
export function checkToken(name: string, token: string | undefined): void {
  if (!token || /^[!-~]+$/.test(token)) return;
  throw new SettingError(`${name} has a space or a character that no header can hold.`);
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

function readTokens(list: string | undefined): Map<string, string> {
  const tokens = new Map<string, string>();
  for (const [index, item] of items(list).entries()) {
    const [, user, token] = /^([^:]*[^:\s])\s*:\s*(\S+)$/.exec(item) ?? [];
    // The entry isn't quoted, since it may be a secret.
    if (!user || !token)
      throw new SettingError(`ACP_TOKENS: entry ${index + 1} must look like user:token.`);
    if (item.includes(';'))
      throw new SettingError(
        `ACP_TOKENS: entry ${index + 1} has a semicolon. Commas go between entries.`,
      );
    checkToken(`ACP_TOKENS: the token of entry ${index + 1}`, token);
    if (tokens.has(token))
      throw new SettingError(`ACP_TOKENS: entry ${index + 1} repeats a token.`);
    tokens.set(token, user);
  }
  if (list?.trim() && tokens.size === 0)
    throw new SettingError('ACP_TOKENS must look like user:token.');
  return tokens;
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

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}
