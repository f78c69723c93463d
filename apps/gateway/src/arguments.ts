import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { checkToken, SettingError } from '#service';
import type { HostingSettings } from './hosting/hosting.settings.js';

export const USAGE = `Hosts an agent on WebSocket and HTTP, with tokens and durable sessions.

Usage:
  gateway --workspace DIR [OPTIONS] -- COMMAND [ARGS…]   an ACP agent that speaks stdio
  gateway --a2a URL                                      an A2A agent; its token is A2A_TOKEN

Options:
  --workspace DIR         where each user gets a folder
  --env NAME              passes one of this process's variables to the agent; repeatable
  --auth METHOD           how the agent signs in when it asks to
  --max-processes N       how many users' agents run at once (16)
  --idle-timeout SECONDS  when an unused agent is stopped (600)
  --stdio                 serves stdin and stdout in place of a port
  -h, --help

Variables: HOST, PORT, ACP_TOKENS, ACP_STORE, ACP_ORIGINS.`;

export interface A2aTarget {
  url: URL;
  token: string | undefined;
}

/** The agent that the gateway stands for. */
export type Target = HostingSettings | A2aTarget;

const OPTIONS = {
  workspace: { type: 'string' },
  env: { type: 'string', multiple: true },
  auth: { type: 'string' },
  'max-processes': { type: 'string' },
  'idle-timeout': { type: 'string' },
  a2a: { type: 'string' },
  stdio: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

const AFTER_DASHES = "The agent's command goes after --, with its flags. See --help.";

/** `setTimeout` can't wait longer. */
const MOST_SECONDS = 2_147_483;

/** What the command line says; nothing if it asks for help. */
export function readArguments(
  argv: string[],
  env: NodeJS.ProcessEnv,
): { stdio: boolean; target: Target } | undefined {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const { values, positionals } = parse(argv.slice(0, end));
  const { help, stdio = false, a2a, ...hosting } = values;
  const [command, ...args] = argv.slice(end + 1);
  if (help) return undefined;
  if (positionals.length > 0) throw new SettingError(AFTER_DASHES);

  if (a2a !== undefined) {
    const [option] = Object.keys(hosting);
    if (command) throw new SettingError('Give --a2a or a command, not both.');
    if (option)
      throw new SettingError(`--${option} is for a command, and does nothing with --a2a.`);
    const token = env.A2A_TOKEN?.trim() || undefined;
    checkToken('A2A_TOKEN', token);
    return { stdio, target: { url: readUrl(a2a), token } };
  }
  if (!command)
    throw new SettingError(`Name the agent to host: -- COMMAND or --a2a URL.\n\n${USAGE}`);
  if (!hosting.workspace?.trim()) {
    throw new SettingError('--workspace DIR is missing. Each user gets a folder there.');
  }
  const target: HostingSettings = {
    command: /[\\/]/.test(command) ? resolve(command) : command,
    args: args.map(anchored),
    env: Object.fromEntries(hosting.env?.map((name) => [name, readVariable(name, env)]) ?? []),
    auth: hosting.auth,
    workspace: resolve(hosting.workspace),
    maxProcesses: readCount(hosting['max-processes']),
    idleTimeout: readSeconds(hosting['idle-timeout']) * 1000,
  };
  return { stdio, target };
}

function parse(
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>> {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    // Node would have only the flag moved behind `--`, and not its command.
    const { message } = error as Error;
    throw new SettingError(message.replace(/To specify a positional.*/s, AFTER_DASHES));
  }
}

/**
 * The agent starts in a user's folder, where `agent.js` would be missing, or the user's own. A bare
 * word may be no path, and `.` is how one names that folder.
 */
function anchored(argument: string): string {
  const [, flag = '', path = ''] = /^(--[\w-]+=)?(.*)$/s.exec(argument)!;
  const isPath = /[./\\]/.test(path) && !/^\.[/\\]?$/.test(path) && existsSync(path);
  return isPath ? flag + resolve(path) : argument;
}

function readUrl(text: string): URL {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new SettingError('--a2a must be an address, such as https://agent.example.com.');
}

function readVariable(name: string, env: NodeJS.ProcessEnv): string {
  if (!/^\w+$/.test(name)) {
    throw new SettingError("--env takes a variable's name. Set its value in the environment.");
  }
  const value = env[name];
  if (typeof value !== 'string') throw new SettingError(`--env ${name}: that variable is not set.`);
  return value;
}

function readCount(text = '16'): number {
  if (/^[1-9]\d*$/.test(text.trim())) return Number(text);
  throw new SettingError(`--max-processes must be a whole number above 0, and is "${text}".`);
}

function readSeconds(text = '600'): number {
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MOST_SECONDS) return seconds;
  throw new SettingError(
    `--idle-timeout must be a number of seconds above 0 and up to ${MOST_SECONDS}, and is "${text}".`,
  );
}
