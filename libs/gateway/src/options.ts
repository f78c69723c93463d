import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { AcpUser } from 'nestjs-acp';
import { z } from 'zod';
import { describeIssues } from '#portable';
import { hasClearCredentials } from './folders/repository.js';
import type { Keys } from './network/keys.js';
import {
  count,
  duration,
  type SandboxOptions,
  sandboxSchema,
  type SandboxSettings,
  sandboxSettings,
  text,
} from './sandbox/options.js';
import { valueOf } from './sandbox/paths.js';

/** Environment variables. `undefined` takes one of the basic ones away. */
export type EnvironmentVariables = Readonly<Record<string, string | undefined>>;

/** The stdio agent to host, and how. Durations are in milliseconds. */
export interface HostedAgentOptions<User = AcpUser> {
  /** The folder in which each user gets a folder of their own. It is made if it is missing. */
  workspace: string;
  /** The program, by path or by a name on the `PATH`. No shell reads it. */
  command: string;
  /** Its arguments. One that names a file or a folder, such as `agent.js`, is made absolute. */
  args?: readonly string[];
  /** Variables beside the basic ones, which its user can read. A function is asked each time that a user's process starts. */
  env?:
    EnvironmentVariables | ((user: User) => EnvironmentVariables | Promise<EnvironmentVariables>);
  /** The variables of the trial run, which has no user. Default: `env`, unless that is a function. */
  trialEnv?: EnvironmentVariables;
  /** Keys that the agent can use but not read. A function is asked as that of `env` is. */
  keys?: Keys | ((user: User) => Keys | Promise<Keys>);
  /** A git repository's URL or path. Each session gets a clone of it, on a branch of its own. */
  repository?: string;
  /**
   * Fills a new session's folder, after any clone and before the agent can reach it. What it makes is
   * not among the session's changes. `directory` is a path that keeps leading to the folder.
   */
  prepare?: (session: { user: User; directory: string }) => unknown;
  /** The id of the auth method with which the agent signs in, if it asks to. */
  auth?: string;
  /**
   * Confines each user's process with bubblewrap, which needs Linux. With `false`, every user has a
   * shell on this host. Default: `true`.
   */
  sandbox?: boolean | SandboxOptions;
  /** How many users' processes run at once. Default: 16. */
  maxProcesses?: number;
  /** How long an unused process stays. Default: 10 min. */
  idleTimeout?: number;
  /** How long a call waits for a place among `maxProcesses`, before its 429. Default: 10 s. */
  waitTimeout?: number;
  /** The versions of ACP that the agent is offered. Default: `[1]`. @experimental */
  protocolVersions?: readonly (1 | 2)[];
  /** Where the relative paths among these options start. Default: the working directory. */
  baseDirectory?: string;
  /** Labels its log lines, and its stored sessions under `run()`. Default: `gateway`. */
  name?: string;
}

/** The options with their defaults, and with absolute paths. */
export interface HostingSettings extends Required<
  Omit<HostedAgentOptions<unknown>, 'auth' | 'repository' | 'prepare' | 'sandbox' | 'baseDirectory'>
> {
  auth: string | undefined;
  repository: string | undefined;
  prepare: HostedAgentOptions<unknown>['prepare'];
  sandbox: SandboxSettings | undefined;
}

const variables = z.record(z.string(), z.string().optional());

const schema = z.strictObject({
  workspace: text,
  command: text,
  args: z.array(z.string()).optional(),
  env: z.union([z.function(), variables]).optional(),
  trialEnv: variables.optional(),
  auth: text.optional(),
  keys: z.union([z.function(), z.record(z.string(), z.unknown())]).optional(),
  repository: text
    .trim()
    .refine(hasClearCredentials, "Percent-encode each /, ?, # and @ in the URL's name and password")
    .optional(),
  prepare: z.function().optional(),
  // A union's error would not say which key is wrong.
  sandbox: z.preprocess(
    (given) => (typeof given === 'boolean' ? {} : given),
    sandboxSchema.optional(),
  ),
  maxProcesses: count,
  idleTimeout: duration,
  waitTimeout: duration,
  protocolVersions: z
    .array(z.literal([1, 2]))
    .min(1)
    .optional(),
  baseDirectory: text.optional(),
  name: text.optional(),
});

export function hostingSettings(options: HostedAgentOptions): HostingSettings {
  const { error } = schema.safeParse(options);
  if (error) throw new TypeError(`hostedAgent(): ${describeIssues(error.issues)}.`);
  const { command, args = [], env = {}, baseDirectory = '.', sandbox: given = true } = options;
  const repository = options.repository?.trim();
  const absolute = (path: string): string => resolve(baseDirectory, path);
  const sandbox = given === true ? {} : given || undefined;
  return {
    name: options.name ?? 'gateway',
    workspace: absolute(options.workspace),
    command: /[\\/]/.test(command) ? absolute(command) : command,
    args: args.map((argument) => anchored(argument, absolute)),
    env,
    trialEnv: options.trialEnv ?? (typeof env === 'function' ? {} : env),
    auth: options.auth,
    protocolVersions: options.protocolVersions ?? [1],
    keys: options.keys ?? {},
    repository: repository && (isRemote(repository) ? repository : absolute(repository)),
    prepare: options.prepare,
    sandbox: sandbox && sandboxSettings(sandbox, absolute),
    maxProcesses: options.maxProcesses ?? 16,
    idleTimeout: options.idleTimeout ?? 600_000,
    waitTimeout: options.waitTimeout ?? 10_000,
  };
}

/** As git tells a URL, or `host:path`, from a path. One letter is a drive. */
function isRemote(repository: string): boolean {
  return /^[^/\\]{2,}:/.test(repository);
}

/**
 * The agent starts in a user's folder, where `agent.js` would be missing, or the user's own. A bare
 * word may be no path, and `.` is how one names that folder.
 */
function anchored(argument: string, absolute: (path: string) => string): string {
  const path = valueOf(argument);
  const isPath = /[./\\]/.test(path) && !/^\.[/\\]?$/.test(path) && existsSync(absolute(path));
  return isPath ? argument.slice(0, -path.length) + absolute(path) : argument;
}
