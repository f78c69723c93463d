import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import type { SandboxOptions } from 'nestjs-acp/gateway';
import { SettingError } from '../setting-error.js';
import { type HostingFlags, readConfig } from './config-file.js';
import { bytesOf } from './sizes.js';
import { MOST_SECONDS, readA2aTarget, readVariables, type Targets } from './targets.js';

export const USAGE = `Hosts an agent on WebSocket and HTTP, with sign-in, durable sessions and a browser console.

Usage:
  nestjs-acp serve --workspace DIR [OPTIONS] -- COMMAND [ARGS…]   an ACP agent that speaks stdio
  nestjs-acp serve --a2a URL                                      an A2A agent; its token is A2A_TOKEN
  nestjs-acp serve --config FILE [OPTIONS]                        several agents, from a JSON file

Options:
  --workspace DIR         where each user gets a folder
  --repository URL        gives each session a clone of this git repository
  --key NAME              lets the agent use the key in this variable, but not read it; repeatable
                          (GEMINI_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY)
  --env NAME              passes on a variable, which every user can then read; repeatable
  --auth METHOD           how the agent signs in when it asks to
  --sandbox-read PATH     one more file or folder that the sandboxed agent may read; repeatable
  --sandbox-allow HOST    it reaches only these hosts; '*' is every public one; repeatable ('*')
  --sandbox-no-network    it reaches only the APIs of its keys
  --sandbox-host-network  it reaches all that this host does
  --sandbox-memory SIZE   each user's memory (4G)
  --sandbox-processes N   each user's processes (512)
  --sandbox-tmp SIZE      each user's /tmp (1G)
  --sandbox               the default, with bubblewrap; overrules a config file's "sandbox": false
  --no-sandbox            lets every user's agent do all that this process can
  --max-processes N       how many users' agents run at once (16)
  --idle-timeout SECONDS  when an unused agent is stopped (600)
  --wait-timeout SECONDS  how long a call waits for a free agent (10)
  --serve-a2a             also serves the agent over A2A, at /a2a
  --protocol-versions LIST  the versions of ACP, for clients and the agent: 1, 2 or 1,2 (1)
  --stdio                 serves stdin and stdout in place of a port
  -h, --help

Variables: HOST, PORT, ACP_STORE, ACP_ORIGINS, ACP_A2A, ACP_A2A_URL, ACP_PROTOCOL_VERSIONS, ACP_ADMINS.
For signing in: ACP_TOKENS, ACP_TOKENS_FILE, or ACP_JWT_ISSUER, ACP_JWT_AUDIENCE, ACP_JWKS_URL,
ACP_JWT_REQUIRE, ACP_JWT_USER_CLAIM and ACP_JWT_TRUSTED_CLAIMS.`;

const OPTIONS = {
  workspace: { type: 'string' },
  repository: { type: 'string' },
  key: { type: 'string', multiple: true },
  env: { type: 'string', multiple: true },
  auth: { type: 'string' },
  sandbox: { type: 'boolean' },
  'no-sandbox': { type: 'boolean' },
  'sandbox-read': { type: 'string', multiple: true },
  'sandbox-allow': { type: 'string', multiple: true },
  'sandbox-no-network': { type: 'boolean' },
  'sandbox-host-network': { type: 'boolean' },
  'sandbox-memory': { type: 'string' },
  'sandbox-processes': { type: 'string' },
  'sandbox-tmp': { type: 'string' },
  'max-processes': { type: 'string' },
  'idle-timeout': { type: 'string' },
  'wait-timeout': { type: 'string' },
  a2a: { type: 'string' },
  config: { type: 'string' },
  'serve-a2a': { type: 'boolean' },
  'protocol-versions': { type: 'string' },
  stdio: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

type Parsed = ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>>;

interface Arguments {
  stdio: boolean;
  /** What flags say in place of the services' variables. */
  variables: NodeJS.ProcessEnv;
  targets: Targets;
}

const AFTER_DASHES = "The agent's command goes after --, with its flags. See --help.";

/** What the command line says; nothing if it asks for help. */
export function readArguments(argv: string[], env: NodeJS.ProcessEnv): Arguments | undefined {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const { values, positionals } = parse(argv.slice(0, end));
  const {
    help,
    stdio = false,
    'serve-a2a': servesA2a,
    'protocol-versions': versions,
    ...rest
  } = values;
  if (help) return undefined;
  if (positionals.length > 0) throw new SettingError(AFTER_DASHES);
  const variables = {
    ...(servesA2a && { ACP_A2A: 'true' }),
    ...(versions !== undefined && { ACP_PROTOCOL_VERSIONS: versions }),
  };
  return { stdio, variables, targets: readTargets(rest, argv.slice(end + 1), env) };
}

function readTargets(
  { a2a, config, ...hosting }: Parsed['values'],
  [command, ...args]: string[],
  env: NodeJS.ProcessEnv,
): Targets {
  if (config !== undefined) {
    if (command || a2a !== undefined)
      throw new SettingError(`Give --config or ${command ? 'a command' : '--a2a'}, not both.`);
    return readConfig(resolve(config), readFlags(hosting, env), env);
  }
  if (a2a !== undefined) {
    const [option] = Object.keys(hosting);
    if (command) throw new SettingError('Give --a2a or a command, not both.');
    if (option)
      throw new SettingError(`--${option} is for a command, and does nothing with --a2a.`);
    return { agents: { gateway: readA2aTarget('--a2a', a2a, 'A2A_TOKEN', env) } };
  }
  if (!command) {
    throw new SettingError(
      `Name the agent to host: -- COMMAND, --a2a URL or --config FILE.\n\n${USAGE}`,
    );
  }
  const { workspace, ...flags } = readFlags(hosting, env);
  if (!workspace)
    throw new SettingError('--workspace DIR is missing. Each user gets a folder there.');
  return { agents: { gateway: { ...flags, workspace, command, args } } };
}

function parse(args: string[]): Parsed {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    // Node would have only the flag moved behind `--`, and not its command.
    const { message } = error as Error;
    throw new SettingError(message.replace(/To specify a positional.*/s, AFTER_DASHES));
  }
}

