import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import type { AcpTransport } from 'nestjs-acp';
import { UsageError, warn } from './exit.js';

export const USAGE = `Usage:
  nestjs-acp connect URL           be a stdio agent that stands for a remote one
  nestjs-acp chat URL              talk to a remote agent
  nestjs-acp chat -- COMMAND…      start an agent, and talk to it
  nestjs-acp serve -- COMMAND…     host an agent for a team (see serve --help)
  nestjs-acp pull URL SESSION      print a hosted session's changes, for git apply
  nestjs-acp migrate [STORE]       make or upgrade the tables in STORE, or in ACP_STORE

URL begins with ws:, wss:, http: or https:. Its bearer token goes in ACP_TOKEN.
A prompt that is piped into chat is answered once, on stdout.

Options of chat:
  --cwd DIR          the session's directory (the current one)
  --session ID       carry on with a stored session
  --mode ID          switch to one of the agent's modes
  --auth METHOD      how to sign in when the agent asks to
  -y, --yes          allow whatever the agent asks for

Options of chat and connect:
  --reconnect-timeout SECONDS   how long to redial after a drop (600)
  --protocol-versions LIST      the versions of ACP to offer: 1, 2 or 1,2 (1)
  -h, --help
  -v, --version

Exit codes:
  0 done   1 the agent failed   2 wrong usage   3 unreachable or lost
  4 token or sign-in refused   5 answer cut short or declined   130 cancelled`;

export interface ConnectArguments {
  command: 'connect';
  transport: AcpTransport;
  reconnectTimeout: number;
  protocolVersions: (1 | 2)[];
}

export interface ChatArguments extends Omit<ConnectArguments, 'command'> {
  command: 'chat';
  cwd: string;
  session?: string;
  mode?: string;
  auth?: string;
  yes?: boolean;
}

export interface MigrateArguments {
  command: 'migrate';
  store: string;
}

export interface PullArguments extends Omit<ConnectArguments, 'command'> {
  command: 'pull';
  session: string;
}

const OPTIONS = {
  cwd: { type: 'string' },
  session: { type: 'string' },
  mode: { type: 'string' },
  auth: { type: 'string' },
  yes: { type: 'boolean', short: 'y' },
  'reconnect-timeout': { type: 'string' },
  'protocol-versions': { type: 'string' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const;

export function readArguments(
  argv: string[],
  env: NodeJS.ProcessEnv,
):
  | ChatArguments
  | ConnectArguments
  | PullArguments
  | MigrateArguments
  | { command: 'help' }
  | { command: 'version' } {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const [program, ...args] = argv.slice(end + 1);
  const { values, positionals } = parse(argv.slice(0, end));
  const { help, version, 'reconnect-timeout': seconds = '600', ...others } = values;
  const { 'protocol-versions': versions = '1', ...ofChat } = others;
  const [command, url, ...extra] = positionals;
  if (help || command === 'help') return { command: 'help' };
  if (version) return { command: 'version' };
  if (command === 'migrate') {
    const store = (url ?? env.ACP_STORE)?.trim();
    if (store && argv.length === (url ? 2 : 1)) return { command, store };
    throw new UsageError(
      'migrate takes one store, as its argument or in ACP_STORE, and no option.',
    );
  }
  if (command !== 'chat' && command !== 'connect' && command !== 'pull') {
    const fault = command ? `There is no command "${command}"` : 'A command is missing';
    throw new UsageError(`${fault}. The commands are chat, connect, serve, pull and migrate.`);
  }
  if (extra.length > 0 && command !== 'pull') {
    throw new UsageError(
      `${command} takes one URL. A prompt is piped in, and a command goes after --.`,
    );
  }
  const reconnectTimeout = Number(seconds) * 1000;
  if (!(reconnectTimeout > 0)) {
    throw new UsageError(
      `--reconnect-timeout must be a number of seconds above 0, and is "${seconds}".`,
    );
  }
  const common = { reconnectTimeout, protocolVersions: versionsIn(versions) };

  const [option] = Object.keys(ofChat);
  if (option && command !== 'chat') throw new UsageError(`--${option} is an option of chat.`);
  if (command === 'pull') {
    const [session = '', more = program] = extra;
    if (!url || !session.trim() || more)
      throw new UsageError("pull takes a URL and a session's id.");
    return { command, transport: remote(url, env), session: session.trim(), ...common };
  }
  if (command === 'connect') {
    if (!url || program) throw new UsageError('connect needs a URL, and takes no command.');
    return { command, transport: remote(url, env), ...common };
  }
  if (Boolean(url) === Boolean(program)) throw new UsageError('chat needs a URL or -- COMMAND.');
  // The user starts it from their own shell, so it gets their variables, as any command would.
  const transport = program
    ? { command: program, args, inheritEnv: true, env: { ACP_TOKEN: undefined } }
    : remote(url!, env);
  return { ...ofChat, command, transport, ...common, cwd: directory(ofChat.cwd) };
}

function versionsIn(list: string): (1 | 2)[] {
  const versions = list.split(',').map(Number);
  if (versions.every((version) => version === 1 || version === 2)) return versions;
  throw new UsageError(`--protocol-versions must be 1, 2 or 1,2, and is "${list}".`);
}

function directory(given = '.'): string {
  const path = resolve(given);
  if (existsSync(path) && statSync(path).isDirectory()) return path;
  throw new UsageError(`--cwd: there is no directory ${path}.`);
}

function parse(
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>> {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    // Its advice on `--` would be wrong here.
    throw new UsageError((error as Error).message.replace(/ To specify a positional.*/s, ''));
  }
}

function remote(address: string, env: NodeJS.ProcessEnv): AcpTransport {
  const url = URL.parse(address);
  if (!url || !/^(ws|http)s?:$/.test(url.protocol)) {
    throw new UsageError(
      'The URL must begin with ws://, wss://, http:// or https://. A command goes after --.',
    );
  }
  const token = env.ACP_TOKEN?.trim();
  if (!token) return { url };
  if (!/^[!-~]+$/.test(token)) {
    throw new UsageError('ACP_TOKEN has a space or a character that no header can hold.');
  }
  if (
    /^(ws|http):$/.test(url.protocol) &&
    !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)
  ) {
    warn(`The token goes to ${url.host} unencrypted. Use wss:// or https://.`);
  }
  return { url, headers: { authorization: `Bearer ${token}` } };
}
