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
  if (isPostgres(store) || !/^[a-z][\w+.-]+:\/\//i.test(store)) return store;
  throw new SettingError("ACP_STORE must be memory, a SQLite file's path or a postgres:// URL.");
}

export function isPostgres(store: string): boolean {
  return /^postgres(ql)?:\/\//i.test(store);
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
    if (origin === '*' || /^[a-z][\w+.-]*:\/\/[^/?#*\s]+\/?$/i.test(origin)) return origin;
    throw new SettingError(
      `ACP_ORIGINS: "${origin}" is no origin, such as https://agent.example.com.`,
    );
  });
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}