function readFlags(values: Parsed['values'], env: NodeJS.ProcessEnv): HostingFlags {
  const { workspace } = values;
  return {
    workspace: workspace?.trim() ? resolve(workspace) : undefined,
    repository: values.repository,
    keys: readVariables('--key', values.key, env),
    env: readVariables('--env', values.env, env),
    auth: values.auth,
    sandbox: readSandbox(values),
    maxProcesses: readCount('--max-processes', values['max-processes']),
    idleTimeout: readSeconds('--idle-timeout', values['idle-timeout'], 'above 0'),
    waitTimeout: readSeconds('--wait-timeout', values['wait-timeout'], 'from 0'),
  };
}

/** Nothing, if no flag speaks of the sandbox. */
function readSandbox(values: Parsed['values']): HostingFlags['sandbox'] {
  const flag = Object.keys(values).find((name) => name.startsWith('sandbox'));
  if (values['no-sandbox']) {
    if (flag) throw new SettingError(`Give --${flag} or --no-sandbox, not both.`);
    return false;
  }
  if (!flag) return undefined;
  const { 'sandbox-read': readOnly } = values;
  if (readOnly?.some((path) => !path.trim()))
    throw new SettingError('--sandbox-read needs a path.');
  return {
    readOnly: readOnly?.map((path) => resolve(path)),
    network: readNetwork(values),
    memory: readSize('--sandbox-memory', values['sandbox-memory']),
    processes: readCount('--sandbox-processes', values['sandbox-processes']),
    tmp: readSize('--sandbox-tmp', values['sandbox-tmp']),
  };
}

function readNetwork(values: Parsed['values']): SandboxOptions['network'] {
  const flags = ['sandbox-allow', 'sandbox-no-network', 'sandbox-host-network'] as const;
  const [first, second] = flags.filter((flag) => values[flag]);
  if (second) throw new SettingError(`Give --${first} or --${second}, not both.`);
  if (values['sandbox-allow']) return { allow: values['sandbox-allow'] };
  return first && first === 'sandbox-host-network' && 'host';
}

function readCount(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^[1-9]\d*$/.test(text.trim())) return Number(text);
  throw new SettingError(`${flag} must be a whole number above 0, and is "${text}".`);
}

function readSize(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (bytesOf(text) > 0) return bytesOf(text);
  throw new SettingError(`${flag} must be a size, such as 512M or 4G, and is "${text}".`);
}

/** Gives milliseconds. */
function readSeconds(
  flag: string,
  text: string | undefined,
  least: 'above 0' | 'from 0',
): number | undefined {
  if (text === undefined) return undefined;
  const seconds = text.trim() ? Number(text) : Number.NaN;
  if ((least === 'from 0' ? seconds >= 0 : seconds > 0) && seconds <= MOST_SECONDS)
    return seconds * 1000;
  throw new SettingError(
    `${flag} must be a number of seconds ${least} and up to ${MOST_SECONDS}, and is "${text}".`,
  );
}
